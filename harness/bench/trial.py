"""What is known of one trial: how its run went, and what the grader said."""

import hashlib
from dataclasses import astuple
from typing import Literal

from proofmill.evaluators.verdict import FrozenModel, Outcome
from proofmill.harness.record.result import Usage
from proofmill.tasks.benchmark.model import BenchTask, Checkout, TreeEdit, folder_name
from proofmill.tasks.benchmark.task_folder import read_files
from proofmill.tasks.plan.model import Plan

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


class TrialResult(FrozenModel):
    outcome: Outcome
    """The run's own verdict."""
    stop: str
    iterations: int
    seconds: float
    usage: Usage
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


class TrialId(FrozenModel):
    task: str
    entrant: str
    repeat: int

    @property
    def folder(self) -> str:
        return f"trials/{folder_name(self.task)}/{self.entrant}/{self.repeat}"


class Trial(TrialId):
    version: Literal[1] = 1
    versions: Versions
    played: TrialResult | None = None
    grade: Grade | None = None
    error: str | None = None
    """What broke. It says nothing about the agent."""
    lost_usd: float = 0
    """Spent by runs that broke down before they could report it."""
    restarts: int = 0
    """How often it broke down, and was begun anew."""
    earlier_tampering: list[str] = []

    @property
    def slot(self) -> TrialId:
        return TrialId(task=self.task, entrant=self.entrant, repeat=self.repeat)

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


# Hashes that tell whether a stored trial is still about the same task.


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]


def task_version(task: BenchTask) -> str:
    """Of all that the roles get."""
    start = task.start
    if not isinstance(start, Checkout):
        source: object = _plain(TreeEdit(start))
    else:
        source = (start.commit or _plain(TreeEdit(read_files(start.folder))), start.project)
    plan = task.plan and task.plan.digest
    return digest(source, _plain(task.preparation), task.spec, plan, sorted(task.settings.items()))


def grading_version(task: BenchTask) -> str:
    grading = task.grading.digest if isinstance(task.grading, Plan) else astuple(task.grading)
    return digest(grading, task.conflict_items, _plain(task.solution))


def _plain(edit: TreeEdit) -> object:
    files = sorted((path, file.mode, file.data) for path, file in edit.files.items())
    return files, edit.deletes, edit.patch
