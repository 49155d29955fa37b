"""The user's repository, read without touching their files, index, stash or branches."""

import hashlib
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import lru_cache, partial
from pathlib import Path

from proofmill.sandbox.git.command import Git, GitError, RepositoryError, without_redirects
from proofmill.sandbox.git.project_folders import workspace_around
from proofmill.sandbox.git.tree import Entry, Tree, folders_of, is_safe_path

PROJECT_FILES = ("proofmill.toml", "pyproject.toml", "setup.py", "setup.cfg", "manage.py")
OWN_FOLDER = "proofmill"  # In the git common directory.
_SUBMODULE = "160000"
_OBJECT_ID = re.compile(r"[0-9a-f]{40,64}")
_TREES_KEPT = 6


@contextmanager
def open_repository(folder: Path, *, init: bool = False) -> Iterator["Repository"]:
    with without_redirects(), _initialised(folder) if init else nullcontext():
        if not folder.is_dir():
            raise RepositoryError(f"{folder} is not a folder. Name a git repository with --repo.")
        with closing(Repository(_top_level(Git(folder)), folder.resolve())) as repository:
            yield repository


@contextmanager
def _initialised(folder: Path) -> Iterator[None]:
    """Makes a repository, and takes it back if the command is refused before it holds any work."""
    dot_git = folder / ".git"
    # A repository further up counts only if it has files here: a home folder may be one.
    if folder.is_file() or dot_git.exists() or (folder.is_dir() and Git(folder).maybe("ls-files")):
        yield
        return
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        Git(folder)("init", "--quiet")
        yield
    except BaseException:
        if not (dot_git / OWN_FOLDER).exists():
            shutil.rmtree(dot_git, ignore_errors=True)
            with suppress(OSError):
                for path in made:
                    path.rmdir()
        raise


def _top_level(git: Git) -> Path:
    try:
        return Path(git("rev-parse", "--show-toplevel")).resolve()
    except GitError as error:
        if "not a git repository" not in str(error):
            raise RepositoryError(str(error)) from None
        raise RepositoryError(
            f"{git.folder.resolve()} is not in a git repository. "
            "Name one with --repo, or make one with `git init` or `proofmill run --init`."
        ) from None


def _project_folder(git: Git, start: Path) -> Path:
    """The nearest folder that holds a project; from the top, one that holds all the Python."""
    top = git.folder

    def holds_project(folder: Path) -> bool:
        return any((folder / name).is_file() for name in PROJECT_FILES)

    for folder in (start, *start.parents):
        if folder.is_relative_to(top) and holds_project(folder):
            return workspace_around(folder, top)
    listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    paths = git.fields(*listing, "--", "*.py", "requirements*.txt")
    below = list({top / path.partition("/")[0] for path in paths})
    return below[0] if len(below) == 1 and holds_project(below[0]) else top


class Repository:
    def __init__(self, top: Path, start: Path) -> None:
        self.git = Git(top)
        self.top = top
        inner = _project_folder(self.git, start).relative_to(top).as_posix()
        self.prefix = "" if inner == "." else f"{inner}/"
        asked = self.git("rev-parse", "--show-object-format", "--git-common-dir")
        algorithm, _, common_dir = asked.partition("\n")
        self.common_dir = (top / common_dir).resolve()
        self.empty_tree = hashlib.new(algorithm, b"tree 0\0", usedforsecurity=False).hexdigest()
        self.missing_submodules: set[str] = set()
        self.withheld: set[str] = set()
        """Paths from the top that no `Tree` holds, and so no sandbox sees. Commits keep them."""
        self._submodules: dict[Path, Git] = {}
        self._rows: dict[str, tuple[str, Entry]] = {}
        self._recent_tree = lru_cache(_TREES_KEPT)(self._read_tree)

    @property
    def project(self) -> Path:
        return self.top / self.prefix

    def close(self) -> None:
        for git in (self.git, *self._submodules.values()):
            git.close()

    def commit(self, ref: str) -> str | None:
        return self.git.maybe(
            "rev-parse", "--verify", "-q", "--end-of-options", f"{ref}^{{commit}}"
        )

    def merge_base(self, ref: str | None) -> str | None:
        """What a change is compared with; None where HEAD has no commit yet."""
        head = self.commit("HEAD")
        names = [ref] if ref else ["origin/HEAD", "main", "master", "HEAD"]
        name, target = next(((n, sha) for n in names if (sha := self.commit(n))), (ref, None))
        if head is None and (target or not ref or self._is_unborn(ref)):
            return None
        if head is None or target is None:
            known = self.git("for-each-ref", "--count=8", "--format=%(refname:short)").split()
            raise RepositoryError(
                f"--base {ref} names no commit here. Fetch it, or use one of: {', '.join(known)}"
            )
        if base := self.git.maybe("merge-base", head, target):
            return base
        shallow = self.git("rev-parse", "--is-shallow-repository") == "true"
        raise RepositoryError(
            f"HEAD and {name} have no common commit"
            + (" in this shallow clone. Run `git fetch --unshallow`." if shallow else ".")
            + " Or name another base with --base."
        )

    def _is_unborn(self, ref: str) -> bool:
        return ref in ("HEAD", self.git.maybe("symbolic-ref", "--short", "HEAD"))

    def snapshot(self) -> str:
        """The id of a tree that holds the working tree, less ignored files."""
        with tempfile.TemporaryDirectory(prefix="proofmill-") as folder:
            index = Path(folder, "index")
            variables = {"GIT_INDEX_FILE": str(index)}
            original = self.top / self.git("rev-parse", "--git-path", "index")
            if original.exists():
                shutil.copy2(original, index)
            self._reveal_edits(variables)
            self.git("-c", "core.splitIndex=false", "add", "--all", variables=variables)
            return self.git("write-tree", variables=variables)

    def _reveal_edits(self, variables: dict[str, str]) -> None:
        """`git add` passes over files marked assume-unchanged or skip-worktree."""
        rows = self.git.fields("ls-files", "-v", "-z", variables=variables)
        assumed = [row[2:] for row in rows if row[0].islower()]
        skipped = [row[2:] for row in rows if row[0] in "Ss" and (self.top / row[2:]).exists()]
        for flag, paths in (("--no-assume-unchanged", assumed), ("--no-skip-worktree", skipped)):
            if paths:
                listing = "\0".join(paths).encode(errors="surrogateescape")
                self.git("update-index", flag, "-z", "--stdin", stdin=listing, variables=variables)

    def tree(self, treeish: str | None) -> Tree:
        """The project's files in a commit or tree, with those of checked-out submodules."""
        treeish = treeish or self.empty_tree
        read = self._recent_tree if _OBJECT_ID.fullmatch(treeish) else self._read_tree
        return read(treeish, self.prefix, frozenset(self.withheld))

    def _read_tree(self, treeish: str, prefix: str, withheld: frozenset[str]) -> Tree:
        entries = dict(self._entries(self.git, treeish, ""))
        for path in withheld:
            entries.pop(path, None)
        if prefix:
            entries = {p[len(prefix) :]: e for p, e in entries.items() if p.startswith(prefix)}
        return Tree(entries)

    def copies_of(self, file: Path, commit: str | None) -> list[str]:
        """Where a commit holds this file: at its own path, or unchanged under another."""
        if commit is None or not file.is_file():
            return []
        file = file.resolve()
        sha = self.git("hash-object", "--stdin", stdin=file.read_bytes())
        listed = self._entries(self.git, commit, "")
        return [path for path, entry in listed if entry.sha == sha or self.top / path == file]

    def off_limits(self, path: str) -> str:
        """Why a run cannot commit to this path of the project, if it cannot."""
        path = self.prefix + path
        if path in self.withheld:
            return "it is the plan's own file"
        present = (folder.relative_to(self.top).as_posix() for folder in self._submodules)
        if {*present, *self.missing_submodules} & {path, *folders_of(path)}:
            return "it belongs to a submodule"
        return ""

    def _entries(self, git: Git, treeish: str, prefix: str) -> Iterator[tuple[str, Entry]]:
        known = {} if prefix else self._rows  # Trees share the entries that they have in common.
        for row in git.fields("ls-tree", "-r", "-z", "--full-tree", treeish):
            if row in known:
                yield known[row]
                continue
            details, _, path = row.partition("\t")
            mode, _, sha = details.split()
            # Committed bytecode could run in place of the source beside it.
            if not is_safe_path(path) or "__pycache__/" in path:
                continue
            if mode != _SUBMODULE:
                known[row] = (prefix + path, Entry(mode, sha, partial(git.blob, sha)))
                yield known[row]
            elif inner := self._submodule(git.folder / path, sha):
                yield from self._entries(inner, sha, f"{prefix}{path}/")
            else:
                self.missing_submodules.add(prefix + path)

    def _submodule(self, folder: Path, commit: str) -> Git | None:
        if not (folder / ".git").exists():
            return None
        git = self._submodules.setdefault(folder, Git(folder))
        return git if git.maybe("cat-file", "-e", commit) is not None else None

    def edited_submodules(self) -> list[str]:
        """Those with uncommitted work, which no snapshot holds."""
        return [
            folder.relative_to(self.top).as_posix()
            for folder, git in self._submodules.items()
            if git.maybe("status", "--porcelain")
        ]

    def ignored_files(self) -> list[str]:
        """Ignored files and folders in the project, which no sandbox will see."""
        listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        paths = self.git.fields(*listing)
        return [path.removeprefix(self.prefix) for path in paths if path.startswith(self.prefix)]

    def checkout_of(self, branch: str) -> str:
        """The folder in which a branch is checked out, if it is."""
        return self.git("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}")

    def is_dirty(self) -> bool:
        return bool(self.git("status", "--porcelain"))

    def tagged_version(self, commit: str | None) -> str | None:
        """The version in the nearest tag, for builds that would ask git for it."""
        tag = commit and self.git.maybe(
            "describe", "--tags", "--abbrev=0", "--match=*[0-9]*", commit
        )
        found = re.search(r"\d+(\.\d+)*((a|b|rc)\d+)?", tag or "")
        return found[0] if found else None
