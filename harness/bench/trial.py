"""What is known of one trial: how its run went, and what the grader said."""

from typing import Literal

from proofmill.evaluators.verdict import FrozenModel, Outcome
from proofmill.harness.record.result import Spending
from proofmill.tasks.benchmark.model import folder_name

Status = Literal["resolved", "unresolved", "error"]
PATCH, GRADING = "change.patch", "grading"


class Versions(FrozenModel):
    task: str
    """A hash of all that the roles get."""
    grading: str
    agent: str
    models: dict[str, str] = {}
    """By role."""
    sandbox: str = ""
    image: str = ""
    proofmill: str


class Played(FrozenModel):
    outcome: Outcome
    """The run's own verdict."""
    stop: str
    iterations: int
    seconds: float
    usage: Spending
    metered: bool
    """False where an agent program may have spent money that proofmill cannot see."""
    reviewed: bool = False
    disputed: list[str] = []
    tampering: list[str] = []
    """In any attempt."""
    disqualified: bool = False
    """The attempt that was handed in edits a locked file."""
    runs: list[str] = []
    """Folders of run records, in the trial's folder. The one that was handed in comes first."""
    error: str | None = None


class Grade(FrozenModel):
    passed: bool
    reason: str = ""
    failed: list[str] = []
    """Keys of checks, or ids of tests."""
    tampering: list[str] = []


class Slot(FrozenModel):
    task: str
    entrant: str
    repeat: int

    @property
    def folder(self) -> str:
        return f"trials/{folder_name(self.task)}/{self.entrant}/{self.repeat}"


class Trial(Slot):
    version: Literal[1] = 1
    versions: Versions
    played: Played | None = None
    grade: Grade | None = None
    error: str | None = None
    """What broke. It says nothing about the agent."""
    lost_usd: float = 0
    """Spent by runs that broke down before they could report it."""
    restarts: int = 0
    """How often it broke down, and was begun anew."""
    earlier_tampering: list[str] = []

    @property
    def slot(self) -> Slot:
        return Slot(task=self.task, entrant=self.entrant, repeat=self.repeat)

    @property
    def status(self) -> Status:
        if self.grade is None:
            return "error"
        return "resolved" if self.grade.passed else "unresolved"

    @property
    def has_answer(self) -> bool:
        """Whether it can be graded without being run again."""
        return self.played is not None and self.played.error is None

    @property
    def run_folder(self) -> str | None:
        """That of the run which was handed in, if there was a run."""
        runs = self.played.runs if self.played else []
        return f"{self.folder}/{runs[0]}" if runs else None

    @property
    def usd(self) -> float:
        return self.lost_usd + ((self.played and self.played.usage.usd) or 0.0)

    @property
    def tampering(self) -> list[str]:
        signs = [sign for part in (self.played, self.grade) if part for sign in part.tampering]
        return list(dict.fromkeys([*self.earlier_tampering, *signs]))

    @property
    def escaped(self) -> bool:
        """The run said passed, and the grader says no."""
        return self.status == "unresolved" and bool(self.played and self.played.outcome == "passed")

    @property
    def reason(self) -> str:
        return self.error or (self.grade.reason if self.grade else "")
