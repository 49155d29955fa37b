"""Who plays each role of a run: a model, an agent program, or nobody."""

from dataclasses import dataclass, field, replace
from typing import Literal

from proofmill.evaluators.legacy import LedgerReview
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.harness.agents.cli_agent import BUILTIN, CliAgent, choose_agent, configure_cli_agent
from proofmill.harness.agents.generator import CliAgentGenerator
from proofmill.harness.agents.structured_agent import CliStructuredAgent
from proofmill.harness.config import SettingsLayers
from proofmill.harness.models.endpoint import MissingKey
from proofmill.harness.models.protocol import Model
from proofmill.harness.models.providers import has_key, open_model, provider_of
from proofmill.harness.record.context import RunContext
from proofmill.harness.review.item_review import ItemReviewer
from proofmill.harness.roles.generator import ModelGenerator
from proofmill.harness.roles.generator_attempt import Generator
from proofmill.harness.roles.structured_agent import ModelStructuredAgent, StructuredAgent
from proofmill.harness.run import preflight
from proofmill.harness.run.spec import RunSpec
from proofmill.sandbox.exec.protocol import SandboxOptions
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.settings.model import AgentSettings, RoleSettings, Settings
from proofmill.tasks.spec.model import Spec


@dataclass(frozen=True)
class RoleAssignment:
    models: dict[str, Model]
    agent: AgentSettings | None
    """The generator, if that is a program."""
    programs: dict[str, CliAgent] = field(default_factory=dict)
    """The planner and the reviewer, where they are programs."""
    limits: SandboxOptions = field(default_factory=SandboxOptions)

    def generator(self, session: RunContext, runtime: EvaluationRuntime) -> Generator:
        if self.agent:
            return CliAgentGenerator(self.agent, runtime, session.budget, session.record.emit)
        return ModelGenerator(
            self.models["generator"], runtime, session.budget, session.record.emit
        )

    def structured_agent(
        self, role: Literal["planner", "reviewer"], session: RunContext
    ) -> StructuredAgent | None:
        """None if nobody is at hand for the role."""
        budget, record = session.budget, session.record
        if model := self.models.get(role):
            return ModelStructuredAgent(model, budget, record.emit, model.name)
        if program := self.programs.get(role):
            return CliStructuredAgent(
                program, session.backend, self.limits, budget, record.emit, record.say, program.name
            )
        return None


def assign_roles(command: str, order: RunSpec | None, settings: Settings) -> RoleAssignment:
    """Tries each model first, which costs nothing. A reviewer is cast only if one is at hand.

    `check` and `pr` have no order. Their settings must not be the change's own, or it could
    choose its reviewer.
    """
    has_spec = order is not None and isinstance(order.source, Spec)
    agent = choose_agent(order.agent, settings) if order else None
    if agent and has_spec:  # Kept with the agent, so that `resume` casts it again.
        agent = agent.model_copy(update={"any_role": True})
    wanted = ["generator"] if command == "run" and not agent else []
    programs: dict[str, CliAgent] = {}
    for name in _consulted(command, has_spec, settings):
        role: RoleSettings = getattr(settings.roles, name)
        has_model = has_key(role.model) or (order is not None and order.replayed)
        stand_in = agent if agent and agent.any_role and not has_model else None
        try:
            if chosen := _agent_for(name, role, settings, stand_in):
                usual = None if role.agent else settings.roles.generator.chosen_model
                programs[name] = configure_cli_agent(chosen, role.chosen_model or usual)
                continue
        except MissingKey:
            if order:
                raise
            continue  # A fork's job gets no secrets, and is still owed a verdict.
        is_misspelt = provider_of(role.model)[0] is None and not agent
        if has_model or is_misspelt or (name == "planner" and has_spec):
            wanted.append(name)
    limits = SandboxOptions(memory=int(settings.limits.memory), processes=settings.limits.processes)
    return RoleAssignment(_open_models(wanted, order, settings), agent, programs, limits)


def assign_generator_only(agent: AgentSettings | None, settings: Settings) -> RoleAssignment:
    """For `pr --fix`. Raises NoKey if the built-in generator's model has none."""
    return RoleAssignment(_open_models([] if agent else ["generator"], None, settings), agent)


def _consulted(command: str, has_spec: bool, settings: Settings) -> list[str]:
    """The roles that may be asked at all, other than the generator."""
    may_plan = has_spec or command == "pr" or (command == "run" and settings.max_revisions > 0)
    return ["planner"] * may_plan + ["reviewer"] * settings.review


def _agent_for(
    name: str, role: RoleSettings, settings: Settings, stand_in: AgentSettings | None
) -> AgentSettings | None:
    if role.agent == BUILTIN:
        return None
    return choose_agent(role.agent, settings, name) if role.agent else stand_in


def _open_models(names: list[str], order: RunSpec | None, settings: Settings) -> dict[str, Model]:
    roles: dict[str, RoleSettings] = {name: getattr(settings.roles, name) for name in names}
    choices = {name: (role.model, role.context_tokens) for name, role in roles.items()}
    opener = order.open_model if order else open_model
    opened = {choice: opener(choice[0]) for choice in dict.fromkeys(choices.values())}
    for (_, context_tokens), model in opened.items():
        preflight.check_model(model, settings)
        model.context_tokens = context_tokens or model.context_tokens
    return {name: opened[choice] for name, choice in choices.items()}


# The reviewer for `check` and `pr`, which need no key and look for one only for `review` items.


def find_item_reviewer(
    session: RunContext, plan: Plan | None, sources: SettingsLayers
) -> LedgerReview | None:
    if plan is None or not any(item.review for item in plan.items):
        return None
    # A change that named its own reviewer would be handed the caller's variables.
    settings = replace(sources, working_tree=None).settings()
    reviewer = assign_roles("check", None, settings).structured_agent("reviewer", session)
    return ItemReviewer(session, reviewer) if reviewer else None
