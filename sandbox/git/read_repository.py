"""Reads the user's repository without touching their files, index, stash or branches."""

import copy
import hashlib
import logging
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

from proofmill.sandbox.git.command import Git, GitError, RepositoryError, without_redirects
from proofmill.sandbox.git.project_folders import find_project_folder
from proofmill.sandbox.git.tree import Entry, Tree, folders_of, is_safe_path

logger = logging.getLogger(__name__)

OWN_FOLDER = "proofmill"
"""Where proofmill keeps its records, in the git common directory."""

_DEFAULT_BASES = ("origin/HEAD", "main", "master", "HEAD")
_SUBMODULE_MODE = "160000"
_OBJECT_ID = re.compile(r"[0-9a-f]{40,64}")
_VERSION = re.compile(r"\d+(\.\d+)*((a|b|rc)\d+)?")
_TREES_CACHED = 6


@dataclass(frozen=True)
class ProjectView:
    """Which of a repository's files its trees hold, and so which files a sandbox can see.

    Neither field has a default, so that whoever makes a view has to decide what is withheld.
    """

    prefix: str
    """The project's folder with a final slash, or "" for the top of the repository."""
    withheld: frozenset[str]
    """Paths from the top that no tree holds, such as a plan with hidden checks. Commits keep
    them."""


WHOLE_REPOSITORY = ProjectView(prefix="", withheld=frozenset())


@contextmanager
def open_repository(
    folder: Path, *, init: bool = False, view: ProjectView | None = None
) -> Iterator["Repository"]:
    """Open the repository that holds a folder. With `init`, create one if there is none.

    The default view shows the project nearest to the folder, and withholds nothing.
    """
    with ExitStack() as stack:
        stack.enter_context(without_redirects())
        if init and _needs_init(folder):
            stack.enter_context(_new_repository(folder))
        if not folder.is_dir():
            raise RepositoryError(f"{folder} is not a folder. Name a git repository with --repo.")
        top = _top_level(folder)
        if view is None:
            view = _default_view(top, folder.resolve())
        logger.debug("Opening the repository %s, with the project in %r", top, view.prefix)
        yield stack.enter_context(closing(Repository(top, view)))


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
            raise RepositoryError(str(error)) from None
        raise RepositoryError(
            f"{folder.resolve()} is not in a git repository. "
            "Name one with --repo, or make one with `git init` or `proofmill run --init`."
        ) from None


def _default_view(top: Path, start: Path) -> ProjectView:
    project = find_project_folder(Git(top), start)
    if project == top:
        return WHOLE_REPOSITORY
    return ProjectView(prefix=f"{project.relative_to(top).as_posix()}/", withheld=frozenset())


class _TreeReader:
    """Lists and caches trees, with the files of submodules. All views of a repository share it."""

    def __init__(self, git: Git) -> None:
        self._git = git
        self.submodules: dict[Path, Git] = {}
        self.missing_submodules: set[str] = set()
        # By their row in `git ls-tree`, so that trees share the entries that they have in common.
        self._known_files: dict[str, tuple[str, Entry]] = {}
        self._read_cached = lru_cache(_TREES_CACHED)(self._read)

    def read(self, treeish: str, view: ProjectView) -> Tree:
        if _OBJECT_ID.fullmatch(treeish):
            return self._read_cached(treeish, view)
        return self._read(treeish, view)  # A ref can move.

    def _read(self, treeish: str, view: ProjectView) -> Tree:
        entries = {}
        for path, entry in self._list_files(self._git, treeish, ""):
            if path.startswith(view.prefix) and path not in view.withheld:
                entries[path.removeprefix(view.prefix)] = entry
        return Tree(entries)

    def _list_files(self, git: Git, treeish: str, prefix: str) -> Iterator[tuple[str, Entry]]:
        """Yield each file with its path from the top. `prefix` is a submodule's folder, or ""."""
        known = {} if prefix else self._known_files
        for row in git.fields("ls-tree", "-r", "-z", "--full-tree", treeish):
            if row in known:
                yield known[row]
                continue
            details, _, path = row.partition("\t")
            mode, _, sha = details.split()
            # Committed bytecode could run in place of the source beside it.
            if not is_safe_path(path) or "__pycache__/" in path:
                continue
            if mode != _SUBMODULE_MODE:
                known[row] = (prefix + path, Entry(mode, sha, partial(git.blob, sha)))
                yield known[row]
                continue
            submodule = self._open_submodule(git.folder / path, sha)
            if submodule is None:
                self.missing_submodules.add(prefix + path)
            else:
                yield from self._list_files(submodule, sha, f"{prefix}{path}/")

    def _open_submodule(self, folder: Path, commit: str) -> Git | None:
        """Return git in a submodule, or None unless it is checked out and has this commit."""
        if not (folder / ".git").exists():
            return None
        git = self.submodules.setdefault(folder, Git(folder))
        if git.maybe("cat-file", "-e", commit) is None:
            return None
        return git


class Repository:
    """A git repository, seen through one `ProjectView` that never changes."""

    def __init__(self, top: Path, view: ProjectView) -> None:
        self.git = Git(top)
        self.top = top
        answer = self.git("rev-parse", "--show-object-format", "--git-common-dir")
        algorithm, _, common_dir = answer.partition("\n")
        self.common_dir = (top / common_dir).resolve()
        self.empty_tree = hashlib.new(algorithm, b"tree 0\0", usedforsecurity=False).hexdigest()
        self._view = view
        self._reader = _TreeReader(self.git)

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

    def withholding(self, file: Path | None, *commits: str | None) -> "Repository":
        """Return this repository with every copy that these commits hold of a file withheld too."""
        withheld = set(self.withheld)
        if file is not None:
            for commit in commits:
                withheld.update(self.copies_of(file, commit))
        return self.with_view(replace(self.view, withheld=frozenset(withheld)))

    def copies_of(self, file: Path, commit: str | None) -> list[str]:
        """Return where a commit holds this file: at its own path, or unchanged under another."""
        if commit is None or not file.is_file():
            return []
        file = file.resolve()
        sha = self.git("hash-object", "--stdin", stdin=file.read_bytes())
        tree = self._reader.read(commit, WHOLE_REPOSITORY)
        return [path for path, entry in tree.items() if entry.sha == sha or self.top / path == file]

    def off_limits(self, path: str) -> str:
        """Return why a run cannot commit to this path of the project, or "" if it can."""
        path = self.prefix + path
        if path in self.withheld:
            return "it is the plan's own file"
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

    def tagged_version(self, commit: str | None) -> str | None:
        """Return the version in the nearest tag, for builds that would ask git for it."""
        if not commit:
            return None
        tag = self.git.maybe("describe", "--tags", "--abbrev=0", "--match=*[0-9]*", commit)
        match = _VERSION.search(tag or "")
        return match[0] if match else None

    # The user's working tree

    def snapshot(self) -> str:
        """Store the working tree, without ignored files, and return the tree's id."""
        with tempfile.TemporaryDirectory(prefix="proofmill-") as folder:
            index = Path(folder, "index")
            variables = {"GIT_INDEX_FILE": str(index)}
            users_index = self.top / self.git("rev-parse", "--git-path", "index")
            if users_index.exists():
                shutil.copy2(users_index, index)
            self._clear_index_flags(variables)
            self.git("-c", "core.splitIndex=false", "add", "--all", variables=variables)
            return self.git("write-tree", variables=variables)

    def _clear_index_flags(self, variables: dict[str, str]) -> None:
        """Clear assume-unchanged and skip-worktree, which make `git add` pass over an edit."""
        assumed = []
        skipped = []
        for row in self.git.fields("ls-files", "-v", "-z", variables=variables):
            status, _, path = row.partition(" ")
            if status.islower():
                assumed.append(path)
            if status in ("S", "s") and (self.top / path).exists():
                skipped.append(path)
        for flag, paths in (("--no-assume-unchanged", assumed), ("--no-skip-worktree", skipped)):
            if paths:
                listing = "\0".join(paths).encode(errors="surrogateescape")
                self.git("update-index", flag, "-z", "--stdin", stdin=listing, variables=variables)

    @property
    def missing_submodules(self) -> frozenset[str]:
        """The submodules, in the trees read so far, whose files are not on this machine."""
        return frozenset(self._reader.missing_submodules)

    def edited_submodules(self) -> list[str]:
        """Return the submodules with uncommitted work, which no snapshot holds."""
        return [
            self._from_top(folder)
            for folder, git in self._reader.submodules.items()
            if git.maybe("status", "--porcelain")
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
        return bool(self.git("status", "--porcelain"))
