"""Has the planner mend the items that were ruled wrong. It may touch nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field

from proofmill.evaluators.text import join_truncated, pluralize
from proofmill.harness.models.tools import Finished, Tool, ToolError
from proofmill.harness.record.events import PlanRefused
from proofmill.harness.record.remarks import Remark
from proofmill.harness.review.revisions import revise
from proofmill.harness.roles.consulting import Consultant, Question
from proofmill.harness.roles.prompt_templates import render, version_of
from proofmill.harness.roles.schemas import lean_schema
from proofmill.harness.session import Session
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.io import dump_plan, dump_plan_part, plan_from_data
from proofmill.tasks.plan.model import Item, Plan
from proofmill.tasks.settings.model import Settings

_SUBMISSIONS = 3
_PROMPTS = ("replanner", "replanner_case")


class _Mending(BaseModel):
    key: str = Field(description="The key of an item that was ruled wrong.")
    item: Item | None = Field(None, description="What takes its place, under the same key.")
    goal: str | None = Field(None, description="Its task's whole goal, if that has to say more.")


class _Answer(BaseModel):
    mendings: list[_Mending]
    files: dict[str, str] = Field({}, description="Path -> whole new text, for the plan's files.")


def written_out(plan: Plan, item: Item) -> str:
    """An item with all of the plan that bears on it."""
    task = next(task for task in plan.tasks if item in task.checklist)
    written = plan.model_dump(mode="json", exclude_unset=True)
    files = plan.files | (plan.hidden_files if plan.is_hidden(item) else {})
    used = [path for path in files if path in item.test_files or path not in plan.named_files]
    parts: dict[str, Any] = {
        "goal_of_its_task": task.goal,
        "assumptions": plan.assumptions,
        "item": item.model_dump(mode="json", exclude_unset=True),
        "flows": {name: written["flows"][name] for name in item.given},
        "files": {path: files[path] for path in used if item.pytest},
    }
    return dump_plan_part({name: part for name, part in parts.items() if part})


@dataclass(frozen=True)
class Replanner:
    session: Session
    planner: Consultant
    settings: Settings

    def mend(self, rulings: Sequence[Remark], spec: str) -> str | None:
        """Locks a revision, or says why there is none. The planner never sees the solution."""
        session, old, cap = self.session, self.session.plan, self.settings.max_revisions
        assert old is not None
        if sum(made.cause == "doubt" for made in session.record.history.revisions) >= cap:
            return f"The plan may have {pluralize(cap, 'revision')} (max_revisions)."
        wrong = [ruling.subject for ruling in rulings]
        refusals: list[str] = []

        def submit(answer: _Answer) -> str:
            try:
                raise Finished(self._tried(_mended(old, wrong, answer), old))
            except InputError as error:
                refusals.append(str(error))
                session.record.emit(PlanRefused(problems=str(error)))
                raise (ToolError(error) if len(refusals) < _SUBMISSIONS else Finished()) from None

        values = {"spec": spec, "plan": dump_plan(old), "rulings": rulings}
        has_browser = any(item.browser for item in old.items)
        system, prompt = (render(name, has_browser=has_browser, **values) for name in _PROMPTS)
        tool = Tool("submit", "Hand in the mended items.", _Answer, submit, lean_schema(_Answer))
        base = session.repository.tree(session.base)
        session.record.say(f"Revising {join_truncated(wrong)} with {self.planner.name}.")
        new = self.planner.consult(Question("planner", system, prompt, [tool], base)).value
        if not isinstance(new, Plan):
            return "The planner gave no valid revision."
        hidden = {item.key for item in old.items if old.is_hidden(item)}
        reasons = [
            f"{r.subject}: {'a hidden check, ruled wrong.' if r.subject in hidden else r.reason}"
            for r in rulings
        ]
        author = (self.planner.name, version_of(*_PROMPTS))
        revise(session, new, "doubt", " ".join(reasons), author, wrong)
        return None

    def _tried(self, plan: Plan, old: Plan) -> Plan:
        kinds = {item.kind for item in plan.items} - {item.kind for item in old.items}
        if "browser" in kinds or ("http" in kinds and self.settings.app is None):
            raise InputError("This plan cannot take on an app or a browser now. Use another kind.")
        if problems := self.session.try_plan(plan, self.settings, valid=old):
            raise InputError("\n".join(problems))
        return plan


def _mended(old: Plan, wrong: Sequence[str], answer: _Answer) -> Plan:
    mendings = {mending.key: mending for mending in answer.mendings}
    if set(mendings) != set(wrong) or any(m.item and m.item.key != m.key for m in answer.mendings):
        raise InputError(f"Give one mending for each of {', '.join(wrong)}, and keep their keys.")
    data = old.model_dump(mode="json", exclude_unset=True)
    for path, text in answer.files.items():
        if path not in old.files | old.hidden_files:
            raise InputError(f"{path} is not among the plan's files. Mend those that it has.")
        data["files" if path in old.files else "hidden_files"][path] = text
    for task in data["tasks"]:
        _mend_task(task, mendings, {item.key for item in old.items if old.is_hidden(item)})
    # A hidden test file that has lost its last item would still run.
    for path in (old.named_files - plan_from_data(data).named_files) & set(old.hidden_files):
        del data["hidden_files"][path]
    plan = plan_from_data(data)
    if plan.digest == old.digest:
        raise InputError("That changes nothing. Mend the item, or the goal that it goes beyond.")
    return plan


def _mend_task(task: dict[str, Any], mendings: dict[str, _Mending], hidden: set[str]) -> None:
    checklist = []
    for written in task["checklist"]:
        if (mending := mendings.get(written["key"])) is None:
            checklist.append(written)
            continue
        task["goal"] = mending.goal or task["goal"]
        if mending.item:
            stays_hidden = {"hidden": True} if mending.key in hidden else {}
            checklist.append(
                mending.item.model_dump(mode="json", exclude_unset=True) | stays_hidden
            )
    task["checklist"] = checklist
