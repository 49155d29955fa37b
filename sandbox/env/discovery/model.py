"""What a project states about how it is installed and tested, and where it states it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

T = TypeVar("T")

FROM_SETTINGS = "settings"
"""The source of a value that proofmill's own settings give."""
FROM_DEFAULT = "default"
"""The source of a value that nothing states."""


@dataclass(frozen=True)
class Sourced(Generic[T]):
    """A value, with the path of the file that states it, `FROM_SETTINGS` or `FROM_DEFAULT`."""

    value: T
    source: str


@dataclass(frozen=True, kw_only=True)
class HookFiles:
    """The files that pre-commit adds to a hook's arguments, as regular expressions."""

    include: tuple[str, ...] = ()
    """A file must match all of these."""
    exclude: tuple[str, ...] = ()
    """A file must match none of these."""


@dataclass(frozen=True, kw_only=True)
class ToolCommand:
    """How a project calls a tool, without wrappers such as tox, `uv run` or `coverage run`."""

    args: tuple[str, ...] = ()
    """The arguments after the tool's name, with every variable filled in."""
    variables: Mapping[str, str] = field(default_factory=dict)
    folder: str = ""
    """Where it runs, from the top of the project."""
    source: str = FROM_DEFAULT
    python: str | None = None
    """The version of Python that a linter runs on, such as "3.13", if that is stated."""
    hook_files: HookFiles | None = None
    """Set for a pre-commit hook that is given file names."""
    only_packages: tuple[str, ...] | None = None
    """Set if a linter runs apart from the project's dependencies: what is installed beside it."""


@dataclass(frozen=True, kw_only=True)
class TestCommand(ToolCommand):
    """How a project runs its Python tests."""

    __test__ = False  # pytest would take the class for a test, by its name.

    runner: Literal["pytest", "unittest"] = "pytest"
    """`unittest` is any program built on that module: Django's runner, or a `runtests.py`."""
    program: tuple[str, ...] = ("-m", "pytest")
    """What Python is given before `args`, such as `-W error -m unittest` or `manage.py`."""
    coverage_run: tuple[str, ...] | None = None
    """The options of the `coverage run` around it, if there is one."""
    coverage_report: tuple[str, ...] | None = None
    """The options of a `coverage report` that follows, on this run's data alone. It is a gate."""

    def split_program(self) -> tuple[list[str], list[str]]:
        """Return Python's own options, and then `-m MODULE` or the script."""
        words = list(self.program)
        if words[-2:-1] == ["-m"]:
            return words[:-2], words[-2:]
        return words[:-1], words[-1:]


@dataclass(frozen=True)
class ProjectStatements:
    """What a project states. Where a field is None or empty, it states nothing."""

    pythons: Sourced[tuple[str, ...]] | None = None
    """The CPython versions that its tests run on, such as "3.9", lowest first."""
    extras: Sourced[tuple[str, ...]] | None = None
    groups: Sourced[tuple[str, ...]] | None = None
    requirements: tuple[Sourced[str], ...] = ()
    """What else it installs for its tests: lines in pip's format, such as `-r tests/deps.txt`."""
    lint_requirements: tuple[Sourced[str], ...] = ()
    """What it installs for mypy and ruff, such as stubs. An extra is `.[typing]`."""
    lint_groups: Sourced[tuple[str, ...]] | None = None
    test_command: TestCommand | None = None
    other_variables: tuple[Mapping[str, str], ...] = ()
    """The variables of each other call that runs the same tests with the same packages."""
    locales: tuple[str, ...] = ()
    """Those that its tests are given, such as "de_DE.UTF-8"."""
    steps: Sourced[tuple[str, ...]] | None = None
    """A shell line for each step that generates files before its tests."""
    mypy: tuple[ToolCommand, ...] = ()
    ruff: tuple[ToolCommand, ...] = ()
    """The calls of `ruff check`."""


@dataclass(frozen=True)
class EnvironmentChoices:
    """What was really installed, once settings, statements and defaults had been weighed."""

    python: Sourced[str] = Sourced("", FROM_DEFAULT)
    """The version of the interpreter, such as "3.11"."""
    extras: Sourced[tuple[str, ...]] = Sourced((), FROM_DEFAULT)
    groups: Sourced[tuple[str, ...]] = Sourced((), FROM_DEFAULT)
    requirements: Sourced[tuple[str, ...]] = Sourced((), FROM_DEFAULT)
    """The paths of requirements files."""
    exclude_newer: Sourced[str] | None = None
    """The date as of which packages were resolved, if not today."""


def minor_of(version: str) -> int:
    """Return 9 for "3.9"."""
    return int(version.partition(".")[2])
