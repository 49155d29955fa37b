"""The planner: reads the spec and the repository, and submits plans until one is valid."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from pydantic import BaseModel, Field, RootModel

from proofmill.evaluators.text import join_truncated
from proofmill.harness.config import SettingsLayers
from proofmill.harness.errors import NO_VALID_PLAN
from proofmill.harness.models.tools import Finished, Tool, ToolError
from proofmill.harness.record.context import RunContext
from proofmill.harness.record.events import PlanRefused
from proofmill.harness.roles.prompt_templates import in_full, project_instructions, render
from proofmill.harness.roles.read_tools import listing
from proofmill.harness.roles.structured_agent import (
    AgentRequest,
    StructuredAgent,
    lean,
    without_unused,
)
from proofmill.sandbox.exec.protocol import UnsupportedConfig
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.io import plan_from_data
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.settings.model import SETUP_KEYS
from proofmill.tasks.spec.model import Spec
from proofmill.tasks.spec.plan_coverage import coverage_gaps

MAX_SUBMISSIONS = 5
MAX_QUESTIONS = 5
_DECLINE = (
    "End without a plan. Only for a spec that asks for no change which any item could observe, "
    "such as a pure refactoring or a dependency update."
)
_ASK = (
    "Ask the spec's owner, who is waiting, about a contradiction or a gap on which much depends. "
    f"At most {MAX_QUESTIONS} questions in all."
)
_TEST_MODULE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests)\.py$")
_AGAIN = "Submit the whole plan again, corrected."


class NoPlan(Exception):
    """The planner gave no valid plan. The message says what stood in the way."""


class NothingToPlan(NoPlan):
    """The planner finds that the spec asks for nothing that a check could tell from the base."""


class PlanReviewHook(Protocol):
    def objections(self, plan: Plan, spec: str) -> str | None: ...

    def settled(self, plan: Plan) -> Plan: ...


class _Reason(BaseModel):
    reason: str


class _Query(BaseModel):
    question: str = Field(min_length=1, max_length=1000)


class _Submission(RootModel[dict[str, Any]]):
    """Validated by the plan's own loader, whose messages are better."""


def _decline(given: _Reason) -> str:
    raise NothingToPlan(f"The planner finds nothing new to check: {given.reason[:500]}")


def _unnamed(plan: Plan) -> list[str]:
    """Only an item can be tried on the base, or put in doubt."""
    named = plan.named_files
    tests = [path for path in plan.hidden_files if _TEST_MODULE.search(path)]
    return [f"No item names the tests in {path}. Add one." for path in tests if path not in named]


@dataclass
class Planner:
    session: RunContext
    sources: SettingsLayers
    spec: Spec
    has_browser: bool
    review: PlanReviewHook | None
    ask: Callable[[str], str] | None
    """Puts a question to the spec's owner, and records the answer."""
    _valid: Plan | None = None
    _refusals: list[str] = field(default_factory=list)
    _questions: int = 0

    def make_plan(self, planner: StructuredAgent) -> Plan:
        session = self.session
        tree = session.repository.tree(session.base)
        system = render(
            "planner",
            has_browser=self.has_browser,
            has_reviewer=self.review is not None,
            may_ask=self.ask is not None,
            may_set_up=self._may_set_up,
        )
        prompt = render(
            "spec",
            spec=self._text,
            unknowns=self._unknowns,
            files=listing(list(tree)),
            app=self.sources.settings().app,
            instructions=project_instructions(tree),
        )
        answers = [
            Tool("submit", "Hand in the whole plan.", _Submission, self._submit, self._schema()),
            Tool("nothing_to_plan", _DECLINE, _Reason, _decline),
        ]
        tools = [Tool("ask", _ASK, _Query, self._ask)] if self.ask else []
        session.record.say(f"Planning with {planner.name}.")
        ending = planner.consult(AgentRequest("planner", system, prompt, answers, tree, tools))
        if self._valid:
            return self.review.settled(self._valid) if self.review else self._valid
        stopped = f"It stopped ({ending.reason}) with: {ending.text[:500]}"
        raise NoPlan(f"{NO_VALID_PLAN} {(self._refusals or [stopped])[-1]}")

    @property
    def _may_set_up(self) -> bool:
        """Set-up commands get the network, which a pull request's description must not."""
        started = self.session.record.history.started
        return started is not None and started.command in ("run", "plan")

    @property
    def _settings(self) -> list[str]:
        return ["env", *(SETUP_KEYS if self._may_set_up else ())]

    @property
    def _answers(self) -> dict[str, str]:
        return {asked: said for asked, said in self.session.record.history.answers.items() if said}

    @property
    def _text(self) -> str:
        return in_full(self.spec, self._answers)

    @property
    def _unknowns(self) -> dict[str, str]:
        return {k: asked for k, asked in self.spec.unknowns.items() if asked not in self._answers}

    def _ask(self, query: _Query) -> str:
        self._questions += 1
        answer = self.ask(query.question) if self.ask and self._questions <= MAX_QUESTIONS else ""
        return answer or "No answer. Decide for yourself, under `assumptions` or `open`."

    def _submit(self, submission: _Submission) -> str:
        try:
            self._valid = self._examine(submission.root)
        except InputError as error:
            self._refusals.append(str(error))
            self.session.record.emit(PlanRefused(problems=str(error)))
            if len(self._refusals) < MAX_SUBMISSIONS:
                raise ToolError(f"{error}\n{_AGAIN}") from None
            raise Finished from None
        if self.review and (objections := self.review.objections(self._valid, self._text)):
            raise ToolError(f"{objections}\n{_AGAIN} Leave as it is what the reviewer has wrong.")
        raise Finished

    def _examine(self, data: dict[str, Any]) -> Plan:
        plan = plan_from_data(data)
        stated = plan.settings.model_fields_set if plan.settings else set()
        if others := sorted(stated - {"app", *self._settings}):
            allowed = ", ".join(self._settings)
            raise InputError(
                f"A planner's settings may hold only {allowed}, not {join_truncated(others)}."
            )
        if not self.has_browser and any(item.browser for item in plan.items):
            raise InputError("This machine has no browser. Use `http` items.")
        problems = [
            *coverage_gaps(replace(self.spec, unknowns=self._unknowns), plan),
            *_unnamed(plan),
        ]
        try:
            settings = self.sources.settings(plan)
            problems = problems or self.session.try_plan(plan, settings, self._valid)
        except UnsupportedConfig as error:
            if stated.isdisjoint(SETUP_KEYS):
                raise
            problems = [str(error)]
        if problems:
            raise InputError("\n".join(problems))
        # A planner may not keep a requirement's id and soften its words, nor an owner's answer.
        given = {"requirements": self.spec.requirements, "assumptions": self._answers}
        return plan.model_copy(update={k: getattr(plan, k) | v for k, v in given.items() if v})

    def _schema(self) -> dict[str, Any]:
        """The plan's schema, less what is a person's to set."""
        schema = Plan.model_json_schema()
        offered = {key: schema["$defs"]["Settings"]["properties"][key] for key in self._settings}
        schema["properties"]["settings"] = {"type": "object", "properties": offered}
        del schema["properties"]["owner"]
        return dict(lean(without_unused(schema)))
