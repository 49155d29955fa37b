"""Writes trees and commits, and keeps the git worktree in which a run's attempts are shown."""

import os
import re
import shutil
import tempfile
from pathlib import Path

from proofmill.sandbox.git.command import Git, config_options
from proofmill.sandbox.git.read_repository import Repository
from proofmill.sandbox.git.tree import Entry, Tree

_PLAIN_INDEX = config_options("core.splitIndex=false", "core.sparseCheckout=false")
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Worktree:
    """A run's own detached worktree.

    Files enter through git's object store, so no path or link in them is ever followed.
    """

    def __init__(self, repository: Repository, folder: Path, start: str | None) -> None:
        self._repository = repository
        self._folder = folder
        self._identity = _fallback_identity(repository.git)
        self._no_filters = _options_to_disable_filters(repository.git)
        self._git = Git(folder)
        self._checked_out: str | None = None
        self.close()  # A run that was killed has left its worktree behind.
        if not start:  # A worktree needs a commit, even in a repository that has none.
            start = self.commit(repository.empty_tree, None, "Start")
        try:
            repository.git(
                "worktree", "add", "--quiet", "--detach", "--no-checkout", str(folder), start
            )
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        remove_worktree(self._repository, self._folder)

    def write_tree(self, parent: str | None, files: Tree) -> str:
        """Store the parent's tree with the project's files replaced by these. Return its id."""
        return write_tree(self._repository, parent, files, self._folder)

    def commit(self, tree: str, parent: str | None, message: str) -> str:
        """Make a commit and return its id. No ref is moved."""
        args = ["commit-tree", "--no-gpg-sign"]
        if parent:
            args += ["-p", parent]
        text = _CONTROL_CHARACTERS.sub("", message).encode(errors="replace")
        return self._repository.git(*args, tree, stdin=text, variables=self._identity)

    def check_out(self, commit: str) -> None:
        """Make the folder hold this commit's files and no others."""
        previous = self._checked_out
        self._checked_out = None  # Unknown, should one of the commands fail.
        if previous and self._update_changed_files(previous, commit):
            move_head = ("update-ref", "--no-deref", "HEAD", commit)
            self._git(*self._no_filters, *move_head, variables=self._identity)
        else:
            reset = ("reset", "--quiet", "--hard", "--no-recurse-submodules", commit)
            self._git(*self._no_filters, *reset)
        self._git("clean", "-ffdxq")
        self._checked_out = commit

    def _update_changed_files(self, old: str, new: str) -> bool:
        """Update only the files that differ. Return False if someone has edited one of them."""
        merge = ("read-tree", "-m", "-u", "--no-recurse-submodules", old, new)
        return self._git.maybe(*self._no_filters, *merge) is not None

    def update_ref(self, ref: str, commit: str) -> None:
        """Create or move a ref."""
        self._repository.git("update-ref", ref, commit, variables=self._identity)


def remove_worktree(repository: Repository, folder: Path) -> None:
    """Remove a worktree's folder and git's record of it, if they exist."""
    shutil.rmtree(folder, ignore_errors=True)
    # Forced twice, since git locks a worktree while it adds it.
    repository.git.maybe("worktree", "remove", "--force", "--force", str(folder))


def write_tree(
    repository: Repository, parent: str | None, files: Tree, scratch: Path | None = None
) -> str:
    """Store the parent's tree with the project's files replaced by these. Return its id.

    Paths that are off limits stay as the parent has them. Temporary files go under `scratch`.
    """
    git = repository.git
    parent = parent or repository.empty_tree
    differing = repository.tree(parent).differences(files)
    paths = [path for path in differing if not repository.off_limits(path)]
    if not paths:
        return git("rev-parse", f"{parent}^{{tree}}")

    removed = [path for path in paths if path not in files]
    written = [path for path in paths if path in files]
    with tempfile.TemporaryDirectory(prefix="proofmill-", dir=scratch) as folder:
        # In `--index-info`, mode 0 removes a path, and any object id will do for it.
        rows = [f"0 {repository.empty_tree}\t{repository.prefix}{path}\0" for path in removed]
        blob_ids = _store_blobs(git, [files[path] for path in written], Path(folder))
        for path, blob_id in zip(written, blob_ids, strict=True):
            rows.append(f"{files[path].mode} {blob_id}\t{repository.prefix}{path}\0")
        listing = os.fsencode("".join(rows))

        own_index = {"GIT_INDEX_FILE": f"{folder}/index"}
        git(*_PLAIN_INDEX, "read-tree", parent, variables=own_index)
        git(*_PLAIN_INDEX, "update-index", "-z", "--index-info", stdin=listing, variables=own_index)
        return git(*_PLAIN_INDEX, "write-tree", variables=own_index)


def _store_blobs(git: Git, entries: list[Entry], folder: Path) -> list[str]:
    """Store the entries and return their ids, with one call of git: there may be thousands."""
    if not entries:
        return []
    names = []
    for number, entry in enumerate(entries):
        file = folder / str(number)
        file.write_bytes(entry.fetch())
        names.append(bytes(file))
    listing = b"\n".join(names)
    return git("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=listing).split()


def _fallback_identity(git: Git) -> dict[str, str]:
    """Return variables that name proofmill as author or committer, where the user has set none."""
    variables = {}
    for role in ("AUTHOR", "COMMITTER"):
        if not git.maybe("-c", "user.useConfigOnly=true", "var", f"GIT_{role}_IDENT"):
            variables[f"GIT_{role}_NAME"] = "proofmill"
            variables[f"GIT_{role}_EMAIL"] = "proofmill@localhost"
    return variables


def _options_to_disable_filters(git: Git) -> list[str]:
    """Return options that stop a generated .gitattributes from starting the user's filters."""
    keys = git.maybe("config", "--name-only", "--get-regexp", r"^filter\.") or ""
    options = []
    for name in {key.rpartition(".")[0] for key in keys.splitlines()}:
        options += config_options(
            f"{name}.smudge=", f"{name}.clean=", f"{name}.process=", f"{name}.required=false"
        )
    return options
