"""Tells the tests' side of a tree from the source's, so that a change cannot set its own exam."""

import fnmatch
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from packaging.utils import canonicalize_name
from pathspec import GitIgnoreSpec

from proofmill.evaluators.pytest_config import (
    DEFAULT_PATTERNS,
    PLAIN_NAMES,
    find_roots,
    oddly_named_modules,
    owner,
    plugin_declaration,
    plugin_files,
)
from proofmill.evaluators.suite.paper import PytestTarget, under_base_settings
from proofmill.sandbox.git.project_folders import (
    PACKAGING_FILES,
    package_folders,
    workspace_members,
)
from proofmill.sandbox.git.tree import Tree, folders_of
from proofmill.tasks.settings.model import Settings

_MODULES = (*DEFAULT_PATTERNS, *PLAIN_NAMES)
_ALWAYS = re.compile(r"tests|test[-_]?data|__snapshots__")
_LIKELY = re.compile(r"(.*[-_])?((unit)?tests?|testing|testsuite|specs?|e2e)([-_].*)?")
_AT_TOP = ("test", "testing", "fixtures", "golden", "snapshots")
_HELPERS = re.compile(r"test(s|ing)?[-_]?(kit|lib|utils?|helpers?|support|fixtures|common)")
_DEFINES_TESTS = re.compile(r"\bdef test|\bclass Test|TestCase")
_IMPORT = re.compile(r"(?m)^[ \t]*(?:from [\w.]+ )?import\b(?: *\([^)]*|.*)")


def _names_in_imports(text: str) -> tuple[str, ...]:
    return tuple({name for line in _IMPORT.findall(text) for name in re.findall(r"\w+", line)})


def _imported_names(tree: Tree, paths: Iterable[str]) -> set[str]:
    return {name for p in paths if p.endswith(".py") for name in tree.derive(p, _names_in_imports)}


def _module_name(path: str) -> str:
    return posixpath.basename(path).removesuffix(".py")


def _folders_given_to(module: str) -> Iterator[str]:
    """Not those above a `tests` folder or file: beside `ab_testing/tests/` lies source."""
    if posixpath.basename(module) not in PLAIN_NAMES:
        for folder in folders_of(module):
            yield folder
            if posixpath.basename(folder) in ("test", "tests"):
                return


class TestFileClassifier:
    def __init__(
        self, base: Tree, tree: Tree, extra_globs: Sequence[str], root_globs: Sequence[str] = ()
    ) -> None:
        self.base = base
        self.tree = tree
        self._extra = GitIgnoreSpec.from_lines(extra_globs)
        self._old, self._new = find_roots(base, root_globs), find_roots(tree, root_globs)
        # The change cannot move a file to the tests' side by making its folder a project.
        self._projects = {*workspace_members(base), *(root.folder for root in self._old)}
        self._source_imports: dict[bool, set[str]] = {}
        self._odd_modules = {*oddly_named_modules(base), *oddly_named_modules(tree) - base.keys()}
        settings = [root.configuration for root in self._old if root.configuration]
        named = [pattern for found in settings for pattern in found.words("python_files")]
        # A pattern that takes in every module says nothing about which are tests.
        patterns = [*_MODULES, *(p for p in named if posixpath.basename(p).strip("*") != ".py")]
        self._module = re.compile("|".join(fnmatch.translate(f"*/{p}") for p in patterns))
        modules = filter(self.is_test_module, {*base, *tree})
        self._holds_tests = {folder for path in modules for folder in _folders_given_to(path)}

    def is_test_module(self, path: str) -> bool:
        name = path.rpartition("/")[2]
        is_named = bool(self._module.match(f"/{name}")) or path in self._odd_modules
        return is_named and name not in ("conftest.py", "__init__.py")

    def is_test_file(self, path: str) -> bool:
        """A test module, a fixture, a helper or test data."""
        return self._is_placed_with_tests(path) or (
            self.is_test_module(path) and not self._is_only_named_like_a_test(path)
        )

    def _is_placed_with_tests(self, path: str) -> bool:
        return (
            posixpath.basename(path) == "conftest.py"
            or any(map(self._is_test_folder, folders_of(path)))
            or self._is_helper(self._in_its_project(path).partition("/")[0].removesuffix(".py"))
            or path in self._plugins
            or self._extra.match_file(path)
        )

    def _project_of(self, path: str) -> str:
        return next((folder for folder in folders_of(path) if folder in self._projects), "")

    def _in_its_project(self, path: str) -> str:
        return path.removeprefix(f"{self._project_of(path)}/")

    def _is_only_named_like_a_test(self, path: str) -> bool:
        """Such as `ab_test.py`: it holds no test, and the source imports it."""
        if any(_DEFINES_TESTS.search(tree.text(path)) for tree in (self.base, self.tree)):
            return False
        # The change cannot turn one of the base's test files into source by importing it.
        in_base = path in self.base
        if in_base not in self._source_imports:
            tree = self.base if in_base else self.tree
            source = (
                p for p in tree if not (self.is_test_module(p) or self._is_placed_with_tests(p))
            )
            self._source_imports[in_base] = _imported_names(tree, source)
        return _module_name(path) in self._source_imports[in_base]

    def _is_helper(self, top: str) -> bool:
        """A name such as `test_utils` at the top, unless it is the project's own."""
        return bool(_HELPERS.fullmatch(top)) and canonicalize_name(top) not in self._own_names

    @cached_property
    def _own_names(self) -> set[str]:
        files = (posixpath.join(at, name) for at in self._projects for name in PACKAGING_FILES)
        text = "\n".join(map(self.base.text, files))
        return set(map(canonicalize_name, re.findall(r"\bname\s*=\s*['\"]?([\w.-]+)", text)))

    @cached_property
    def _plugins(self) -> set[str]:
        old = plugin_files(self.base, self._projects)
        new = plugin_files(self.tree, {*package_folders(self.tree), *(r.folder for r in self._new)})
        found = old | (new - set(self.base))
        # In a project that is a plugin, a plugin is the thing under test.
        return {path for path in found if not self.is_in_pytest_plugin(path)}

    def is_in_pytest_plugin(self, path: str) -> bool:
        return plugin_declaration(self.base, self._project_of(path)) is not None

    def _is_test_folder(self, folder: str) -> bool:
        name = posixpath.basename(folder).lower()
        if _ALWAYS.fullmatch(name) or self._in_its_project(folder) in _AT_TOP:
            return True
        is_likely = bool(_LIKELY.fullmatch(name)) and folder in self._holds_tests
        return is_likely and canonicalize_name(name) not in self._own_names

    @cached_property
    def changed(self) -> list[str]:
        return [path for path in self.base.differences(self.tree) if self.is_test_file(path)]

    @cached_property
    def _changed_settings(self) -> list[str]:
        """The files, old and new, wherever other settings now govern a folder of the base."""
        known = self.base.folders
        paths = {root.path for root in (*self._old, *self._new)} & known
        pairs = [[owner(roots, p).configuration for roots in (self._old, self._new)] for p in paths]
        return sorted(
            {found.path for old, new in pairs if old != new for found in (old, new) if found}
        )

    @property
    def settings_changed(self) -> bool:
        return bool(self._changed_settings)

    @cached_property
    def shared_changes(self) -> list[str]:
        """Changed files that can bear on tests in other files."""
        shared = [
            path
            for path in self.changed
            if not self.is_test_module(path) or self._is_imported(path)
        ]
        return shared + self._changed_settings

    def _is_imported(self, path: str) -> bool:
        return path in self.base and _module_name(path) in self._imports

    @cached_property
    def _imports(self) -> set[str]:
        return _imported_names(self.tree, self.tree)

    @cached_property
    def base_has_tests(self) -> bool:
        has_settings = any(root.configuration for root in self._old)
        return has_settings or any(map(self.is_test_file, self.base))

    @property
    def old(self) -> PytestTarget:
        return PytestTarget.of(self.base, self._old)

    @cached_property
    def own(self) -> PytestTarget:
        return PytestTarget.of(self.tree, self._new)

    @cached_property
    def exam(self) -> PytestTarget:
        """The changed source under the base's tests, fixtures and settings."""
        tree = self.tree.overlay({path: self.base.get(path) for path in self.changed})
        # Where the base has no settings the change's apply, and they may ask for a new plugin.
        tree = tree.overlay(dict.fromkeys(self._plugins - set(self.base), ""))
        return under_base_settings(tree, self.base, self._old, self._new)


def classify_change(settings: Settings, base: Tree, tree: Tree) -> TestFileClassifier:
    """Return the classifier for the change from `base` to `tree`."""
    return TestFileClassifier(base, tree, settings.test_paths, settings.checks.pytest.roots)


def classify_tree(settings: Settings, tree: Tree) -> TestFileClassifier:
    """Return the classifier for one tree, with no change in view."""
    return classify_change(settings, tree, tree)


def test_file_predicate(settings: Settings, tree: Tree) -> Callable[[str], bool]:
    """Return `is_test_file` for one tree, for the layers that cannot import this module."""
    return classify_tree(settings, tree).is_test_file
