"""The git worktree in which a run's attempts are committed, and the branch that it leaves."""

import os
import re
import shutil
import tempfile
from functools import partial
from pathlib import Path

from proofmill.sandbox.git.command import Git
from proofmill.sandbox.git.repository import Repository
from proofmill.sandbox.git.tree import Entry, Tree

_FALLBACK_IDENTITY = {"NAME": "proofmill", "EMAIL": "proofmill@localhost"}
_PLAIN_INDEX = ("-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Worktree:
    """Files enter through git's object store, so no path or link in them is ever followed."""

    def __init__(self, repository: Repository, folder: Path, start: str | None) -> None:
        self._repository = repository
        self._folder = folder
        self._identity = _identity(repository.git)
        self._no_filters = _no_filters(repository.git)
        self._git = Git(folder)
        self._checked_out: str | None = None
        self.close()  # A run that was killed has left its own.
        # A worktree needs a commit to stand on, even in a repository that has none.
        start = start or self.commit(repository.empty_tree, None, "Start")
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
        return write_tree(self._repository, parent, files, self._folder)

    def commit(self, tree: str, parent: str | None, message: str) -> str:
        parents = ("-p", parent) if parent else ()
        text = _CONTROLS.sub("", message).encode(errors="replace")
        return self._repository.git(
            "commit-tree", "--no-gpg-sign", *parents, tree, stdin=text, variables=self._identity
        )

    def check_out(self, commit: str) -> None:
        git, old = partial(self._git, *self._no_filters), self._checked_out
        self._checked_out = None
        if old and self._moves_on(old, commit):
            git("update-ref", "--no-deref", "HEAD", commit, variables=self._identity)
        else:
            git("reset", "--quiet", "--hard", "--no-recurse-submodules", commit)
        self._git("clean", "-ffdxq")
        self._checked_out = commit

    def _moves_on(self, old: str, new: str) -> bool:
        """Looks only at the files that differ, and fails if one of those was edited."""
        merge = ("read-tree", "-m", "-u", "--no-recurse-submodules", old, new)
        return self._git.maybe(*self._no_filters, *merge) is not None

    def point(self, ref: str, commit: str) -> None:
        self._repository.git("update-ref", ref, commit, variables=self._identity)


def remove_worktree(repository: Repository, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    # Forced twice, since git locks a worktree while it adds it.
    repository.git.maybe("worktree", "remove", "--force", "--force", str(folder))


def write_tree(
    repository: Repository, parent: str | None, files: Tree, scratch: Path | None = None
) -> str:
    """The id of the parent's tree with the project's files replaced by these."""
    paths = repository.tree(parent).differences(files)
    paths = [path for path in paths if not repository.off_limits(path)]
    if not paths:
        return repository.git("rev-parse", f"{parent or repository.empty_tree}^{{tree}}")
    written = {path: files[path] for path in paths if path in files}
    rows = {path: f"0 {repository.empty_tree}" for path in paths if path not in files}
    with tempfile.TemporaryDirectory(prefix="proofmill-", dir=scratch) as folder:
        git = partial(
            repository.git, *_PLAIN_INDEX, variables={"GIT_INDEX_FILE": f"{folder}/index"}
        )
        git("read-tree", parent or repository.empty_tree)
        stored = _store(repository.git, list(written.values()), Path(folder))
        for path, sha in zip(written, stored, strict=True):
            rows[path] = f"{written[path].mode} {sha}"
        listing = "".join(f"{row}\t{repository.prefix}{path}\0" for path, row in rows.items())
        git("update-index", "-z", "--index-info", stdin=os.fsencode(listing))
        return git("write-tree")


def _store(git: Git, entries: list[Entry], folder: Path) -> list[str]:
    """One call of git for all of them: an attempt may hold thousands of files."""
    if not entries:
        return []
    copies = [folder / str(number) for number in range(len(entries))]
    for copy, entry in zip(copies, entries, strict=True):
        copy.write_bytes(entry.fetch())
    names = b"\n".join(map(bytes, copies))
    return git("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=names).split()


def _identity(git: Git) -> dict[str, str]:
    return {
        f"GIT_{who}_{part}": value
        for who in ("AUTHOR", "COMMITTER")
        if not git.maybe("-c", "user.useConfigOnly=true", "var", f"GIT_{who}_IDENT")
        for part, value in _FALLBACK_IDENTITY.items()
    }


def _no_filters(git: Git) -> list[str]:
    """A generated .gitattributes must not be able to start the user's filter programs."""
    keys = git.maybe("config", "--name-only", "--get-regexp", r"^filter\.") or ""
    filters = {key.rpartition(".")[0] for key in keys.splitlines()}
    settings = ("smudge=", "clean=", "process=", "required=false")
    return [
        part for name in filters for setting in settings for part in ("-c", f"{name}.{setting}")
    ]
