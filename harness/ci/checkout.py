"""Finds a pull request's base in a checkout that may hold a single commit."""

import os
import tempfile
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from proofmill.harness.ci.github.event import Event
from proofmill.harness.config import Options, SettingsLayers
from proofmill.sandbox.git.command import GitError, RepositoryError
from proofmill.sandbox.git.project_folders import PROJECT_FILES
from proofmill.sandbox.git.repository import Repository
from proofmill.sandbox.git.tree import Entry, Tree, folders_of
from proofmill.tasks.errors import InputError

_DEPTHS = (8, 64, 512, 4096, 2**31 - 1)


def checkout_around(folder: Path) -> Path:
    """Git never starts lower down: a pull request can make a folder look like a repository."""
    written = Path(os.path.normpath(folder.absolute()))
    if not written.is_dir():
        return folder
    return next((top for top in (written, *written.parents) if (top / ".git").exists()), folder)


def find_base(repository: Repository, event: Event) -> tuple[str, str]:
    """The base, and the commit to judge."""
    commit = repository.commit("HEAD") or ""
    if event.group and commit == event.head:
        return _obtain(repository, event.group.base_sha), commit
    if event.pull and commit == event.head:
        return common_ancestor(repository, commit, event.pull.base.sha), commit
    # An author can make a merge with any first parent, so only GitHub's own is believed.
    if event.pull and commit and commit == os.environ.get("GITHUB_SHA"):
        parents = _parents(repository, commit)
        # Not the event's base.sha, which can lag behind the branch that GitHub merged into.
        if parents[1:] == [event.head]:
            return _obtain(repository, parents[0]), commit
    raise RepositoryError(
        f"The checkout is at {commit[:10] or 'no commit'}, which is neither this event's head "
        f"({event.head[:10]}) nor GitHub's merge of it. Use actions/checkout without `ref`."
    )


def _parents(repository: Repository, commit: str) -> list[str]:
    """From the object itself, since a shallow clone hides them from every other command."""
    header = repository.git("cat-file", "commit", commit).partition("\n\n")[0]
    return [line.split()[1] for line in header.split("\n") if line.startswith("parent ")]


def _is_shallow(repository: Repository) -> bool:
    return repository.git("rev-parse", "--is-shallow-repository") == "true"


def _obtain(repository: Repository, commit: str) -> str:
    if not repository.commit(commit):
        _fetch(repository, 1, commit)
    return commit


def _fetch(repository: Repository, depth: int, *commits: str) -> None:
    remotes = repository.git("remote").split()
    remote = remotes[0] if remotes and "origin" not in remotes else "origin"
    options = ["--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"]
    options += [f"--depth={depth}"] if _is_shallow(repository) else []
    try:
        repository.git("fetch", *options, "--", remote, *commits)
    except GitError as error:
        raise GitError(
            f"The checkout lacks history, and it could not be fetched from {remote}. Let "
            f"actions/checkout keep its credentials, or give it `fetch-depth: 0`.\n{error}"
        ) from None


def common_ancestor(repository: Repository, one: str, other: str) -> str:
    for depth in _DEPTHS:
        found = repository.git.maybe("merge-base", one, other)
        # Where either history is cut off above it, a nearer ancestor may be out of sight.
        if found and not repository.git("rev-list", "--max-parents=0", one, other, f"^{found}"):
            return found
        if not _is_shallow(repository) and repository.commit(one) and repository.commit(other):
            break
        _fetch(repository, depth, one, other)
    if found := repository.git.maybe("merge-base", one, other):
        return found
    raise RepositoryError(f"{one[:10]} and {other[:10]} have no commit in common.")


def whole_tree(repository: Repository, commit: str) -> Tree:
    """Every file, from the top of the repository."""
    kept = repository.prefix, repository.withheld
    repository.prefix, repository.withheld = "", set()
    try:
        return repository.tree(commit)
    finally:
        repository.prefix, repository.withheld = kept


def path_in_checkout(repository: Repository, path: Path) -> str | None:
    """As it is written: no link that the pull request made can lead it out of the checkout."""
    written = Path(os.path.normpath(path.absolute()))
    for folder in (*reversed(written.parents), written):
        if (place := folder.resolve()).is_relative_to(repository.top):
            return (place.relative_to(repository.top) / written.relative_to(folder)).as_posix()
    return None


def project_prefix(base: Tree, start: str) -> str:
    """The project's folder by the base's files, or a change could move it away from the tests."""
    homes = {str(p.parent) for p in map(PurePosixPath, base) if p.name in PROJECT_FILES}
    for folder in (start, *folders_of(start), "."):
        if folder in homes:
            return "" if folder == "." else f"{folder}/"
    # Only one that holds all the Python, or a small tool's tests would pass for the whole.
    python = (p for p in base if p.endswith(".py") or fnmatchcase(p, "requirements*.txt"))
    below = list({path.partition("/")[0] for path in python})
    return f"{below[0]}/" if len(below) == 1 and below[0] in homes else ""


# The files that steer a verdict. A flag may name one that the pull request can edit.


@dataclass(frozen=True)
class Files:
    """Both trees are whole, from the top of the repository."""

    repository: Repository
    base: Tree
    head: Tree

    def path_of(self, file: Path | None) -> str | None:
        """None for a file outside the checkout, which only the workflow can have put there."""
        path = path_in_checkout(self.repository, file) if file else None
        # Or moving the submodule would be enough to be rid of the base's version.
        if path and (unseen := self.repository.missing_submodules & set(folders_of(path))):
            raise InputError(
                f"{file} is in the submodule {min(unseen)}, which the checkout does not hold as "
                "both the base and the change have it. Fetch it with its history."
            )
        if file and path and path not in self.base and path not in self.head and file.exists():
            raise InputError(
                f"{file} is in the checkout but not in git, so whose it is cannot be told. "
                "Commit it, or keep it outside the checkout."
            )
        return path

    def is_edited(self, path: str | None) -> bool:
        return path is not None and self.base.read(path) != self.head.read(path)

    def copies_of(self, path: str) -> set[str]:
        """This path of the base, and its copies there that the pull request leaves alone.

        A copy that the author made must not count, or any file could be taken out of sight.
        """
        sha = Entry.of(self.base.read(path) or b"").sha
        alike = (other for other, entry in self.base.items() if entry.sha == sha)
        return {path, *(other for other in alike if self.head.get(other) == self.base[other])}

    def sources(self, request: Options, base: str) -> SettingsLayers:
        """The change's own settings are no part of them, even where the base has none."""
        project = self.repository.tree(base)
        if (path := self.path_of(request.settings_file)) is None:
            return SettingsLayers.read(request, project)
        if (content := self.base.read(path)) is None:
            if path not in self.head:
                raise InputError(f"Neither the base nor the change has {path} (--settings).")
            return SettingsLayers.read(replace(request, settings_file=None), project)
        with tempfile.TemporaryDirectory(prefix="proofmill-base-") as folder:
            copy = Path(folder, Path(path).name)
            copy.write_bytes(content)
            return SettingsLayers.read(replace(request, settings_file=copy), project)
