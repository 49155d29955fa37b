"""Patches that survive being kept as JSON text."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from proofmill.sandbox.git.command import Git, GitError
from proofmill.sandbox.git.repository import Repository, open_repository
from proofmill.sandbox.git.tree import Entry, Tree, is_safe_path
from proofmill.tasks.benchmark.model import BenchTask, Checkout, TaskFile, TaskFiles, TreeEdit
from proofmill.tasks.benchmark.task_folder import read_files
from proofmill.tasks.errors import InputError

_PLAIN = ("--no-ext-diff", "--no-textconv", "--no-color", "--no-renames")


def patch_between(git: Git, old: str, new: str, paths: Sequence[str], prefix: str = "") -> bytes:
    """For `git apply` in the folder `prefix`. A file that is not UTF-8 gets a binary patch."""

    def diff(path: str, *settings: str, variables: dict[str, str] | None = None) -> bytes:
        options = ("-p", "-r", "--binary", "--full-index", *_PLAIN, f"--relative={prefix}")
        command = (*settings, "-c", "core.quotePath=true", "diff-tree", *options, old, new)
        text = git(*command, "--", f":(literal){prefix}{path}", variables=variables)
        return f"{text}\n".encode() if text else b""

    def as_binary(path: str) -> bytes:
        # In a work tree of its own, where the repository's attributes cannot call it text.
        with tempfile.TemporaryDirectory(prefix="proofmill-") as folder:
            Path(folder, ".gitattributes").write_text("* -diff\n")
            variables = {"GIT_DIR": git("rev-parse", "--absolute-git-dir"), "GIT_WORK_TREE": folder}
            return diff(path, "-C", folder, variables=variables | {"GIT_INDEX_FILE": f"{folder}/i"})

    def portable(path: str) -> bytes:
        try:
            return diff(path)
        except UnicodeError:
            return as_binary(path)

    # Where a file and a folder swap places, the folder's name would take in its files again.
    outermost = [path for path in paths if not any(path.startswith(f"{p}/") for p in paths)]
    return b"".join(map(portable, outermost))


# Applies an edit to a tree inside git's object store, with no file checked out.


class PatchError(InputError):
    """A patch does not fit the tree."""


def edited(git: Git, tree: str | None, edit: TreeEdit) -> str:
    """The new tree's id. None stands for the empty tree."""
    if tree and edit == TreeEdit():
        return tree
    with tempfile.TemporaryDirectory(prefix="edit-", dir=git.folder / ".git") as folder:
        index = {"GIT_INDEX_FILE": f"{folder}/index"}
        if tree:
            git("read-tree", tree, variables=index)
        rows = [f"0 {'0' * 40}\t{path}\0" for path in _deleted(git, edit, index)]
        files = {path: file for path, file in edit.files.items() if is_safe_path(path)}
        for path, sha in zip(files, _stored(git, files, Path(folder)), strict=True):
            rows.append(f"{files[path].mode} {sha}\t{path}\0")
        if rows:
            listing = os.fsencode("".join(rows))
            git("update-index", "--replace", "-z", "--index-info", stdin=listing, variables=index)
        if edit.patch.strip():
            _apply(git, edit.patch, index)
        return git("write-tree", variables=index)


def _deleted(git: Git, edit: TreeEdit, index: dict[str, str]) -> list[str]:
    names = {name.strip("/") for name in edit.deletes}
    folders = tuple(f"{name}/" for name in names)
    present = git.fields("ls-files", "-z", variables=index) if names else []
    return [path for path in present if path in names or path.startswith(folders)]


def _stored(git: Git, files: TaskFiles, folder: Path) -> list[str]:
    if not files:
        return []
    copies = [folder / str(number) for number in range(len(files))]
    for copy, file in zip(copies, files.values(), strict=True):
        copy.write_bytes(file.data)
    names = b"\n".join(map(bytes, copies))
    return git("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=names).split()


def _apply(git: Git, patch: bytes, index: dict[str, str]) -> None:
    """Patches that models write often miscount their lines, so a second try is lenient."""
    patch = patch if patch.endswith(b"\n") else patch + b"\n"
    apply = ("apply", "--cached", "--whitespace=nowarn")
    try:
        git(*apply, stdin=patch, variables=index)
    except GitError as error:
        try:
            git(*apply, "--recount", "-C1", "--ignore-whitespace", stdin=patch, variables=index)
        except GitError:
            cause = re.sub(r"^git .*? failed: ", "", str(error))
            raise PatchError(f"The patch does not apply: {cause[:500]}") from None


# A trial's repository: one commit, made anew, so that it holds no history and no answer.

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
class TrialRepo:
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
def open_start(task: BenchTask, scratch: Path) -> Iterator[TrialRepo]:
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
        yield TrialRepo(repository, commit)


def as_edit(changes: Mapping[str, Entry | None]) -> TreeEdit:
    files = {path: TaskFile(entry.fetch(), entry.mode) for path, entry in changes.items() if entry}
    return TreeEdit(files, tuple(path for path, entry in changes.items() if entry is None))
