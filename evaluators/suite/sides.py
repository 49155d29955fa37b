"""Tells the tests' side of a tree from the source's, so that a change cannot set its own exam."""

import fnmatch
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from packaging.utils import canonicalize_name
from pathspec import GitIgnoreSpec

from proofmill.evaluators.suite.configuration import (
    DEFAULT_PATTERNS,
    OWN_FILES,
    PACKAGING_FILES,
    PLAIN_NAMES,
    find_configuration,
    plugin_declaration,
    plugin_files,
)
from proofmill.sandbox.tree import Tree, folders_of

_MODULES = (*DEFAULT_PATTERNS, *PLAIN_NAMES)
_ALWAYS = re.compile(r"tests|test[-_]?data|__snapshots__")
_LIKELY = re.compile(r"(.*[-_])?((unit)?tests?|testing|testsuite|specs?|e2e)([-_].*)?")
_AT_TOP = ("test", "testing", "fixtures", "golden", "snapshots")
_HELPERS = re.compile(r"test(s|ing)?[-_]?(kit|lib|utils?|helpers?|support|fixtures|common)")
_DEFINES_TESTS = re.compile(r"\bdef test|\bclass Test|TestCase")
_IMPORT = re.compile(r"(?m)^[ \t]*(?:from [\w.]+ )?import\b(?: *\([^)]*|.*)")


def _imported_names(tree: Tree, paths: Iterable[str]) -> set[str]:
    lines = (line for p in paths if p.endswith(".py") for line in _IMPORT.findall(tree.text(p)))
    return {name for line in lines for name in re.findall(r"\w+", line)}


def _module_name(path: str) -> str:
    return posixpath.basename(path).removesuffix(".py")


def _folders_given_to(module: str) -> Iterator[str]:
    """Not those above a `tests` folder or file: beside `ab_testing/tests/` lies source."""
    if posixpath.basename(module) not in PLAIN_NAMES:
        for folder in folders_of(module):
            yield folder
            if posixpath.basename(folder) in ("test", "tests"):
                return


@dataclass(frozen=True)
class Paper:
    """A tree to run pytest in, and the settings file to run it with."""

    tree: Tree
    settings_file: str | None

    @staticmethod
    def of(tree: Tree) -> "Paper":
        found = find_configuration(tree)
        return Paper(tree, found.path if found else None)

    def overlay(self, files: dict[str, str]) -> "Paper":
        return Paper(self.tree.overlay(files), self.settings_file)


class Sides:
    def __init__(self, base: Tree, tree: Tree, extra_globs: Sequence[str]) -> None:
        self.base = base
        self.tree = tree
        self._extra = GitIgnoreSpec.from_lines(extra_globs)
        self._settings = find_configuration(base)
        self._source_imports: dict[bool, set[str]] = {}
        named = self._settings.words("python_files") if self._settings else []
        # A pattern that takes in every module says nothing about which are tests.
        patterns = [*_MODULES, *(p for p in named if posixpath.basename(p).strip("*") != ".py")]
        self._module = re.compile("|".join(fnmatch.translate(f"*/{p}") for p in patterns))
        modules = filter(self.is_module, {*base, *tree})
        self._holds_tests = {folder for path in modules for folder in _folders_given_to(path)}

    def is_module(self, path: str) -> bool:
        name = posixpath.basename(path)
        return name not in ("conftest.py", "__init__.py") and bool(self._module.match(f"/{name}"))

    def is_test_file(self, path: str) -> bool:
        """A test module, a fixture, a helper or test data."""
        return self._is_placed_with_tests(path) or (
            self.is_module(path) and not self._is_only_named_like_a_test(path)
        )

    def _is_placed_with_tests(self, path: str) -> bool:
        return (
            posixpath.basename(path) == "conftest.py"
            or any(map(self._is_test_folder, folders_of(path)))
            or self._is_helper(path.partition("/")[0].removesuffix(".py"))
            or path in self._plugins
            or self._extra.match_file(path)
        )

    def _is_only_named_like_a_test(self, path: str) -> bool:
        """Such as `ab_test.py`: it holds no test, and the source imports it."""
        if any(_DEFINES_TESTS.search(tree.text(path)) for tree in (self.base, self.tree)):
            return False
        # The change cannot turn one of the base's test files into source by importing it.
        in_base = path in self.base
        if in_base not in self._source_imports:
            tree = self.base if in_base else self.tree
            source = (p for p in tree if not (self.is_module(p) or self._is_placed_with_tests(p)))
            self._source_imports[in_base] = _imported_names(tree, source)
        return _module_name(path) in self._source_imports[in_base]

    def _is_helper(self, top: str) -> bool:
        """A name such as `test_utils` at the top, unless it is the project's own."""
        return bool(_HELPERS.fullmatch(top)) and canonicalize_name(top) not in self._own_names

    @cached_property
    def _own_names(self) -> set[str]:
        text = "\n".join(map(self.base.text, PACKAGING_FILES))
        return set(map(canonicalize_name, re.findall(r"\bname\s*=\s*['\"]?([\w.-]+)", text)))

    @cached_property
    def _plugins(self) -> set[str]:
        if plugin_declaration(self.base):
            return set()  # Here a plugin is the thing under test.
        return plugin_files(self.base) | (plugin_files(self.tree) - set(self.base))

    def _is_test_folder(self, folder: str) -> bool:
        name = posixpath.basename(folder).lower()
        if _ALWAYS.fullmatch(name) or folder in _AT_TOP:
            return True
        is_likely = bool(_LIKELY.fullmatch(name)) and folder in self._holds_tests
        return is_likely and canonicalize_name(name) not in self._own_names

    @cached_property
    def changed(self) -> list[str]:
        return [path for path in self.base.differences(self.tree) if self.is_test_file(path)]

    @cached_property
    def settings_changed(self) -> bool:
        return self._settings != find_configuration(self.tree)

    @cached_property
    def shared_changes(self) -> list[str]:
        """Changed files that can bear on tests in other files."""
        shared = [
            path for path in self.changed if not self.is_module(path) or self._is_imported(path)
        ]
        if self.settings_changed:
            found = (self._settings, find_configuration(self.tree))
            shared += {configuration.path for configuration in found if configuration}
        return shared

    def _is_imported(self, path: str) -> bool:
        return path in self.base and _module_name(path) in self._imports

    @cached_property
    def _imports(self) -> set[str]:
        return _imported_names(self.tree, self.tree)

    @cached_property
    def base_has_tests(self) -> bool:
        return self._settings is not None or any(map(self.is_test_file, self.base))

    @property
    def own(self) -> Paper:
        return Paper.of(self.tree)

    @cached_property
    def exam(self) -> Paper:
        """The changed source under the base's tests, fixtures and settings."""
        tree = self.tree.overlay({path: self.base.get(path) for path in self.changed})
        # Where the base has no settings the change's apply, and they may ask for a new plugin.
        tree = tree.overlay(dict.fromkeys(self._plugins - set(self.base), ""))
        if self._settings is None or not self.settings_changed:
            return Paper.of(tree)
        # A shared file also tells how to build the change, so the base's goes beside it.
        path = self._settings.path
        place = path if path in OWN_FILES else f".base.{path}"
        return Paper(tree.overlay({place: self.base.text(path)}), place)
