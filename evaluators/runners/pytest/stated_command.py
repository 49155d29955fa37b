"""The project's own pytest command, as far as proofmill's settings leave it to decide."""

import fnmatch
import posixpath
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from proofmill.evaluators.pytest_config import (
    PytestRoot,
    find_module_files,
    find_nearest_config,
    read_config,
    root_of,
)
from proofmill.evaluators.runners.results import file_of
from proofmill.sandbox.env.discovery.model import TestCommand
from proofmill.sandbox.env.discovery.test_arguments import SHARD_OPTIONS
from proofmill.sandbox.env.environments import Environment
from proofmill.sandbox.git.tree import Tree, is_within
from proofmill.tasks.settings.model import Settings

# Options that only write reports, or pick tests by history or by shard. Their plugins may not even
# be installed here.
_DROPPED_WITH_VALUE = (
    *("--junitxml", "--junit-xml", "--html", "--report-log", "--alluredir", "--pastebin"),
    *("--json-report-file", "--md-report-output", "--ctrf", "--log-file", "--cov-report"),
    *SHARD_OPTIONS,
    *("--lfnf", "--last-failed-no-failures", "--testmon-env", "--basetemp", "--rootdir"),
)
_DROPPED_FLAGS = (
    *("--lf", "--last-failed", "--ff", "--failed-first", "--nf", "--new-first", "--picked"),
    *("--sw", "--stepwise", "--sw-skip", "--stepwise-skip", "--cache-clear", "--store-durations"),
    *("--testmon", "--testmon-noselect", "--testmon-nocollect", "--testmon-forceselect"),
    *("--self-contained-html", "--json-report", "--md-report", "--github-report", "--instafail"),
)
_CONFIG_OPTIONS = ("-c", "--config-file")
# Options whose values may be named like a file of the project.
_OTHERS_WITH_VALUE = (
    *("-k", "-m", "-p", "-o", "-W", "-n", "--numprocesses", "--maxprocesses", "--dist", "--ds"),
    *("--ignore", "--ignore-glob", "--deselect", "--confcutdir", "--doctest-glob"),
    *("--cov", "--cov-config", "--cov-fail-under", "--cov-context", "--hypothesis-profile"),
)
_WITH_VALUE = frozenset((*_DROPPED_WITH_VALUE, *_CONFIG_OPTIONS, *_OTHERS_WITH_VALUE))
_COLLECTED_SUFFIXES = (".py", ".md", ".rst", ".txt", ".ipynb")
_FILTERS = ("-k", "-m", "--deselect")
_XDIST_OPTIONS = ("-n", "--numprocesses", "--maxprocesses", "--dist")


@dataclass(frozen=True)
class Argument:
    """An option with its value, or a word that stands alone."""

    words: tuple[str, ...]
    option: str = ""
    value: str = ""
    path: str | None = None
    """What it tells pytest to collect, from the top of the project, if it does."""


def read_arguments(words: Sequence[str], tree: Tree, folder: str) -> list[Argument]:
    """Group the words of a command that runs in a folder, and find the paths among them."""
    arguments = []
    rest = list(reversed(words))
    while rest:
        word = rest.pop()
        if word in _WITH_VALUE and rest and not rest[-1].startswith("-"):
            value = rest.pop()
            arguments.append(Argument((word, value), word, value))
        elif word.startswith("--"):
            option, _, value = word.partition("=")
            arguments.append(Argument((word,), option, value))
        elif word.startswith("-"):
            arguments.append(Argument((word,), word[:2], word[2:].removeprefix("=")))
        else:
            arguments.append(Argument((word,), path=_collected_path(tree, folder, word)))
    return arguments


def _collected_path(tree: Tree, folder: str, word: str) -> str | None:
    path = join_path(folder, file_of(word))
    if word and (path in tree.folders or (path in tree and path.endswith(_COLLECTED_SUFFIXES))):
        return path
    return None


def join_path(folder: str, path: str) -> str:
    """Return a path from the top of the project. The top itself is ""."""
    joined = posixpath.normpath(posixpath.join(folder, path))
    if joined == ".":
        return ""
    return joined


@dataclass(frozen=True)
class StatedCommand:
    """What decides how pytest runs. Two are equal if they run the same tests in the same way."""

    arguments: tuple[Argument, ...] = ()
    folder: str = ""
    variables: Mapping[str, str] = field(default_factory=dict)
    python_options: tuple[str, ...] = ()
    config_file: str | None = None
    """The file that `-c` names, from the top of the project."""
    coverage: TestCommand | None = None
    """Holds the `coverage run` and `coverage report`, if they make a gate."""
    is_whole_command: bool = False
    """False if only variables and Python's options were taken from it."""
    source_command: TestCommand | None = field(default=None, compare=False)

    @property
    def paths(self) -> list[str]:
        return [each.path for each in self.arguments if each.path is not None]

    @property
    def filters(self) -> list[str]:
        """The arguments that pick some tests of a file and leave out others."""
        filters = []
        for each in self._all_arguments:
            if each.option in _FILTERS or (each.path is not None and "::" in each.words[0]):
                filters.append(shlex.join(each.words))
        return filters

    @property
    def _all_arguments(self) -> list[Argument]:
        """Those in `PYTEST_ADDOPTS`, and then the command's own."""
        text = self.variables.get("PYTEST_ADDOPTS", "")
        try:
            words = shlex.split(text)
        except ValueError:
            words = text.split()
        return [*read_arguments(words, Tree(), self.folder), *self.arguments]

    def values_of(self, option: str) -> list[str]:
        return [each.value for each in self._all_arguments if each.option == option]

    def loaded_files(self, tree: Tree) -> set[str]:
        """Return the tree's plugins and files of arguments that the command names."""
        modules = self.values_of("-p")
        modules += self.variables.get("PYTEST_PLUGINS", "").replace(",", " ").split()
        import_path = ["", "src", *self.variables.get("PYTHONPATH", "").split(":")]
        files = find_module_files(tree, modules, [join_path(self.folder, p) for p in import_path])
        for each in self._all_arguments:
            if each.words[0].startswith("@"):
                files.add(join_path(self.folder, each.words[0][1:]))
        return files

    def without_paths(self) -> "StatedCommand":
        return replace(self, arguments=tuple(each for each in self.arguments if each.path is None))

    def without_filters(self) -> "StatedCommand":
        kept = tuple(each for each in self.arguments if each.option not in _FILTERS)
        return replace(self, arguments=kept)

    def without_missing_paths(self, tree: Tree) -> "StatedCommand":
        """Return the command for a later tree. pytest would refuse a path that is gone."""
        kept = []
        for each in self.arguments:
            if each.path is None or each.path in tree or each.path in tree.folders:
                kept.append(each)
        return replace(self, arguments=tuple(kept))

    def words(self, installed: Collection[str] | None = None) -> list[str]:
        """Return the arguments, without those of pytest-cov or pytest-xdist if that is missing."""
        words: list[str] = []
        for each in self.arguments:
            plugin = None
            if each.option.startswith(("--cov", "--no-cov")):
                plugin = "pytest-cov"
            elif each.option in _XDIST_OPTIONS:
                plugin = "pytest-xdist"
            if installed is None or plugin is None or plugin in installed:
                words += each.words
        return words

    def arrange(self, tree: Tree, roots: Sequence[PytestRoot]) -> Sequence[PytestRoot]:
        """Return the roots, with the working folder and the settings that this command gives."""
        if not self.is_whole_command:
            return roots
        if len(roots) > 1 and (self.folder or self.paths):
            return roots  # It is one of several commands of a workspace.
        if self.config_file is not None:
            config = read_config(tree, self.config_file)
        else:
            config = find_nearest_config(tree, posixpath.commonpath(self.paths or [self.folder]))
        root = PytestRoot("", self.folder)
        if config:
            root = replace(root, config=config, config_file=config.path)
        return [root]

    def for_root(self, root: PytestRoot, *, is_alone: bool) -> "StatedCommand":
        """Return as much of the command as applies to a root."""
        if is_alone or (self.folder and self.folder == root.path):
            return self
        if self.folder == root.working_folder:
            return StatedCommand(variables=self.variables, python_options=self.python_options)
        return PLAIN_COMMAND

    def leaves_out(self, path: str, roots: Sequence[PytestRoot]) -> bool:
        """Return True if the command's folder, paths or `--ignore` keep a file from running."""
        is_for_one_member = len(roots) > 1 and (self.folder or self.paths)
        if is_for_one_member and (not self.folder or root_of(roots, path).path != self.folder):
            return False
        if "--pyargs" not in (each.option for each in self.arguments):
            places = self.paths or [self.folder]
            if not any(is_within(path, place) for place in places):
                return True
        return path not in self.paths and any(self._ignores(path))

    def _ignores(self, path: str) -> Iterator[bool]:
        for value in self.values_of("--ignore"):
            yield is_within(path, join_path(self.folder, value))
        for value in self.values_of("--ignore-glob"):
            yield fnmatch.fnmatchcase(path, join_path(self.folder, value))


PLAIN_COMMAND = StatedCommand()
"""For a project that states nothing."""


def stated_command(tree: Tree, environment: Environment, settings: Settings) -> StatedCommand:
    """Return the command that a tree states, as read with its environment."""
    return read_command(tree, environment.statements.test_command, settings)


def read_command(tree: Tree, command: TestCommand | None, settings: Settings) -> StatedCommand:
    """Return what is obeyed of a command. `checks.pytest.roots` and paths in `args` win over it."""
    if command is None or command.folder not in tree.folders:
        return PLAIN_COMMAND
    if command.runner != "pytest":
        return StatedCommand(variables=dict(command.variables), source_command=command)
    stated = StatedCommand(
        variables=dict(command.variables),
        python_options=command.program[:-2],
        source_command=command,
    )
    own_arguments = read_arguments(settings.checks.pytest.args, tree, "")
    if settings.checks.pytest.roots or any(each.path is not None for each in own_arguments):
        if command.folder:
            return PLAIN_COMMAND  # Its variables may hold paths from that folder.
        return stated

    arguments = []
    config_file = None
    for each in read_arguments(command.args, tree, command.folder):
        if each.option in _CONFIG_OPTIONS:
            config_file = join_path(command.folder, each.value)
        elif each.option not in (*_DROPPED_WITH_VALUE, *_DROPPED_FLAGS):
            arguments.append(each)
    coverage = None
    if command.coverage_run is not None and command.coverage_report is not None:
        coverage = TestCommand(
            coverage_run=command.coverage_run, coverage_report=command.coverage_report
        )
    return replace(
        stated,
        arguments=tuple(arguments),
        folder=command.folder,
        config_file=config_file,
        coverage=coverage,
        is_whole_command=True,
    )
