"""Runs git on the host so that it obeys no hook, and no variable left by a calling hook."""

import copy
import logging
import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

logger = logging.getLogger(__name__)

SUBMODULE_MODE = "160000"
OWN_FOLDER = "proofmill"
"""Where proofmill keeps its records, in the git common directory."""

_SAFE_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "gc.auto=0",
    "maintenance.auto=false",
    # Or a committed folder that is laid out like a repository would bring its own settings.
    "safe.bareRepository=explicit",
    # What we read and write must not depend on how a person likes to see it.
    "color.ui=false",
    "log.showSignature=false",
    "i18n.commitEncoding=UTF-8",
    "i18n.logOutputEncoding=UTF-8",
)
_DIFF_SETTINGS = (
    f"core.attributesFile={os.devnull}",
    "attr.tree=",
    "core.bigFileThreshold=32m",  # A larger file counts as binary, and is not loaded.
    "diff.renameLimit=1000",
    "diff.suppressBlankEmpty=false",
    "diff.indentHeuristic=true",
)
_REDIRECTING_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_ATTR_SOURCE",
    "GIT_DIFF_OPTS",
    "GIT_GLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_LITERAL_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
)


class GitError(Exception):
    """Git itself failed."""

    def __init__(self, message: str, git_says: str = "") -> None:
        super().__init__(message)
        self.git_says = git_says
        """Git's own errors, on one line."""


class RepositoryError(Exception):
    """The repository or the ref that the caller named cannot be used. The message names the fix."""


@contextmanager
def without_redirects() -> Iterator[None]:
    """Unset, for a while, the variables by which a calling hook or alias would redirect git."""
    saved = {}
    for name in _REDIRECTING_VARIABLES:
        if name in os.environ:
            saved[name] = os.environ.pop(name)
    try:
        yield
    finally:
        os.environ.update(saved)


def _config_options(*settings: str) -> list[str]:
    """Return the options that give one git command these `key=value` settings."""
    options = []
    for setting in settings:
        options += ["-c", setting]
    return options


def run_plainly(folder: Path, *args: str) -> str:
    """Run one command without GitPython, which is slow to import. Return its whole output."""
    variables = {k: v for k, v in os.environ.items() if k not in _REDIRECTING_VARIABLES}
    argv = ["git", *_config_options(*_SAFE_SETTINGS), *args]
    done = subprocess.run(
        argv, cwd=folder, env=variables, stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    if done.returncode:
        raise GitError(f"git {args[0]} failed: {done.stderr.decode(errors='replace').strip()}")
    return os.fsdecode(done.stdout)


def _without_global_options(args: tuple[str, ...]) -> tuple[str, ...]:
    while args[0] in ("-c", "-C"):
        args = args[2:]
    return args


def _one_line(errors: str) -> str:
    lines = [line for line in errors.splitlines() if not line.startswith(("hint:", "warning:"))]
    words = [line.removeprefix("fatal:").removeprefix("error:").strip() for line in lines]
    return "; ".join(filter(None, words))[:1000].removesuffix(".")


def _add_alternate(objects: Path, other: Path) -> None:
    escaped = re.sub(rb'["\\]', rb"\\\g<0>", bytes(other)).replace(b"\n", rb"\n")
    with (objects / "info/alternates").open("ab") as alternates:
        alternates.write(b'"%s"\n' % escaped)


class _BlobReader:
    """One long-lived `git cat-file`. GitPython's own knows only SHA-1, and obeys all settings."""

    def __init__(self) -> None:
        self._process: Any = None
        self._lock = threading.Lock()

    def read(self, object_id: str, start: Callable[[], Any]) -> bytes | None:
        with self._lock:
            process, self._process = self._process or start(), None
            # If this is cut short, the process is dropped with the rest of its answer.
            try:
                process.stdin.write(f"{object_id}\n".encode())
                process.stdin.flush()
                _, _, size = process.stdout.readline().split()
            except (OSError, ValueError):
                return None
            data: bytes = process.stdout.read(int(size))
            if process.stdout.read(1) != b"\n":
                return None
            self._process = process
            return data

    def close(self) -> None:
        self._process = None  # GitPython ends a process that nothing refers to.


class Git:
    """Runs git commands in one folder."""

    def __init__(self, folder: Path) -> None:
        # GitPython looks for the git program as it is imported.
        try:
            import git
        except ImportError:
            raise GitError("git was not found. Install it and put it on PATH.") from None
        self.folder = folder
        self._git = git.Git(folder)
        self._git.update_environment(GIT_OPTIONAL_LOCKS="0", GIT_TERMINAL_PROMPT="0")
        self._blobs = _BlobReader()
        self._temporary = ExitStack()
        self._settings: tuple[str, ...] = _SAFE_SETTINGS

    def __call__(
        self, *args: str, stdin: bytes = b"", variables: Mapping[str, str] | None = None
    ) -> str:
        """Run a command and return its output without the last newline. Raises GitError."""
        with tempfile.TemporaryFile() as input_file:
            input_file.write(stdin)
            input_file.seek(0)
            status, output, errors = self._git.execute(
                ["git", *_config_options(*self._settings), *args],
                istream=input_file,
                with_extended_output=True,
                with_exceptions=False,
                stdout_as_string=False,
                env=variables,
            )
        # Only the first word, since a later one may be an address with a token in it.
        words = _without_global_options(args)
        logger.debug("git %s in %s: status %s", words[0], self.folder, status)
        if status:
            raise GitError(f"git {' '.join(words[:2])} failed: {errors.strip()}", _one_line(errors))
        return os.fsdecode(output)

    def maybe(self, *args: str) -> str | None:
        """Run a command and return its output, or None if it fails."""
        try:
            return self(*args)
        except GitError:
            return None

    def fields(self, *args: str, variables: Mapping[str, str] | None = None) -> list[str]:
        """Run a command that is given `-z`, and return its NUL-terminated fields."""
        return self(*args, variables=variables).split("\0")[:-1]

    def with_settings(self, *settings: str) -> "Git":
        """Return git with these further `key=value` settings."""
        other = copy.copy(self)
        other._settings += settings
        return other

    def without_filters(self) -> "Git":
        """Return git for commands that read or write a work tree. It starts no filter program.

        Otherwise a change's .gitattributes could feed any file to a program on the host.
        """
        other = copy.copy(self)
        for name in sorted(self._filter_names()):
            other._settings += (f"{name}.smudge=", f"{name}.clean=", f"{name}.process=")
            other._settings += (f"{name}.required=false",)
        return other

    def _filter_names(self) -> set[str]:
        """Return the filters of this repository and of its submodules, which git looks into."""
        keys = self.maybe("config", "-z", "--name-only", "--get-regexp", r"^filter\.") or ""
        names = {key.rpartition(".")[0] for key in keys.split("\0")[:-1]}
        for row in self.fields("ls-files", "--stage", "-z"):
            if row.startswith(SUBMODULE_MODE):
                folder = self.folder / row.partition("\t")[2]
                if (folder / ".git").exists() and not folder.is_symlink():
                    with suppress(GitError):  # Git cannot look into it either.
                        names |= Git(folder)._filter_names()
        return names

    def diff(self, *args: str) -> str:
        """Run a command that compares objects, so that no .gitattributes has a say in its output.

        Git looks for those in the work tree and the index, whichever trees it compares.
        """
        with tempfile.TemporaryDirectory(prefix="proofmill-") as folder:
            variables = {
                "GIT_DIR": self._git_dir,
                "GIT_WORK_TREE": folder,
                "GIT_INDEX_FILE": f"{folder}/index",
                "GIT_ATTR_NOSYSTEM": "1",
            }
            return self("-C", folder, *_config_options(*_DIFF_SETTINGS), *args, variables=variables)

    @cached_property
    def _git_dir(self) -> str:
        return self("rev-parse", "--absolute-git-dir")

    def blob(self, object_id: str) -> bytes:
        """Return a blob's content."""
        data = self._blobs.read(object_id, self._start_cat_file)
        if data is None:
            raise GitError(f"git cannot read the object {object_id}. Run `git fsck`.")
        return data

    def _start_cat_file(self) -> Any:
        argv = ["git", *_config_options(*self._settings), "cat-file", "--batch"]
        return self._git.execute(argv, istream=subprocess.PIPE, as_process=True)

    @cached_property
    def hash_algorithm(self) -> str:
        """The hash of the repository's ids: `sha1` or `sha256`."""
        return self("rev-parse", "--show-object-format")

    def quarantine(self) -> Path:
        """Write new objects to a temporary folder from now on, and return it.

        Nothing that they hold then stays in the repository, and `git gc` cannot take them away.
        No ref may be made to point to one.
        """
        folder = self._git.environment().get("GIT_OBJECT_DIRECTORY")
        if folder is None:
            folder = self._temporary.enter_context(tempfile.TemporaryDirectory(prefix="proofmill-"))
            Path(folder, "info").mkdir()
            _add_alternate(Path(folder), self.common_dir / "objects")
            self._git.update_environment(GIT_OBJECT_DIRECTORY=folder)
            self._blobs.close()
        return Path(folder)

    def borrow_objects(self, folder: Path) -> None:
        """Read the objects in a copy of an earlier quarantine too. This one starts if need be."""
        _add_alternate(self.quarantine(), folder)
        self._blobs.close()

    @property
    def is_in_quarantine(self) -> bool:
        return "GIT_OBJECT_DIRECTORY" in self._git.environment()

    @cached_property
    def common_dir(self) -> Path:
        """The git folder that all the repository's worktrees share."""
        return (self.folder / self("rev-parse", "--git-common-dir")).resolve()

    def fetch_missing(self, treeish: str, folder: str) -> None:
        """In a partial clone, fetch a folder's files at once. Git would ask for each alone."""
        if self._promisor is None:
            return
        options = ("--objects", "--no-object-names", "--missing=print")
        listing = self.maybe("rev-list", *options, f"{treeish}:{folder}") or ""
        missing = [row[1:] for row in listing.split() if row.startswith("?")]
        if not missing:
            return
        git = self.with_settings("fetch.negotiationAlgorithm=noop")
        options = ("--no-tags", "--no-write-fetch-head", "--recurse-submodules=no")
        try:
            git(
                *("fetch", *options, "--filter=blob:none", "--stdin", "--", self._promisor),
                stdin="\n".join(missing).encode(),
                variables={"GIT_OBJECT_DIRECTORY": str(self.common_dir / "objects")},
            )
        except GitError as error:
            raise GitError(
                f"This partial clone lacks files that {self._promisor} did not send "
                f"({error.git_says}). Make that remote reachable, or use a full clone."
            ) from None

    @cached_property
    def _promisor(self) -> str | None:
        """The remote from which a partial clone gets what it lacks."""
        pattern = r"^(remote\..*\.promisor|extensions\.partialclone)$"
        for row in (self.maybe("config", "--get-regexp", pattern) or "").splitlines():
            key, _, value = row.partition(" ")
            if key == "extensions.partialclone":
                return value
            if value != "false":
                return key.removeprefix("remote.").removesuffix(".promisor")
        return None

    def close(self) -> None:
        """End the process that `blob` started, and remove the objects in quarantine."""
        self._blobs.close()
        self._temporary.close()


def run_on_files(files: Mapping[str, bytes], *args: str) -> subprocess.CompletedProcess[bytes]:
    """Run a command that takes these files as its last arguments, under no settings at all."""
    with tempfile.TemporaryDirectory(prefix="proofmill-") as folder:
        for name, data in files.items():
            Path(folder, name).write_bytes(data)
        variables = {
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": folder,
            "GIT_DIR": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        argv = ["git", *args, *files]
        return subprocess.run(argv, cwd=folder, env=variables, capture_output=True, check=False)


def diff_texts(old: str, new: str) -> str:
    """Return the unified diff of two texts, without context."""
    files = {"old": old.encode(errors="replace"), "new": new.encode(errors="replace")}
    done = run_on_files(files, "diff", "--no-index", "--text", "-U0", "--ignore-cr-at-eol")
    if done.returncode not in (0, 1) or (done.stderr and not done.stdout):
        raise GitError(f"git diff failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode(errors="replace")
