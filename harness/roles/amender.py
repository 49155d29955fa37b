"""The planner of an amending run: it mends the earlier plan, and plans only the difference."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from proofmill.evaluators.formatting import join_truncated
from proofmill.evaluators.plan_validation import PlanTrial
from proofmill.harness.roles.mend_plan import PlanData, SubmitOptions
from proofmill.harness.roles.planner import Planner
from proofmill.harness.roles.prompt_templates import render
from proofmill.harness.roles.structured_agent import AgentRequest, StructuredAgent
from proofmill.harness.roles.tool_schemas import loosened
from proofmill.tasks.plan.empty_checks import CheckProblem
from proofmill.tasks.plan.io import dump_plan_part
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.spec.model import Spec

AMENDER_PROMPTS = ("amender_system", "amender_input")
_SHOWN_BY_THE_PLAN = ("Task", "AppSettings", "ServiceSettings", "RequestStep", "ActionStep")


@dataclass(frozen=True)
class AmendmentRequest:
    """The plan to amend, and how."""

    plan: Plan
    change: str
    asked: Sequence[str]
    """The requirements that an edit of the spec adds, changes or drops."""
    fixed: Mapping[str, str]
    """The requirements that the amended plan must have, in these words."""
    try_on_base: Callable[[Plan, Plan | None], PlanTrial]


@dataclass
class Amender(Planner):
    """One conversation in which the planner amends a plan."""

    request: AmendmentRequest = field(kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._validator.try_on_base = self._try_on_base
        self._validator.keep_settings_of(self.request.plan)

    def make_plan(self, agent: StructuredAgent) -> Plan:
        """Return the amended plan. Raises `NoPlan` if the agent gives none that is valid."""
        self.context.record.say(f"Planning the difference with {agent.name}.")
        request = self.request
        self._draft = request.plan.model_dump(mode="json", exclude_unset=True)
        kept = {k: text for k, text in request.plan.requirements.items() if k not in request.asked}
        self._draft["requirements"] = kept | dict(request.fixed)
        return self._converse(agent, self._request("amender_input"))

    def _request(self, template: str, **values: object) -> AgentRequest:
        """Return a planner's request in a shorter form: the earlier plan shows what a plan is."""
        request = self.request
        usual = super()._request(
            "amender_input",
            plan=dump_plan_part(self._draft),
            change=self._spec_for_review(),
            reworded=[key for key in request.asked if key in request.fixed],
            dropped=[key for key in request.asked if key not in request.fixed],
        )
        uses_app = any(item.http or item.browser for item in request.plan.items)
        has_app = uses_app or self.layers.settings().app is not None
        system = render(
            "amender_system",
            has_browser=self.has_browser,
            has_app=has_app,
            may_ask=self.ask_owner is not None,
        )
        tools = [tool for tool in usual.tools if has_app or tool.name != "browse"]
        submit, mend, nothing_to_plan = usual.answer_tools
        submit = loosened(submit, *_SHOWN_BY_THE_PLAN)
        return replace(
            usual,
            system=system,
            tools=[loosened(tool, "ActionStep") for tool in tools],
            answer_tools=[mend, submit, nothing_to_plan],
        )

    def _subject(self) -> Spec:
        return Spec(self.spec.title, self.request.change)

    def _fixed_requirements(self) -> dict[str, str]:
        if self._correction:
            return {}
        return dict(self.request.fixed)

    def _consider(self, draft: PlanData, options: SubmitOptions) -> str:
        # Restored before the trial, which tells by their words which requirements have changed.
        requirements = draft.get("requirements")
        if isinstance(requirements, dict):
            draft = draft | {"requirements": requirements | self._fixed_requirements()}
        return super()._consider(draft, options)

    def _try_on_base(self, plan: Plan, known_valid: Plan | None) -> PlanTrial:
        earlier = self.request.plan
        hidden = {item.key for item in earlier.items if earlier.is_hidden(item)}
        shown = [i.key for i in plan.items if i.key in hidden and not plan.is_hidden(i)]
        shown += [path for path in plan.files if path in earlier.hidden_files]
        if shown:
            return PlanTrial([CheckProblem(f"Keep these hidden: {join_truncated(shown)}.")])
        return self.request.try_on_base(plan, known_valid)
