"""A record as the report reads it, whether its run has ended, was killed or still goes on."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from proofmill.harness.record.events import Event, Started
from proofmill.harness.record.outcome import killed_result
from proofmill.harness.record.result import Result
from proofmill.harness.record.state import RunState
from proofmill.harness.record.store import is_live, read_events, reject_damaged_record
from proofmill.harness.report.evidence import inside
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.io import load_plan
from proofmill.tasks.plan.model import Plan

State = Literal["ended", "running", "killed"]
_PLAN_LOST = "The plan's file is missing or was edited, so this report cannot quote it."


@dataclass(frozen=True)
class Source:
    folder: Path
    events: list[Event]
    history: RunState
    started: Started
    """The first start, where the run was resumed."""
    plan: Plan | None
    result: Result
    state: State


def read_source(folder: Path) -> Source:
    # Asked first: a run that ends meanwhile is then found ended, and not taken for killed.
    running = _is_running(folder)
    with reject_damaged_record(folder):
        events = list(read_events(folder))
        history = RunState(events)
    started = next((event for event in events if isinstance(event, Started)), None)
    if started is None:
        raise InputError(f"{folder.name} has not started, so there is nothing to report.")
    plan = _locked_plan(folder, history)
    result = history.result or killed_result(folder, history, plan)
    if history.locked and plan is None:
        result = result.model_copy(update={"notes": [*result.notes, _PLAN_LOST]})
    state: State = "ended" if history.result else "running" if running else "killed"
    return Source(folder, events, history, started, plan, result, state)


def _is_running(folder: Path) -> bool:
    try:
        return folder.is_dir() and is_live(folder)
    except OSError:  # No run can be writing to a record that is read-only.
        return False


def _locked_plan(folder: Path, history: RunState) -> Plan | None:
    if history.locked and (file := inside(folder, history.locked.file)):
        with suppress(InputError):
            plan = load_plan(file)
            return plan if plan.digest == history.locked.digest else None
    return None
