"""A suite may be a stranger's, so it reads no file of this machine but its own."""

import re
from pathlib import Path

from proofmill.tasks.benchmark.manifest import MANIFEST, Manifest
from proofmill.tasks.benchmark.task import Checkout
from proofmill.tasks.errors import InputError


def own_folders(suite: Path) -> list[Path]:
    """A task that is named alone still has the shared projects beside it."""
    suite = suite.resolve()
    beside = suite.parent.glob("_*") if (suite / MANIFEST).is_file() else ()
    return [suite, *beside]


def _is_inside(path: Path, folders: list[Path]) -> bool:
    return any(map(path.resolve().is_relative_to, folders))


def check_links(task: Path, own: list[Path]) -> None:
    """Links further down are kept as links, and never followed."""
    for path in (task, *task.iterdir(), *task.glob("wrong/*")):
        if not _is_inside(path, own):
            raise InputError(f"{path} is a link that leads out of the suite. Put a copy there.")


def start_of(task: Path, manifest: Manifest, own: list[Path], repos: Path | None) -> Checkout:
    repo, commit, source = (task / manifest.repo).resolve(), manifest.commit, task / MANIFEST
    if not repo.is_dir():
        raise InputError(f"{source}: there is no folder {repo}. Correct `repo`.")
    if commit is None and task.resolve().is_relative_to(repo):
        raise InputError(
            f"{source}: {repo} holds the task itself, so the agent would get its solution. "
            "Name another folder as `repo`, or a `commit`."
        )
    is_allowed = repos is not None and _is_inside(repo, [repos.resolve()])
    if not is_allowed and not _is_inside(repo, own):
        raise InputError(f"{source}: {repo} is outside the suite. To allow it, pass --repos {repo}")
    if commit is None:
        return Checkout(repo)
    if not re.fullmatch(r"[0-9a-f]{7,64}", commit):
        raise InputError(f"{source}: a name can move. Give `commit` as a hash.")
    dot_git = repo / ".git"
    if not (dot_git.exists() if is_allowed else dot_git.is_dir() and _is_inside(dot_git, own)):
        raise InputError(f"{source}: with `commit`, {repo} must be the top of a git repository.")
    suite = own[0].parent if (own[0] / MANIFEST).is_file() else own[0]
    # Where the suite is committed in the project, the commit holds the answers.
    held = [path for path in (suite, task.resolve()) if repo in path.parents]
    return Checkout(
        repo, commit, withheld=tuple(f"{p.relative_to(repo).as_posix()}/" for p in held)
    )
