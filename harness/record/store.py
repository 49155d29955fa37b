"""A run's folder: an append-only file of events, with the evidence beside it."""

import json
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

from filelock import FileLock, Timeout

from proofmill.evaluators.verdict import Check
from proofmill.harness.errors import INPUT_ERRORS
from proofmill.harness.record.events import Checked, Emit, Ended, Event, LogMessage, parse_event
from proofmill.harness.record.result import Result
from proofmill.harness.record.state import RunState
from proofmill.sandbox.git.repository import OWN_FOLDER
from proofmill.tasks.errors import InputError

EVENTS = "events.jsonl"
UNREADABLE = (ValueError, LookupError, TypeError, OSError)
"""What reading the events of a damaged record can raise."""
_LOCK = "lock"
_GLANCE_SECONDS = 1  # `is_live` holds the lock for a moment too.


class StillRunning(InputError):
    pass


def runs_folder(git_common_dir: Path) -> Path:
    return git_common_dir / OWN_FOLDER / "runs"


def record_folders(git_common_dir: Path) -> list[Path]:
    return sorted(events.parent for events in runs_folder(git_common_dir).glob(f"*/{EVENTS}"))


def read_events(folder: Path) -> Iterator[Event]:
    """A last line that a killed run left unfinished is passed over."""
    with (folder / EVENTS).open("rb") as file:
        size = os.fstat(file.fileno()).st_size  # No further, since a live run goes on writing.
        while (line := file.readline(max(0, size - file.tell()))).endswith(b"\n"):
            yield parse_event(line)


@contextmanager
def reject_damaged_record(folder: Path) -> Iterator[None]:
    try:
        yield
    except UNREADABLE:
        raise InputError(
            f"The record in {folder} is damaged, or another version of proofmill wrote it."
        ) from None


def read_state(folder: Path) -> RunState:
    with reject_damaged_record(folder):
        return RunState(read_events(folder))


def is_live(folder: Path) -> bool:
    try:
        with FileLock(folder / _LOCK, timeout=0):
            return False
    except Timeout:
        return True


@contextmanager
def new_record(git_common_dir: Path, title: str, listener: Emit) -> Iterator["RunRecord"]:
    """A command that is refused, or that cannot start, leaves none."""
    folder = _new_folder(runs_folder(git_common_dir), title)
    record = RunRecord(folder, RunState(), listener)
    try:
        with FileLock(folder / _LOCK):
            yield record
    except BaseException as error:
        refused = isinstance(error, INPUT_ERRORS) and not record.history.attempts
        if refused or record.history.started is None:
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):
                folder.parent.rmdir()
                folder.parent.parent.rmdir()
        raise


@contextmanager
def lock_record(folder: Path) -> Iterator[None]:
    """Meanwhile the run can be neither resumed nor cleaned."""
    lock = FileLock(folder / _LOCK)
    try:
        lock.acquire(_GLANCE_SECONDS)
    except Timeout:
        raise StillRunning(f"{folder.name} is still running. Wait for it, or stop it.") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def reopen_record(folder: Path, listener: Emit) -> Iterator["RunRecord"]:
    with lock_record(folder):
        yield RunRecord(folder, read_state(folder), listener)


def _new_folder(runs: Path, title: str) -> Path:
    plain = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode().lower()
    slug = "-".join(re.findall(r"[a-z0-9]+", plain))[:32].strip("-") or "run"
    while True:
        folder = runs / f"{date.today():%Y%m%d}-{slug}-{secrets.token_hex(2)}"
        with suppress(FileExistsError, FileNotFoundError):  # Another command may be tidying up.
            folder.mkdir(parents=True)
            return folder


class RunRecord:
    def __init__(self, folder: Path, history: RunState, listener: Emit) -> None:
        self.folder = folder
        self.name = folder.name
        self.history = history
        self._listener = listener
        self._lock = threading.RLock()
        events = folder / EVENTS
        self._whole = events.read_bytes().rfind(b"\n") + 1 if events.exists() else 0

    def emit(self, event: Event) -> None:
        line = f"{json.dumps(event.model_dump(), default=str)}\n".encode()
        with self._lock:
            with (self.folder / EVENTS).open("ab") as events:
                # A kill or a full disk may have left part of a line.
                if events.tell() > self._whole:
                    events.truncate(self._whole)
                events.write(line)
            self._whole += len(line)
            self.history.add(event)
            self._listener(event)

    def say(self, text: str) -> None:
        self.emit(LogMessage(text=text))

    def announce(self, text: str) -> None:
        """Tell the listener alone, before the run has started."""
        self._listener(LogMessage(text=text))

    def keep(self, name: str, content: str | bytes) -> str:
        """Evidence is never replaced: a name that is taken gets a number. Returns the name."""
        wanted = Path(name)
        numbered = (wanted.with_stem(f"{wanted.stem}.{number}") for number in count(2))
        data = content.encode(errors="replace") if isinstance(content, str) else content
        with self._lock:
            place = wanted
            while (self.folder / place).exists():
                place = next(numbered)
            (self.folder / place).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / place).write_bytes(data)
        return place.as_posix()

    def end(self, result: Result) -> None:
        """With the disk full, the caller is still owed the result."""
        with suppress(OSError):
            (self.folder / "result.json").write_text(result.model_dump_json(indent=2), "utf-8")
        with suppress(OSError):
            self.emit(Ended(result=result))


@dataclass(frozen=True)
class ArtifactDir:
    """Where one evaluation's evidence goes. A quiet one does not announce its checks."""

    record: RunRecord
    folder: str
    quiet: bool = False

    def checked(self, check: Check) -> None:
        if not self.quiet:
            self.record.emit(Checked(check=check))

    def keep(self, name: str, content: str | bytes) -> str:
        return self.record.keep(f"{self.folder}/{name}", content)


# What a run's branch is called.

BRANCH_FOLDER = "proofmill"


def branch_name(run: str) -> str:
    return f"{BRANCH_FOLDER}/{run}"


# Finds the run that a person names.


def find_run(git_common_dir: Path, name: str) -> Path:
    """Its record, by the run's name or by its branch's."""
    for folder in record_folders(git_common_dir):
        if name in (folder.name, branch_name(folder.name)):
            return folder
    raise no_such_run(name)


def no_such_run(name: str) -> InputError:
    return InputError(f"This repository has no run named {name!r}. `proofmill runs` lists them.")
