"""`last_verdict` and `run_status`, which only read the repository's records."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from proofmill.harness.hook.locked_plan import read_lock
from proofmill.harness.mcp_server.answers import LastVerdictAnswer, RunAnswer, verdict_answer
from proofmill.harness.mcp_server.find_start import find_start
from proofmill.harness.record.events import Evaluated, Started
from proofmill.harness.record.store import (
    EVENTS,
    find_run,
    read_events,
    record_folders,
    reject_damaged_record,
    slug_of,
)
from proofmill.harness.report.stored_run import StoredRun, load_run
from proofmill.sandbox.git.read_repository import Repository, open_repository
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.io import load_plan


def last_verdict(repo: Path, serving_since: float) -> LastVerdictAnswer:
    """Return the verdict of the latest check that has ended, whoever asked for it."""
    with open_repository(repo) as repository:
        for stored in _newest_first(repository, "check"):
            if stored.status == "ended":
                is_current = _is_current(repository, stored, serving_since)
                return LastVerdictAnswer(
                    **dict(verdict_answer(stored.result)), is_current=is_current
                )
    raise InputError("Nothing has been checked in this repository yet. Call `check`.")


def run_status(repo: Path, name: str | None) -> RunAnswer:
    """Return the state of the run with this name, or of the latest one."""
    stored: StoredRun | None
    with open_repository(repo) as repository:
        if name:
            stored = load_run(find_run(repository.common_dir, name))
        else:
            stored = next(_newest_first(repository, "run"), None)
    if stored is None:
        raise InputError("This repository has no run yet. `start_run` starts one.")
    result = stored.result
    is_running = stored.status == "running"
    return RunAnswer(
        run=result.run,
        running=is_running,
        stop=None if is_running else result.stop,
        branch=result.branch,
        tasks=result.tasks,
        usd=result.usage.usd,
        verdict=None if is_running else verdict_answer(result),
    )


def _newest_first(repository: Repository, command: str) -> Iterator[StoredRun]:
    """Yield the records of one command. Only the first event of any other is read."""
    found = []
    for folder in record_folders(repository.common_dir):
        # It may be damaged, or another check may be removing it.
        with suppress(InputError, FileNotFoundError), reject_damaged_record(folder):
            first = next(read_events(folder), None)
            if not isinstance(first, Started) or first.command == command:
                found.append(((folder / EVENTS).stat().st_mtime_ns, folder))
    for _, folder in sorted(found, reverse=True):
        try:
            stored = load_run(folder)
        except InputError:
            continue
        if stored.started.command == command:
            yield stored


def _is_current(repository: Repository, stored: StoredRun, serving_since: float) -> bool:
    """Return whether the tool `check` would now judge the same tree, base and plan."""
    # The command `check` may have had approvals, or other settings.
    if slug_of(stored.started.run) not in ("hook", "mcp"):
        return False
    lock = read_lock(repository)
    locked_now = load_plan(lock.file).digest if lock else None
    locked_then = stored.locked.digest if stored.locked else None
    trees = [event.tree for event in stored.events if isinstance(event, Evaluated)]
    if locked_now != locked_then or trees[-1:] != [repository.snapshot()]:
        return False
    _, base = find_start(repository, serving_since)
    return stored.started.base == base
