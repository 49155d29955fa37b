"""Measures how much of a suite test commands run, and joins those that each run a part."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from proofmill.sandbox.env.discovery.test_arguments import NEEDED_TO_START, Arguments, name_of
from proofmill.sandbox.git.read_toml_and_ini import read_ini, read_toml, strings, table
from proofmill.sandbox.git.tree import Tree, folders_of

_TEST_FILE = re.compile(r"(test_.*|.*_tests?|tests?)\.py")
_FINDS_MORE_TESTS = ("--doctest-modules", "--doctest-glob", "--pyargs")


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
        paths = {path for command in commands for path in self._paths(command)}
        are_paths = all(path in self._tree or path in self._tree.folders for path in paths)
        if not self._counts or not are_paths or "" in paths:
            return 1
        outermost = [path for path in paths if paths.isdisjoint(folders_of(path))]
        return sum(self._counts[path] for path in outermost) / self._counts[""]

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
    if not others:
        return best
    if any(command.is_discovery for command in commands):
        # It starts in one folder, so only a command that names none can cover the others.
        return None if any(best.selection) else best

    parts = [best, *others]
    defaults = _default_paths(best, tree)
    targets = _outermost(target for part in parts for target in part.targets or defaults)
    if not all(part.targets or defaults for part in parts):
        targets = []
    filters = frozenset.intersection(*(part.filters for part in parts))
    if filters == best.filters and targets == _outermost(best.targets or defaults):
        return best

    # An option that some part goes without, such as `-n auto`, may not suit that part.
    shared = set.intersection(*({name_of(option) for option in part.options} for part in parts))
    options = [
        option
        for option in best.options
        if name_of(option) in {*shared, *NEEDED_TO_START} and option not in best.filters - filters
    ]
    for option in (option for part in parts for option in part.options):
        finds_more = name_of(option) in _FINDS_MORE_TESTS and (targets or option in best.options)
        if finds_more and option not in options:
            options.append(option)
    return best.with_words(options, [] if targets == _outermost(defaults) else targets)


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
    if command.runner != ("", "pytest"):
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
