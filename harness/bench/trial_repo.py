"""The scratch git repository of a trial, and the edits and patches that go in and out of it.

The repository has a single new commit, so it holds no history and no solution. Nothing is checked
out: trees are edited in git's object store, so no path or link from a task is ever followed.
"""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from proofmill.harness.config import Layer, Options, SettingsLayers
from proofmill.sandbox.git.command import Git, GitError
from proofmill.sandbox.git.read_and_write_trees import WHOLE_REPOSITORY, ProjectView
from proofmill.sandbox.git.read_repository import Repository, open_repository
from proofmill.sandbox.git.tree import Entry, Tree, is_safe_path
from proofmill.tasks.benchmark.model import BenchTask, TaskCheckout, TaskFile, TaskFiles, TreeEdit
from proofmill.tasks.benchmark.task_folder import read_files
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.settings.model import CALLER_ONLY_SETTINGS, Settings

FileChanges = Mapping[str, Entry | None]
"""The new content of each changed path. None deletes the file."""

_LIMIT_SETTINGS = {key for key in Settings.model_fields if key.startswith("max_")}
NOT_TASK_SETTINGS = {*CALLER_ONLY_SETTINGS, *_LIMIT_SETTINGS}
"""These say who works and for how long, and have no effect on a task's tests."""

# With these, the same files always give the same commit id.
_FIXED_IDENTITY = {
    "GIT_AUTHOR_NAME": "proofmill",
    "GIT_AUTHOR_EMAIL": "proofmill@localhost",
    "GIT_AUTHOR_DATE": "2000-01-01T00:00:00Z",
    "GIT_COMMITTER_NAME": "proofmill",
    "GIT_COMMITTER_EMAIL": "proofmill@localhost",
    "GIT_COMMITTER_DATE": "2000-01-01T00:00:00Z",
}
_DIFF_COMMAND = (
    *("-c", "core.quotePath=true", "diff-tree", "-r", "-p", "--binary", "--full-index"),
    *("--no-ext-diff", "--no-textconv", "--no-color"),
)


class PatchError(InputError):
    """A patch does not apply to the tree."""


@dataclass(frozen=True)
class TrialRepo:
    """A repository whose only commit holds a task's starting files. Trees are named by id."""

    repository: Repository
    commit: str
    _trees: dict[str, Tree] = field(default_factory=dict)

    @property
    def base(self) -> Tree:
        """The task's starting files."""
        return self.files(self.commit)

    def files(self, tree_id: str) -> Tree:
        if tree_id not in self._trees:
            self._trees[tree_id] = self.repository.tree(tree_id)
        return self._trees[tree_id]

    def apply(self, *edits: TreeEdit, onto: str | None = None) -> str:
        """Apply the edits to the starting files, or to `onto`, and return the new tree's id."""
        tree_id = onto or self.commit
        for edit in edits:
            tree_id = _apply_edit(self.repository.git, tree_id, edit)
        return tree_id

    def changes(self, tree_id: str) -> FileChanges:
        """Return the files in which a tree differs from the starting files."""
        tree = self.files(tree_id)
        return {path: tree.get(path) for path in self.base.differences(tree)}

    def changes_by(self, edit: TreeEdit) -> FileChanges:
        """Return the files that an edit changes in the starting files."""
        return self.changes(self.apply(edit))

    def patch_to(self, tree_id: str) -> bytes:
        """Return a UTF-8 patch that turns the starting files into this tree."""
        git = self.repository.git
        try:
            return _encode_patch(git.diff(*_DIFF_COMMAND, self.commit, tree_id))
        except UnicodeError:
            return patch_between(git, self.commit, tree_id, list(self.changes(tree_id)))


@contextmanager
def open_trial_repo(task: BenchTask, scratch: Path) -> Iterator[TrialRepo]:
    """Create a task's repository in a new folder under `scratch`, which the caller removes."""
    top = Path(tempfile.mkdtemp(prefix="repo-", dir=scratch)).resolve()
    git = Git(top)
    git("init", "--quiet", "--template=", "--initial-branch=main")
    tree_id = _apply_edit(git, None, TreeEdit(starting_files(task)))
    tree_id = _apply_edit(git, tree_id, task.preparation)
    commit = git("commit-tree", "--no-gpg-sign", "-m", "Start", tree_id, variables=_FIXED_IDENTITY)
    git("update-ref", "refs/heads/main", commit, variables=_FIXED_IDENTITY)
    git("read-tree", commit)
    # The files are not checked out, and git must not report them as deleted.
    paths = os.fsencode(git("ls-files", "-z"))
    git("update-index", "--skip-worktree", "-z", "--stdin", stdin=paths)
    with open_repository(top, view=WHOLE_REPOSITORY) as repository:
        yield TrialRepo(repository, commit)


def starting_files(task: BenchTask) -> TaskFiles:
    """Return the task's files before its preparation, from the task, a folder or a commit."""
    start = task.start
    if not isinstance(start, TaskCheckout):
        return start
    if start.commit is None:
        return read_files(start.folder)
    view = ProjectView(prefix=start.project, withheld=frozenset())
    with open_repository(start.folder, view=view) as repository:
        commit = repository.commit(start.commit)
        if commit is None:
            raise InputError(f"{start.folder} has no commit {start.commit}. Fetch it.")
        return {
            path: TaskFile(entry.as_stored.fetch(), entry.mode)
            for path, entry in repository.tree(commit).items()
            if not path.startswith(start.withheld)
        }


def task_settings(
    task: BenchTask, repo: TrialRepo, flags: Layer, plan: Plan | None = None
) -> Settings:
    """Return the settings in a trial's repository: the flags, the task's and the repository's."""
    options = Options(repo.repository.top, flags=flags)
    return SettingsLayers.read(options, repo.base, benchmark=dict(task.settings)).settings(plan)


def edit_from_changes(changes: FileChanges) -> TreeEdit:
    files = {}
    deletes = []
    for path, entry in changes.items():
        if entry is None:
            deletes.append(path)
        else:
            files[path] = TaskFile(entry.as_stored.fetch(), entry.mode)
    return TreeEdit(files, tuple(deletes))


def _apply_edit(git: Git, tree_id: str | None, edit: TreeEdit) -> str:
    """Apply an edit in a temporary index, and return the new tree's id. None is the empty tree."""
    if tree_id and edit == TreeEdit():
        return tree_id
    with tempfile.TemporaryDirectory(prefix="edit-", dir=git.folder / ".git") as folder:
        index = {"GIT_INDEX_FILE": f"{folder}/index"}
        if tree_id:
            git("read-tree", tree_id, variables=index)

        # In `--index-info`, mode 0 removes the path.
        rows = [f"0 {'0' * 40}\t{path}\0" for path in _deleted_paths(git, edit, index)]
        files = {path: file for path, file in edit.files.items() if is_safe_path(path)}
        for path, blob_id in zip(files, _write_blobs(git, files, Path(folder)), strict=True):
            rows.append(f"{files[path].mode} {blob_id}\t{path}\0")
        if rows:
            listing = os.fsencode("".join(rows))
            git("update-index", "--replace", "-z", "--index-info", stdin=listing, variables=index)

        if edit.patch.strip():
            _apply_patch(git, edit.patch, index)
        return git("write-tree", variables=index)


def _deleted_paths(git: Git, edit: TreeEdit, index: dict[str, str]) -> list[str]:
    """Return the files in the index that the edit deletes, by name or with their folder."""
    if not edit.deletes:
        return []
    names = {name.strip("/") for name in edit.deletes}
    folders = tuple(f"{name}/" for name in names)
    present = git.fields("ls-files", "-z", variables=index)
    return [path for path in present if path in names or path.startswith(folders)]


def _write_blobs(git: Git, files: TaskFiles, folder: Path) -> list[str]:
    """Write the files' contents to the object store with one git call, and return their ids."""
    if not files:
        return []
    copies = []
    for number, file in enumerate(files.values()):
        copy = folder / str(number)
        copy.write_bytes(file.data)
        copies.append(bytes(copy))
    return git(
        "hash-object", "-w", "--no-filters", "--stdin-paths", stdin=b"\n".join(copies)
    ).split()


def _apply_patch(git: Git, patch: bytes, index: dict[str, str]) -> None:
    """Apply a patch to the index. Models often miscount lines, so a second try is lenient."""
    if not patch.endswith(b"\n"):
        patch += b"\n"
    apply = ("apply", "--cached", "--whitespace=nowarn")
    try:
        git(*apply, stdin=patch, variables=index)
    except GitError as error:
        try:
            git(*apply, "--recount", "-C1", "--ignore-whitespace", stdin=patch, variables=index)
        except GitError:
            raise PatchError(f"The patch does not apply: {error!s:.500}") from None


def patch_between(git: Git, old: str, new: str, paths: Sequence[str], prefix: str = "") -> bytes:
    """Return a patch of these paths, for `git apply` in the folder `prefix`.

    The patch is valid UTF-8, so it can be stored in JSON. Other files get a binary patch.
    """
    patches = []
    for path in paths:
        # If a file replaces a folder or the reverse, the outer path already covers the inner ones.
        if any(path.startswith(f"{other}/") for other in paths):
            continue
        command = [*_DIFF_COMMAND, "--no-renames", f"--relative={prefix}", old, new]
        command += ["--", f":(literal){prefix}{path}"]
        try:
            patches.append(_encode_patch(git.diff(*command)))
        except UnicodeError:
            patches.append(_binary_patch(git, command))
    return b"".join(patches)


def _binary_patch(git: Git, diff_command: Sequence[str]) -> bytes:
    """Run a diff in an empty work tree, where the repository's attributes cannot make it text."""
    with tempfile.TemporaryDirectory(prefix="proofmill-") as folder:
        Path(folder, ".gitattributes").write_text("* -diff\n")
        variables = {
            "GIT_DIR": git("rev-parse", "--absolute-git-dir"),
            "GIT_WORK_TREE": folder,
            "GIT_INDEX_FILE": f"{folder}/index",
        }
        return _encode_patch(git("-C", folder, *diff_command, variables=variables))


def _encode_patch(git_output: str) -> bytes:
    """Return git's output with its last newline. Raise UnicodeError if it was not UTF-8."""
    if not git_output:
        return b""
    return f"{git_output}\n".encode()
