"""Run records on disk: a folder for each run, with an append-only log of events and artifacts."""

import errno
import json
import logging
import os
import re
import secrets
import shutil
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from proofmill.evaluators.verdict import Check
from proofmill.harness.errors import INPUT_ERRORS
from proofmill.harness.record.events import (
    Advanced,
    Checked,
    Emit,
    Ended,
    Event,
    Failing,
    LogMessage,
    PlanLocked,
    Rerunning,
    TaskEvent,
    parse_event,
)
from proofmill.harness.record.migrations import migrate_events
from proofmill.harness.record.result import PlanRevision, Result
from proofmill.harness.record.state_from_events import RunState
from proofmill.sandbox.cache_cap import folder_size
from proofmill.sandbox.git.command import OWN_FOLDER
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.io import dump_plan, load_plan
from proofmill.tasks.plan.model import Plan

logger = logging.getLogger(__name__)

EVENTS = "events.jsonl"
BRANCH_FOLDER = "proofmill"
ATTEMPT_REFS = "refs/proofmill/attempts"
UNREADABLE = (ValueError, LookupError, TypeError, OSError)
"""What reading the events of a damaged record can raise."""

_LOCK_FILE = "lock"
_LOCK_WAIT_SECONDS = 1  # `is_live` holds the lock for a moment too.
_SLUG_LENGTH = 32
_CHECK_COMMANDS = ("check", "pr")
_MAX_CHECKS = 100
_MAX_CHECKS_BYTES = 200 * 10**6


class StillRunning(InputError):
    """Another process holds the record's lock."""


class RunRecord:
    """An open record. It stores each event, updates the run's state and tells the listener."""

    def __init__(self, folder: Path, state: RunState, listener: Emit) -> None:
        self.folder = folder
        self.name = folder.name
        self.state = state
        self._listener = listener
        self._lock = threading.RLock()
        self._own_thread = threading.get_ident()
        self._task_by_thread: dict[int, str] = {}
        self._side_numbers = count(1)
        self._intact_bytes = 0
        if (folder / EVENTS).exists():
            self._intact_bytes = (folder / EVENTS).read_bytes().rfind(b"\n") + 1

    def emit(self, event: Event) -> None:
        """Append an event to the log, apply it to the state, and pass it to the listener."""
        if isinstance(event, TaskEvent) and event.task is None:
            event = event.model_copy(update={"task": self._current_task()})
        line = f"{json.dumps(event.model_dump(), default=str)}\n".encode()
        with self._lock:
            with (self.folder / EVENTS).open("ab") as log:
                # A kill or a full disk may have left part of a line.
                if log.tell() > self._intact_bytes:
                    log.truncate(self._intact_bytes)
                log.write(line)
            self._intact_bytes += len(line)
            self.state.add(event)
            self._listener(event)

    @contextmanager
    def task_scope(self, task: str) -> Iterator[None]:
        """Attribute the events that this thread emits inside the block to a task."""
        self._task_by_thread[threading.get_ident()] = task
        try:
            yield
        finally:
            del self._task_by_thread[threading.get_ident()]

    def _current_task(self) -> str | None:
        """Return this thread's task. A thread that has none works for the command's own."""
        tasks = self._task_by_thread
        return tasks.get(threading.get_ident()) or tasks.get(self._own_thread)

    def say(self, text: str) -> None:
        """Emit a line of progress for the user."""
        self.emit(LogMessage(text=text))

    def announce(self, text: str) -> None:
        """Show a line of progress without storing it, before the run has started."""
        self.show(LogMessage(text=text))

    def show(self, event: Event) -> None:
        """Pass an event to the listener, without storing it."""
        with self._lock:
            self._listener(event)

    def keep(self, name: str, content: str | bytes) -> str:
        """Store an artifact, and return its path in the record.

        An artifact is never replaced: a name that is taken gets a number.
        """
        if isinstance(content, str):
            content = content.encode(errors="replace")
        wanted = Path(name)
        with self._lock:
            path = wanted
            number = 1
            while (self.folder / path).exists():
                number += 1
                path = wanted.with_stem(f"{wanted.stem}.{number}")
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / path).write_bytes(content)
        return path.as_posix()

    def side_artifacts(self, purpose: str) -> "ArtifactDir":
        """Return a new folder for an evaluation that is not the verdict on an attempt."""
        folder = f"evidence/{purpose}-{next(self._side_numbers)}"
        return ArtifactDir(self, folder, self._current_task(), quiet=True)

    def lock_plan(self, plan: Plan, *, approved: bool, revision: PlanRevision | None) -> None:
        """Store a plan, and make it the one that the work is evaluated by."""
        number = revision.revision if revision else 1
        checklists = {}
        for task in plan.tasks:
            checklists[task.key] = [item.key for item in task.checklist]
        self.emit(
            PlanLocked(
                revision=number,
                digest=plan.digest,
                file=self.keep(f"plan-{number}.yaml", dump_plan(plan)),
                title=plan.title,
                checklists=checklists,
                approved=approved,
                change=revision,
            )
        )
        self.state.plan = plan

    def restore_plan(self) -> None:
        """Load the plan that was locked before the run was resumed."""
        self.state.plan = load_locked_plan(self.folder, self.state)

    def end(self, result: Result) -> None:
        """Store the result. A full disk raises nothing, so that the caller still gets it."""
        with suppress(OSError):
            (self.folder / "result.json").write_text(result.model_dump_json(indent=2), "utf-8")
        with suppress(OSError):
            self.emit(Ended(result=result))


@dataclass(frozen=True)
class ArtifactDir:
    """The folder in a record that takes the artifacts of one evaluation."""

    record: RunRecord
    folder: str
    task: str | None = None
    quiet: bool = False
    """If true, finished checks and failing tests are not reported."""

    def checked(self, check: Check) -> None:
        """Report that a check has finished."""
        if not self.quiet:
            self.record.emit(Checked(task=self.task, check=check))

    def advanced(self, name: str, done: int, total: int) -> None:
        """Report how many tests of a run have finished."""
        self.record.show(Advanced(task=self.task, name=name, done=done, total=total))

    def failing(self, test: str, message: str) -> None:
        """Report that a test has just failed."""
        if not self.quiet:
            self.record.show(Failing(task=self.task, test=test, message=message))

    def rerunning(self, name: str, tests: int, attempt: int, most: int) -> None:
        """Report that some tests of a run start again."""
        event = Rerunning(task=self.task, name=name, tests=tests, attempt=attempt, most=most)
        self.record.show(event)

    def keep(self, name: str, content: str | bytes) -> str:
        """Store an artifact, and return its path in the record."""
        return self.record.keep(f"{self.folder}/{name}", content)


# Finding records


def branch_name(run: str) -> str:
    """Return the name of a run's git branch."""
    return f"{BRANCH_FOLDER}/{run}"


def runs_folder(git_common_dir: Path) -> Path:
    """Return the folder that holds a repository's records."""
    return git_common_dir / OWN_FOLDER / "runs"


def record_folders(git_common_dir: Path) -> list[Path]:
    """Return the folders of all of a repository's records, sorted by name."""
    return sorted(log.parent for log in runs_folder(git_common_dir).glob(f"*/{EVENTS}"))


def find_run(git_common_dir: Path, name: str) -> Path:
    """Return the record's folder, given the name of the run or of its branch."""
    for folder in record_folders(git_common_dir):
        if name in (folder.name, branch_name(folder.name)):
            return folder
    raise no_such_run(name)


def no_such_run(name: str) -> InputError:
    """Return the error for a name that matches no run."""
    return InputError(f"This repository has no run named {name!r}. `proofmill runs` lists them.")


# Reading records


def read_events(folder: Path) -> Iterator[Event]:
    """Yield a record's events in the current format, whichever release wrote them."""
    for fields in migrate_events(_read_log(folder)):
        yield parse_event(fields)


def _read_log(folder: Path) -> Iterator[dict[str, Any]]:
    """Yield the log's JSON objects, leaving out an unfinished last line of a killed run."""
    with (folder / EVENTS).open("rb") as log:
        size = os.fstat(log.fileno()).st_size  # Read no further, since a live run keeps writing.
        while True:
            line = log.readline(max(0, size - log.tell()))
            if not line.endswith(b"\n"):
                return
            yield json.loads(line)


@contextmanager
def reject_damaged_record(folder: Path) -> Iterator[None]:
    """Turn the errors of reading a damaged record into an InputError."""
    try:
        yield
    except UNREADABLE:
        logger.debug("Cannot read the record in %s", folder)
        raise InputError(
            f"The record in {folder} is damaged, or another version of proofmill wrote it."
        ) from None


def read_state(folder: Path) -> RunState:
    """Return the state that a record's events add up to. Its plan is not loaded."""
    with reject_damaged_record(folder):
        return RunState(read_events(folder))


def load_locked_plan(folder: Path, state: RunState) -> Plan | None:
    """Return the plan that was locked last. Raise InputError if its file was edited."""
    if state.locked is None:
        return None
    file = folder / state.locked.file
    plan = load_plan(file)
    if plan.digest != state.locked.digest:
        raise InputError(
            f"{file} is not the plan that was locked. Restore it, or start a new run with --plan."
        )
    return plan


# Opening records


def is_live(folder: Path) -> bool:
    """Return whether a process is still writing to the record."""
    if not folder.is_dir():  # Taking the lock would make it.
        return False
    try:
        with FileLock(folder / _LOCK_FILE, timeout=0):
            return False
    except Timeout:
        return True
    except OSError:  # No run can be writing to a record that is read-only.
        return False


@contextmanager
def lock_record(folder: Path) -> Iterator[None]:
    """Hold the record's lock, so that no other process can resume or clean the run."""
    lock = FileLock(folder / _LOCK_FILE)
    try:
        lock.acquire(_LOCK_WAIT_SECONDS)
    except Timeout:
        raise StillRunning(f"{folder.name} is still running. Wait for it, or stop it.") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def new_record(git_common_dir: Path, title: str, listener: Emit) -> Iterator[RunRecord]:
    """Create and lock a record. It is removed again if the command is refused or cannot start."""
    try:
        folder = _create_folder(runs_folder(git_common_dir), title)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise
        raise InputError(
            f"proofmill keeps its records in {git_common_dir / OWN_FOLDER}, which it cannot write "
            f"to ({error.strerror}). Make that writable, or work in a clone."
        ) from None
    logger.info("Recording in %s", folder)
    record = RunRecord(folder, RunState(), listener)
    try:
        with FileLock(folder / _LOCK_FILE):
            yield record
    except BaseException as error:
        has_work = any(task.started for task in record.state.tasks.values())
        was_refused = isinstance(error, INPUT_ERRORS) and not has_work
        if was_refused or record.state.started is None:
            _remove_folder(folder)
        raise
    with suppress(OSError):  # Another command may be removing them too.
        _remove_old_checks(git_common_dir, folder)


@contextmanager
def reopen_record(folder: Path, listener: Emit) -> Iterator[RunRecord]:
    """Lock an existing record, and open it for more events."""
    with lock_record(folder):
        yield RunRecord(folder, read_state(folder), listener)


def _create_folder(runs: Path, title: str) -> Path:
    ascii_title = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode()
    words = re.findall(r"[a-z0-9]+", ascii_title.lower())
    slug = "-".join(words)[:_SLUG_LENGTH].strip("-") or "run"
    while True:
        folder = runs / f"{date.today():%Y%m%d}-{slug}-{secrets.token_hex(2)}"
        # The name may be taken, or another command may just have removed the empty parents.
        with suppress(FileExistsError, FileNotFoundError):
            folder.mkdir(parents=True)
            return folder


def slug_of(name: str) -> str:
    """Return the part of a record's name that comes from its title."""
    return name.rpartition("-")[0].partition("-")[2]


def _remove_old_checks(git_common_dir: Path, newest: Path) -> None:
    """Remove the least recently used records of `check` and `pr` that exceed the caps."""
    if not _is_check(newest):
        return
    folders = [folder for folder in record_folders(git_common_dir) if _is_check(folder)]
    folders.sort(key=_last_use, reverse=True)
    size = 0
    for number, folder in enumerate(folders, 1):
        size += folder_size(folder)
        exceeds_cap = number > _MAX_CHECKS or size > _MAX_CHECKS_BYTES
        if exceeds_cap and folder != newest and not is_live(folder):
            logger.debug("Removing the old record %s", folder.name)
            (folder / EVENTS).unlink()  # First, so that half a record is never listed.
            shutil.rmtree(folder, ignore_errors=True)


def _last_use(folder: Path) -> int:
    """Return when a file of the record was last written, as by `proofmill report`."""
    files = [path for path in folder.iterdir() if path.is_file() and path.name != _LOCK_FILE]
    return max((path.stat().st_mtime_ns for path in files), default=0)


def _is_check(folder: Path) -> bool:
    with suppress(*UNREADABLE):
        for fields in _read_log(folder):
            return fields["command"] in _CHECK_COMMANDS and not folder.is_symlink()
    return False


def _remove_folder(folder: Path) -> None:
    """Remove a record, and proofmill's folders above it if they are now empty."""
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        folder.parent.rmdir()
        folder.parent.parent.rmdir()
