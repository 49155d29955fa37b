"""Tells the tests' side of a tree from the source's, so that a change cannot set its own exam."""

import fnmatch
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pathspec import GitIgnoreSpec

from proofmill.sandbox.project.files import ini, table, toml
from proofmill.sandbox.tree import Tree, folders_of

_OWN_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
_SHARED_FILES = ("pyproject.toml", "tox.ini", "setup.cfg")
_MODULES = ("test_*.py", "*_test.py", "tests.py")
_ALWAYS = re.compile(r"tests|test[-_]?data|__snapshots__")
_LIKELY = re.compile(r"(.*[-_])?((unit)?tests?|testing|testsuite|specs?|e2e)([-_].*)?")
_AT_TOP = ("test", "testing", "fixtures", "golden", "snapshots")


@dataclass(frozen=True)
class Configuration:
    path: str
    values: dict[str, Any]

    def words(self, key: str) -> list[str]:
        value = table(self.values, "ini_options").get(key) or self.values.get(key) or []
        return [str(word) for word in value] if isinstance(value, list) else str(value).split()


def find_configuration(tree: Tree) -> Configuration | None:
    for path in (*_OWN_FILES, *_SHARED_FILES):
        if path.endswith(".toml"):
            keys = ("pytest",) if path in _OWN_FILES else ("tool", "pytest")
            values = table(toml(tree, path), *keys)
        else:
            values = ini(tree, path).get("tool:pytest" if path == "setup.cfg" else "pytest", {})
        if values or (path in _OWN_FILES and path in tree):
            return Configuration(path, values)
    return None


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
        named = self._settings.words("python_files") if self._settings else []
        # A pattern that takes in every module says nothing about which are tests.
        patterns = [*_MODULES, *(p for p in named if posixpath.basename(p).strip("*") != ".py")]
        self._module = re.compile("|".join(fnmatch.translate(f"*/{p}") for p in patterns))
        self._holds_tests = {
            folder for path in {*base, *tree} if self.is_module(path) for folder in folders_of(path)
        }

    def is_module(self, path: str) -> bool:
        name = posixpath.basename(path)
        return name not in ("conftest.py", "__init__.py") and bool(self._module.match(f"/{name}"))

    def is_test_file(self, path: str) -> bool:
        """A test module, a fixture, a helper or test data."""
        return (
            self.is_module(path)
            or posixpath.basename(path) == "conftest.py"
            or any(map(self._is_test_folder, folders_of(path)))
            or self._extra.match_file(path)
        )

    def _is_test_folder(self, folder: str) -> bool:
        name = posixpath.basename(folder).lower()
        if _ALWAYS.fullmatch(name) or folder in _AT_TOP:
            return True
        return bool(_LIKELY.fullmatch(name)) and folder in self._holds_tests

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
        name = re.escape(posixpath.basename(path).removesuffix(".py"))
        return path in self.base and bool(re.search(rf"\b{name}\b", self._imports))

    @cached_property
    def _imports(self) -> str:
        texts = (self.tree.text(p) for p in self.tree if p.endswith(".py") and self.is_test_file(p))
        return "\n".join(line for text in texts for line in re.findall(r".*\bimport\b.*", text))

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
        if self._settings is None or not self.settings_changed:
            return Paper.of(tree)
        # A shared file also tells how to build the change, so the base's goes beside it.
        path = self._settings.path
        place = path if path in _OWN_FILES else f".base.{path}"
        return Paper(tree.overlay({place: self.base.text(path)}), place)
