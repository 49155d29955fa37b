"""Find a pull request's base, project folder and files in a checkout, which may be shallow."""

import logging
import os
import tempfile
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from proofmill.harness.config import Options, SettingsLayers
from proofmill.sandbox.git.command import GitError, RepositoryError
from proofmill.sandbox.git.project_folders import PROJECT_FILES
from proofmill.sandbox.git.read_and_write_trees import WHOLE_REPOSITORY
from proofmill.sandbox.git.read_repository import Repository
from proofmill.sandbox.git.tree import Tree, folders_of
from proofmill.tasks.errors import InputError

logger = logging.getLogger(__name__)

_FETCH_DEPTHS = (8, 64, 512, 4096, 2**31 - 1)


@dataclass(frozen=True)
class PullRequest:
    """A pull request as the CI service describes it."""

    number: int | None
    head: str
    """The author's latest commit. In a merge queue, the commit that would be merged."""
    base: str
    merge_commit: str | None = None
    """The merge of the head into the base branch that the service made for this job."""
    in_merge_queue: bool = False
    title: str = ""
    description: str = ""


def find_checkout_top(folder: Path) -> Path:
    """Return the top of the checkout that holds `folder`.

    Git must not start lower down, because a pull request can make a folder look like a repository.
    """
    path = _normalize(folder)
    if path.is_dir():
        for candidate in (path, *path.parents):
            if (candidate / ".git").exists():
                return candidate
    return folder


def find_base(repository: Repository, pull: PullRequest) -> tuple[str, str]:
    """Return the base and the commit to evaluate, and fetch the base if it is missing."""
    commit = repository.commit("HEAD") or ""
    if commit == pull.head and pull.in_merge_queue:
        _fetch_if_missing(repository, pull.base)
        return pull.base, commit
    if commit == pull.head:
        return common_ancestor(repository, commit, pull.base), commit
    # An author can make a merge with any first parent, so only the service's own is trusted.
    if commit and commit == pull.merge_commit:
        parents = _parents(repository, commit)
        if parents[1:] == [pull.head]:
            # Not `pull.base`, which can lag behind the commit that the service merged into.
            _fetch_if_missing(repository, parents[0])
            return parents[0], commit
    raise RepositoryError(
        f"The checkout is at {commit[:10] or 'no commit'}, which is neither this event's head "
        f"({pull.head[:10]}) nor GitHub's merge of it. Use actions/checkout without `ref`."
    )


def common_ancestor(repository: Repository, one: str, other: str) -> str:
    """Return the merge base of two commits, and fetch as much history as that takes."""
    git = repository.git
    for depth in _FETCH_DEPTHS:
        ancestor = git.maybe("merge-base", one, other)
        # If either history is cut off before it reaches this ancestor, a nearer one may exist.
        if ancestor and not git("rev-list", "--max-parents=0", one, other, f"^{ancestor}"):
            return ancestor
        if not _is_shallow(repository) and repository.commit(one) and repository.commit(other):
            break
        _fetch(repository, depth, one, other)
    ancestor = git.maybe("merge-base", one, other)
    if not ancestor:
        raise RepositoryError(f"{one[:10]} and {other[:10]} have no commit in common.")
    return ancestor


def _parents(repository: Repository, commit: str) -> list[str]:
    """Read the parents from the commit object. A shallow clone hides them from other commands."""
    header = repository.git("cat-file", "commit", commit).partition("\n\n")[0]
    return [line.split()[1] for line in header.split("\n") if line.startswith("parent ")]


def _is_shallow(repository: Repository) -> bool:
    return repository.git("rev-parse", "--is-shallow-repository") == "true"


def _fetch_if_missing(repository: Repository, commit: str) -> None:
    if not repository.commit(commit):
        _fetch(repository, 1, commit)


def _fetch(repository: Repository, depth: int, *commits: str) -> None:
    remote = "origin"
    remotes = repository.git("remote").split()
    if remotes and remote not in remotes:
        remote = remotes[0]
    options = ["--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"]
    if _is_shallow(repository):
        options.append(f"--depth={depth}")
    logger.info("fetching %s from %s, to depth %d", ", ".join(commits), remote, depth)
    try:
        repository.git("fetch", *options, "--", remote, *commits)
    except GitError as error:
        raise GitError(
            f"The checkout lacks history, and it could not be fetched from {remote}. Let "
            f"actions/checkout keep its credentials, or give it `fetch-depth: 0`.\n{error}"
        ) from None


def _normalize(path: Path) -> Path:
    """Return the absolute path without `..` parts, and without following any link."""
    return Path(os.path.normpath(path.absolute()))


class Checkout:
    """All the files of the base and of the head, by their paths from the top of the repository.

    A flag may name a file that the pull request can edit, so such files are read from here.
    """

    def __init__(self, repository: Repository, base: str, head: str) -> None:
        self._repository = repository.with_view(WHOLE_REPOSITORY)
        self.base = self._repository.tree(base)
        self.head = self._repository.tree(head)

    def project_prefix(self, folder: Path) -> str:
        """Return the project's folder with a closing slash, or "" for the top.

        Only the base's files decide, or a change could move the project away from its tests.
        """
        projects = set()
        for path in map(PurePosixPath, self.base):
            if path.name in PROJECT_FILES:
                projects.add(str(path.parent))
        start = self._relative_path(folder) or "."
        for candidate in (start, *folders_of(start)):
            if candidate in projects and candidate != ".":
                return f"{candidate}/"
        if "." in projects:
            return ""

        # A folder further down must hold all the Python, or a small tool would pass for the whole.
        with_python = set()
        for name in self.base:
            if name.endswith(".py") or fnmatchcase(name, "requirements*.txt"):
                with_python.add(name.partition("/")[0])
        if len(with_python) == 1 and with_python <= projects:
            return f"{with_python.pop()}/"
        return ""

    def path_of(self, file: Path | None) -> str | None:
        """Return the path in the repository of a file that a flag names.

        Return None for a file outside the checkout, which only the workflow can have put there.
        """
        if file is None:
            return None
        path = self._relative_path(file)
        if not path:
            return None
        # Otherwise, moving the submodule would be enough to get rid of the base's version.
        missing = self._repository.missing_submodules & set(folders_of(path))
        if missing:
            raise InputError(
                f"{file} is in the submodule {min(missing)}, and the checkout lacks the base's or "
                "the change's commit of it. Fetch it with its history."
            )
        if path not in self.base and path not in self.head and file.exists():
            raise InputError(
                f"{file} is in the checkout but not in git, so it is unknown who wrote it. "
                "Commit it, or keep it outside the checkout."
            )
        return path

    def is_edited(self, path: str | None) -> bool:
        """Return True if the pull request adds, changes or removes the file."""
        return path is not None and self.base.read(path) != self.head.read(path)

    def read_settings(self, options: Options, base_project: Tree) -> SettingsLayers:
        """Read the settings. The change's own never apply, even if the base has none."""
        path = self.path_of(options.settings_file)
        if path is None:
            return SettingsLayers.read(options, base_project)
        content = self.base.read(path)
        if content is None:
            if path not in self.head:
                raise InputError(f"Neither the base nor the change has {path} (--settings).")
            return SettingsLayers.read(replace(options, settings_file=None), base_project)
        with tempfile.TemporaryDirectory(prefix="proofmill-base-") as folder:
            base_version = Path(folder, Path(path).name)
            base_version.write_bytes(content)
            return SettingsLayers.read(replace(options, settings_file=base_version), base_project)

    def _relative_path(self, path: Path) -> str | None:
        """Return the path from the top of the repository, or None if it lies outside.

        Links are followed only until the path enters the checkout, so that none which the pull
        request made can lead it out again.
        """
        top = self._repository.top
        path = _normalize(path)
        for folder in (*reversed(path.parents), path):
            resolved = folder.resolve()
            if resolved.is_relative_to(top):
                return (resolved.relative_to(top) / path.relative_to(folder)).as_posix()
        return None
