"""What a tree tells pytest: its settings, and the plugins of its own that it loads."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from proofmill.sandbox.env.python.detect_test_deps import manage_script
from proofmill.sandbox.git.project_folders import PACKAGING_FILES, match_folders, workspace_members
from proofmill.sandbox.git.toml_and_ini import read_ini, read_toml, table
from proofmill.sandbox.git.tree import Tree, folders_of

PYTEST_CONFIG_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
DEFAULT_PATTERNS = ("test_*.py", "*_test.py")
PLAIN_NAMES = ("tests.py", "test.py")
_HOLDS_TESTS = re.compile(r"TestCase\)|def test\w*\(self\b|def test\w*\(.*\n(.*\n){0,20}? +assert ")
_DJANGO_NAME = re.compile(r"test[^\W_]\w*\.py")
_SHARED_FILES = ("pyproject.toml", "tox.ini", "setup.cfg")
_PLUGIN_LIST = re.compile(r"(?m)^pytest_plugins\b[^=]*=\s*([\[(][^\])]*|.*)")


@dataclass(frozen=True)
class PytestConfig:
    path: str
    values: dict[str, Any]

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.path)

    def words(self, key: str) -> list[str]:
        value = table(self.values, "ini_options").get(key) or self.values.get(key) or []
        return [str(word) for word in value] if isinstance(value, list) else str(value).split()


def find_configuration(tree: Tree, folder: str = "") -> PytestConfig | None:
    for name in (*PYTEST_CONFIG_FILES, *_SHARED_FILES):
        path = posixpath.join(folder, name)
        if name.endswith(".toml"):
            keys = ("pytest",) if name in PYTEST_CONFIG_FILES else ("tool", "pytest")
            values = table(read_toml(tree, path), *keys)
        else:
            values = read_ini(tree, path).get(
                "tool:pytest" if name == "setup.cfg" else "pytest", {}
            )
        if values or (name in PYTEST_CONFIG_FILES and path in tree):
            return PytestConfig(path, values)
    return None


def oddly_named_modules(tree: Tree) -> list[str]:
    """Tests that pytest would not find: unittest's `tests.py`, and under Django any `test*.py`."""
    odd = tree.named(*PLAIN_NAMES)
    if manage_script(tree):
        odd += [p for p in tree if _DJANGO_NAME.fullmatch(posixpath.basename(p))]
    return [path for path in odd if _HOLDS_TESTS.search(tree.text(path))]


def collection_args(tree: Tree, found: PytestConfig | None) -> list[str]:
    if found and found.words("python_files"):
        return []
    names = set(map(posixpath.basename, oddly_named_modules(tree)))
    return ["-o", f"python_files={' '.join([*DEFAULT_PATTERNS, *sorted(names)])}"] if names else []


def plugin_declaration(tree: Tree, folder: str = "") -> str | None:
    """The file by which a project installs itself as a pytest plugin, if it does."""
    paths = (posixpath.join(folder, name) for name in PACKAGING_FILES)
    return next((path for path in paths if "pytest11" in tree.text(path)), None)


def plugin_files(tree: Tree, projects: Iterable[str]) -> set[str]:
    """The modules that `-p` or `pytest_plugins` load. They are conftests by another name."""
    modules, places = [], []
    for folder in projects:
        if found := find_configuration(tree, folder):
            modules += re.findall(r" -p ?([\w.]+)", " ".join(["", *found.words("addopts")]))
        places += [folder, posixpath.join(folder, "src")]
    for path in tree.named("conftest.py"):
        listed = " ".join(_PLUGIN_LIST.findall(tree.text(path)))
        modules += re.findall(r"['\"]([\w.]+)['\"]", listed)
    files = [f"{name.replace('.', '/')}.py" for name in modules]
    return {path for at in places for file in files if (path := posixpath.join(at, file)) in tree}


# The folders that each get a run of pytest to themselves, and the settings that govern them.


@dataclass(frozen=True)
class PytestRoot:
    path: str
    """The project's own folder is ""."""
    folder: str = ""
    """Where pytest starts: in a root that is a project itself, else at the top."""
    configuration: PytestConfig | None = None
    settings_file: str | None = None
    is_run: bool = True
    """False for a top that `roots` leaves out, where only a plan's items look."""


def holds(folder: str, path: str) -> bool:
    return not folder or path == folder or path.startswith(f"{folder}/")


def owner(roots: Sequence[PytestRoot], path: str) -> PytestRoot:
    """The innermost root that holds a file, folder or test."""
    return max((root for root in roots if holds(root.path, path)), key=lambda r: len(r.path))


def find_roots(tree: Tree, globs: Sequence[str]) -> tuple[PytestRoot, ...]:
    """The top comes first. Unless told otherwise, a uv workspace is tested member by member."""
    top = _root(tree, "")
    paths = match_folders(tree.folders, globs) if globs else []
    if not globs:
        paths = ["", *(() if top.configuration else workspace_members(tree))]
    others = [_root(tree, path) for path in paths if path]
    return (replace(top, is_run="" in paths), *others)


def _root(tree: Tree, path: str) -> PytestRoot:
    upwards = dict.fromkeys([path, *folders_of(path), ""])
    found = next(filter(None, (find_configuration(tree, folder) for folder in upwards)), None)
    own_files = (posixpath.join(path, name) for name in (*PACKAGING_FILES, "manage.py"))
    is_project = any(file in tree for file in own_files) or bool(found and found.folder == path)
    return PytestRoot(path, path if is_project else "", found, found.path if found else None)
