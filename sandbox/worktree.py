"""The git worktree in which a run's attempts are committed, and the branch that it leaves."""

import os
import shutil
from pathlib import Path

from proofmill.sandbox.git import Git
from proofmill.sandbox.repository import Repository
from proofmill.sandbox.tree import Tree

_FALLBACK_IDENTITY = {"NAME": "proofmill", "EMAIL": "proofmill@localhost"}


class Worktree:
    """Files enter through git's object store, so no path or link in them is ever followed."""

    def __init__(self, repository: Repository, folder: Path, start: str | None) -> None:
        self._repository = repository
        self._folder = folder
        self._identity = _identity(repository.git)
        self._no_filters = _no_filters(repository.git)
        # A worktree needs a commit to stand on, even in a repository that has none.
        start = start or self.commit(repository.empty_tree, None, "Start")
        repository.git(
            "worktree", "add", "--quiet", "--detach", "--no-checkout", str(folder), start
        )
        self._git = Git(folder)

    def close(self) -> None:
        self._git.close()
        shutil.rmtree(self._folder, ignore_errors=True)
        self._repository.git.maybe("worktree", "remove", "--force", str(self._folder))

    def write_tree(self, parent: str | None, files: Tree) -> str:
        """The id of the parent's tree with the project's files replaced by these."""
        repository = self._repository
        self._git("read-tree", parent or repository.empty_tree)
        rows = []
        for path in repository.tree(parent).differences(files):
            if entry := files.get(path):
                sha = self._git("hash-object", "-w", "--no-filters", "--stdin", stdin=entry.fetch())
                rows.append(f"{entry.mode} {sha}\t{repository.prefix}{path}\0")
            else:
                rows.insert(0, f"0 {repository.empty_tree}\t{repository.prefix}{path}\0")
        self._git("update-index", "-z", "--index-info", stdin=os.fsencode("".join(rows)))
        return self._git("write-tree")

    def commit(self, tree: str, parent: str | None, message: str) -> str:
        parents = ("-p", parent) if parent else ()
        text = message.replace("\0", "").encode(errors="replace")
        return self._repository.git(
            "commit-tree", "--no-gpg-sign", *parents, tree, stdin=text, variables=self._identity
        )

    def check_out(self, commit: str) -> None:
        self._git(
            *self._no_filters, "reset", "--quiet", "--hard", "--no-recurse-submodules", commit
        )
        self._git("clean", "-ffdxq")

    def point(self, ref: str, commit: str) -> None:
        self._repository.git("update-ref", ref, commit, variables=self._identity)


def _identity(git: Git) -> dict[str, str]:
    if git.maybe("-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT"):
        return {}
    return {
        f"GIT_{who}_{part}": value
        for who in ("AUTHOR", "COMMITTER")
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
