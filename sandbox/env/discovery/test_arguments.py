"""Cleans the arguments of test commands, and joins commands that each run a part of the suite."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from proofmill.sandbox.env.discovery.calls import UNKNOWN, Context, Session
from proofmill.sandbox.env.discovery.model import TestCommand
from proofmill.sandbox.git.read_toml_and_ini import read_ini, read_toml, strings, table
from proofmill.sandbox.git.tree import Tree

_FILTERS = ("-k", "-m", "--ignore", "--ignore-glob", "--deselect", "--tag", "--exclude-tag")
_SHARDS = """--splits --group --splitting-algorithm --durations-path --shard-id --num-shards
    --test-group --test-group-count --test-group-random-seed"""
# They write to places that exist only in CI, or talk to a service.
_REPORTS = """--junitxml --junit-xml --junit-prefix --basetemp --html --report-log --color
    --alluredir --json-report-file --result-log --resultlog"""
_DROPPED_FLAGS = """--store-durations --self-contained-html --json-report --testmon --ddtrace
    --cov-append --lf --last-failed --failfast"""
_NEEDED_TO_START = ("--ds", "--dc", "--settings", "-c", "-s", "--rootdir", "--pythonpath")
_WITH_VALUE = f"""{" ".join(_FILTERS)} {_SHARDS} {_REPORTS} --ds --dc --settings --rootdir -p -o -W
    --override-ini -n --numprocesses --dist --maxprocesses --tb --durations --maxfail --timeout
    --cov --cov-report --cov-config --cov-fail-under --cov-context --import-mode --confcutdir
    --doctest-glob --reruns --log-level --log-cli-level --pythonpath --verbosity --parallel
    --pattern --start-directory --top-level-directory -t --testrunner --configuration"""
_TEST_FILE = re.compile(r"(^|/)(test[^/]*|[^/]*_tests?)\.py$")

Argument = tuple[str, ...]
"""An option with its value, if that is a word of its own."""


@dataclass(frozen=True)
class _Parts:
    options: tuple[Argument, ...]
    targets: tuple[str, ...]
    """The paths or labels of the tests to run."""

    @property
    def filters(self) -> set[Argument]:
        return {option for option in self.options if _name(option) in _FILTERS}


def _name(option: Argument) -> str:
    if option[0].startswith("--"):
        return option[0].partition("=")[0]
    return option[0][:2]


def _path(command: TestCommand, target: str) -> str:
    return Context(Session(), "", folder=command.folder).path(target.partition("::")[0])


def _split(command: TestCommand, tree: Tree) -> _Parts:
    takes_value = _WITH_VALUE.split()
    if command.runner == "pytest":
        takes_value += ["-c", "-r"]
    elif command.program[-1] == "unittest":
        takes_value.append("-s")
    else:
        takes_value.append("-v")
    options: list[Argument] = []
    targets = []
    for place, arg in enumerate(command.args):
        previous = options[-1] if options and options[-1] == command.args[place - 1 : place] else ()
        path = _path(command, arg)
        is_path = path in tree or path in tree.folders
        if arg.startswith("-") or (
            place == 0 and arg in ("test", "discover") and _is_verb(command)
        ):
            options.append((arg,))
        elif previous and previous[0] in takes_value:
            options[-1] += (arg,)
        elif _may_take_value(previous, command) and not is_path and UNKNOWN not in arg:
            options[-1] += (arg,)  # An option of a plugin that we do not know.
        else:
            targets.append(arg)
    return _Parts(tuple(options), tuple(targets))


def _is_verb(command: TestCommand) -> bool:
    """Return whether the first argument names what the program is to do."""
    if command.program[-1] == "unittest":
        return command.args[0] == "discover"
    return command.runner == "unittest"


def _may_take_value(option: Argument, command: TestCommand) -> bool:
    if command.runner != "pytest" or not option or "--pyargs" in command.args:
        return False
    return option[0].startswith("--") and "=" not in option[0]


def _joined(command: TestCommand, parts: _Parts) -> TestCommand:
    verbs = [option[0] for option in parts.options if not option[0].startswith("-")]
    words = [word for option in parts.options if option[0].startswith("-") for word in option]
    # Targets come first, where no option can take one for its value.
    if command.runner == "pytest" or command.program[-1] != "unittest" or not verbs:
        return replace(command, args=(*verbs, *parts.targets, *words))
    return replace(command, args=(*verbs, *words, *parts.targets))


def cleaned(command: TestCommand, tree: Tree) -> TestCommand | None:
    """Return a command without what serves only CI, or None if it cannot be repeated."""
    variables = dict(command.variables)
    added = variables.pop("PYTEST_ADDOPTS", "")
    if command.runner == "pytest":
        try:
            command = replace(command, args=(*shlex.split(added), *command.args))
        except ValueError:
            return None
    command = replace(command, variables=variables)
    parts = _split(command, tree)
    dropped = f"{_SHARDS} {_REPORTS} {_DROPPED_FLAGS}".split()
    options = []
    for option in parts.options:
        is_unknown = UNKNOWN in "".join(option)
        if is_unknown and _name(option) in _NEEDED_TO_START:
            return None
        if not is_unknown and _name(option) not in dropped and option != ("--",):
            options.append(option)
    if UNKNOWN in "".join([*parts.targets, *command.program]) or command.folder not in tree.folders:
        return None
    if command.runner == "pytest" and "--pyargs" not in command.args:
        paths = [_path(command, target) for target in parts.targets]
        if not all(path in tree or path in tree.folders for path in paths):
            return None  # An earlier step would have made it.
    if len(options) == len(parts.options):
        return command
    return _joined(command, replace(parts, options=tuple(options)))


def selection(command: TestCommand, tree: Tree) -> tuple[frozenset[str], frozenset[Argument]]:
    """Return the arguments that decide which tests a command runs."""
    parts = _split(command, tree)
    start = [option[-1] for option in parts.options if _name(option) == "-s" and option[1:]]
    targets = {posixpath.normpath(target) for target in [*parts.targets, *start]}
    return frozenset(targets), frozenset(parts.filters)


def share_of_files(command: TestCommand, tree: Tree) -> float:
    """Return the share of the project's test files that lie within a command's folder and paths."""
    files = [path for path in tree if _TEST_FILE.search(path)]
    targets, _ = selection(command, tree)
    paths = [_path(command, target) for target in targets or ["."]]
    if posixpath.basename(command.program[-1]).startswith("test_") and not targets:
        paths = [_path(command, command.program[-1])]
    if not files or not all(path in tree or path in tree.folders for path in paths):
        return 1  # They are the names of modules.
    prefixes = tuple(f"{path}/".lstrip("/") for path in paths)
    return sum(f"{path}/".startswith(prefixes) for path in files) / len(files)


def names_files_only(command: TestCommand, tree: Tree) -> bool:
    targets, _ = selection(command, tree)
    if not targets:
        return posixpath.basename(command.program[-1]).startswith("test_")
    return all(_path(command, target) in tree for target in targets)


def picks_tests(command: TestCommand, tree: Tree) -> bool:
    """Return whether a command runs only the tests with some name or mark."""
    _, filters = selection(command, tree)
    return any(
        _name(option) in ("-k", "-m", "--tag") and "not " not in " ".join(option)
        for option in filters
    )


def without_selection(command: TestCommand, tree: Tree) -> TestCommand:
    """Return the command for all tests."""
    parts = _split(command, tree)
    options = tuple(option for option in parts.options if option not in parts.filters)
    return _joined(command, _Parts(options, ()))


def widened(command: TestCommand, others: Sequence[TestCommand], tree: Tree) -> TestCommand | None:
    """Return the command, made to run the tests of the others too. None if it cannot be."""
    selections = [selection(each, tree) for each in [command, *others]]
    if len(set(selections)) == 1:
        return command
    parts = _split(command, tree)
    all_parts = [parts, *(_split(other, tree) for other in others)]
    shared = frozenset.intersection(*(filters for _, filters in selections))
    options = [option for option in parts.options if option not in parts.filters - shared]

    defaults = _default_paths(command, tree)
    targets = _outermost(target for each in all_parts for target in each.targets or defaults)
    if not all(each.targets or defaults for each in all_parts) or targets == _outermost(defaults):
        targets = []
    if "discover" in command.args and len({paths for paths, _ in selections}) > 1:
        # Discovery starts in one folder, so only a command that names none covers the others.
        return None if selections[0][0] else command
    for option in (option for each in all_parts for option in each.options):
        if targets and option[0].startswith(("--doctest-", "--pyargs")) and option not in options:
            options.append(option)
    if options == list(parts.options) and targets == _outermost(parts.targets):
        return command
    return _joined(command, _Parts(tuple(options), tuple(targets)))


def _outermost(targets: Iterable[str]) -> list[str]:
    """Return the targets that are not within another, which would have their tests run twice."""
    unique = list(dict.fromkeys(posixpath.normpath(target) for target in targets))
    if "." in unique:
        return ["."]
    prefixes = tuple(target + separator for target in unique for separator in ("/", "::", "."))
    return [target for target in unique if not target.removesuffix(".py").startswith(prefixes)]


def _default_paths(command: TestCommand, tree: Tree) -> list[str]:
    """Return pytest's `testpaths`, if this command would use them."""
    if command.runner != "pytest" or command.folder:
        return []
    settings = table(read_toml(tree, "pyproject.toml"), "tool", "pytest")
    sections = [
        table(read_toml(tree, "pytest.toml"), "pytest"),
        read_ini(tree, "pytest.ini").get("pytest", {}),
        table(settings, "ini_options") or settings,
        read_ini(tree, "tox.ini").get("pytest", {}),
        read_ini(tree, "setup.cfg").get("tool:pytest", {}),
    ]
    paths = next(filter(None, sections), {}).get("testpaths")
    return paths.split() if isinstance(paths, str) else strings(paths)
