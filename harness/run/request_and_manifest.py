"""What a run is asked to build, and the manifest that stores this for `resume`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from proofmill.evaluators.inputs import ApprovalScope
from proofmill.harness.agents.agent_command import DEFAULT
from proofmill.harness.config import Layer, SavedLayers, approval_scopes
from proofmill.harness.models.protocol import Model
from proofmill.harness.models.providers import open_model
from proofmill.harness.roles.generator_attempt import Generator
from proofmill.harness.run.amendment import Amendment
from proofmill.harness.run.proposal import Prompter
from proofmill.sandbox.git.read_and_write_trees import ProjectView
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.io import parse_plan
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.settings.model import AgentSettings, ApprovalKind
from proofmill.tasks.spec.model import Spec
from proofmill.tasks.text_files import write_atomically

_MANIFEST_FILE = "order.json"


@dataclass(frozen=True)
class RunPolicy:
    """How a run of `bench` or of the demo differs from one that a user starts."""

    validate_plan: bool = True
    """False if the plan is already known to fail on this base, and need not be tried there."""
    evaluate: bool = True
    """If false, each task's first attempt is kept unchecked."""
    self_check: bool = True
    """If false, the generator learns nothing when it asks for the visible checks."""
    pin_environment: bool = False
    """Give every sandbox the base's dependencies, so that no answer can be installed."""
    partial_environment: bool = False
    """Install as much as can be, since the project's own environment is known not to build."""
    try_mutants: bool = True
    """If false, no mutants are tried against the checklist once the work has passed."""
    replayed: bool = False
    """True if the models' replies were written beforehand."""
    benchmark_settings: Layer | None = None
    """A benchmark task's settings. If given, the repository may set only what a plan may."""


@dataclass(frozen=True)
class RunSpec:
    """What to build, and who builds it."""

    source: Spec | Plan
    agent: str | AgentSettings = DEFAULT
    init: bool = False
    """Create the repository if there is none."""
    from_working_tree: bool = False
    """Commit the uncommitted work, and start from that commit in place of HEAD."""
    plan_file: Path | None = None
    """Where the plan was read from. Copies of it in the repository are kept from every sandbox."""
    spec_file: Path | None = None
    """Where the spec was read from."""
    amendment: Amendment | None = None
    """Set if the run amends another."""
    prompter: Prompter | None = None
    """None if nobody is asked."""
    generator: Generator | None = None
    """A ready generator. It is used as it is, and no model or agent is opened for that role."""
    open_model: Callable[[str], Model] = open_model
    policy: RunPolicy = field(default_factory=RunPolicy)


class RunManifest(BaseModel):
    """All that `resume` needs besides the events. Of an agent's variables it has only the names."""

    spec: Spec | None
    plan: str | None
    """The plan's text, if the run was started from a plan and not from a spec."""
    agent: str | AgentSettings
    callers: SavedLayers
    accept_test_changes: bool
    accept: list[ApprovalKind] = []
    prefix: str
    withheld: list[str]
    spec_file: Path | None = None
    plan_file: Path | None = None
    """With `spec_file`, where `amend` looks for an edit if it is given none."""
    amendment: Amendment | None = None

    @property
    def view(self) -> ProjectView:
        """What the run saw of the repository."""
        return ProjectView(self.prefix, frozenset(self.withheld))

    @property
    def approvals(self) -> frozenset[ApprovalScope]:
        """What the run's flags accepted."""
        return approval_scopes(self.accept, self.accept_test_changes)

    def read_source(self) -> Spec | Plan:
        """Return the spec or the plan that the run was started from."""
        if self.spec:
            return self.spec
        return parse_plan(self.plan or "", "plan")

    def save(self, folder: Path) -> None:
        """Write the manifest into a record's folder."""
        write_atomically(folder / _MANIFEST_FILE, self.model_dump_json(indent=2))

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read the manifest from a record's folder."""
        file = folder / _MANIFEST_FILE
        try:
            return cls.model_validate_json(file.read_bytes())
        except (ValueError, FileNotFoundError):
            raise InputError(f"{file} is missing or damaged. Start a new run.") from None
