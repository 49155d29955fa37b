"""Read a run's record for display, whether the run has ended, was killed or is still going."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from proofmill.evaluators.codes import Code
from proofmill.evaluators.verdict import Note
from proofmill.harness.record.build_result import killed_result
from proofmill.harness.record.events import Event, PlanLocked, Started
from proofmill.harness.record.note_inbox import waiting_notes
from proofmill.harness.record.result import Result
from proofmill.harness.record.state_from_events import RunState
from proofmill.harness.record.store import is_live, read_events, reject_damaged_record
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.io import load_plan
from proofmill.tasks.plan.model import Plan

RunStatus = Literal["ended", "running", "killed"]
_BYTES_FROM_EACH_END = 1_000_000
_PLAN_LOST = Note(
    code=Code.PLAN_LOST,
    text="The plan's file is missing or was edited, so this report cannot quote it.",
)


@dataclass(frozen=True)
class RecordFiles:
    """Reads the files that events name: never outside the record, and never more than needed."""

    folder: Path

    def find(self, name: str) -> Path | None:
        """Return the plain file of that name, unless the name or a link leads out of the record."""
        try:
            path = (self.folder / name).resolve()
            if path.is_relative_to(self.folder.resolve()) and path.is_file():
                return path
        except (OSError, ValueError, RuntimeError):
            pass
        return None

    def read_start(self, name: str, size: int) -> bytes | None:
        """Return the first `size` bytes of a file, or None if it cannot be read."""
        path = self.find(name)
        if path is None:
            return None
        try:
            with path.open("rb") as file:
                return file.read(size)
        except OSError:
            return None

    def read_text(self, name: str) -> str | None:
        """Return a file's text, or None. Of a very long file, return only the two ends."""
        path = self.find(name)
        if path is None:
            return None
        try:
            return _read_ends(path)
        except OSError:
            return None

    def read_plan(self, locked: PlanLocked | None) -> Plan | None:
        """Return the plan in the file that an event names, or None if it cannot be read."""
        if locked is None:
            return None
        path = self.find(locked.file)
        if path is None:
            return None
        try:
            return load_plan(path)
        except InputError:
            return None


@dataclass(frozen=True)
class StoredRun:
    """All that a run's record says, read at one moment."""

    folder: Path
    events: list[Event]
    locked: PlanLocked | None
    """The event that locked the latest revision of the plan."""
    started: Started
    """The first start, if the run was resumed."""
    plan: Plan | None
    """None if there was no plan, or if its file is missing or was edited."""
    result: Result
    status: RunStatus
    corrections: list[str]
    """What the user had changed in the plan before approving it."""
    hints: list[str]
    """The user's notes, with a mark on those that no generator was given."""


def load_run(folder: Path) -> StoredRun:
    """Read the record in `folder`. A run that has not ended gets its result so far."""
    # Asked first, so that a run which ends meanwhile is found ended and not taken for killed.
    was_running = is_live(folder)
    with reject_damaged_record(folder):
        events = list(read_events(folder))
        state = RunState(events)
    starts = [event for event in events if isinstance(event, Started)]
    if not starts:
        raise InputError(f"{folder.name} has not started, so there is nothing to report.")

    plan = RecordFiles(folder).read_plan(state.locked)
    if plan and state.locked and plan.digest != state.locked.digest:
        plan = None
    result = state.result or killed_result(folder, state, plan)
    if state.locked and plan is None:
        result = result.with_notes(_PLAN_LOST)

    status: RunStatus
    if state.result:
        status = "ended"
    elif was_running:
        status = "running"
    else:
        status = "killed"
    waiting = [f"Not yet delivered: {note.text}" for note in waiting_notes(folder, state)]
    hints = state.hints + waiting
    return StoredRun(
        folder, events, state.locked, starts[0], plan, result, status, state.corrections, hints
    )


def _read_ends(path: Path) -> str:
    size = path.stat().st_size
    skipped = size - 2 * _BYTES_FROM_EACH_END
    with path.open("rb") as file:
        if skipped <= 0:
            return file.read(2 * _BYTES_FROM_EACH_END).decode(errors="replace")
        start = file.read(_BYTES_FROM_EACH_END)
        file.seek(size - _BYTES_FROM_EACH_END)
        end = file.read(_BYTES_FROM_EACH_END)
    ends = (start + end).decode(errors="replace")
    return f"[… {skipped:,} more bytes of its middle were not read …]\n{ends}"
