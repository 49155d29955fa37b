"""Lists a repository's runs, each with its result so far."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from proofmill.harness.record.build_result import killed_result
from proofmill.harness.record.result import Result
from proofmill.harness.record.state_from_events import RunState
from proofmill.harness.record.store import is_live, load_locked_plan, read_state, record_folders
from proofmill.sandbox.git.read_repository import open_repository
from proofmill.tasks.errors import InputError


@dataclass(frozen=True)
class ListedRun:
    """One line of `proofmill runs`."""

    result: Result
    started: datetime
    running: bool


def list_runs(repo: Path, warn: Callable[[str], None]) -> list[ListedRun]:
    """Return the repository's runs, newest first. An unreadable record gives a warning."""
    runs = []
    with open_repository(repo) as repository:
        for folder in record_folders(repository.common_dir):
            try:
                running = is_live(folder)
                state = read_state(folder)
                if state.started:
                    result = result_so_far(folder, state)
                    runs.append(ListedRun(result, state.started.time, running))
            except InputError as error:
                warn(str(error))
    return sorted(runs, key=lambda run: run.started, reverse=True)


def result_so_far(folder: Path, state: RunState) -> Result:
    """Return the run's stored result, or build one if the run was killed or is still going."""
    if state.result:
        return state.result
    if state.started is None:
        raise InputError(f"{folder.name} never started. Start a new run.")
    return killed_result(folder, state, load_locked_plan(folder, state))
