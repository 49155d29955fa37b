"""Get a pull request's checklist, from a plan file or from the planner, and limit its trust."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from proofmill.evaluators.codes import Code
from proofmill.evaluators.inputs import MissingCriteria
from proofmill.evaluators.testfiles import classify_change
from proofmill.evaluators.verdict import Note
from proofmill.harness.ci.checkout import Checkout, PullRequest
from proofmill.harness.ci.result import CriteriaOrigin
from proofmill.harness.config import SettingsLayers
from proofmill.harness.errors import INFRASTRUCTURE_ERRORS, describe_error
from proofmill.harness.record.budget import BudgetSpent
from proofmill.harness.record.run_context import RunContext
from proofmill.harness.roles.planner import NoPlan, NothingToPlan
from proofmill.harness.run.assign_roles import assign_roles
from proofmill.harness.run.planning import PlanningPhase
from proofmill.harness.run.request_and_manifest import RunSpec
from proofmill.sandbox.git.change import Change
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.io import load_plan, parse_plan
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.plan.untrusted_settings import forbidden_settings, forbidden_variables
from proofmill.tasks.settings.model import Settings
from proofmill.tasks.spec.model import Spec

_SPEC_LINE = re.compile(r"(?im)^[ \t]*spec:[ \t]*`?([^\s`:]+\.\w+)`?[ \t]*\r?$")
_HTML_COMMENT = re.compile(r"<!--.*?(-->|\Z)", re.DOTALL)
_MAX_SPEC_LENGTH = 200_000


@dataclass(frozen=True)
class Criteria:
    """A pull request's plan, if it has one, and where the plan came from."""

    origin: CriteriaOrigin = "none"
    plan: Plan | None = None
    notes: tuple[Note, ...] = ()
    missing: MissingCriteria | None = None

    @property
    def trusted_plan(self) -> Plan | None:
        """The plan, if the pull request's author had no say in it."""
        if self.origin in ("base", "workflow"):
            return self.plan
        return None

    @property
    def has_hidden(self) -> bool:
        return self.plan is not None and self.plan.has_hidden


def criteria_from_file(checkout: Checkout, file: Path, layers: SettingsLayers) -> Criteria:
    """Load the plan that --plan names. If the base has that file, the base's version is used."""
    path = checkout.path_of(file)
    if path is None:
        return Criteria("workflow", load_plan(file))
    if path in checkout.base:
        return Criteria("base", parse_plan(checkout.base.text(path), f"{path} (in the base)"))
    if path not in checkout.head:
        raise InputError(
            f"Neither the base nor the change has {path} (--plan). Correct the path, which starts "
            "in the current folder, or leave the flag out."
        )
    try:
        plan = parse_plan(checkout.head.text(path), path)
        layers.settings(plan)  # Raises if the plan does not fit the settings.
    except InputError as error:
        missing = MissingCriteria(f"The author's plan is not valid. {error}")
        return Criteria("author", missing=missing)
    text = f"The plan {path} is the author's own. It only adds checks"
    return Criteria("author", plan, (Note(code=Code.CRITERIA_SOURCE, text=text),))


def criteria_from_description(
    context: RunContext, layers: SettingsLayers, checkout: Checkout, pull: PullRequest
) -> Criteria:
    """Have the planner make a plan from the description, or from the spec file that it names.

    The planner sees the spec and the base, never the change.
    """
    if pull.in_merge_queue:
        return _not_checked("The description: a merge queue's event has none")
    description = _HTML_COMMENT.sub("", pull.description).strip()
    if not description:
        return _not_checked("What the change is for: it has no description and no plan")

    spec_line = _SPEC_LINE.search(description)
    if spec_line is None:
        spec = Spec(pull.title, f"# {pull.title}\n\n{description}\n")
        return _ask_planner(context, layers, spec, "the description")

    path = spec_line[1].removeprefix("./")
    if path in checkout.base:
        text = checkout.base.text(path)
        source = f"{path} (the base's version)"
    else:
        text = checkout.head.text(path)
        source = f"{path} (the author's version)"
    problem = None
    if not 0 < len(text.strip()) <= _MAX_SPEC_LENGTH:
        problem = f"The spec {spec_line[1]} is missing, empty or too long"
    return _ask_planner(context, layers, Spec(pull.title, text), source, problem)


def _ask_planner(
    context: RunContext,
    layers: SettingsLayers,
    spec: Spec,
    source: str,
    spec_problem: str | None = None,
) -> Criteria:
    """Plan a spec. A problem with the spec counts only if there is a planner to read it."""
    question = f"Whether the change does what {source} says"
    settings = layers.settings()
    try:
        roles = assign_roles("pr", None, settings)
        if roles.structured_agent("planner", context) is None:
            return _not_checked(f"{question}: there is no key for a model to plan it")
        if spec_problem:
            return _missing(spec_problem)
        plan = PlanningPhase(context, RunSpec(spec), layers, roles).ask_planner(spec)
    except NothingToPlan:
        return _not_checked(f"{question}: the planner finds no new behaviour in it")
    except NoPlan:  # Its message can quote hidden checks, so it stays in the record.
        return _missing(f"The planner gave no valid plan for {source}")
    except BudgetSpent as spent:
        return _missing(f"No plan was made for {source}. {spent}")
    except INFRASTRUCTURE_ERRORS as error:
        return _missing(f"No plan was made for {source}", describe_error(error))
    text = f"A model planned the checklist from {source}, without seeing the change"
    return Criteria("planner", plan, (Note(code=Code.CRITERIA_SOURCE, text=text),))


def _not_checked(text: str) -> Criteria:
    """Return no plan, with a note. The change can still pass."""
    return Criteria(notes=(Note(code=Code.DESCRIPTION_NOT_CHECKED, text=text, not_checked=True),))


def _missing(summary: str, error: str | None = None) -> Criteria:
    """Return no plan where there should be one. The change cannot pass."""
    return Criteria(missing=MissingCriteria(summary, error))


def restrict_untrusted(criteria: Criteria, change: Change, settings: Settings) -> Criteria:
    """Remove from an untrusted plan everything that could excuse a fault, and note what went.

    A plan is untrusted if the author wrote it, or if it was made from the author's words.
    """
    plan = criteria.plan
    if plan is None or criteria.trusted_plan:
        return criteria
    classifier = classify_change(settings, change.base, change.tree)
    source_files = {path for path in change.tree if not classifier.is_test_file(path)}
    plan_settings = plan.settings or Settings()
    forbidden = forbidden_variables(plan)
    env = {name: value for name, value in plan_settings.env.items() if name not in forbidden}

    ignored = []
    if plan.all_retired:
        ignored.append("retires")
    if forbidden or forbidden_settings(plan):
        ignored.append("settings")
    if source_files & {*plan.files, *plan.hidden_files}:
        ignored.append("files in place of the source")
    notes = [
        Note(code=Code.PLAN_PARTS_IGNORED, text=f"The plan's {part} were ignored")
        for part in ignored
    ]

    restricted = plan.model_copy(
        update={
            "retires": [],
            "tasks": [task.model_copy(update={"retires": []}) for task in plan.tasks],
            "app": plan.app or plan_settings.app,
            "settings": Settings(env=env),
            "files": _without(plan.files, source_files),
            "hidden_files": _without(plan.hidden_files, source_files),
        }
    )
    return replace(criteria, plan=restricted, notes=(*criteria.notes, *notes))


def _without(files: dict[str, str], paths: set[str]) -> dict[str, str]:
    return {path: text for path, text in files.items() if path not in paths}
