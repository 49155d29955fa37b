"""What a tree tells pytest: its settings, and the plugins of its own that it loads."""

import posixpath
import re
from dataclasses import dataclass
from typing import Any

from proofmill.sandbox.project.files import ini, table, toml
from proofmill.sandbox.tree import Tree

OWN_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
PACKAGING_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
DEFAULT_PATTERNS = ("test_*.py", "*_test.py")
PLAIN_NAMES = ("tests.py", "test.py")
_HOLDS_TESTS = re.compile(r"TestCase\)|def test\w*\(.*\n(.*\n){0,20}? +assert ")
_SHARED_FILES = ("pyproject.toml", "tox.ini", "setup.cfg")
_PLUGIN_LIST = re.compile(r"(?m)^pytest_plugins\b[^=]*=\s*([\[(][^\])]*|.*)")


@dataclass(frozen=True)
class Configuration:
    path: str
    values: dict[str, Any]

    def words(self, key: str) -> list[str]:
        value = table(self.values, "ini_options").get(key) or self.values.get(key) or []
        return [str(word) for word in value] if isinstance(value, list) else str(value).split()


def find_configuration(tree: Tree) -> Configuration | None:
    for path in (*OWN_FILES, *_SHARED_FILES):
        if path.endswith(".toml"):
            keys = ("pytest",) if path in OWN_FILES else ("tool", "pytest")
            values = table(toml(tree, path), *keys)
        else:
            values = ini(tree, path).get("tool:pytest" if path == "setup.cfg" else "pytest", {})
        if values or (path in OWN_FILES and path in tree):
            return Configuration(path, values)
    return None


def collection_args(tree: Tree) -> list[str]:
    """Django and unittest keep tests in `tests.py`, where pytest does not look by itself."""
    found = find_configuration(tree)
    if found and found.words("python_files"):
        return []
    plain = (path for path in tree if posixpath.basename(path) in PLAIN_NAMES)
    names = {posixpath.basename(path) for path in plain if _HOLDS_TESTS.search(tree.text(path))}
    return ["-o", f"python_files={' '.join([*DEFAULT_PATTERNS, *sorted(names)])}"] if names else []


def plugin_declaration(tree: Tree) -> str | None:
    """The file by which the project installs itself as a pytest plugin, if it does."""
    return next((path for path in PACKAGING_FILES if "pytest11" in tree.text(path)), None)


def plugin_files(tree: Tree) -> set[str]:
    """The modules that `-p` or `pytest_plugins` load. They are conftests by another name."""
    found = find_configuration(tree)
    modules = re.findall(r" -p ?([\w.]+)", " ".join(["", *found.words("addopts")])) if found else []
    for path in tree:
        if posixpath.basename(path) == "conftest.py":
            listed = " ".join(_PLUGIN_LIST.findall(tree.text(path)))
            modules += re.findall(r"['\"]([\w.]+)['\"]", listed)
    paths = (f"{root}{name.replace('.', '/')}.py" for name in modules for root in ("", "src/"))
    return {path for path in paths if path in tree}
