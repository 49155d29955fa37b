"""Runs git on the host so that it obeys no hook, and no variable left by a calling hook."""

import copy
import logging
import os
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

logger = logging.getLogger(__name__)

SUBMODULE_MODE = "160000"

_SAFE_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "gc.auto=0",
    # Or a committed folder that is laid out like a repository would bring its own settings.
    "safe.bareRepository=explicit",
)
_REDIRECTING_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_ATTR_SOURCE",
)


class GitError(Exception):
    """Git itself failed."""


class RepositoryError(Exception):
    """The repository or the ref that the caller named cannot be used. The message names the fix."""


@contextmanager
def without_redirects() -> Iterator[None]:
    """Unset, for a while, the variables by which a calling git hook would redirect every call."""
    saved = {}
    for name in _REDIRECTING_VARIABLES:
        if name in os.environ:
            saved[name] = os.environ.pop(name)
    try:
        yield
    finally:
        os.environ.update(saved)


def config_options(*settings: str) -> list[str]:
    """Return the options that give one git command these `key=value` settings."""
    options = []
    for setting in settings:
        options += ["-c", setting]
    return options


def _without_global_options(args: tuple[str, ...]) -> tuple[str, ...]:
    while args[0] in ("-c", "-C"):
        args = args[2:]
    return args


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
        self._blob_lock = threading.Lock()
        self._settings: tuple[str, ...] = _SAFE_SETTINGS

    def __call__(
        self, *args: str, stdin: bytes = b"", variables: Mapping[str, str] | None = None
    ) -> str:
        """Run a command and return its output without the last newline. Raises GitError."""
        with tempfile.TemporaryFile() as input_file:
            input_file.write(stdin)
            input_file.seek(0)
            status, output, errors = self._git.execute(
                ["git", *config_options(*self._settings), *args],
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
            raise GitError(f"git {' '.join(words[:2])} failed: {errors.strip()}")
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
            no_attributes = config_options(f"core.attributesFile={os.devnull}", "attr.tree=")
            return self("-C", folder, *no_attributes, *args, variables=variables)

    @cached_property
    def _git_dir(self) -> str:
        return self("rev-parse", "--absolute-git-dir")

    def blob(self, sha: str) -> bytes:
        """Return a blob's content, through one long-lived `git cat-file`."""
        with self._blob_lock:
            try:
                return self._git.get_object_data(sha)[3]
            except ValueError:
                raise GitError(f"git cannot read the object {sha}. Run `git fsck`.") from None

    def close(self) -> None:
        """End the process that `blob` started."""
        self._git.clear_cache()
