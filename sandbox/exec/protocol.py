"""What every sandbox offers, whichever back end runs it."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeVar

from proofmill.sandbox.git.tree import Tree

Limit = Literal["time", "memory", "processes"]
OUTPUT_LIMIT = 200_000
CONFINED_ROOT = "/sandbox"
"""`Layout.root` wherever a sandbox has a file system of its own."""
_T = TypeVar("_T")


class SandboxError(Exception):
    """The sandbox itself broke, which says nothing about the code in it."""


class NoEngine(SandboxError):
    """No Docker engine is within reach."""


class UnsupportedConfig(SandboxError):
    """The settings ask for something that cannot be had here. The message names the fix."""


class NoAnswer(SandboxError):
    """A job ran into a limit before it answered. It has been stopped."""


@dataclass(frozen=True)
class CommandResult:
    """How a command ended. Output over the limit keeps its head and its tail."""

    exit_code: int | None
    """Negative for a signal; None while a background job still runs."""
    stdout: str = ""
    stderr: str = ""
    seconds: float = 0
    limit: Limit | None = None
    truncated: bool = False

    @property
    def ok(self) -> bool:
        return self.exit_code == 0 and self.limit is None

    @property
    def output(self) -> str:
        return "\n".join(text for text in (self.stdout, self.stderr) if text)

    @property
    def ending(self) -> str:
        """Completes a sentence such as "The command ..."."""
        if self.limit == "time":
            return f"was stopped at the time limit of {self.seconds:.0f} s"
        if self.limit:
            return f"was stopped at the limit on {self.limit} (limits.{self.limit})"
        if self.exit_code is not None and self.exit_code < 0:
            return f"was killed by signal {-self.exit_code}"
        return f"exited with status {self.exit_code}"


@dataclass(frozen=True)
class SandboxOptions:
    environment: str | None = None
    """The key of an environment that the back end has built; it is read-only here."""
    network: bool = False
    browser: bool = False
    """Holds Playwright, and lets other sandboxes join its loopback."""
    network_of: "Sandbox | None" = None
    """A browser sandbox whose loopback this one shares, and nothing else."""
    memory: int = 4 * 2**30
    processes: int = 1024
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Layout:
    """Where things are, as seen from inside."""

    root: str
    env: str
    python: str
    """An interpreter of our own, which never sees the project's dependencies."""
    uv: str
    chromium: str | None
    system_path: str
    tmp: str = "/tmp"
    libraries: str = ""
    """A further folder that `python` needs on its path to import Playwright."""

    @property
    def work(self) -> str:
        return f"{self.root}/work"

    @property
    def own(self) -> str:
        """For our scripts, and the installed form of the project."""
        return f"{self.root}/own"


class Sandbox(Protocol):
    """Relative paths and commands start at `layout.work`."""

    layout: Layout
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
    ) -> CommandResult:
        """Run a command to its end, and kill whatever it leaves behind."""

    def start(
        self,
        argv: Sequence[str],
        variables: Mapping[str, str] | None = None,
        *,
        merge_output: bool = False,
    ) -> int:
        """Start a background job."""

    def poll(self, job: int) -> CommandResult: ...

    def ask(self, job: int, question: Any, timeout: float) -> Any:
        """Send a job one line of JSON and return its one-line answer."""

    def stop(self, job: int) -> CommandResult: ...

    def load(self, tree: Tree, *, content_times: bool = False, as_new: bool = False) -> None:
        """Make the work folder hold this tree, sending only what differs from the last one.

        With `content_times`, a file's modification time follows from its content, so that a
        cache which trusts times cannot miss an edit of the same size.

        The files of a first load all have one time. With `as_new`, neither times nor the order
        in a folder show that this is a later one.
        """

    def write(self, path: str, data: bytes) -> None: ...

    def read(self, path: str, limit: int = 64 * 2**20) -> bytes | None:
        """A file's bytes or a link's target; None for anything else, or over the limit."""

    def scan(
        self, pruned: Sequence[str], limit: int, *, by_times: bool = False
    ) -> dict[str, tuple[str, str | None]]:
        """The git mode and blob id of each file in the work folder.

        Files over the limit have no id. Nor have virtual environments and the folders named in
        `pruned`, which are listed with a final slash and not entered. With `by_times`, a file
        that has not changed since the last load is taken to be as it was loaded.
        """

    def mark(self) -> None:
        """Remember the present files for `reset`."""

    def altered(self) -> list[str]:
        """The work folder's files that were written or removed since `mark`, even if put back."""

    def halt(self) -> None:
        """Kill every process."""

    def reset(self) -> bool:
        """Kill every process and remove files made since `mark`. False if one was altered."""

    def close(self) -> None: ...


class Sidecar(Protocol):
    """A container from someone else's image, on a sandbox's loopback."""

    def poll(self) -> CommandResult: ...

    def run(self, command: str, timeout: float) -> CommandResult:
        """Run a shell line in it. The status is 127 if it lacks the program."""

    def close(self) -> None: ...


class Backend(Protocol):
    name: str

    def prepare(self, say: Callable[[str], None]) -> None:
        """Make the back end ready, or raise a SandboxError that names the fix."""

    def identity(self) -> str:
        """Changes whenever environments built earlier can no longer be used."""

    def interpreters(self) -> dict[str, str]:
        """Python versions at hand, the preferred first, each with its path inside."""

    def open(self, options: SandboxOptions) -> Sandbox: ...

    def discard(self, sandbox: Sandbox) -> None:
        """Close it without waiting. Its processes may live on for a moment."""

    def in_background(self, work: Callable[[], _T]) -> Future[_T]:
        """`close` cancels such work, or waits for it."""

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

    def system_layer(self, packages: Sequence[str], say: Callable[[str], None]) -> str | None:
        """The `parent` that gives environments these Debian packages; None if they need none."""

    def prepare_service(self, name: str, image: str | None, say: Callable[[str], None]) -> None:
        """Fetch what a service needs, or raise Unfit if this back end cannot run it."""

    def start_image(
        self, network_of: Sandbox, image: str, args: Sequence[str], variables: Mapping[str, str]
    ) -> Sidecar:
        """It ends when `beside` does, at the latest."""

    def shares_host_network(self, options: SandboxOptions) -> bool: ...

    def close(self) -> None:
        """Close every sandbox that is still open, and open no more."""
