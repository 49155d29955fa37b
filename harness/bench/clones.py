"""Finds the repository of each SWE-bench instance, or clones it into the cache."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from proofmill.sandbox import cache
from proofmill.sandbox.git.command import Git, GitError, without_redirects
from proofmill.sandbox.git.repository import open_repository
from proofmill.tasks.benchmark.model import BenchTask, Checkout
from proofmill.tasks.errors import InputError

_HOST = "https://github.com"
Say = Callable[[str], None]


def with_clones(tasks: Sequence[BenchTask], repos: Path | None, say: Say) -> list[BenchTask]:
    """With `repos`, nothing is fetched. Tasks of other formats come back as they are."""
    if repos is not None and not repos.is_dir():
        raise InputError(f"--repos {repos} is not a folder. Name a clone, or a folder of clones.")
    with without_redirects():
        return [_located(task, repos, say) if _lacks_clone(task) else task for task in tasks]


def _lacks_clone(task: BenchTask) -> bool:
    return task.origin.get("format") == "swebench" and not task.ungradable


def _located(task: BenchTask, repos: Path | None, say: Say) -> BenchTask:
    repo, commit = task.origin["repo"], task.origin["base_commit"]
    folder = _among(repos, repo, commit) if repos else _at_hand_or_cloned(repo, commit, say)
    if folder is None:
        return replace(task, ungradable=f"{_HOST}/{repo} does not hold its commit {commit[:12]}")
    settings = dict(task.settings)
    with open_repository(folder) as repository:
        if version := repository.tagged_version(commit):
            settings["environment"] = {"version": version, **settings.get("environment", {})}
        start = Checkout(repository.top, commit, task.origin.get("project", ""))
    return replace(task, start=start, settings=settings)


def _holds(folder: Path, commit: str) -> bool:
    asked = ("cat-file", "-e", f"{commit}^{{commit}}")
    return folder.is_dir() and Git(folder).maybe(*asked) is not None


def _among(repos: Path, repo: str, commit: str) -> Path:
    places = [repos / repo.replace("/", "__"), repos / repo, repos / repo.partition("/")[2]]
    for folder in (*places, repos):
        if _holds(folder, commit):
            return folder
    for folder in places:
        if (folder / ".git").exists():
            raise InputError(
                f"{folder} does not hold the commit {commit} of {repo}. Run `git fetch` there, "
                "with --unshallow if it is a shallow clone."
            )
    raise InputError(
        f"{repos} has no clone of {repo} that holds the commit {commit}. Clone it to {places[0]}, "
        "with a work tree or --no-checkout, or choose other tasks."
    )


def _at_hand_or_cloned(repo: str, commit: str, say: Say) -> Path | None:
    if _holds(Path(), commit):
        return Path()
    if repo.startswith("local/"):
        raise InputError(f"The repository {repo} has no address. Name its folder with --repos.")
    folder, address = cache.folder("clones") / repo.replace("/", "__"), f"{_HOST}/{repo}.git"
    with cache.lock(cache.key_of("clone", repo)):
        try:
            if not folder.exists():
                say(f"Cloning {address}")
                _clone(address, folder)
            if not _holds(folder, commit):
                # A commit of a deleted branch is in no clone, but can be asked for.
                Git(folder)("fetch", "--quiet", "--tags", "origin")
                Git(folder).maybe("fetch", "--quiet", "origin", f"{commit}:refs/asked/{commit}")
        except GitError as error:
            raise GitError(
                f"{address} could not be fetched. Check the network, or clone it yourself and "
                f"name the folder with --repos.\n{error}"
            ) from None
    return folder if _holds(folder, commit) else None


def _clone(address: str, folder: Path) -> None:
    unfinished = folder.with_name(f".{folder.name}")
    shutil.rmtree(unfinished, ignore_errors=True)
    Git(folder.parent)("clone", "--quiet", "--no-checkout", address, str(unfinished))
    unfinished.rename(folder)
