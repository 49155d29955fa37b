"""Reads the user's repository without touching their files, index, stash or branches."""

import copy
import hashlib
import logging
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from proofmill.sandbox.git.command import (
    OWN_FOLDER,
    Git,
    GitError,
    RepositoryError,
    without_redirects,
)
from proofmill.sandbox.git.own_files import OwnFiles
from proofmill.sandbox.git.project_folders import find_project_folder
from proofmill.sandbox.git.read_and_write_trees import (
    MASK,
    WHOLE_REPOSITORY,
    ProjectView,
    TreeReader,
    store_changes,
)
from proofmill.sandbox.git.snapshot import (
    explaining_unreadable_files,
    store_index,
    store_working_tree,
)
from proofmill.sandbox.git.tree import Entry, Tree, folders_of

logger = logging.getLogger(__name__)

_DEFAULT_BASES = ("origin/HEAD", "main", "master", "HEAD")
_VERSION = re.compile(r"\d+(\.\d+)*((a|b|rc)\d+)?")


@contextmanager
def open_repository(
    folder: Path, *, init: bool = False, view: ProjectView | None = None
) -> Iterator["Repository"]:
    """Open the repository that holds a folder. With `init`, create one if there is none.

    The default view shows the project nearest to the folder, and withholds nothing.
    """
    hooks_index = os.environ.get("GIT_INDEX_FILE")
    with ExitStack() as stack:
        stack.enter_context(without_redirects())
        if init and _needs_init(folder):
            stack.enter_context(_new_repository(folder))
        if not folder.is_dir():
            raise RepositoryError(f"{folder} is not a folder. Name a git repository with --repo.")
        top = _top_level(folder)
        if view is None:
            with explaining_unreadable_files(Git(top)):
                view = _default_view(top, folder.resolve())
        logger.debug("Opening the repository %s, with the project in %r", top, view.prefix)
        yield stack.enter_context(closing(Repository(top, view, hooks_index)))


def _needs_init(folder: Path) -> bool:
    if folder.is_file() or (folder / ".git").exists():
        return False
    # A repository further up counts only if it has files here: a home folder may be one.
    return not (folder.is_dir() and Git(folder).maybe("ls-files"))


@contextmanager
def _new_repository(folder: Path) -> Iterator[None]:
    """Create a repository, and remove it again if the command fails before it holds any work."""
    dot_git = folder / ".git"
    new_folders = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        Git(folder)("init", "--quiet")
        yield
    except BaseException:
        if not (dot_git / OWN_FOLDER).exists():
            shutil.rmtree(dot_git, ignore_errors=True)
            with suppress(OSError):
                for path in new_folders:
                    path.rmdir()
        raise


def _top_level(folder: Path) -> Path:
    git = Git(folder)
    try:
        return Path(git("rev-parse", "--show-toplevel")).resolve()
    except GitError as error:
        if "not a git repository" not in str(error):
            raise RepositoryError(
                f"{folder.resolve()} is in no working tree that this git can use "
                f"({error.git_says}). Correct that, or name another with --repo."
            ) from None
        raise RepositoryError(
            f"{folder.resolve()} is not in a git repository. "
            "Name one with --repo, or make one with `git init` or `proofmill run --init`."
        ) from None


def _default_view(top: Path, start: Path) -> ProjectView:
    project = find_project_folder(Git(top), start)
    if project == top:
        return WHOLE_REPOSITORY
    return ProjectView(prefix=f"{project.relative_to(top).as_posix()}/", withheld=frozenset())


class Repository:
    """A git repository, seen through one `ProjectView` that never changes."""

    def __init__(self, top: Path, view: ProjectView, hooks_index: str | None = None) -> None:
        self.git = Git(top)
        self.top = top
        algorithm = self.git.hash_algorithm
        self.common_dir = self.git.common_dir
        self.empty_tree = hashlib.new(algorithm, b"tree 0\0", usedforsecurity=False).hexdigest()
        self.own_files = OwnFiles(top, self.common_dir / OWN_FOLDER / "own-files")
        self._hooks_index = hooks_index
        self._view = view
        self._reader = TreeReader(self.git)

    def close(self) -> None:
        self.git.close()
        for git in self._reader.submodules.values():
            git.close()

    # The view

    @property
    def view(self) -> ProjectView:
        return self._view

    @property
    def prefix(self) -> str:
        return self._view.prefix

    @property
    def withheld(self) -> frozenset[str]:
        return self._view.withheld

    @property
    def project(self) -> Path:
        """The project's folder on disk."""
        return self.top / self.prefix

    def with_view(self, view: ProjectView) -> "Repository":
        """Return this repository under another view. The two share their git processes."""
        other = copy.copy(self)
        other._view = view
        return other

    def off_limits(self, path: str) -> str:
        """Return why a run cannot commit to this path of the project, or "" if it can."""
        path = self.prefix + path
        if path in self.withheld:
            return "it is the plan's own file"
        for withheld in self.withheld:
            if path in folders_of(withheld) or withheld in folders_of(path):
                return "it would replace the plan's own file"
        submodules = {self._from_top(folder) for folder in self._reader.submodules}
        submodules |= self._reader.missing_submodules
        if submodules & {path, *folders_of(path)}:
            return "it belongs to a submodule"
        return ""

    def _from_top(self, folder: Path) -> str:
        return folder.relative_to(self.top).as_posix()

    # Commits and trees

    def commit(self, ref: str) -> str | None:
        """Return the id of the commit that a ref names, or None."""
        return self.git.maybe(
            "rev-parse", "--verify", "-q", "--end-of-options", f"{ref}^{{commit}}"
        )

    def tree(self, treeish: str | None) -> Tree:
        """Return the project's files in a commit or tree, with those of checked-out submodules."""
        return self._reader.read(treeish or self.empty_tree, self.view)

    def visible_id(self, treeish: str) -> str:
        """Return the id of a tree like this one, without what the view withholds or masks."""
        if not self.withheld and not self._view.masked:
            return treeish
        changes: dict[str, Entry | None] = {}
        for path, entry in self._reader.stored(treeish).items():
            if path in self.withheld:
                changes[path] = None
            elif entry.sha in self._view.masked:
                changes[path] = Entry.of(MASK, entry.mode)
        if not changes:
            return treeish
        return store_changes(self.git, treeish, changes)

    def write_tree(self, parent: str | None, files: Tree, scratch: Path | None = None) -> str:
        """Store the parent's tree with the project's files replaced by these. Return its id.

        They are given as a checkout has them. Paths that are off limits stay as the parent has
        them. Temporary files go under `scratch`.
        """
        parent = parent or self.empty_tree
        differing = self.tree(parent).differences(files)
        changes = {
            self.prefix + path: files.get(path) for path in differing if not self.off_limits(path)
        }
        if not changes:
            return self.git("rev-parse", f"{parent}^{{tree}}")
        stored = self._reader.converter(self.git).stored(self._reader.stored(parent), changes)
        return store_changes(self.git, parent, stored, scratch)

    def merge_base(self, ref: str | None) -> str | None:
        """Return the commit at which HEAD left `ref`, or the default branch.

        Returns None if HEAD has no commit yet.
        """
        head = self.commit("HEAD")
        if not ref:
            if head is None:
                return None
            ref = next(name for name in _DEFAULT_BASES if self.commit(name))
        target = self.commit(ref)
        if head is None and (target or self._names_head(ref)):
            return None
        if head is None or target is None:
            known = self.git("for-each-ref", "--count=8", "--format=%(refname:short)").split()
            raise RepositoryError(
                f"--base {ref} names no commit here. Fetch it, or use one of: {', '.join(known)}"
            )
        base = self.git.maybe("merge-base", head, target)
        if base:
            return base
        problem = f"HEAD and {ref} have no common commit"
        if self.git("rev-parse", "--is-shallow-repository") == "true":
            problem += " in this shallow clone. Run `git fetch --unshallow`"
        raise RepositoryError(f"{problem}. Or name another base with --base.")

    def _names_head(self, ref: str) -> bool:
        return ref in ("HEAD", self.git.maybe("symbolic-ref", "--short", "HEAD"))

    def commit_date(self, commit: str | None) -> str | None:
        """Return the day in UTC on which a commit was made, as YYYY-MM-DD. A tree has none."""
        header = self.git.maybe("cat-file", "commit", commit) if commit else None
        seconds = re.search(r"(?m)^committer .*> (\d{1,10}) \S+$", header or "")
        if seconds is None:
            return None
        return time.strftime("%Y-%m-%d", time.gmtime(int(seconds[1])))

    def tagged_version(self, commit: str | None) -> str | None:
        """Return the version in the nearest tag, for builds that would ask git for it."""
        if not commit:
            return None
        tag = self.git.maybe("describe", "--tags", "--abbrev=0", "--match=*[0-9]*", commit)
        match = _VERSION.search(tag or "")
        return match[0] if match else None

    # The user's working tree

    def snapshot(self) -> str:
        """Return the id of a tree that holds the working tree, until the repository is closed.

        It lacks ignored files, proofmill's own reports, and the bytecode that running the code has
        left behind. From here on, this object stores nothing in the repository.
        """
        head = self.commit("HEAD") or self.empty_tree
        return store_working_tree(self.git, head, self.own_files.unchanged())

    @property
    def is_in_hook(self) -> bool:
        """True if git has named an index to this process, as it does to the hooks of a commit."""
        return bool(self._hooks_index)

    def snapshot_staged(self) -> str:
        """Like `snapshot`, but of the index: the tree that `git commit` would store."""
        return store_index(self.git, self.commit("HEAD") or self.empty_tree, self._hooks_index)

    @property
    def missing_submodules(self) -> frozenset[str]:
        """The submodules, in the trees read so far, whose files are not on this machine."""
        return frozenset(self._reader.missing_submodules)

    @property
    def lfs_pointers(self) -> list[str]:
        """The LFS files, in the trees read so far, that are there as pointers only."""
        return self._reader.lfs_pointers()

    def edited_submodules(self) -> list[str]:
        """Return the submodules with uncommitted work, which no snapshot holds."""
        return [
            self._from_top(folder)
            for folder, git in self._reader.submodules.items()
            if git.without_filters().maybe("status", "--porcelain")
        ]

    def ignored_files(self) -> list[str]:
        """Return the ignored files and folders in the project, which no sandbox will see."""
        paths = self.git.fields(
            "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"
        )
        return [path.removeprefix(self.prefix) for path in paths if path.startswith(self.prefix)]

    def checkout_of(self, branch: str) -> str:
        """Return the folder in which a branch is checked out, or "" if it is not."""
        return self.git("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}")

    def is_dirty(self) -> bool:
        return bool(self.git.without_filters()("status", "--porcelain"))
