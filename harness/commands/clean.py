"""`proofmill clean`: remove what runs leave behind, but nothing that a run or a person needs."""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import docker
from docker.errors import DockerException
from pydantic import BaseModel
from rich.filesize import decimal

from proofmill.harness import standby
from proofmill.harness.hook.locked_plan import ended_locks
from proofmill.harness.hook.session_folders import last_use, remove_session, session_folders
from proofmill.harness.record.store import (
    ATTEMPT_REFS,
    BRANCH_FOLDER,
    EVENTS,
    StillRunning,
    branch_name,
    lock_record,
    no_such_run,
    read_state,
    runs_folder,
)
from proofmill.harness.report.safe_terminal_writer import Screen
from proofmill.sandbox import cache
from proofmill.sandbox.backends import docker_engine
from proofmill.sandbox.cache_cap import TRASH_PREFIX, discard_folder, folder_size, remove_folder
from proofmill.sandbox.exec.protocol import NoEngine, SandboxError
from proofmill.sandbox.git.command import GitError, RepositoryError
from proofmill.sandbox.git.read_repository import Repository, open_repository
from proofmill.sandbox.git.worktree import remove_worktree
from proofmill.tasks.errors import InputError

CleanupKind = Literal[
    "worktree",
    "branch",
    "attempts",
    "record",
    "run",
    "session",
    "plan",
    "hash",
    "container",
    "image",
    "cache",
]
_BranchFate = Literal["absent", "kept", "removed"]

_RUN_TRAILER = "%(trailers:key=Proofmill-Run,valueonly,separator=%x20)"
_STARTING_SECONDS = 60  # A new run makes its folder a moment before it takes the lock.
_IDLE_SESSION_SECONDS = 24 * 3600
_UNMERGED = "it holds unmerged work; --unmerged removes it"

# Older versions did not tag these cache folders. Only their contents show that they are ours.
_UNTAGGED_CACHES = ("environments", "installed", "metadata", "baselines", "scans", "mypy", "locks")
_CACHE_ENTRY = re.compile(r"([0-9a-f]{24}|image)(\.\w+)?")


class CleanupItem(BaseModel):
    """One thing that was removed or kept."""

    kind: CleanupKind
    name: str
    bytes: int = 0
    note: str = ""


class Cleanup(BaseModel):
    """What one `clean` removed, kept and failed to remove. It is the command's JSON document."""

    version: Literal[1] = 1
    dry_run: bool
    freed_bytes: int = 0
    removed: list[CleanupItem] = []
    kept: list[CleanupItem] = []
    failed: list[CleanupItem] = []

    def remove(self, item: CleanupItem, action: Callable[[], object]) -> bool:
        """Remove an item with `action`, unless this is a dry run. Return False if that fails."""
        try:
            if not self.dry_run:
                action()
        except (OSError, GitError, DockerException) as error:
            self.failed.append(item.model_copy(update={"note": str(error)}))
            return False
        self.removed.append(item)
        self.freed_bytes += item.bytes
        return True

    def keep(self, kind: CleanupKind, name: str, reason: str) -> None:
        self.kept.append(CleanupItem(kind=kind, name=name, note=reason))


def run_clean(
    screen: Screen, repo: Path, runs: Sequence[str], *, records: bool, unmerged: bool, dry_run: bool
) -> Cleanup:
    """Clean the named runs, or else every run and the caches, and show what was done."""
    cleanup = Cleanup(dry_run=dry_run)
    try:
        with open_repository(repo) as repository:
            RunCleaner(repository, cleanup, records, unmerged).clean(runs)
            if not runs:
                _clean_sessions(repository, cleanup, records)
                _clean_plans_and_hashes(repository, cleanup, records)
    except RepositoryError:
        if repo != Path() or runs or records or unmerged:  # The arguments need a repository.
            raise
        screen.line(("No repository can be read here, so only the caches are cleaned.", "dim"))
    if not runs:
        screen.busy("Cleaning the caches")
        # In a dry run too, or they would count as commands that are using the cache.
        stopped = standby.stop_all()
        if stopped:
            screen.line((f"Standby processes stopped: {stopped}.", "dim"))
        _clean_home(cleanup)
        screen.idle()
    _show_cleanup(screen, cleanup)
    return cleanup


def _show_cleanup(screen: Screen, cleanup: Cleanup) -> None:
    removed = "would remove" if cleanup.dry_run else "removed"
    for verb, style, items in (
        (removed, "green", cleanup.removed),
        ("kept", "yellow", cleanup.kept),
        ("failed", "bold red", cleanup.failed),
    ):
        for item in items:
            head = (verb.ljust(len(removed)), style)
            screen.entry(head, f"  {item.kind:9}  ", text=_describe_item(item))
    if not cleanup.removed and not cleanup.failed:
        screen.line("Nothing to remove.")
    elif cleanup.dry_run:
        screen.line(f"Would free {decimal(cleanup.freed_bytes)}.")
    else:
        screen.line(f"Freed {decimal(cleanup.freed_bytes)}.")


def _describe_item(item: CleanupItem) -> str:
    details = []
    if item.bytes:
        details.append(decimal(item.bytes))
    if item.note:
        details.append(item.note)
    if not details:
        return item.name
    return f"{item.name} ({'; '.join(details)})"


@dataclass
class RunCleaner:
    """Removes what runs leave in a repository: worktrees, branches, attempts and records."""

    repository: Repository
    cleanup: Cleanup
    records: bool
    """Remove the run records too."""
    unmerged: bool
    """Remove branches and attempts even if their work is unmerged."""

    def clean(self, names: Sequence[str]) -> None:
        """Clean the runs with these names or branches. With no names, clean every run."""
        known = self._find_runs()
        chosen = [name.removeprefix(f"{BRANCH_FOLDER}/") for name in names]
        for run in chosen:
            if run not in known:
                raise no_such_run(run)
        for run in dict.fromkeys(chosen or known):
            try:
                self._lock_and_clean(run)
            except StillRunning:
                self.cleanup.keep("run", run, "it is still running")

    def _find_runs(self) -> list[str]:
        """Return each run that has left a record, attempts or a branch."""
        git = self.repository.git
        runs = set(git("for-each-ref", "--format=%(refname:lstrip=3)", ATTEMPT_REFS).split())
        for path in runs_folder(self.repository.common_dir).glob("*"):
            if path.is_dir() and not path.is_symlink():
                runs.add(path.name)
        # A user's own branch may be called proofmill/NAME too. Ours name the run in a trailer.
        name_and_trailer = f"--format=%(refname:lstrip=3) {_RUN_TRAILER}"
        branches = git("for-each-ref", name_and_trailer, f"refs/heads/{BRANCH_FOLDER}/")
        for line in branches.splitlines():
            name, _, trailer = line.partition(" ")
            if name in trailer.split():
                runs.add(name)
        return sorted(runs)

    def _lock_and_clean(self, run: str) -> None:
        folder = runs_folder(self.repository.common_dir) / run
        if not folder.exists():
            self._clean_run(run, folder)
            return
        if _is_starting(folder):
            raise StillRunning(run)
        with lock_record(folder):
            self._clean_run(run, folder)

    def _clean_run(self, run: str, folder: Path) -> None:
        record_size = folder_size(folder) if self.records else 0
        worktree_size = self._clean_worktree(run, folder / "worktree")
        branch_fate = self._clean_branch(run)
        if folder.exists() and not self.records:
            return  # A record that stays needs its attempts, for `resume`.
        self._clean_attempts(run, folder, branch_fate)
        if folder.exists():
            item = CleanupItem(kind="record", name=run, bytes=record_size - worktree_size)
            self.cleanup.remove(item, partial(_remove_record, folder))

    def _clean_worktree(self, run: str, worktree: Path) -> int:
        """Remove the run's worktree, and return its size."""
        registered = self.repository.git("worktree", "list", "--porcelain")
        if not worktree.exists() and f"worktree {worktree}\n" not in registered:
            return 0
        item = CleanupItem(kind="worktree", name=run, bytes=folder_size(worktree))
        self.cleanup.remove(item, partial(remove_worktree, self.repository, worktree))
        return item.bytes

    def _clean_branch(self, run: str) -> _BranchFate:
        branch = branch_name(run)
        tip = self.repository.commit(f"refs/heads/{branch}")
        if tip is None:
            return "absent"
        checkout = self.repository.checkout_of(branch)
        if checkout:
            self.cleanup.keep("branch", branch, f"it is checked out in {checkout}")
            return "kept"
        if not self.unmerged and not self._is_merged(tip):
            self.cleanup.keep("branch", branch, _UNMERGED)
            return "kept"
        item = CleanupItem(kind="branch", name=branch, note=f"was {tip[:10]}")
        if self.cleanup.remove(item, partial(self.repository.git, "branch", "-D", branch)):
            return "removed"
        return "kept"

    def _clean_attempts(self, run: str, folder: Path, branch_fate: _BranchFate) -> None:
        ref = f"{ATTEMPT_REFS}/{run}"
        tip = self.repository.commit(ref)
        if not tip:
            return
        if branch_fate == "absent":
            # If a finished run has no branch, a person removed it and is done with the work.
            is_needed = not _has_finished(folder)
        else:
            is_needed = branch_fate == "kept" or _has_attempt_off_branch(folder)
        if is_needed and not self.unmerged:
            self.cleanup.keep("attempts", ref, _UNMERGED)
            return
        item = CleanupItem(kind="attempts", name=ref, note=f"was {tip[:10]}")
        self.cleanup.remove(item, partial(self.repository.git, "update-ref", "-d", ref))

    def _is_merged(self, commit: str) -> bool:
        """Return True if a local branch that is no run's has the commit.

        A copy that was only pushed does not count, because it may yet be dropped.
        """
        branches = self.repository.git(
            "for-each-ref", "--format=%(refname:lstrip=2)", "--contains", commit, "refs/heads"
        )
        return any(not name.startswith(f"{BRANCH_FOLDER}/") for name in branches.split())


def _is_starting(folder: Path) -> bool:
    if (folder / EVENTS).exists():
        return False
    return time.time() - folder.stat().st_mtime < _STARTING_SECONDS


def _has_attempt_off_branch(folder: Path) -> bool:
    """Return True if the run may have stopped before its last attempt reached the branch."""
    if not folder.exists():
        return False
    try:
        state = read_state(folder)
    except InputError:
        return True
    return any(task.latest and not task.finished for task in state.tasks.values())


def _has_finished(folder: Path) -> bool:
    """Return True if the run made a branch, ended, and cannot be resumed."""
    try:
        state = read_state(folder)
    except InputError:
        return False
    return bool(state.result and state.tip and not state.result.can_resume)


def _remove_record(folder: Path) -> None:
    (folder / EVENTS).unlink(missing_ok=True)  # First, so that half a record is never listed.
    remove_folder(folder)


def _clean_sessions(repository: Repository, cleanup: Cleanup, records: bool) -> None:
    """Remove the stop hook's state for the sessions that seem over, or with `records` for all."""
    for folder in session_folders(repository, of_all_worktrees=True):
        name = folder.name[-8:]
        if not records and time.time() - last_use(folder) < _IDLE_SESSION_SECONDS:
            cleanup.keep("session", name, "an agent may still be at work; --records removes it")
            continue
        item = CleanupItem(kind="session", name=name, bytes=folder_size(folder))
        cleanup.remove(item, partial(remove_session, folder))


def _clean_plans_and_hashes(repository: Repository, cleanup: Cleanup, records: bool) -> None:
    """Remove the plans whose lock has ended, and the hashes of the reports that have gone."""
    for folder in ended_locks(repository):
        # The next stop needs them, to notice a lock that was ended within the turn.
        if records or time.time() - last_use(folder) >= _IDLE_SESSION_SECONDS:
            item = CleanupItem(kind="plan", name=folder.name[-8:], bytes=folder_size(folder))
            cleanup.remove(item, partial(remove_folder, folder))
    for entry in repository.own_files.outdated_entries():
        cleanup.remove(CleanupItem(kind="hash", name=entry.stem[:8]), entry.unlink)


def _clean_home(cleanup: Cleanup) -> None:
    """Remove this PROOFMILL_HOME's orphaned containers and, if it is idle, images and caches."""
    home_id = cache.home_id()
    cache.lease()
    with ExitStack() as stack:
        client = _connect_to_docker(stack, cleanup)
        if client:
            for container in docker_engine.orphans(client):
                item = CleanupItem(kind="container", name=container[:12])
                cleanup.remove(item, partial(docker_engine.remove_container, client, container))
        with cache.lease_lock():
            if cache.other_leases():
                reason = "another proofmill command is using it and its images; try again later"
                cleanup.keep("cache", str(cache.home()), reason)
                return
            if client:
                _remove_images(client, home_id, cleanup)
            counted: set[int] = set()
            for folder in sorted(cache.home().iterdir()):
                if _is_our_cache(folder):
                    size = folder_size(folder, counted)
                    item = CleanupItem(kind="cache", name=str(folder), bytes=size)
                    cleanup.remove(item, partial(discard_folder, folder))


def _connect_to_docker(stack: ExitStack, cleanup: Cleanup) -> docker.DockerClient | None:
    try:
        docker_engine.check_context()
        return stack.enter_context(docker_engine.docker_client())
    except NoEngine:
        cleanup.keep("image", "(any)", "no Docker engine is within reach")
    except SandboxError as error:
        cleanup.keep("image", "(any)", str(error))
    return None


def _remove_images(client: docker.DockerClient, home_id: str, cleanup: Cleanup) -> None:
    """Remove this home's tags, and its untagged images. An image with other tags stays."""
    untagged = {"dangling": True, "label": f"{docker_engine.HOME_LABEL}={home_id}"}
    images = [*client.api.images(f"proofmill-*:*-{home_id}"), *client.api.images(filters=untagged)]
    # Newest first, since an image that others were made from cannot go before them.
    for image in sorted(images, key=lambda image: (-image["Created"], -image["Size"])):
        tags = client.api.inspect_image(image["Id"])["RepoTags"] or []
        tags = [docker_engine.short_name(tag) for tag in tags]
        own_tags = [tag for tag in tags if re.fullmatch(rf"proofmill-.*-{home_id}", tag)]
        names = own_tags or [image["Id"]]
        for name in names:
            item = CleanupItem(kind="image", name=name)
            if len(own_tags) < len(tags):
                item.note = "only this home's name for it"
            elif name == names[-1]:  # Only removing its last name frees the space.
                item.bytes = docker_engine.image_size(client, image["Id"])
            cleanup.remove(item, partial(client.api.remove_image, name))


def _is_our_cache(folder: Path) -> bool:
    """Return True for a folder that we made. PROOFMILL_HOME may hold other things too."""
    if folder.is_symlink() or not folder.is_dir():
        return False
    if folder.name.startswith(TRASH_PREFIX) or cache.is_tagged(folder):
        return True
    if folder.name not in _UNTAGGED_CACHES:
        return False
    entries = list(folder.iterdir())
    return bool(entries) and all(_CACHE_ENTRY.fullmatch(entry.name) for entry in entries)
