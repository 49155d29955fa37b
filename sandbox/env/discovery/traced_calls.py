"""The commands that a project's CI and task runners would run, as far as reading can tell."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from proofmill.sandbox.env.discovery.model import HookFiles, minor_of

UNKNOWN = "\ue000"
"""Stands in a text for what cannot be known here, such as a secret or a command's output."""
ROOT = "/__project__"
"""Stands in a text for the absolute path of the project's top."""
SHARED_WORKFLOW = "<shared workflow>"
"""Stands for the program of a job that another repository defines."""
MAX_TEXT = 20_000
"""A longer value counts as unknown, since a few lines can double a value many times."""
_PYTHON = re.compile(r"(?:python|cpython|pypy|graalpy|py)?[-@]?(?:[23]\.?\d|$)|pypy", re.IGNORECASE)
_CPYTHON = re.compile(r"(?:c?python|py)?[-@]?3\.?(\d\d?)(?:\.[\dx*]+)?(?:-dev)?", re.IGNORECASE)


class TooComplex(Exception):
    """Reading has reached one of its limits."""


@dataclass(eq=False)
class Session:
    """One Python environment with its commands: a CI job, or a session of tox, nox or Hatch."""

    labels: tuple[str, ...] = ()
    """The names that tell what it is for, such as those of its job and its matrix values."""
    python: str | None = None
    """Its interpreter as the project writes it, such as "3.9" or "pypy-3.11"."""
    python_source: str = ""
    is_optional: bool = False
    """Whether a change can be merged without it."""
    services: tuple[str, ...] = ()
    calls: list["Call"] = field(default_factory=list)

    def distance_from(self, python: str) -> int:
        """Return how far its Python is from this one. A session that names none is next best."""
        own = cpython_version(self.python)
        if not own or not cpython_version(python):
            return 1
        return 2 * abs(minor_of(own) - minor_of(python))


def cpython_version(written: str | None) -> str | None:
    """Return "3.9" for `3.9.2`, `py39` or `python3.9`. None for other builds and for ranges."""
    version = _CPYTHON.fullmatch(written or "")
    return f"3.{version[1]}" if version else None


@dataclass(frozen=True)
class Hook:
    """What pre-commit adds to a command."""

    files: HookFiles | None = None
    packages: tuple[str, ...] | None = None
    """What the hook's own environment holds, if it has one."""


@dataclass(frozen=True)
class Context:
    """Where and how a command runs."""

    session: Session
    source: str
    """The file in which the command is written."""
    variables: Mapping[str, str] = field(default_factory=dict)
    folder: str = ""
    may_fail: bool = False
    """Whether its failure is ignored."""
    python_options: tuple[str, ...] = ()
    coverage_run: tuple[str, ...] | None = None
    """The options of the `coverage run` that wraps it."""
    hook: Hook = Hook()
    depth: int = 0

    def use_python(self, written: str) -> None:
        """Make this the session's interpreter, unless it names none, as `3.x` does not."""
        if _PYTHON.match(written) and re.search(r"\d|pypy", written):
            self.session.python = written
            self.session.python_source = self.session.python_source or self.source

    def use_image(self, image: str) -> None:
        """Take the session's interpreter from a container's image, such as `python:3.12-slim`."""
        tag = re.search(r"python:(\d\.\d+)|(pypy):", image)
        if tag:
            self.use_python(tag[1] or tag[2])

    def with_variables(self, variables: Mapping[str, str]) -> "Context":
        return replace(self, variables={**self.variables, **variables})

    def in_folder(self, path: str) -> "Context":
        return replace(self, folder=self.path(path))

    def path(self, written: str) -> str:
        return path_from_top(self.folder, written)

    def relative(self, text: str) -> str:
        """Return the text with each absolute path into the project made relative to the folder."""

        def from_folder(path: re.Match[str]) -> str:
            return posixpath.relpath(path[0], posixpath.join(ROOT, self.folder))

        return re.sub(rf"{ROOT}[^\s:]*", from_folder, text)


@dataclass(frozen=True, eq=False)
class Call:
    """A command without its wrappers. `python -m NAME` has the program NAME."""

    program: str
    """A bare name, or the path of a Python script as it is written."""
    args: tuple[str, ...]
    context: Context

    def earlier_calls(self) -> list["Call"]:
        calls = self.context.session.calls
        return calls[: calls.index(self)]


def path_from_top(folder: str, written: str) -> str:
    """Return a path from the project's top, which is "". One outside it is unknown."""
    absolute = posixpath.normpath(posixpath.join(ROOT, folder, written))
    if UNKNOWN in written or not f"{absolute}/".startswith(f"{ROOT}/"):
        return UNKNOWN
    return absolute[len(ROOT) + 1 :]


def bounded(text: str) -> str:
    """Return the text, or the mark of an unknown one if it is too long."""
    if len(text) > MAX_TEXT:
        return UNKNOWN
    return text


@dataclass
class SplitArguments:
    """A command line, split into options and the rest."""

    pairs: list[tuple[str, str]] = field(default_factory=list)
    """Each option with its value, which is "" for a flag."""
    operands: list[str] = field(default_factory=list)
    after_dashes: list[str] = field(default_factory=list)

    def has(self, *names: str) -> bool:
        return any(name in names for name, _ in self.pairs)

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.pairs if name in names]

    def last(self, *names: str) -> str | None:
        return next(reversed(self.values(*names)), None)

    def words(self, *names: str) -> list[str]:
        """Return the values of these options, each split at commas and spaces."""
        return re.findall(r"[^,\s]+", " ".join(self.values(*names)))


def split_options(args: Sequence[str], with_value: str, *, wraps: bool = False) -> SplitArguments:
    """Split a command line. `with_value` lists the options that take a value, between spaces.

    If the program `wraps` another, its own options end at the first operand.
    """
    takes_value = set(with_value.split())
    options = SplitArguments()
    remaining = iter(args)
    for arg in remaining:
        if arg == "--" and wraps:
            options.operands += remaining
        elif arg == "--":
            options.after_dashes += remaining
        elif arg in takes_value:
            options.pairs.append((arg, next(remaining, "")))
        elif arg.startswith("--"):
            name, _, value = arg.partition("=")
            options.pairs.append((name, value))
        elif arg[:2] in takes_value:
            options.pairs.append((arg[:2], arg[2:].removeprefix("=")))
        elif re.fullmatch(r"-[A-Za-z]{2,3}", arg) and f"-{arg[-1]}" in takes_value:
            options.pairs += [(f"-{letter}", "") for letter in arg[1:-1]]  # As in `-Ur FILE`.
            options.pairs.append((f"-{arg[-1]}", next(remaining, "")))
        elif arg.startswith("-"):
            options.pairs.append((arg, ""))
        elif wraps:
            options.operands += [arg, *remaining]
        else:
            options.operands.append(arg)
    return options


def as_text(value: object) -> str:
    """Return a value as it is put into a command."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str | int | float):
        return str(value)
    return UNKNOWN
