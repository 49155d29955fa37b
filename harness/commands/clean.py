"""What one `clean` removed and kept."""

import os
import re
import secrets
import shutil
import stat
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import docker
from docker.errors import DockerException
from pydantic import BaseModel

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
from proofmill.sandbox import cache
from proofmill.sandbox.backends import docker_engine
from proofmill.sandbox.backends.docker_engine import check_context, docker_client
from proofmill.sandbox.exec.protocol import NoEngine, SandboxError
from proofmill.sandbox.git.command import GitError
from proofmill.sandbox.git.repository import Repository
from proofmill.sandbox.git.worktree import remove_worktree
from proofmill.tasks.errors import InputError

Kind = Literal["worktree", "branch", "attempts", "record", "run", "container", "image", "cache"]


class Thing(BaseModel):
    kind: Kind
    name: str
    bytes: int = 0
    note: str = ""


class Sweep(BaseModel):
    version: Literal[1] = 1
    dry_run: bool
    freed_bytes: int = 0
    removed: list[Thing] = []
    kept: list[Thing] = []
    failed: list[Thing] = []

    def remove(self, thing: Thing, how: Callable[[], object]) -> None:
        try:
            if not self.dry_run:
                how()
        except (OSError, GitError, DockerException) as error:
            self.failed.append(thing.model_copy(update={"note": str(error)}))
        else:
            self.removed.append(thing)
            self.freed_bytes += thing.bytes

    def keep(self, kind: Kind, name: str, why: str) -> None:
        self.kept.append(Thing(kind=kind, name=name, note=why))


def size_of(folder: Path) -> int:
    """Links are not followed, and a file with several names counts once."""
    sizes = {}
    for place, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                found = os.lstat(Path(place, name))
                sizes[found.st_ino] = found.st_size
    return sum(sizes.values())


def remove_folder(folder: Path) -> None:
    """Installers leave folders that are read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        folder.chmod(stat.S_IRWXU)
        for place, inner, _ in os.walk(folder):
            for path in (Path(place, name) for name in inner):
                if not path.is_symlink():
                    path.chmod(stat.S_IRWXU)
        shutil.rmtree(folder)


# What runs leave in a repository: worktrees, branches, attempts and records.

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


# What runs leave for one PROOFMILL_HOME: caches on the disk, containers and images in Docker.

# Made by versions that tagged no folder. Only their contents show that they are ours.
_OLDER = ("environments", "installed", "metadata", "baselines", "scans", "mypy", "locks")
_KEYED = re.compile(r"([0-9a-f]{24}|image)(\.\w+)?")
_TRASH = ".proofmill-trash-"


def clean_home(sweep: Sweep) -> None:
    home_id = cache.home_id()
    cache.lease()
    with ExitStack() as stack:
        client = _reach_engine(stack, sweep)
        if client:
            for container in docker_engine.orphans(client):
                thing = Thing(kind="container", name=container[:12])
                sweep.remove(thing, partial(docker_engine.remove_container, client, container))
        with cache.lease_lock():
            if cache.other_leases():
                why = "another proofmill command is using it and its images; try again later"
                sweep.keep("cache", str(cache.home()), why)
                return
            if client:
                _remove_images(client, home_id, sweep)
            for folder in filter(_is_ours, sorted(cache.home().iterdir())):
                thing = Thing(kind="cache", name=str(folder), bytes=size_of(folder))
                sweep.remove(thing, partial(_discard, folder))


def _reach_engine(stack: ExitStack, sweep: Sweep) -> docker.DockerClient | None:
    try:
        check_context()
        return stack.enter_context(docker_client())
    except SandboxError as error:
        why = "no Docker engine is within reach" if isinstance(error, NoEngine) else str(error)
        sweep.keep("image", "(any)", why)
        return None


def _remove_images(client: docker.DockerClient, home_id: str, sweep: Sweep) -> None:
    mine = {"dangling": True, "label": f"{docker_engine.HOME_LABEL}={home_id}"}
    images = [*client.api.images(f"proofmill-*:*-{home_id}"), *client.api.images(filters=mine)]
    # Newest first, since an image that others were made from cannot go before them.
    for image in sorted(images, key=lambda image: (-image["Created"], -image["Size"])):
        tags = client.api.inspect_image(image["Id"])["RepoTags"] or []
        ours = [tag for tag in tags if re.fullmatch(rf"proofmill-.*-{home_id}", tag)]
        is_shared = len(ours) < len(tags)
        for name in ours or [image["Id"]]:
            thing = Thing(kind="image", name=name, note="only this home's name for it" * is_shared)
            if not is_shared and name not in ours[:-1]:
                thing.bytes = _own_size(client, image)
            sweep.remove(thing, partial(client.api.remove_image, name))


def _own_size(client: docker.DockerClient, image: dict[str, Any]) -> int:
    """Its layers, down to the first that is an image with a name."""
    layers, size = client.api.history(image["Id"]), 0
    for layer in layers:
        if layer["Tags"] and layer["Id"] != image["Id"]:
            break
        size += layer["Size"]
    return size


def _is_ours(folder: Path) -> bool:
    """PROOFMILL_HOME may be a folder that holds other things too."""
    if folder.is_symlink() or not folder.is_dir():
        return False
    if folder.name.startswith(_TRASH) or cache.is_tagged(folder):
        return True
    names = [path.name for path in folder.iterdir()] if folder.name in _OLDER else []
    return bool(names) and all(map(_KEYED.fullmatch, names))


def _discard(folder: Path) -> None:
    """Moved first, so that being cut short leaves no half of an environment in use."""
    remove_folder(folder.rename(folder.with_name(f"{_TRASH}{secrets.token_hex(4)}")))
