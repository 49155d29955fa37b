"""The interfaces of a sandbox and of a back end, with their values and errors."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeVar

from proofmill.sandbox.exec.inside.connections import Chunk
from proofmill.sandbox.git.tree import Tree

Limit = Literal["time", "memory", "processes"]
Listing = dict[str, tuple[str, str | None]]
"""Maps each path to its git mode and its blob id, if it has one."""

OUTPUT_LIMIT = 200_000
READ_LIMIT = 64 * 2**20
NOT_FOUND_STATUS = 127
"""The status with which a shell reports a missing program."""
CONFINED_ROOT = "/sandbox"
"""`Layout.root` wherever a sandbox has a file system of its own."""
OLDEST_PYTHON_MINOR = 9
"""Our code in a sandbox needs this release of Python 3, or a later one."""
_T = TypeVar("_T")


class SandboxError(Exception):
    """The sandbox itself broke, which says nothing about the code in it."""


class NoEngine(SandboxError):
    """No Docker engine can be reached."""


class UnsupportedConfig(SandboxError):
    """The settings ask for something that is not available here. The message names the fix."""


class NoAnswer(SandboxError):
    """A job reached a limit before it answered. It has been stopped."""


@dataclass(frozen=True)
class CommandResult:
    """How a command ended. Output over the limit keeps its head and its tail."""

    exit_code: int | None
    """Negative for a signal; None while a background job still runs."""
    stdout: str = ""
    stderr: str = ""
    seconds: float = 0
    limit: Limit | None = None
    """The limit at which it was stopped."""
    truncated: bool = False

    @property
    def ok(self) -> bool:
        return self.exit_code == 0 and self.limit is None

    @property
    def own_exit_code(self) -> int | None:
        """The status, or None if the command was stopped at a limit."""
        return None if self.limit else self.exit_code

    @property
    def program_missing(self) -> bool:
        """Whether it ended as a shell does that cannot find a program."""
        return self.own_exit_code == NOT_FOUND_STATUS

    @property
    def output(self) -> str:
        """Standard output, followed by standard error."""
        return "\n".join(text for text in (self.stdout, self.stderr) if text)

    @property
    def ending(self) -> str:
        """How it ended, as words that complete the sentence "The command ..."."""
        if self.limit == "time":
            return f"was stopped at the time limit of {self.seconds:.0f} s"
        if self.limit:
            return f"was stopped at the limit on {self.limit} (limits.{self.limit})"
        if self.exit_code is not None and self.exit_code < 0:
            return f"was killed by signal {-self.exit_code}"
        return f"exited with status {self.exit_code}"


@dataclass(frozen=True)
class FileUse:
    """What commands did with files."""

    opened: list[str]
    """The files of the work folder that they opened or altered, by their paths within it."""
    written: list[str]
    """The files and folders that they made or altered anywhere, by their full paths."""


@dataclass(frozen=True)
class SandboxOptions:
    """What a sandbox is opened with."""

    environment: str | None = None
    """The key of an environment that the back end has built. It is read-only in the sandbox."""
    network: bool = False
    fetches_packages: bool = False
    """Whether it has to reach the caller's proxy and indexes, as an installation does."""
    browser: bool = False
    """Whether it holds Playwright, and lets other sandboxes join its loopback."""
    chromium: bool = False
    """Whether such a sandbox needs Chromium too, and not only to send requests."""
    network_of: "Sandbox | None" = None
    """A browser sandbox with which this one shares the loopback, and nothing else."""
    memory: int = 4 * 2**30
    processes: int = 1024
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Layout:
    """Where things are, as seen from inside a sandbox."""

    root: str
    env: str
    """The environment's folder."""
    python: str
    """An interpreter of our own, which never sees the project's dependencies."""
    uv: str
    chromium: str | None
    system_path: str
    """PATH, without the project and its Python packages."""
    tmp: str = "/tmp"
    libraries: str = ""
    """A further folder that `python` needs on its path to import Playwright."""
    host_alias: str = ""
    """The name under which it reaches the caller's loopback, if it needs one."""

    @property
    def work(self) -> str:
        """The folder that holds the project's files."""
        return f"{self.root}/work"

    @property
    def own(self) -> str:
        """The folder for our scripts, and for the installed form of the project."""
        return f"{self.root}/own"

    @property
    def venv_python(self) -> str:
        """The interpreter that has the project's dependencies."""
        return f"{self.env}/venv/bin/python"


class Sandbox(Protocol):
    """A place to run commands. Relative paths and commands start at `layout.work`."""

    layout: Layout
    options: SandboxOptions
    closed: bool

    def run(
        self,
        argv: Sequence[str],
        *,
        timeout: float,
        stdin: bytes = b"",
        variables: Mapping[str, str] | None = None,
        merge_output: bool = False,
        output_limit: int = OUTPUT_LIMIT,
        meanwhile: Callable[[], None] | None = None,
    ) -> CommandResult:
        """Run a command to its end, and kill whatever it leaves behind.

        `meanwhile` is called several times a second while it runs, and may read files.
        """

    def start(
        self,
        argv: Sequence[str],
        variables: Mapping[str, str] | None = None,
        *,
        merge_output: bool = False,
    ) -> int:
        """Start a background job and return its id."""

    def poll(self, job: int) -> CommandResult:
        """Return a job's output so far, and its status if it has ended."""

    def has_ended(self, job: int) -> bool:
        """Return whether a job has ended, without fetching its output."""

    def ask(self, job: int, question: Any, timeout: float) -> Any:
        """Send a job one line of JSON and return its one-line answer. Raises NoAnswer."""

    def stop(self, job: int) -> CommandResult:
        """End a job, with all that it started."""

    def listen(self) -> int:
        """Open a free port on the sandbox's loopback for a tunnel, and return its number."""

    def relay(self, port: int, chunks: list[Chunk]) -> tuple[int, list[Chunk]]:
        """Deliver chunks to the port's clients. Return the number so far, and what they sent."""

    def stop_listening(self, port: int) -> None:
        """Close the port and its connections."""

    def load(self, tree: Tree, *, content_times: bool = False) -> None:
        """Make the work folder hold this tree, sending only what differs from the last one.

        The files of a first load all have one modification time. With `content_times`, a file's
        time follows from its content, so that a cache which trusts times cannot miss an edit of
        the same size.
        """

    def write(self, path: str, data: bytes) -> None:
        """Write a regular file in place of whatever is at the path."""

    def read(self, path: str, limit: int = READ_LIMIT, *, start: int = 0) -> bytes | None:
        """Return a file's bytes or a link's target; None for anything else, or over the limit.

        A file's bytes before `start` are left out, and do not count towards the limit.
        """

    def scan(self, pruned: Sequence[str], limit: int, *, by_times: bool = False) -> Listing:
        """Return the git mode and blob id of each file in the work folder.

        Files over the limit have no id. Nor have virtual environments and the folders named in
        `pruned`, which are listed with a final slash and not entered. With `by_times`, a file
        whose change time is older than the last load is not read.
        """

    def mark(self) -> None:
        """Record the present files, for `altered` and `reset`."""

    def altered(self) -> list[str]:
        """Return the work folder's files that were written or removed since `mark`.

        A file counts even if its content was put back.
        """

    def watch_files(self) -> None:
        """Start to note which files commands open and write."""

    def file_use(self) -> FileUse | None:
        """End that watch. Returns None if its findings may be incomplete, or a file was removed."""

    def halt(self) -> None:
        """Kill every process."""

    def reset(self) -> bool:
        """Kill every process and remove the files made since `mark`.

        Returns False if an older file was altered, which cannot be undone.
        """

    def close(self) -> None: ...


class Sidecar(Protocol):
    """A service's container, made from its own image, on a sandbox's loopback."""

    def poll(self) -> CommandResult:
        """Return its output so far, and its status if it has ended."""

    def run(self, command: str, timeout: float) -> CommandResult:
        """Run a shell command in it. The status is 127 if it lacks the program, or a shell."""

    def close(self) -> None: ...


class Backend(Protocol):
    """One way to make sandboxes and to store their environments."""

    name: str
    installs_browser: bool
    """Whether it installs Playwright and Chromium on first use, or else uses the machine's."""
    closes_in_background: bool
    """Whether `close` returns at once. The process then waits for the rest before it ends."""
    first_options: list[SandboxOptions]
    """Those of the first few sandboxes that `open` gave in an environment, with no network."""

    def prepare(self, say: Callable[[str], None]) -> None:
        """Make the back end ready, or raise a SandboxError that names the fix."""

    def identity(self) -> str:
        """Return a value that changes whenever earlier environments can no longer be used."""

    def interpreters(self) -> dict[str, str]:
        """Return the available Python versions, the preferred first, with their paths inside."""

    def open(self, options: SandboxOptions, tree: Tree | None = None) -> Sandbox:
        """Return a sandbox in which nothing has run. It is empty, or holds this tree."""

    def open_extra(self, options: SandboxOptions, tree: Tree) -> Sandbox:
        """Like `open`, for work that nobody waits for. It takes no pre-started sandbox."""

    def prestart(self, wanted: Iterable[SandboxOptions]) -> None:
        """Keep one empty sandbox ready for each of these options, and discard all others."""

    def discard(self, sandbox: Sandbox) -> None:
        """Close a sandbox without waiting. Its processes may live on for a moment."""

    def in_background(self, work: Callable[[], _T]) -> Future[_T]:
        """Run a function on another thread. `close` cancels such work, or waits for it."""

    def has_environment(self, key: str) -> bool: ...

    def build_environment(
        self,
        key: str,
        install: Callable[[Sandbox], object],
        parent: str | None = None,
        limits: SandboxOptions | None = None,
    ) -> None:
        """Let `install` fill `layout.env`, with network. Nothing is kept if it raises.

        With a `parent`, the folder starts as a copy of that environment, which stays as it is.
        """

    def remove_environment(self, key: str) -> bool:
        """Remove an environment that nothing uses, and return whether it is gone."""

    def system_layer(self, packages: Sequence[str], say: Callable[[str], None]) -> str | None:
        """Return the `parent` that gives environments these Debian packages, if they need one."""

    def find_image(self, image: str, say: Callable[[str], None], *, pull: bool) -> str | None:
        """Return the id of an image that is at hand or, with `pull`, can be pulled. Else None."""

    def image_layer(self, image: str, say: Callable[[str], None]) -> str:
        """Return a `parent` made from an image in SWE-bench's layout, or raise UnsupportedConfig.

        Its `layout.venv_python` is the image's own.
        """

    def prepare_service(self, name: str, image: str | None, say: Callable[[str], None]) -> None:
        """Fetch what a service needs, or raise UnsupportedConfig if it cannot run here."""

    def start_sidecar(
        self, network_of: Sandbox, image: str, args: Sequence[str], variables: Mapping[str, str]
    ) -> Sidecar:
        """Start an image on a sandbox's loopback. It ends with that sandbox, at the latest."""

    def shares_host_network(self, options: SandboxOptions) -> bool:
        """Return whether a sandbox with these options would be on this machine's own loopback."""

    def close(self) -> None:
        """Close every sandbox that is still open, and open no more."""
