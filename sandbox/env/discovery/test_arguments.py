"""The arguments of test commands: which serve only CI, and how much of the suite they select."""

import posixpath
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from proofmill.sandbox.env.discovery.model import TestCommand
from proofmill.sandbox.env.discovery.traced_calls import UNKNOWN, path_from_top, split_options
from proofmill.sandbox.git.parse_project_files import (
    PYTEST_CONFIG_CANDIDATES,
    Table,
    read_pytest_section,
    strings,
    table,
)
from proofmill.sandbox.git.tree import Tree, folders_of

Option = tuple[str, ...]
"""An option, with its value if that is a word of its own."""

_NEEDED_TO_START = ("--ds", "--dc", "--settings", "--configuration", "-c", "-s", "--rootdir")
_FILTERS = ("-k", "-m", "--ignore", "--ignore-glob", "--deselect", "--tag", "--exclude-tag")
_PICKS = re.compile(r"--[\w-]+-only|--only-(?!rerun)[\w-]+")
SHARD = re.compile(r"(?i)(^|[-_])(shards?|splits?|partitions?|chunks?|test[-_]group)($|[-_])")
"""Matches the name of an option or a variable by which jobs divide a suite between them."""
SHARD_OPTIONS = (
    *("--splits", "--group", "--splitting-algorithm", "--durations-path", "--shard-id"),
    *("--num-shards", "--test-group", "--test-group-count", "--test-group-random-seed"),
)
"""The options of pytest's plugins that pick one shard of a suite. Each takes a value."""
_SHARDS = " ".join(SHARD_OPTIONS)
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

_TEST_FILE = re.compile(r"(test_.*|.*_tests?|tests?)\.py")
_FINDS_MORE_TESTS = re.compile(r"--doctest-modules|--doctest-glob|--pyargs")
_RUNS_SLOW_TESTS = re.compile(r"--(run|with|include)?[-_]?slow([-_]tests)?")


def option_name(option: Option) -> str:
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
            if option_name(option) in _FILTERS or _PICKS.fullmatch(option_name(option))
        )

    def leaves_out_tests(self, tree: Tree) -> bool:
        """Return whether it has a filter, other than for a folder that git lacks, like `.tox`."""
        for option in self.filters:
            path = self.path("=".join(option).partition("=")[2])
            if option_name(option) != "--ignore" or path in tree or path in tree.folders:
                return True
        return False

    @property
    def picks_tests(self) -> bool:
        """Whether it runs only the tests with some name or mark."""
        return any(
            _PICKS.fullmatch(option_name(option))
            or (option_name(option) in ("-k", "-m", "--tag") and "not " not in " ".join(option))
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
            if self.is_discovery and option_name(option) in ("-p", "--pattern")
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
        if is_unknown and option_name(option) in _NEEDED_TO_START:
            return None
        if (
            not is_unknown
            and option_name(option) not in _DROPPED
            and not SHARD.search(option_name(option))
        ):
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


class SuiteFiles:
    """The files of a tree that are named as tests."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._counts: Counter[str] = Counter()  # By file, and by each folder above it.
        for path in tree:
            if _TEST_FILE.fullmatch(path.rpartition("/")[2]):
                self._counts.update([path, *folders_of(path), ""])

    def share(self, commands: Sequence[Arguments]) -> float:
        """Return the share of them that lies within the commands' folders and paths."""
        paths = {self._of_module(path) for command in commands for path in self._paths(command)}
        are_paths = all(path in self._tree or path in self._tree.folders for path in paths)
        if not paths:
            return 0
        if not self._counts or not are_paths or "" in paths:
            return 1
        outermost = [path for path in paths if paths.isdisjoint(folders_of(path))]
        return sum(self._counts[path] for path in outermost) / self._counts[""]

    def is_small(self, commands: Sequence[Arguments]) -> bool:
        """Return whether the commands run at most half the files, or only tests that they pick."""
        return self.share([each for each in commands if not each.picks_tests]) <= 0.5

    def holds(self, command: Arguments, others: Sequence[Arguments]) -> bool:
        """Return whether a command looks in all the files in which the others do."""
        if not others:
            return True
        targets = command.targets or _default_paths(command, self._tree)
        command = command.with_words(command.options, targets)
        return self.share([command]) == self.share([command, *others])

    def top_folders(self) -> list[str]:
        """Return the folders and files at the top that hold them all."""
        return sorted(path for path in self._counts if path and "/" not in path)

    def _of_module(self, path: str) -> str:
        """Return the path of a dotted name, such as `shop.tests.CartTests`. A path stays as is."""
        if path in self._tree or path in self._tree.folders:
            return path
        module = path.replace(".", "/")
        for name in (module, *folders_of(module)):
            if f"{name}.py" in self._tree:
                return f"{name}.py"
        return module

    def names_files_only(self, command: Arguments) -> bool:
        return all(path in self._tree for path in self._paths(command))

    def is_one_script(self, command: Arguments) -> bool:
        """Return whether a command runs a test file as a script."""
        return posixpath.basename(command.runner[1]).startswith("test_")

    def _paths(self, command: Arguments) -> list[str]:
        if self.is_one_script(command):
            return [command.path(command.runner[1])]
        return [command.path(place) for place in command.places or ["."]]


def widened(best: Arguments, commands: Sequence[Arguments], tree: Tree) -> Arguments | None:
    """Return `best`, made to run the tests of all these commands. None if it cannot be."""
    others = [command for command in commands if command.selection != best.selection]
    if any(command.is_discovery for command in commands):
        # It starts in one folder, so only a command that names none can cover the others.
        return None if others and any(best.selection) else best

    parts = [best, *others]
    more = [
        option
        for command in (best, *commands)
        for option in command.options
        if _FINDS_MORE_TESTS.fullmatch(option_name(option)) or _RUNS_SLOW_TESTS.fullmatch(option[0])
    ]
    defaults = _default_paths(best, tree)
    if not defaults and _looks_further_in_some_paths(commands):
        defaults = SuiteFiles(tree).top_folders()
    targets = _outermost(target for part in parts for target in part.targets or defaults)
    if not all(part.targets or defaults for part in parts):
        targets = []
    filters = frozenset.intersection(*(part.filters for part in parts))
    marks = _marks_of_all(parts, tree)
    options = list(best.options)
    if filters == best.filters and not marks and targets == _outermost(best.targets or defaults):
        if set(more) <= set(options):
            return best
    else:
        # An option that some part goes without, such as `-n auto`, may not suit that part.
        names = [{option_name(option) for option in part.options} for part in parts]
        shared = {*set.intersection(*names), *_NEEDED_TO_START}
        options = [
            option
            for option in options
            if option_name(option) in shared and option not in best.filters - filters
        ]
    options += [option for option in dict.fromkeys(more + marks) if option not in options]
    if targets == _outermost(_default_paths(best, tree)):
        targets = []
    return best.with_words(options, targets)


def _marks_of_all(parts: Sequence[Arguments], tree: Tree) -> list[Option]:
    """Return the `-m` that selects what any of the parts does, if they differ and need one.

    Leaving it out would bring in what no part runs, or let the `-m` in `addopts` decide.
    """
    added = _settings(parts[0], tree).get("addopts")
    try:
        default = _mark(shlex.split(added) if isinstance(added, str) else strings(added))
    except ValueError:
        default = None
    marks = dict.fromkeys(_mark(part.command.args, default) or "" for part in parts)
    if len(marks) == 1:
        return []
    if "" in marks or any(f"not {mark}" in marks for mark in marks if mark.isidentifier()):
        return [("-m", "")] * bool(default)
    return [("-m", " or ".join(f"({mark})" for mark in marks))]


def _mark(args: Sequence[str], default: str | None = None) -> str | None:
    return [default, *split_options(args, "-m").values("-m")][-1]


def _looks_further_in_some_paths(commands: Sequence[Arguments]) -> bool:
    """Return whether only commands with paths look for doctests, which `setup.py` may not bear."""
    looking = [
        command
        for command in commands
        if any(option_name(option).startswith("--doctest-") for option in command.options)
    ]
    return bool(looking) and all(command.targets for command in looking)


def _outermost(targets: Iterable[str]) -> list[str]:
    """Return the targets that are not within another, which would have their tests run twice."""
    unique = dict.fromkeys(posixpath.normpath(target) for target in targets)
    if "." in unique:
        return ["."]
    return [
        target
        for target in unique
        if not any(target[: cut.start()] in unique for cut in re.finditer(r"/|::|\.(?!py)", target))
    ]


def _default_paths(command: Arguments, tree: Tree) -> list[str]:
    """Return pytest's `testpaths`, if this command would use them."""
    paths = _settings(command, tree).get("testpaths")
    return paths.split() if isinstance(paths, str) else strings(paths)


def _settings(command: Arguments, tree: Tree) -> Table:
    """Return pytest's settings at the project's top, if this command would use them."""
    if command.runner != ("", "pytest"):
        return {}
    sections = (read_pytest_section(tree, path) for path in PYTEST_CONFIG_CANDIDATES)
    settings: Table = next(filter(None, sections), {})
    return table(settings, "ini_options") or settings
