"""Who plays each role of a run: a model, an agent program, or nobody."""

import os
from dataclasses import dataclass
from typing import Literal

from proofmill.evaluators.lab import Lab
from proofmill.harness import preflight
from proofmill.harness.models.protocol import Model
from proofmill.harness.order import Order, choose_agent
from proofmill.harness.roles.agent import ProgramGenerator
from proofmill.harness.roles.brief import Generator
from proofmill.harness.roles.consulting import Consultant, ModelConsultant
from proofmill.harness.roles.generator import ModelGenerator
from proofmill.harness.session import Session
from proofmill.tasks.role_settings import Agent
from proofmill.tasks.settings import Settings
from proofmill.tasks.spec import Spec


@dataclass(frozen=True)
class Cast:
    models: dict[str, Model]
    agent: Agent | None
    """The generator, if that is a program."""

    def generator(self, session: Session, lab: Lab) -> Generator:
        if self.agent:
            return ProgramGenerator(self.agent, lab, session.budget, session.record.emit)
        return ModelGenerator(self.models["generator"], lab, session.budget, session.record.emit)

    def consultant(
        self, role: Literal["planner", "reviewer"], session: Session
    ) -> Consultant | None:
        """None if nobody is at hand for the role."""
        if model := self.models.get(role):
            return ModelConsultant(model, session.budget, session.record.emit, model.name)
        return None


def choose_cast(command: str, order: Order, settings: Settings) -> Cast:
    """Tries each model first, which costs nothing. A reviewer is cast only if one is at hand."""
    agent = choose_agent(order.agent, settings)
    is_keyed = order.replayed or bool(os.environ.get("ANTHROPIC_API_KEY"))
    roles = {
        "planner": isinstance(order.source, Spec) or is_keyed,
        "generator": command == "run" and not agent,
        "reviewer": settings.review and is_keyed,
    }
    names = {role: getattr(settings.roles, role).model for role in roles if roles[role]}
    opened = {name: order.open_model(name) for name in dict.fromkeys(names.values())}
    for model in opened.values():
        preflight.check_model(model, settings)
    return Cast({role: opened[name] for role, name in names.items()}, agent)
