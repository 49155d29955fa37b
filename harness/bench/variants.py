"""Who is measured: an agent, with a model, under a strategy and a budget."""

import re
from dataclasses import dataclass
from typing import Any

from proofmill.evaluators.verdict import FrozenModel
from proofmill.tasks.benchmark.model import folder_name
from proofmill.tasks.errors import InputError, quote
from proofmill.tasks.settings.model import AgentSettings

ORACLE, NOP = "oracle", "nop"
MAX_SAMPLES = 100
NO_MODELS = {"review": False, "max_revisions": 0}
"""The settings under which no model but the generator is asked anything."""


@dataclass(frozen=True)
class Strategy:
    at_once: bool = False
    """The whole plan is one task, with one attempt."""
    judged: bool = True
    samples: int = 1
    """Runs from the same start, which share the budget. The judge picks one."""
    reviewed: bool = False
    planned: bool = False
    """The planner writes the plan, in place of the task's own."""


STRATEGIES = {
    "single": Strategy(at_once=True, judged=False),
    "no-review": Strategy(),
    "loop": Strategy(reviewed=True),
    "planned": Strategy(reviewed=True, planned=True),
}


def strategy_named(name: str) -> Strategy:
    if (best_of := re.fullmatch(r"best-of-([1-9]\d{0,2})", name)) and (
        samples := int(best_of[1])
    ) <= MAX_SAMPLES:
        return Strategy(at_once=True, samples=samples)
    if name not in STRATEGIES:
        raise InputError(
            f"There is no strategy {quote(name)}. Use {', '.join(STRATEGIES)}, "
            f"or best-of-N with N from 1 to {MAX_SAMPLES}, as in best-of-3."
        )
    return STRATEGIES[name]


class Variant(FrozenModel):
    agent: str
    strategy: str
    model: str | None = None
    """Only if the caller named one."""
    program: AgentSettings | None = None
    """None for the built-in generator, `oracle`, `nop` and a file of answers."""
    program_model: str | None = None
    answers: str | None = None
    """The path of a file of answers, which stands in for an agent."""
    version: str
    terms: dict[str, Any] = {}
    """The caps and the roles, in the shape of the settings."""

    @property
    def key(self) -> str:
        parts = (self.agent, self.model, self.strategy)
        return "_".join(folder_name(part) for part in parts if part)

    @property
    def common_terms(self) -> dict[str, Any]:
        """Those that must be the same for all who are compared."""
        roles = self.terms.get("roles", {})
        return self.terms | {"roles": {k: v for k, v in roles.items() if k != "generator"}}

    @property
    def is_scripted(self) -> bool:
        return self.answers is not None or (self.program is None and self.agent in (ORACLE, NOP))


def display_names(entrants: list[Variant]) -> dict[str, str]:
    """By key. The strategy is named only where there are several."""
    several = len({entrant.strategy for entrant in entrants if not entrant.answers}) > 1
    return {
        entrant.key: entrant.agent
        + (f":{entrant.model}" if entrant.model else "")
        + (f"/{entrant.strategy}" if several and not entrant.answers else "")
        for entrant in entrants
    }
