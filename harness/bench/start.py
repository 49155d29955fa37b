"""A trial's repository: one commit, made anew, so that it holds no history and no answer."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from proofmill.harness.bench.editing import edited
from proofmill.harness.mining.patches import patch_between
from proofmill.sandbox.git.command import Git
from proofmill.sandbox.git.repository import Repository, open_repository
from proofmill.sandbox.git.tree import Entry, Tree
from proofmill.tasks.benchmark.model import BenchTask, Checkout, TaskFile, TaskFiles, TreeEdit
from proofmill.tasks.benchmark.task_folder import read_files
from proofmill.tasks.errors import InputError

_FIXED_IDENTITY = {
    f"GIT_{who}_{part}": value
    for who in ("AUTHOR", "COMMITTER")
    for part, value in (
        ("NAME", "proofmill"),
        ("EMAIL", "proofmill@localhost"),
        ("DATE", "2000-01-01T00:00:00Z"),
    )
}


def starting_files(task: BenchTask) -> TaskFiles:
    start = task.start
    if not isinstance(start, Checkout):
        return start
    if start.commit is None:
        return read_files(start.folder)
    with open_repository(start.folder) as repository:
        repository.prefix = start.project
        if (commit := repository.commit(start.commit)) is None:
            raise InputError(f"{start.folder} has no commit {start.commit}. Fetch it.")
        return {
            path: TaskFile(e.fetch(), e.mode)
            for path, e in repository.tree(commit).items()
            if not path.startswith(start.withheld)
        }


@dataclass(frozen=True)
class Start:
    """Trees are named by their ids. Nothing is checked out, so no path is ever followed."""

    repository: Repository
    commit: str
    _read: dict[str, Tree] = field(default_factory=dict)

    def files(self, tree: str) -> Tree:
        if tree not in self._read:
            self._read[tree] = self.repository.tree(tree)
        return self._read[tree]

    def edited(self, *edits: TreeEdit, of: str | None = None) -> str:
        tree = of or self.commit
        for edit in edits:
            tree = edited(self.repository.git, tree, edit)
        return tree

    def patch_to(self, tree: str) -> bytes:
        git = self.repository.git
        plain = ("--binary", "--full-index", "--no-ext-diff", "--no-textconv", "--no-color")
        text = git("-c", "core.quotePath=true", "diff-tree", "-r", "-p", *plain, self.commit, tree)
        try:
            return f"{text}\n".encode() if text else b""
        except UnicodeError:
            return patch_between(git, self.commit, tree, list(self.changes(tree)))

    def changes(self, tree: str) -> dict[str, Entry | None]:
        after = self.files(tree)
        return {path: after.get(path) for path in self.files(self.commit).differences(after)}


@contextmanager
def open_start(task: BenchTask, scratch: Path) -> Iterator[Start]:
    """The repository lives in a new folder under `scratch`, which the caller removes."""
    top = Path(tempfile.mkdtemp(prefix="repo-", dir=scratch)).resolve()
    git = Git(top)
    git("init", "--quiet", "--template=", "--initial-branch=main")
    tree = edited(git, None, TreeEdit(starting_files(task)))
    tree = edited(git, tree, task.preparation)
    commit = git("commit-tree", "--no-gpg-sign", "-m", "Start", tree, variables=_FIXED_IDENTITY)
    git("update-ref", "refs/heads/main", commit, variables=_FIXED_IDENTITY)
    git("read-tree", commit)
    # The files are not there, and that is no uncommitted work.
    listing = os.fsencode(git("ls-files", "-z"))
    git("update-index", "--skip-worktree", "-z", "--stdin", stdin=listing)
    with closing(Repository(top, top)) as repository:
        repository.prefix = ""
        yield Start(repository, commit)


def as_edit(changes: Mapping[str, Entry | None]) -> TreeEdit:
    files = {path: TaskFile(entry.fetch(), entry.mode) for path, entry in changes.items() if entry}
    return TreeEdit(files, tuple(path for path, entry in changes.items() if entry is None))
