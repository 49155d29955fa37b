"""Decides whether a plan that the planner sent may be locked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from proofmill.evaluators.formatting import join_truncated
from proofmill.evaluators.plan_validation import PlanTrial
from proofmill.evaluators.suspect_failures import APP, find_suspect_failures
from proofmill.evaluators.testfiles import classify_tree
from proofmill.harness.config import SettingsLayers
from proofmill.harness.record.events import TriedOnBase
from proofmill.harness.record.run_context import RunContext
from proofmill.harness.roles.mend_plan import PlanData
from proofmill.harness.roles.results_on_base import (
    describe_results,
    describe_suspects,
    with_explanations,
)
from proofmill.sandbox.exec.protocol import UnsupportedConfig
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.errors import InputError
from proofmill.tasks.loading.document import Document
from proofmill.tasks.loading.lenient_model import load_model
from proofmill.tasks.plan.io import plan_from_data
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.plan.untrusted_settings import forbidden_variables
from proofmill.tasks.settings.model import SETUP_KEYS, Settings
from proofmill.tasks.spec.model import Spec
from proofmill.tasks.spec.plan_coverage import coverage_gaps


class FailsWrongly(InputError):
    """A plan's items were tried on the base, and some did not fare as they must."""

    def __init__(self, problems: str, results: str) -> None:
        super().__init__(problems)
        self.results = results


@dataclass
class PlanValidator:
    """Validates the plans of one conversation. An item that is sound is run on the base once."""

    context: RunContext
    layers: SettingsLayers
    has_browser: bool
    allowed_settings: Sequence[str]
    try_on_base: Callable[[Plan, Plan | None], PlanTrial] | None = None
    """Takes the place of the usual trial. It gets the plan, and one whose items are sound."""
    _sound: Plan | None = None
    """The last plan that was tried on the base, with only the items that need not run again."""
    _given: Plan | None = None
    """The valid plan that is being corrected. A person may have set more in it than a planner."""

    @property
    def _base_tree(self) -> Tree:
        return self.context.repository.tree(self.context.base)

    def take_as_sound(self, plan: Plan) -> None:
        """Do not run the items of this valid plan again, as long as they stay the same."""
        self._sound = plan
        self.keep_settings_of(plan)

    def keep_settings_of(self, plan: Plan) -> None:
        """Allow the settings of this plan, as long as they stay the same."""
        self._given = plan

    def describe_results(self, plan: Plan) -> str:
        """Return where and why each of the plan's items fails on the base."""
        results = describe_results(self.context.results_on_base(plan))
        return f"On the repository as it is now:\n{results}"

    def settings_with(self, fields: PlanData) -> Settings:
        """Return the settings that a plan with this `app` and these `settings` would have."""
        plan = load_model(Document({"version": 1, "tasks": [], **fields}, "browse"), Plan)
        self._refuse_forbidden_settings(plan)
        return self.layers.settings(plan)

    def _refuse_forbidden_settings(self, plan: Plan) -> None:
        allowed = self.allowed_settings
        forbidden = sorted(_settings_used(plan) - {"app", *allowed, *self._kept_settings(plan)})
        if forbidden:
            raise InputError(
                f"A planner's settings may hold only {', '.join(allowed)}, "
                f"not {join_truncated(forbidden)}."
            )

    def _kept_settings(self, plan: Plan) -> list[str]:
        """Return the keys of the settings that are as in the plan that is being corrected."""
        if self._given is None:
            return []
        return [
            key
            for key in _settings_used(plan) & _settings_used(self._given)
            if getattr(plan.settings, key) == getattr(self._given.settings, key)
        ]

    def validate(self, data: PlanData, spec: Spec, explanations: Mapping[str, str]) -> Plan:
        """Return the plan if it is valid and its items fail on the base, or raise `InputError`."""
        plan = plan_from_data(data)
        self._refuse_forbidden_settings(plan)
        if spec.is_untrusted:
            _refuse_test_variables(plan)
        if not self.has_browser and any(item.browser for item in plan.items):
            raise InputError("This machine has no browser. Use `http` items.")

        problems = list(coverage_gaps(spec, plan))
        for path in self._hidden_tests_without_item(plan):
            problems.append(f"No item names the tests in {path}. Add one.")
        settings = self.layers.settings(plan)
        if problems:
            raise InputError("\n".join(problems))
        try:
            self._try_on_base(plan, settings, explanations)
        except UnsupportedConfig as error:
            if _settings_used(plan).isdisjoint(SETUP_KEYS):
                raise  # The planner did not cause it, and cannot correct it.
            raise InputError(str(error)) from None
        return plan

    def _try_on_base(self, plan: Plan, settings: Settings, explanations: Mapping[str, str]) -> None:
        """Raise `InputError` unless each item fails on the base, and seems to fail rightly."""
        if self.try_on_base:
            trial = self.try_on_base(plan, self._sound)
        else:
            trial = self.context.validate_plan(plan, settings, self._sound)
        problems = [problem.message for problem in trial.problems]
        if problems and not trial.results:
            raise InputError("\n".join(problems))

        suspects = find_suspect_failures(plan, trial.results)
        if not any(path.endswith(".py") for path in self._base_tree):  # There is no app yet.
            suspects = [suspect for suspect in suspects if suspect.subject != APP]
        explained = with_explanations(trial.accounts(), suspects, explanations)
        if explained:
            self.context.record.emit(TriedOnBase(results=explained))

        unsound = {problem.item.key for problem in trial.problems if problem.item}
        unsound |= {suspect.item for suspect in suspects} - {result.item for result in explained}
        self._sound = _without_items(plan, unsound)
        problems += describe_suspects(suspects, {result.item for result in explained})
        if problems:
            raise FailsWrongly("\n".join(problems), self.describe_results(plan))

    def _hidden_tests_without_item(self, plan: Plan) -> list[str]:
        """Return the hidden test modules that no item names.

        Only an item can be validated on the base, or disputed.
        """
        unnamed = [path for path in plan.hidden_files if path not in plan.named_files]
        tree = self._base_tree.overlay(plan.hidden_files)
        test_files = classify_tree(self.layers.settings(), tree)
        return [path for path in unnamed if test_files.is_test_module(path)]


def _refuse_test_variables(plan: Plan) -> None:
    """Raise `InputError` for variables that could change how the project's own tests run."""
    names = forbidden_variables(plan)
    if names:
        raise InputError(f"A plan for this spec may not set {join_truncated(names)} in `env`.")


def _settings_used(plan: Plan) -> set[str]:
    if plan.settings is None:
        return set()
    return plan.settings.model_fields_set


def _without_items(plan: Plan, keys: set[str]) -> Plan:
    tasks = []
    for task in plan.tasks:
        checklist = [item for item in task.checklist if item.key not in keys]
        tasks.append(task.model_copy(update={"checklist": checklist}))
    return plan.model_copy(update={"tasks": tasks})
