"""The planner: reads the spec and the repository, and submits plans until one is valid."""

import logging
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import NoReturn, Protocol

from pydantic import BaseModel, Field

from proofmill.evaluators.checks.environment import require_environment
from proofmill.evaluators.describe_environment import describe_environment
from proofmill.evaluators.verdict import ResultOnBase
from proofmill.harness.config import SettingsLayers
from proofmill.harness.models.tools import Finished, Tool, ToolError
from proofmill.harness.record.events import PlanRefused
from proofmill.harness.record.run_context import RunContext
from proofmill.harness.roles.browse_base import BaseAppSession, browse_base_tool
from proofmill.harness.roles.mend_plan import (
    MendArguments,
    PlanData,
    SubmitOptions,
    apply_changes,
    mend_tool,
)
from proofmill.harness.roles.plan_validator import FailsWrongly, PlanValidator
from proofmill.harness.roles.prompt_templates import find_project_instructions, render, spec_text
from proofmill.harness.roles.read_tools import format_file_list
from proofmill.harness.roles.standing_overview import standing_overview
from proofmill.harness.roles.structured_agent import AgentRequest, StructuredAgent
from proofmill.harness.roles.tool_schemas import drop_unused_definitions, strip_schema
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.io import dump_plan
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.settings.model import SETUP_KEYS
from proofmill.tasks.spec.model import Spec

logger = logging.getLogger(__name__)

MAX_SUBMISSIONS = 5
MAX_TRIES = 3
MAX_QUESTIONS = 5
_MAX_TURNS = 60

_SUBMIT = "Submit the whole plan."
_NOTHING_TO_PLAN = (
    "End without a plan. Use this only if the spec asks for no change that an item could observe, "
    "such as a pure refactoring or a dependency update."
)
_ASK = (
    "Ask the spec's owner, who is waiting, about an important contradiction or gap. "
    f"You may ask at most {MAX_QUESTIONS} questions in total."
)
_NO_ANSWER = "No answer. Decide for yourself, and list it under `assumptions` or `open`."
_RESUBMIT = "Send the corrections with `mend`, or the whole plan again with `submit`."
_TRIED = (
    "The plan is valid, and not yet locked. See that each item fails at what its task will build. "
    "Then call `mend`, with any corrections or none, or `submit` it again without `try_only`."
)


class NoPlan(Exception):
    """Planning ended without a plan. The message says why."""


class NoValidPlan(NoPlan):
    """The planner submitted no valid plan. The message can quote hidden checks."""


class NothingToPlan(NoPlan):
    """The planner found nothing in the spec that a check could tell apart from the base."""


class PlanReviewHook(Protocol):
    """A review of each valid plan that the planner submits."""

    def review(self, plan: Plan, spec: str) -> str | None:
        """Return the objections that the planner must answer, or None to accept the plan."""

    def apply_remaining_objections(self, plan: Plan) -> Plan:
        """Return the final plan, changed to account for the objections that still stand."""


class _NothingToPlanArguments(BaseModel):
    reason: str


class _AskArguments(BaseModel):
    question: str = Field(min_length=1, max_length=1000)


class _SubmitArguments(SubmitOptions, extra="allow"):
    """The other keys are the plan. Its own loader validates them, with better messages."""


def planner_answer_tools(allowed_settings: Sequence[str]) -> tuple[Tool, Tool, Tool]:
    """Return `submit`, `mend` and `nothing_to_plan`, without what only a person may set."""
    schema = Plan.model_json_schema()
    all_settings = schema["$defs"]["Settings"]["properties"]
    allowed = {key: all_settings[key] for key in allowed_settings}
    schema["properties"]["settings"] = {"type": "object", "properties": allowed}
    del schema["properties"]["owner"]
    schema["properties"] |= SubmitOptions.model_json_schema()["properties"]
    schema = strip_schema(drop_unused_definitions(schema))
    return (
        Tool("submit", _SUBMIT, _SubmitArguments, schema=schema),
        mend_tool(),
        Tool("nothing_to_plan", _NOTHING_TO_PLAN, _NothingToPlanArguments),
    )


@dataclass
class Planner:
    """One planning conversation."""

    context: RunContext
    layers: SettingsLayers
    spec: Spec
    has_browser: bool
    reviewer: PlanReviewHook | None
    ask_owner: Callable[[str], str] | None
    """Puts a question to the spec's owner, and records the answer."""
    _validator: PlanValidator = field(init=False)
    _app: BaseAppSession = field(init=False)
    _draft: PlanData | None = None
    """The last plan that was sent, valid or not."""
    _explanations: dict[str, str] = field(default_factory=dict)
    """Its `expected_on_base`."""
    _last_valid: Plan | None = None
    _last_valid_results: list[ResultOnBase] = field(default_factory=list)
    _tries: int = 0
    _rejections: list[str] = field(default_factory=list)
    _questions_asked: int = 0
    _correction: str | None = None
    """The words by which an existing plan is being mended."""

    def __post_init__(self) -> None:
        allowed = ["env"]
        if self._may_set_up():
            allowed += SETUP_KEYS
        self._validator = PlanValidator(self.context, self.layers, self.has_browser, allowed)
        self._app = BaseAppSession(self.context, self._validator.settings_with)

    def make_plan(self, agent: StructuredAgent) -> Plan:
        """Return the last valid plan that the agent submits. Raises `NoPlan` if there is none."""
        self.context.record.say(f"Planning with {agent.name}.")
        return self._converse(agent, self._request("planner_input"))

    def revise(self, agent: StructuredAgent, plan: Plan, request: str) -> Plan:
        """Return `plan` as the agent mends it by a person's words. Raises `NoPlan` if it fails.

        The person may reword or drop what the spec lists, so the plan is not held to that list.
        """
        self.context.record.say(f"Correcting the plan with {agent.name}.")
        self._correction = request
        self._draft = plan.model_dump(mode="json", exclude_unset=True)
        self._validator.take_as_sound(plan)
        self._last_valid = None
        self._rejections = []
        self._tries = 0
        values = {"plan": dump_plan(plan), "request": request}
        return self._converse(agent, self._request("planner_correction", **values))

    def _converse(self, agent: StructuredAgent, request: AgentRequest) -> Plan:
        with closing(self._app):
            result = agent.ask(request)
        if self._last_valid is None:
            if self._rejections:
                reason = self._rejections[-1]
            else:
                reason = f"It stopped ({result.reason}) with: {result.text[:500]}"
            raise NoValidPlan(f"The planner gave no valid plan. {reason}")
        self.context.restore_results_on_base(self._last_valid, self._last_valid_results)
        if self.reviewer is None:
            return self._last_valid
        return self.reviewer.apply_remaining_objections(self._last_valid)

    def _request(self, template: str, **values: object) -> AgentRequest:
        tree = self._base_tree()
        system = render(
            "planner_system",
            has_browser=self.has_browser,
            has_reviewer=self.reviewer is not None,
            has_files=bool(tree),
            may_ask=self.ask_owner is not None,
            may_set_up=self._may_set_up(),
        )
        prompt = render(
            template,
            spec=spec_text(self.spec, self._answers(), self.context.state.corrections),
            unknowns=self._unanswered(),
            files=format_file_list(list(tree)),
            app=self.layers.settings().app,
            test_command=self._test_command(),
            standing=standing_overview(tree, self.context.state.replaced_checks),
            instructions=find_project_instructions(tree),
            **values,
        )
        submit, mend, nothing_to_plan = planner_answer_tools(self._validator.allowed_settings)
        answer_tools = [
            submit.bind(self._submit),
            mend.bind(self._mend),
            nothing_to_plan.bind(_nothing_to_plan),
        ]
        tools = []
        if tree:
            tools.append(browse_base_tool().bind(self._app.browse))
        if self.ask_owner:
            tools.append(Tool("ask", _ASK, _AskArguments, self._ask))
        return AgentRequest("planner", system, prompt, answer_tools, tree, tools, _MAX_TURNS)

    def _test_command(self) -> str | None:
        """Return how the project's tests are run, and where that comes from."""
        tree = self._base_tree()
        runtime = self.context.runtime.with_settings(self.layers.settings())
        chosen = describe_environment(tree, require_environment(runtime, tree), runtime.settings)
        if chosen is None:
            return None
        return str(chosen.test_command)

    def _base_tree(self) -> Tree:
        return self.context.repository.tree(self.context.base)

    def _may_set_up(self) -> bool:
        """Return whether the plan may have set-up commands.

        They get the network, so a plan made from a pull request's description or an issue may not.
        """
        if self.spec.is_untrusted:
            return False
        started = self.context.state.started
        return started is not None and started.command in ("run", "plan")

    def _answers(self) -> dict[str, str]:
        """Return the questions that the spec's owner has answered, with the answers."""
        answers = self.context.state.answers
        return {question: answer for question, answer in answers.items() if answer}

    def _unanswered(self) -> dict[str, str]:
        """Return the spec's open questions that still have no answer, by key."""
        answers = self._answers()
        unknowns = self.spec.unknowns
        return {key: question for key, question in unknowns.items() if question not in answers}

    def _ask(self, arguments: _AskArguments) -> str:
        self._questions_asked += 1
        if self.ask_owner is None or self._questions_asked > MAX_QUESTIONS:
            return _NO_ANSWER
        return self.ask_owner(arguments.question) or _NO_ANSWER

    def _submit(self, arguments: _SubmitArguments) -> str:
        self._explanations = {}
        return self._consider(dict(arguments.model_extra or {}), arguments)

    def _mend(self, arguments: MendArguments) -> str:
        if self._draft is None:
            raise ToolError("There is no plan to mend yet. Call `submit` with a whole plan.")
        try:
            draft = apply_changes(self._draft, arguments)
        except InputError as error:
            raise ToolError(f"Nothing was changed. {error}") from None
        return self._consider(draft, arguments)

    def _consider(self, draft: PlanData, options: SubmitOptions) -> str:
        """End the conversation if the plan is accepted, or else say why it is not."""
        if options.try_only and self._tries >= MAX_TRIES:
            raise ToolError("Nothing was changed. No tries are left, so leave out `try_only`.")
        self._app.close()
        self._app.propose(draft)
        self._draft = draft
        self._explanations |= options.expected_on_base
        self._tries += options.try_only
        open_spec = replace(
            self.spec, requirements=self._fixed_requirements(), unknowns=self._unanswered()
        )
        try:
            plan = self._validator.validate(draft, open_spec, self._explanations)
        except FailsWrongly as error:
            self._reject(str(error), error.results, counts=not options.try_only)
        except InputError as error:
            self._reject(str(error), "", counts=not options.try_only)
        if options.try_only:
            return f"{_TRIED}\n\n{self._validator.describe_results(plan)}"

        plan = self._restore_owner_wording(plan)
        self._last_valid = plan
        self._last_valid_results = self.context.results_on_base(plan)
        if self.reviewer:
            objections = self.reviewer.review(plan, self._spec_for_review())
            if objections:
                advice = "Where it is wrong, change nothing, and say why in `answer_to_reviewer`."
                results = self._validator.describe_results(plan)
                raise ToolError(f"{objections}\n{_RESUBMIT} {advice}\n\n{results}")
        raise Finished

    def _subject(self) -> Spec:
        """Return what the plan is to be compared with."""
        return self.spec

    def _spec_for_review(self) -> str:
        corrections = list(self.context.state.corrections)
        if self._correction:
            corrections.append(self._correction)
        return spec_text(self._subject(), self._answers(), corrections)

    def _fixed_requirements(self) -> dict[str, str]:
        """Return the requirements that the plan must have, in these words."""
        if self._correction:
            return {}
        return self.spec.requirements

    def _reject(self, problems: str, results: str, *, counts: bool) -> NoReturn:
        self.context.record.emit(PlanRefused(problems=problems))
        if counts:
            self._rejections.append(problems)
            logger.info("Rejected plan %d of at most %d", len(self._rejections), MAX_SUBMISSIONS)
        if len(self._rejections) >= MAX_SUBMISSIONS:
            raise Finished from None
        raise ToolError(f"{problems}\n{_RESUBMIT}\n\n{results}".strip()) from None

    def _restore_owner_wording(self, plan: Plan) -> Plan:
        """Put back the spec's requirements and the owner's answers, so that neither is softened."""
        update = {}
        fixed = self._fixed_requirements()
        if fixed:
            update["requirements"] = plan.requirements | fixed
        answers = self._answers()
        if answers:
            update["assumptions"] = plan.assumptions | answers
        return plan.model_copy(update=update)


def _nothing_to_plan(arguments: _NothingToPlanArguments) -> str:
    raise NothingToPlan(f"The planner finds nothing new to check: {arguments.reason[:500]}")
