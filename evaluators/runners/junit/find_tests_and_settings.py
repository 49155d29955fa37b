"""Which files are a JUnit runner's tests and settings. A regression run has the base's."""

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from proofmill.evaluators.testfiles import TestFileClassifier, classify_change
from proofmill.sandbox.env.setup_and_build import paths_in_command
from proofmill.sandbox.git.parse_project_files import Table, table
from proofmill.sandbox.git.tree import Entry, Tree, folders_of
from proofmill.tasks.globs import compile_globs
from proofmill.tasks.settings.model import Settings

PACKAGE_FILE = "package.json"

_TEST_MODULE = re.compile(r"[._-](test|spec)\.[cm]?[jt]sx?$")
_SCRIPT_SUFFIXES = (".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx")
# What runners load without being asked to.
_AUTOLOADED = re.compile(r"(^|/)(__mocks__|__snapshots__)/|\.snap$")
_TEST_FOLDER = re.compile(r"(^|/)__(tests|fixtures)__/")
_KNOWN_CONFIG = re.compile(
    r"(vitest|vite|jest|babel)([.-][\w.-]+)?\.(config|workspace|projects|setup|preset)\.[\w.]+"
    r"|jest-preset\.\w+|setupTests\.\w+|\.babelrc.*|\.mocharc.*|\.npmrc|\.yarnrc.*"
)
_COVERAGE_FLOOR = re.compile(r"threshold|check-?coverage", re.IGNORECASE)
_PACKAGE_KEYS = ("jest", "jest-junit", "vitest", "babel", "mocha")
_STRING = re.compile(r"""["'`]([^"'`\s]{1,300})["'`]""")
_SETUP_OPTION = re.compile(
    r"""\b(?:setupFiles\w*|globalSetup|globalTeardown|testEnvironment|testRunner|runner|reporters"""
    r"""|testResultsProcessor|snapshotSerializers|snapshotResolver|testSequencer|resolver)"""
    r"""["']?\s*:\s*(\[[^\]]{0,2000}|[^\n]{0,300})"""
)
# Settings and scripts may name the project's source too, and the base's version must not run.
_CONFIG_NAME = re.compile(r"\b(vitest|vite|jest|babel)\b")
_SOURCE_FOLDER = re.compile(r"(^|/)(src|lib|app|bin)/")
_RUN_SCRIPT = re.compile(
    r"\b(?:node|tsx|sh|bash|python3?)\s+(?:-\S+\s+){0,9}([\w./-]+)|(?:^|[;&|])\s*(\./[\w./-]+)"
)
_MAX_FILE_BYTES = 2**20


class RunnerFiles(TestFileClassifier):
    """Tells one runner's test files and settings from everything else, in both trees."""

    def __init__(self, settings: Settings, name: str, base: Tree, tree: Tree) -> None:
        super().__init__(base, tree, settings.test_paths)
        runners = settings.checks.test_runners
        options = runners[name]
        self._command = " ".join([options.run, *options.args])
        self._tests = compile_globs(options.tests)
        self._other_tests = [compile_globs(each.tests) for each in runners.values()]
        self._config = compile_globs(glob.removeprefix("./") for glob in options.config)
        self._project_files = classify_change(settings, base, tree)

    def tests_in(self, tree: Tree) -> list[str]:
        """Return the files that the setting `tests` names."""
        return [path for path in tree if self._tests.match_file(path)]

    def is_test_file(self, path: str) -> bool:
        """Return True for a test, a snapshot, a mock, a helper or test data."""
        if posixpath.basename(path) == PACKAGE_FILE and posixpath.dirname(path) in self.packages:
            return False  # It also says what to install, which is for the change to decide.
        if self._tests.match_file(path):
            return True
        if path.endswith(".py") or not self._is_in_package(path):
            return False
        if any(tests.match_file(path) for tests in self._other_tests):
            return False
        if _AUTOLOADED.search(path) or _TEST_FOLDER.search(path):
            return True
        return self._project_files.is_test_file(path)

    def is_test_module(self, path: str) -> bool:
        """Return True if the file's name says that it holds tests."""
        return _TEST_MODULE.search(path) is not None and self._tests.match_file(path)

    def is_autoloaded(self, path: str) -> bool:
        """Return True if a runner would load a file at this path, though nothing names it."""
        if self._is_known_config(path):
            return True
        return _AUTOLOADED.search(path) is not None and self._is_in_package(path)

    def is_config_file(self, path: str) -> bool:
        """Return True for a file that is all settings, which `package.json` is not."""
        if posixpath.basename(path) == PACKAGE_FILE:
            return False
        return self._is_known_config(path) or self._config.match_file(path) or path in self._named

    @cached_property
    def packages(self) -> list[str]:
        """The folder of the nearest package.json above each of the tests, or else the top."""
        tests = self.tests_in(self.base)
        tree = self.base  # A change cannot narrow them by adding a package.
        if not tests:
            tests = self.tests_in(self.tree)
            tree = self.tree
        packages = set()
        for path in tests:
            above = [folder for folder in folders_of(path) if f"{folder}/{PACKAGE_FILE}" in tree]
            packages.add(next(iter(above), ""))
        return sorted(packages)

    @cached_property
    def changed_config_files(self) -> list[str]:
        return sorted(self.base_settings)

    @cached_property
    def shared_changes(self) -> list[str]:
        """The changed files that can affect the tests of other files."""
        shared = [path for path in self.changed if not self.is_test_module(path)]
        return list(dict.fromkeys([*shared, *self.changed_config_files]))

    @property
    def selection_may_have_changed(self) -> bool:
        return bool(self.changed_config_files)

    @cached_property
    def has_coverage_floor(self) -> bool:
        """True if the base's command or settings name a threshold of coverage."""
        paths = [*self.package_files, *filter(self.is_config_file, self.base)]
        texts = [self._command, *map(self.base.text, paths)]
        return any(_COVERAGE_FLOOR.search(text) for text in texts)

    @cached_property
    def base_settings(self) -> dict[str, Entry | str | None]:
        """What to put into the changed tree, so that the base's settings apply."""
        restored: dict[str, Entry | str | None] = {}
        for path in self.base.differences(self.tree):
            if self.is_config_file(path):
                restored[path] = self.base.get(path)
            elif path in self.package_files:
                package = self._with_base_keys(path)
                if package != read_package(self.tree, path):
                    restored[path] = json.dumps(package, indent=2)
        return restored

    @cached_property
    def package_files(self) -> list[str]:
        """The package.json files, of either tree, in which the runner may find settings."""
        paths = {*self.base.named(PACKAGE_FILE), *self.tree.named(PACKAGE_FILE)}
        return sorted(path for path in paths if self._is_beside_tests(path))

    def _with_base_keys(self, path: str) -> Table:
        """Return the change's package.json, with the base's test scripts and test settings."""
        old = read_package(self.base, path)
        package = _with_keys_of(read_package(self.tree, path), old, _PACKAGE_KEYS)
        old_scripts = table(old, "scripts")
        scripts = _with_keys_of(table(package, "scripts"), old_scripts, sorted(self._scripts))
        if scripts != table(package, "scripts"):
            package["scripts"] = scripts
        return package

    @cached_property
    def _scripts(self) -> dict[str, list[str]]:
        """The names of the scripts that the command may lead to, each with the base's lines."""
        defined: dict[str, list[str]] = {}
        for path in self.package_files:
            for name, line in table(read_package(self.base, path), "scripts").items():
                defined.setdefault(name, []).append(str(line))
        scripts: dict[str, list[str]] = {}
        lines = [self._command]
        while lines:
            for word in re.findall(r"[\w:.-]+", lines.pop()):
                if word == "t":  # As in `npm t`.
                    word = "test"
                for name in (f"pre{word}", word, f"post{word}"):
                    if word in defined and name not in scripts:
                        scripts[name] = defined.get(name, [])
                        lines += scripts[name]
        return scripts

    @cached_property
    def _named(self) -> set[str]:
        """The scripts and settings that the command and the base's settings lead to."""
        base = self.base
        lines = [self._command, *(line for lines in self._scripts.values() for line in lines)]
        words: set[str] = set()
        for line in lines:
            words.update(program or path for program, path in _RUN_SCRIPT.findall(line))
            words.update(re.findall(r"(?:--config|\s-c|--require|--import)[ =]+([\w./-]+)", line))
            words.update(word for word in paths_in_command(line) if _CONFIG_NAME.search(word))
        folders = {"", *map(posixpath.dirname, self.package_files)}
        files = {file for word in words for file in _resolve(base, folders, word)}
        named = {file for file in files if not _SOURCE_FOLDER.search(file)}

        pending = [*named, *self.package_files]
        pending += [p for p in base if self._is_known_config(p) or self._config.match_file(p)]
        while pending:
            for file in _settings_named_by(base, pending.pop()):
                if file not in named:
                    named.add(file)
                    pending.append(file)
        return named

    def _is_known_config(self, path: str) -> bool:
        name = posixpath.basename(path)
        return _KNOWN_CONFIG.fullmatch(name) is not None and self._is_beside_tests(path)

    def _is_in_package(self, path: str) -> bool:
        return not {"", *folders_of(path)}.isdisjoint(self.packages)

    def _is_beside_tests(self, path: str) -> bool:
        """Return True if the file's folder holds one of the tests, at any depth."""
        return posixpath.dirname(path) in self._folders_above_tests

    @cached_property
    def _folders_above_tests(self) -> frozenset[str]:
        old = self.base.select(self.tests_in(self.base))
        return old.folders | self.tree.select(self.tests_in(self.tree)).folders


def read_package(tree: Tree, path: str) -> Table:
    """Return what a package.json holds, or nothing if it cannot be parsed."""
    try:
        return table(json.loads(tree.text(path)))
    except (ValueError, RecursionError):
        return {}


def _with_keys_of(target: Table, source: Table, keys: Sequence[str]) -> dict[str, Any]:
    """Return `target` with these keys as `source` has them, or lacks them."""
    kept = {key: value for key, value in target.items() if key not in keys}
    return kept | {key: source[key] for key in keys if key in source}


def _settings_named_by(tree: Tree, path: str) -> Iterator[str]:
    """Yield the set-up files that a file of settings names, and the settings that it extends."""
    text = tree.text(path)[:_MAX_FILE_BYTES]
    if posixpath.basename(path) == PACKAGE_FILE:
        text = json.dumps(_with_keys_of({}, read_package(tree, path), _PACKAGE_KEYS), indent=0)
    folder = {posixpath.dirname(path)}
    for value in _SETUP_OPTION.findall(text):
        for word in _STRING.findall(value):
            yield from _resolve(tree, folder, word)
    for word in filter(_CONFIG_NAME.search, _STRING.findall(text)):
        for file in _resolve(tree, folder, word):
            if not _SOURCE_FOLDER.search(file):
                yield file


def _resolve(tree: Tree, folders: set[str], word: str) -> Iterator[str]:
    """Yield the files that a path may mean from these folders, as Node reads an import."""
    for folder in folders:
        stem = posixpath.normpath(posixpath.join(folder, word.removeprefix("<rootDir>/")))
        for suffix in ("", *_SCRIPT_SUFFIXES, ".json", "/index.js", "/index.ts"):
            if stem + suffix in tree:
                yield stem + suffix
