"""What a run is asked to build and with whom, and the form in which its record keeps that."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pydantic import BaseModel

from proofmill.harness.agents.cli_agent import DEFAULT
from proofmill.harness.config import Layer
from proofmill.harness.models.protocol import Model
from proofmill.harness.models.providers import open_model
from proofmill.harness.roles.generator_attempt import Generator
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.settings.model import AgentSettings
from proofmill.tasks.spec.load import Spec

_TERMS = "order.json"


class Prompter(Protocol):
    """Someone at a terminal."""

    def answer(self, question: str) -> str:
        """Empty to leave it to the planner."""

    def approve(self, plan: Plan, estimate: str) -> bool: ...


@dataclass(frozen=True)
class RunSpec:
    source: Spec | Plan
    agent: str | AgentSettings = DEFAULT
    init: bool = False
    person: Prompter | None = None
    """None where nobody is asked."""
    open_model: Callable[[str], Model] = open_model
    replayed: bool = False
    plan_file: Path | None = None
    """Kept from every sandbox, should the repository hold it."""
    recast: Callable[[Generator], Generator] = lambda generator: generator
    """Wraps the generator, or stands in for it."""
    proven: bool = False
    """The plan is known to fail first on this base, and is not tried there again."""
    judged: bool = True
    """If false, each task's first attempt is kept, and nothing checks it."""


class RunManifest(BaseModel):
    """All that `resume` needs beyond the events. Of an agent's variables it has only the names."""

    spec: Spec | None
    plan: str | None
    agent: str | AgentSettings
    callers: tuple[Layer | None, ...]
    accept_test_changes: bool
    prefix: str
    withheld: list[str]

    def save(self, folder: Path) -> None:
        draft = folder / f"{_TERMS}.new"
        draft.write_text(self.model_dump_json(indent=2), "utf-8")
        draft.replace(folder / _TERMS)

    @staticmethod
    def load(folder: Path) -> "RunManifest":
        try:
            return RunManifest.model_validate_json((folder / _TERMS).read_bytes())
        except (ValueError, FileNotFoundError):
            raise InputError(f"{folder / _TERMS} is missing or damaged. Start a new run.") from None
