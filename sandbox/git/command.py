"""Runs git on the host so that it obeys no hook, and no variable left by a calling hook."""

import os
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

_SAFE = (
    *("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false", "-c", "gc.auto=0"),
    # Or a committed folder that is laid out like a repository would bring its own settings.
    *("-c", "safe.bareRepository=explicit"),
)
_REDIRECTS = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
)


class GitError(Exception):
    """Git itself failed."""


class RepositoryError(Exception):
    """The repository or the ref that the caller named cannot be used. Names the fix."""


@contextmanager
def without_redirects() -> Iterator[None]:
    """Inside a git hook these variables are set, and would redirect every call."""
    saved = {name: os.environ.pop(name) for name in _REDIRECTS if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(saved)


class Git:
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

    def __call__(
        self, *args: str, stdin: bytes = b"", variables: Mapping[str, str] | None = None
    ) -> str:
        """The command's output, less its last newline."""
        with tempfile.TemporaryFile() as source:
            source.write(stdin)
            source.seek(0)
            status, output, errors = self._git.execute(
                ["git", *_SAFE, *args],
                istream=source,
                with_extended_output=True,
                with_exceptions=False,
                stdout_as_string=False,
                env=variables,
            )
        if status:
            raise GitError(f"git {' '.join(args[:2])} failed: {errors.strip()}")
        return os.fsdecode(output)

    def maybe(self, *args: str) -> str | None:
        try:
            return self(*args)
        except GitError:
            return None

    def fields(self, *args: str, variables: Mapping[str, str] | None = None) -> list[str]:
        """The output of a command that was given `-z`."""
        return self(*args, variables=variables).split("\0")[:-1]

    def blob(self, sha: str) -> bytes:
        with self._blob_lock:
            try:
                return self._git.get_object_data(sha)[3]
            except ValueError:
                raise GitError(f"git cannot read the object {sha}. Run `git fsck`.") from None

    def close(self) -> None:
        self._git.clear_cache()
