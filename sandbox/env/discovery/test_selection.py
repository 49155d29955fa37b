"""Measures how much of a suite test commands run, and joins those that each run a part."""

import posixpath
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence

from proofmill.sandbox.env.discovery.calls import split_options
from proofmill.sandbox.env.discovery.test_arguments import (
    NEEDED_TO_START,
    Arguments,
    Option,
    name_of,
)
from proofmill.sandbox.git.read_toml_and_ini import Table, read_ini, read_toml, strings, table
from proofmill.sandbox.git.tree import Tree, folders_of

_TEST_FILE = re.compile(r"(test_.*|.*_tests?|tests?)\.py")
_FINDS_MORE_TESTS = re.compile(r"--doctest-modules|--doctest-glob|--pyargs")
_RUNS_SLOW_TESTS = re.compile(r"--(run|with|include)?[-_]?slow([-_]tests)?")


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
        if _FINDS_MORE_TESTS.fullmatch(name_of(option)) or _RUNS_SLOW_TESTS.fullmatch(option[0])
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
        names = [{name_of(option) for option in part.options} for part in parts]
        shared = {*set.intersection(*names), *NEEDED_TO_START}
        options = [
            option
            for option in options
            if name_of(option) in shared and option not in best.filters - filters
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
        if any(name_of(option).startswith("--doctest-") for option in command.options)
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
    settings = table(read_toml(tree, "pyproject.toml"), "tool", "pytest")
    sections = [
        table(read_toml(tree, "pytest.toml"), "pytest"),
        read_ini(tree, "pytest.ini").get("pytest", {}),
        table(settings, "ini_options") or settings,
        read_ini(tree, "tox.ini").get("pytest", {}),
        read_ini(tree, "setup.cfg").get("tool:pytest", {}),
    ]
    return next(filter(None, sections), {})
