"""Has the planner mend the items that were ruled wrong. It may touch nothing else."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, Field

from proofmill.evaluators.text import join_truncated, pluralize
from proofmill.evaluators.verdict import Finding
from proofmill.harness.models.tools import Finished, Tool, ToolError
from proofmill.harness.record.context import RunContext
from proofmill.harness.record.events import Blocked, Disputed, PlanRefused, ReviewClaim, Reviewed
from proofmill.harness.review.plan_review import spec_passages
from proofmill.harness.review.plan_revisions import revise
from proofmill.harness.review.session import (
    SPEC,
    Citation,
    CitationVerifier,
    ReviewSession,
    needing,
)
from proofmill.harness.roles.prompt_templates import render, version_of
from proofmill.harness.roles.structured_agent import AgentRequest, StructuredAgent, lean_schema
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


class _Revision(BaseModel):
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
    session: RunContext
    planner: StructuredAgent
    settings: Settings

    def mend(self, rulings: Sequence[ReviewClaim], spec: str) -> str | None:
        """Locks a revision, or says why there is none. The planner never sees the solution."""
        session, old, cap = self.session, self.session.plan, self.settings.max_revisions
        assert old is not None
        if sum(made.cause == "doubt" for made in session.record.history.revisions) >= cap:
            return f"The plan may have {pluralize(cap, 'revision')} (max_revisions)."
        wrong = [ruling.subject for ruling in rulings]
        refusals: list[str] = []

        def submit(answer: _Revision) -> str:
            try:
                raise Finished(self._tried(_mended(old, wrong, answer), old))
            except InputError as error:
                refusals.append(str(error))
                session.record.emit(PlanRefused(problems=str(error)))
                raise (ToolError(error) if len(refusals) < _SUBMISSIONS else Finished()) from None

        values = {"spec": spec, "plan": dump_plan(old), "rulings": rulings}
        has_browser = any(item.browser for item in old.items)
        system, prompt = (render(name, has_browser=has_browser, **values) for name in _PROMPTS)
        tool = Tool(
            "submit", "Hand in the mended items.", _Revision, submit, lean_schema(_Revision)
        )
        base = session.repository.tree(session.base)
        session.record.say(f"Revising {join_truncated(wrong)} with {self.planner.name}.")
        new = self.planner.consult(AgentRequest("planner", system, prompt, [tool], base)).value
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


def _mended(old: Plan, wrong: Sequence[str], answer: _Revision) -> Plan:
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


# Doubted items: each is held against the spec once, and then stands, is revised, or blocks.

_CHECK = "check"
_AGAINST = ("wrong", "spec_conflicts")
_FAILURES_TO_DOUBT = 2


class _Answer(BaseModel):
    ruling: Literal["stands", "wrong", "spec_conflicts"]
    reason: str
    quotes: list[Citation] = []


@dataclass(frozen=True)
class DisputeResolver:
    session: RunContext
    reviewer: StructuredAgent
    spec: str
    replanner: Replanner | None
    """None for a plan that a person wrote, which is theirs alone to revise."""

    def settle(self, task: str) -> bool:
        """True if the generator has something new to go by."""
        plan, history = self.session.plan, self.session.record.history
        assert plan is not None
        failures = [
            {check.key for check in attempt.verdict.checks if check.status == "failed"}
            for attempt in history.attempts[task]
            if not history.is_outdated(attempt)
        ]
        failing = [item for item in plan.items if item.key in failures[-1]]
        has_news = False
        for item in failing:
            times = sum(item.key in failed for failed in failures)
            if self.replanner and plan.is_hidden(item) and times >= _FAILURES_TO_DOUBT:
                self._doubt(item, times)
            if item.key in history.disputes and item.key not in history.rulings:
                self._rule(plan, item)
                has_news |= history.disputes[item.key].by == "generator"
        rulings = [history.rulings[item.key] for item in failing if item.key in history.rulings]
        if against := [ruling for ruling in rulings if ruling.claim in _AGAINST]:
            self._act(plan, against)
        return has_news or bool(against)

    def _doubt(self, item: Item, times: int) -> None:
        if item.key not in self.session.record.history.disputes:
            reason = f"A model wrote this hidden check, and it has failed {times} times."
            self.session.record.emit(Disputed(item=item.key, reason=reason, by="harness"))

    def _rule(self, plan: Plan, item: Item) -> None:
        """The reviewer is shown no code, no output and no word of the generator's."""
        exhibits = CitationVerifier({SPEC: self.spec, _CHECK: written_out(plan, item)})

        def examine(answer: _Answer) -> Iterator[ReviewClaim]:
            remark = exhibits.examine(item.key, answer.ruling, answer.reason, answer.quotes)
            if answer.ruling == "stands":  # It changes nothing, so it needs no evidence.
                yield remark if answer.quotes else remark.model_copy(update={"rejected": None})
            elif answer.ruling == "wrong":
                yield needing(remark, _CHECK)
            else:
                yield needing(remark, SPEC, 2)

        def record(heard: Reviewed) -> None:
            why = "The reviewer gave no ruling that its evidence bears out."
            none = (
                []
                if heard.answered
                else [ReviewClaim(subject=item.key, claim="unruled", reason=why)]
            )
            changes = {"remarks": [*heard.remarks, *none], "secret": plan.is_hidden(item)}
            self.session.record.emit(heard.model_copy(update=changes))

        hearing = ReviewSession(self.reviewer, "doubt", _Answer, examine, [item.key], max_turns=5)
        hearing.hold(record, spec=exhibits.texts[SPEC], check=exhibits.texts[_CHECK])

    def _act(self, plan: Plan, against: list[ReviewClaim]) -> None:
        if why := self._why_not_revised(against):
            for ruling in against:
                self.session.record.emit(Blocked(finding=self._finding(plan, ruling, why)))

    def _why_not_revised(self, against: list[ReviewClaim]) -> str | None:
        if any(ruling.claim != "wrong" for ruling in against):
            return "The spec has to be settled first."
        if self.replanner is None:
            return "Only its author may revise the plan."
        return self.replanner.mend(against, self.spec)

    def _finding(self, plan: Plan, ruling: ReviewClaim, why: str) -> Finding:
        item = next(item for item in plan.items if item.key == ruling.subject)
        what = "is wrong" if ruling.claim == "wrong" else "rests on a spec that contradicts itself"
        is_hidden, said = plan.is_hidden(item), ruling.model_dump_json(indent=2)
        folder = "evidence/doubts/hidden" if is_hidden else "evidence/doubts"
        passages = " and ".join(f'"{passage}"' for passage in spec_passages(ruling))
        owner = plan.owner or "the plan's owner"
        return Finding(
            check=item.key,
            status="unresolved",
            message=f"For {owner}: the item {item.key} {what}. {why}",
            expected=f"the spec says {passages}" if passages else item.text,
            observed=None if is_hidden else ruling.reason,
            evidence=self.session.record.keep(f"{folder}/{item.key}.json", said),
        )
