"""Splits the arguments of a test command, and removes those that serve only CI."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

from proofmill.sandbox.env.discovery.calls import UNKNOWN, path_from_top
from proofmill.sandbox.env.discovery.model import TestCommand
from proofmill.sandbox.git.tree import Tree

Option = tuple[str, ...]
"""An option, with its value if that is a word of its own."""

NEEDED_TO_START = ("--ds", "--dc", "--settings", "--configuration", "-c", "-s", "--rootdir")
_FILTERS = ("-k", "-m", "--ignore", "--ignore-glob", "--deselect", "--tag", "--exclude-tag")
_PICKS = re.compile(r"--[\w-]+-only|--only-(?!rerun)[\w-]+")
SHARD = re.compile(r"(?i)(^|[-_])(shards?|splits?|partitions?|chunks?|test[-_]group)($|[-_])")
"""Matches the name of an option or a variable by which jobs divide a suite between them."""
_SHARDS = """--splits --group --splitting-algorithm --durations-path --shard-id --num-shards
    --test-group --test-group-count --test-group-random-seed"""
# They write to places that exist only in CI.
_REPORTS = """--junitxml --junit-xml --junit-prefix --basetemp --html --report-log --color
    --alluredir --json-report-file"""
_FLAGS_FOR_CI = """--store-durations --self-contained-html --json-report --testmon --ddtrace
    --cov-append --lf --last-failed --failfast"""
# They make a test take whatever it gets for the right value.
_REWRITES = "--snapshot-update --force-regen --regen-all"
_DROPPED = frozenset(f"{_SHARDS} {_REPORTS} {_FLAGS_FOR_CI} {_REWRITES} --".split())
_WITH_VALUE = f"""{" ".join(_FILTERS)} {_SHARDS} {_REPORTS} --ds --dc --settings --rootdir -p -o -W
    --override-ini -n --numprocesses --dist --maxprocesses --tb --durations --maxfail --timeout
    --cov --cov-report --cov-config --cov-fail-under --cov-context --import-mode --confcutdir
    --doctest-glob --reruns --log-level --log-cli-level --pythonpath --verbosity --parallel
    --pattern --start-directory --top-level-directory -t --testrunner --configuration
    --config-file"""
# Short options that take a value for one runner alone. Other runners are like Django's.
_OWN_WITH_VALUE = {"pytest": "-c -r", "unittest": "-s"}


def name_of(option: Option) -> str:
    if option[0].startswith("--"):
        return option[0].partition("=")[0]
    return option[0][:2]


@dataclass(frozen=True)
class Arguments:
    """A test command, with its arguments told apart."""

    command: TestCommand
    verb: tuple[str, ...]
    """`test` or `discover`, if the runner takes one."""
    options: tuple[Option, ...]
    targets: tuple[str, ...]
    """The paths or names of the tests to run."""

    @property
    def runner(self) -> tuple[str, str]:
        """Where which module or script is started."""
        return self.command.folder, self.command.program[-1]

    @property
    def is_discovery(self) -> bool:
        return self.verb == ("discover",)

    @property
    def filters(self) -> frozenset[Option]:
        return frozenset(
            option
            for option in self.options
            if name_of(option) in _FILTERS or _PICKS.fullmatch(name_of(option))
        )

    @property
    def picks_tests(self) -> bool:
        """Whether it runs only the tests with some name or mark."""
        return any(
            _PICKS.fullmatch(name_of(option))
            or (name_of(option) in ("-k", "-m", "--tag") and "not " not in " ".join(option))
            for option in self.filters
        )

    @property
    def names_documents_only(self) -> bool:
        """Whether it names only files that pytest refuses without a plugin, such as notebooks."""
        suffixes = {posixpath.splitext(target)[1] for target in self.targets}
        return bool(suffixes) and suffixes <= {".ipynb", ".md", ".yml", ".yaml"}

    @property
    def places(self) -> frozenset[str]:
        """The targets, or the folder in which unittest starts to look."""
        starts = [
            option[1]
            for option in self.options
            if option[0] in ("-s", "--start-directory") and option[1:]
        ]
        return frozenset(map(posixpath.normpath, [*self.targets, *starts]))

    @property
    def selection(self) -> tuple[frozenset[str], frozenset[Option]]:
        """All that decides which tests it runs."""
        patterns = {
            option
            for option in self.options
            if self.is_discovery and name_of(option) in ("-p", "--pattern")
        }
        return self.places, self.filters | patterns

    def path(self, target: str) -> str:
        """Return a target's file or folder, from the project's top."""
        return path_from_top(self.command.folder, target.partition("::")[0])

    def with_words(self, options: Sequence[Option], targets: Sequence[str]) -> "Arguments":
        # Targets come first, where no option can take one for its value.
        args = (*self.verb, *targets, *(word for option in options for word in option))
        command = replace(self.command, args=args)
        return Arguments(command, self.verb, tuple(options), tuple(targets))


def _split(command: TestCommand, tree: Tree) -> Arguments:
    takes_value = f"{_WITH_VALUE} {_OWN_WITH_VALUE.get(command.program[-1], '-v')}".split()
    own_verb = {"pytest": None, "unittest": "discover"}.get(command.program[-1], "test")
    verb = command.args[:1] if own_verb in command.args[:1] else ()
    names_paths = command.runner == "pytest" and "--pyargs" not in command.args
    options: list[Option] = []
    targets = []
    previous = ""
    for arg in command.args[len(verb) :]:
        path = path_from_top(command.folder, arg.partition("::")[0])
        is_target = not names_paths or UNKNOWN in arg or path in tree or path in tree.folders
        # A word that is no path belongs to the option before it, which may be a plugin's.
        may_be_value = previous.startswith("--") and "=" not in previous and not is_target
        if arg.startswith("-"):
            options.append((arg,))
        elif previous in takes_value or may_be_value:
            options[-1] += (arg,)
        else:
            targets.append(arg)
        previous = arg
    return Arguments(command, verb, tuple(options), tuple(targets))


def cleaned(command: TestCommand, tree: Tree) -> Arguments | None:
    """Return a command without what serves only CI, or None if it cannot be repeated."""
    variables = {name: value for name, value in command.variables.items() if not SHARD.search(name)}
    added = variables.pop("PYTEST_ADDOPTS", "")
    command = replace(command, variables=variables)
    if command.runner == "pytest":
        try:
            command = replace(command, args=(*shlex.split(added), *command.args))
        except ValueError:
            return None
    if UNKNOWN in "".join(command.program) or command.folder not in tree.folders:
        return None

    arguments = _split(command, tree)
    options = []
    for option in arguments.options:
        is_unknown = UNKNOWN in "".join(option)
        if is_unknown and name_of(option) in NEEDED_TO_START:
            return None
        if not is_unknown and name_of(option) not in _DROPPED and not SHARD.search(name_of(option)):
            options.append(option)
    for target in arguments.targets:
        path = arguments.path(target)
        is_missing = path not in tree and path not in tree.folders  # An earlier step may make it.
        must_exist = command.runner == "pytest" and "--pyargs" not in command.args
        if UNKNOWN in target or (must_exist and is_missing):
            return None
    # What looks like a target may be the value of a plugin's option, so the order is kept.
    args = list(command.args)
    for option in arguments.options:
        if option not in options:
            start = next(i for i in range(len(args)) if tuple(args[i : i + len(option)]) == option)
            del args[start : start + len(option)]
    in_order = _split(replace(command, args=tuple(args)), tree)
    if in_order.targets == arguments.targets:
        return in_order
    return arguments.with_words(options, arguments.targets)
