"""What runs leave in a repository: worktrees, branches, attempts and records."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from proofmill.harness.cleaning.sweep import Sweep, Thing, remove_folder, size_of
from proofmill.harness.record.store import (
    BRANCH_FOLDER,
    EVENTS,
    StillRunning,
    branch_name,
    lock_record,
    no_such_run,
    read_state,
    runs_folder,
)
from proofmill.sandbox.git.repository import Repository
from proofmill.sandbox.git.worktree import remove_worktree
from proofmill.tasks.errors import InputError

_ATTEMPTS = "refs/proofmill/attempts"
_SIGNATURE = "%(trailers:key=Proofmill-Run,valueonly,separator=%x20)"
# A new run makes its folder a moment before it takes the lock.
_STARTING_SECONDS = 60
_UNMERGED = "it holds unmerged work; --unmerged removes it"


@dataclass
class RunCleaner:
    repository: Repository
    sweep: Sweep
    records: bool
    unmerged: bool

    def clean(self, names: Sequence[str]) -> None:
        """With no names, every run."""
        known = self._runs()
        chosen = [name.removeprefix(f"{BRANCH_FOLDER}/") for name in names]
        if unknown := [name for name in chosen if name not in known]:
            raise no_such_run(unknown[0])
        for run in dict.fromkeys(chosen or known):
            folder = runs_folder(self.repository.common_dir) / run
            try:
                if _is_starting(folder):
                    raise StillRunning(run)
                with lock_record(folder) if folder.exists() else nullcontext():
                    self._clean_run(run, folder)
            except StillRunning:
                self.sweep.keep("run", run, "it is still running")

    def _runs(self) -> list[str]:
        """A branch of the user's own may be named proofmill/NAME too. Ours say so in a commit."""
        git, folder = self.repository.git, runs_folder(self.repository.common_dir)
        found = {path.name for path in folder.glob("*") if path.is_dir() and not path.is_symlink()}
        found.update(git("for-each-ref", "--format=%(refname:lstrip=3)", _ATTEMPTS).split())
        shape = f"--format=%(refname:lstrip=3) {_SIGNATURE}"
        for line in git("for-each-ref", shape, f"refs/heads/{BRANCH_FOLDER}/").splitlines():
            name, _, signed = line.partition(" ")
            found.update({name} & set(signed.split()))
        return sorted(found)

    def _clean_run(self, run: str, folder: Path) -> None:
        size = size_of(folder) if self.records else 0
        worktree = folder / "worktree"
        if worktree.exists() or self._is_registered(worktree):
            thing = Thing(kind="worktree", name=run, bytes=size_of(worktree))
            self.sweep.remove(thing, partial(remove_worktree, self.repository, worktree))
            size -= thing.bytes
        had_branch, is_gone = self._clean_branch(run)
        if folder.exists() and not self.records:
            return
        if attempts := self.repository.commit(ref := f"{_ATTEMPTS}/{run}"):
            is_spare = (
                is_gone and not _was_cut_short(folder)
                if had_branch
                else _has_ended_for_good(folder)
            )
            if is_spare or self.unmerged:
                thing = Thing(kind="attempts", name=ref, note=f"was {attempts[:10]}")
                self.sweep.remove(thing, partial(self.repository.git, "update-ref", "-d", ref))
            else:
                self.sweep.keep("attempts", ref, _UNMERGED)
        if folder.exists():
            thing = Thing(kind="record", name=run, bytes=size)
            self.sweep.remove(thing, partial(_remove_record, folder))

    def _is_registered(self, worktree: Path) -> bool:
        return f"worktree {worktree}\n" in self.repository.git("worktree", "list", "--porcelain")

    def _clean_branch(self, run: str) -> tuple[bool, bool]:
        """Whether there was one, and whether it goes."""
        repository, branch = self.repository, branch_name(run)
        if (tip := repository.commit(f"refs/heads/{branch}")) is None:
            return False, False
        if place := repository.checkout_of(branch):
            self.sweep.keep("branch", branch, f"it is checked out in {place}")
        elif not (self.unmerged or self._is_merged(tip)):
            self.sweep.keep("branch", branch, _UNMERGED)
        else:
            thing = Thing(kind="branch", name=branch, note=f"was {tip[:10]}")
            self.sweep.remove(thing, partial(repository.git, "branch", "-D", branch))
            return True, thing in self.sweep.removed
        return True, False

    def _is_merged(self, tip: str) -> bool:
        """Into a local branch that is no run's. A copy that was only pushed may yet be dropped."""
        listing = ("for-each-ref", "--format=%(refname:lstrip=2)", "--contains", tip, "refs/heads")
        holders = self.repository.git(*listing).split()
        return any(not name.startswith(f"{BRANCH_FOLDER}/") for name in holders)


def _is_starting(folder: Path) -> bool:
    is_empty = folder.exists() and not (folder / EVENTS).exists()
    return is_empty and time.time() - folder.stat().st_mtime < _STARTING_SECONDS


def _was_cut_short(folder: Path) -> bool:
    """Then its last attempt has not reached the branch."""
    try:
        return folder.exists() and read_state(folder).in_hand is not None
    except InputError:
        return True


def _has_ended_for_good(folder: Path) -> bool:
    """If such a run has no branch, a person has removed it, and is done with the work."""
    try:
        history = read_state(folder)
    except InputError:
        return False
    return bool(history.result and history.tip and not history.result.can_resume)


def _remove_record(folder: Path) -> None:
    (folder / EVENTS).unlink(missing_ok=True)  # First, so that half a record is never listed.
    remove_folder(folder)
