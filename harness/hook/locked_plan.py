"""Keeps the plan that an agent has locked for a working tree, in git's own folder.

The hook reads it at every stop, so this module imports nothing of the evaluator.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from proofmill.harness.hook.session import locked_plans_root
from proofmill.sandbox.git.read_repository import Repository
from proofmill.tasks.errors import InputError
from proofmill.tasks.text_files import write_atomically

_VERSION = 1
_LOCK_FILE = "lock.json"


class DamagedLock(InputError):
    """The lock or its plan was edited, or another version of proofmill wrote it."""


@dataclass(frozen=True)
class PlanLock:
    """The plan that judges the work in one working tree."""

    file: Path
    """Its name is the SHA-256 of its content."""
    met_by: str | None = None
    """The tree that was judged last, if every item held for it."""


def read_lock(repository: Repository) -> PlanLock | None:
    """Return the working tree's lock, or None if it has none. Raises DamagedLock."""
    folder = _folder(repository)
    try:
        content = (folder / _LOCK_FILE).read_bytes()
    except FileNotFoundError:
        return None
    with suppress(FileNotFoundError, ValueError, LookupError, TypeError):
        stored = json.loads(content)
        file = folder / f"{stored['sha256']}.yaml"
        if stored["version"] == _VERSION and _sha256(file.read_bytes()) == stored["sha256"]:
            return PlanLock(file, stored["met_by"])
    raise DamagedLock(
        f"The locked plan in {folder} was edited or damaged, or is another version's. "
        "A person can end the lock with `proofmill unlock`."
    )


def stored_plans(repository: Repository) -> list[str]:
    """Return the names of the files of all plans that have been locked for the working tree."""
    return sorted(file.name for file in _folder(repository).glob("*.yaml"))


def store_lock(repository: Repository, plan_text: str, replaces: PlanLock | None) -> PlanLock:
    """Lock a plan that has been validated against the lock `replaces`."""
    content = plan_text.encode()
    with _editing(repository) as folder:
        if read_lock(repository) != replaces:
            raise InputError("The lock changed while this plan was being tried. Lock it again.")
        lock = PlanLock(folder / f"{_sha256(content)}.yaml")
        write_atomically(lock.file, content)
        _write(lock)
    return lock


def note_items_met(repository: Repository, file: Path, tree: str | None) -> None:
    """Record the tree for which every item of a plan held, or None if some item did not."""
    with _editing(repository), suppress(DamagedLock):
        lock = read_lock(repository)
        if lock and lock.file == file:
            _write(PlanLock(file, tree))


def unlock(repository: Repository) -> bool:
    """End the lock, damaged or not. Return False if there was none. The plans' files stay."""
    try:
        (_folder(repository) / _LOCK_FILE).unlink()
    except FileNotFoundError:
        return False
    return True


def unlock_if_met(repository: Repository) -> None:
    """End the lock if every item held when the work was last judged."""
    with suppress(DamagedLock):
        lock = read_lock(repository)
        if lock and lock.met_by:
            unlock(repository)


def ended_locks(repository: Repository) -> list[Path]:
    """Return the folders, of any working tree, that hold only plans which are no longer locked."""
    folders = locked_plans_root(repository.common_dir).glob("*/")
    return [each for each in folders if not each.is_symlink() and not (each / _LOCK_FILE).exists()]


def _folder(repository: Repository) -> Path:
    name = _sha256(os.fsencode(repository.top))[:24]
    return locked_plans_root(repository.common_dir) / name


@contextmanager
def _editing(repository: Repository) -> Iterator[Path]:
    folder = _folder(repository)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "editing"):
        yield folder


def _write(lock: PlanLock) -> None:
    stored = {"version": _VERSION, "sha256": lock.file.stem, "met_by": lock.met_by}
    write_atomically(lock.file.with_name(_LOCK_FILE), json.dumps(stored))


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
