"""Has the planner revise the items that a reviewer ruled wrong."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field

from proofmill.evaluators.formatting import join_truncated, pluralize
from proofmill.evaluators.suspect_failures import APP, find_suspect_failures
from proofmill.evaluators.verdict import ResultOnBase
from proofmill.harness.models.tools import Finished, Tool, ToolError
from proofmill.harness.record.events import PlanRefused, ReviewClaim, TriedOnBase
from proofmill.harness.record.run_context import RunContext
from proofmill.harness.review.plan_revisions import lock_revision, may_revise
from proofmill.harness.roles.browse_tool import AppSession, browse_tool
from proofmill.harness.roles.prompt_templates import prompt_version, render
from proofmill.harness.roles.results_on_base import (
    EXPECTED_ON_BASE,
    describe_results,
    describe_suspects,
    with_explanations,
)
from proofmill.harness.roles.structured_agent import AgentRequest, StructuredAgent
from proofmill.harness.roles.tool_schemas import compact_schema
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.io import dump_plan, plan_from_data
from proofmill.tasks.plan.model import Item, Plan
from proofmill.tasks.plan.steps import Steps
from proofmill.tasks.settings.model import Settings

_MAX_REVISION_SUBMISSIONS = 3


class _ItemFix(BaseModel):
    key: str = Field(description="The key of an item that was ruled wrong.")
    item: Item | None = Field(None, description="The item that replaces it, under the same key.")
    goal: str | None = Field(None, description="Its task's whole goal, if that has to say more.")


class _ReplannerAnswer(BaseModel):
    mendings: list[_ItemFix]
    files: dict[str, str] = Field({}, description="Path -> whole new text, for the plan's files.")
    flows: dict[str, Steps] = Field({}, description="Name -> all steps, for those items' flows.")
    expected_on_base: dict[str, str] = Field({}, description=EXPECTED_ON_BASE)


@dataclass(frozen=True)
class Replanner:
    """Has the planner fix the items that were ruled wrong. It never sees the solution."""

    context: RunContext
    planner: StructuredAgent
    settings: Settings

    def revise(self, rulings: Sequence[ReviewClaim], spec: str) -> str | None:
        """Lock a revision that fixes the items and return None, or return why there is none."""
        old = self.context.plan
        assert old is not None
        limit = self.settings.max_revisions
        if not may_revise(self.context.state, self.settings, "doubt"):
            return f"The plan may have {pluralize(limit, 'revision')} (max_revisions)."
        context = self.context
        base = context.repository.tree(context.base)
        runtime = context.runtime.with_settings(self.settings)
        with closing(AppSession(runtime, context.budget, lambda: base)) as app:
            new = self._ask_planner(old, rulings, spec, app)
        if new is None:
            return "The planner gave no valid revision."
        lock_revision(
            self.context,
            new,
            cause="doubt",
            reason=_revision_reason(old, rulings),
            author=self.planner.name,
            prompt_version=prompt_version("replanner_system", "replanner_input"),
            replaces=[ruling.subject for ruling in rulings],
        )
        return None

    def _ask_planner(
        self, old: Plan, rulings: Sequence[ReviewClaim], spec: str, app: AppSession
    ) -> Plan | None:
        context = self.context
        wrong_keys = [ruling.subject for ruling in rulings]
        old_results = context.results_on_base(old)
        rejections = 0

        def submit(answer: _ReplannerAnswer) -> str:
            nonlocal rejections
            app.close()
            try:
                new = _apply_fixes(old, wrong_keys, answer)
                self._validate(new, old, wrong_keys, answer.expected_on_base)
            except InputError as error:
                rejections += 1
                context.restore_results_on_base(old, old_results)
                context.record.emit(PlanRefused(problems=str(error)))
                if rejections >= _MAX_REVISION_SUBMISSIONS:
                    raise Finished from None
                raise ToolError(error) from None
            raise Finished(new)

        schema = compact_schema(_ReplannerAnswer)
        tools = []
        if self.settings.app:
            tools.append(browse_tool().bind(app.browse))
        has_browser = any(item.browser for item in old.items)
        on_base = describe_results(_only(old_results, wrong_keys))
        request = AgentRequest(
            role="planner",
            system=render("replanner_system", has_browser=has_browser, has_app=bool(tools)),
            prompt=render(
                "replanner_input", spec=spec, plan=dump_plan(old), rulings=rulings, on_base=on_base
            ),
            answer_tools=[Tool("submit", "Submit the fixes.", _ReplannerAnswer, submit, schema)],
            files=context.repository.tree(context.base),
            tools=tools,
        )
        context.record.say(f"Revising {join_truncated(wrong_keys)} with {self.planner.name}.")
        result = self.planner.ask(request)
        if isinstance(result.value, Plan):
            return result.value
        return None

    def _validate(
        self, new: Plan, old: Plan, wrong_keys: Sequence[str], explanations: dict[str, str]
    ) -> None:
        """Raise `InputError` unless this run can check the revision, and it fails on the base."""
        new_kinds = {item.kind for item in new.items} - {item.kind for item in old.items}
        if "browser" in new_kinds or ("http" in new_kinds and self.settings.app is None):
            raise InputError("A revision cannot add an app or a browser. Use another kind.")
        trial = self.context.validate_plan(new, self.settings, known_valid=old)
        # The app and the other items are not the replanner's to correct.
        suspects = [
            suspect
            for suspect in find_suspect_failures(new, trial.results)
            if suspect.item in wrong_keys and suspect.subject != APP
        ]
        explained = with_explanations(trial.accounts(), suspects, explanations)
        if explained:
            self.context.record.emit(TriedOnBase(results=explained))
        problems = [problem.message for problem in trial.problems]
        problems += describe_suspects(suspects, {result.item for result in explained})
        if problems:
            results = describe_results(_only(trial.accounts(), wrong_keys))
            raise InputError("\n".join([*problems, results]).strip())


def _only(results: list[ResultOnBase], keys: Sequence[str]) -> list[ResultOnBase]:
    return [result for result in results if result.item in keys]


def _hidden_keys(plan: Plan) -> set[str]:
    return {item.key for item in plan.items if plan.is_hidden(item)}


def _revision_reason(old: Plan, rulings: Sequence[ReviewClaim]) -> str:
    """Return the reviewer's reasons, except those that could quote a hidden check."""
    hidden = _hidden_keys(old)
    reasons = []
    for ruling in rulings:
        if ruling.subject in hidden:
            reasons.append(f"{ruling.subject}: a hidden check, ruled wrong.")
        else:
            reasons.append(f"{ruling.subject}: {ruling.reason}")
    return " ".join(reasons)


def _apply_fixes(old: Plan, wrong_keys: Sequence[str], answer: _ReplannerAnswer) -> Plan:
    """Return the plan with the fixes applied. Raises `InputError` if they touch other items."""
    fixes = {fix.key: fix for fix in answer.mendings}
    changes_a_key = any(fix.item and fix.item.key != fix.key for fix in answer.mendings)
    if set(fixes) != set(wrong_keys) or changes_a_key:
        raise InputError(
            f"Give one entry in `mendings` for each of {', '.join(wrong_keys)}, "
            "and keep their keys."
        )

    data = old.model_dump(mode="json", exclude_unset=True)
    for path, text in answer.files.items():
        if path in old.files:
            data["files"][path] = text
        elif path in old.hidden_files:
            data["hidden_files"][path] = text
        else:
            raise InputError(f"{path} is not one of the plan's files. A revision cannot add files.")
    their_flows = {name for item in old.items if item.key in wrong_keys for name in item.given}
    for name, steps in answer.model_dump(mode="json", exclude_unset=True).get("flows", {}).items():
        if name not in their_flows:
            raise InputError(f"No item that was ruled wrong is given the flow {name}. Leave it.")
        data["flows"][name] = steps
    for task in data["tasks"]:
        _fix_task(task, fixes, _hidden_keys(old))

    # A hidden test file that has lost its last item would still run.
    no_longer_named = old.named_files - plan_from_data(data).named_files
    for path in no_longer_named & set(old.hidden_files):
        del data["hidden_files"][path]

    new = plan_from_data(data)
    if new.digest == old.digest:
        raise InputError("That changes nothing. Correct the item, or add to its task's goal.")
    return new


def _fix_task(task: dict[str, Any], fixes: dict[str, _ItemFix], hidden: set[str]) -> None:
    """Apply the fixes to one task's data, in place. A hidden item stays hidden."""
    checklist = []
    for item in task["checklist"]:
        fix = fixes.get(item["key"])
        if fix is None:
            checklist.append(item)
            continue
        if fix.goal:
            task["goal"] = fix.goal
        if fix.item:
            replacement = fix.item.model_dump(mode="json", exclude_unset=True)
            if fix.key in hidden:
                replacement["hidden"] = True
            checklist.append(replacement)
    task["checklist"] = checklist
