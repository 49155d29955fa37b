"""Read from a tree how it configures pytest: its settings, its plugins and its test roots.

Nothing here runs project code. `testfiles` uses it to tell tests from source, and
`runners.pytest` to build pytest's command line.
"""

import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from proofmill.sandbox.env.python.django_settings import manage_script
from proofmill.sandbox.git.parse_project_files import (
    PYTEST_CONFIG_CANDIDATES,
    PYTEST_CONFIG_FILES,
    read_pytest_section,
    table,
)
from proofmill.sandbox.git.project_folders import PACKAGING_FILES, match_folders, workspace_members
from proofmill.sandbox.git.tree import Tree, folders_of, is_within

DEFAULT_PATTERNS = ("test_*.py", "*_test.py")
# unittest finds modules with these names. pytest has to be told.
UNITTEST_NAMES = ("tests.py", "test.py")
_DJANGO_NAME = re.compile(r"test[^\W_]\w*\.py")
_HOLDS_TESTS = re.compile(r"TestCase\)|def test\w*\(self\b|def test\w*\(.*\n(.*\n){0,20}? +assert ")
_TEST_CASE_NAME = re.compile(r"(test(?!ing\.).*|check_.*|.*_(tests?|spec|check))\.py")
_DERIVED_CLASS = re.compile(r"(?m)^class \w+\((?!(object)?\))")
_TEST_METHOD = re.compile(r"(?m)^(\t| {2,4})(async )?def test\w*\(self\b")
_PLUGIN_LIST = re.compile(r"(?m)^pytest_plugins\b[^=]*=\s*([\[(][^\])]*|.*)")


@dataclass(frozen=True)
class PytestConfig:
    """pytest's section of one configuration file."""

    path: str
    values: dict[str, Any]

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.path)

    def words(self, key: str) -> list[str]:
        """Return a setting as a list, whether it is written as a list or as one string."""
        value = table(self.values, "ini_options").get(key) or self.values.get(key) or []
        if isinstance(value, list):
            return [str(word) for word in value]
        return str(value).split()


def find_config(tree: Tree, folder: str = "") -> PytestConfig | None:
    """Return the configuration that pytest would choose among the files of one folder."""
    for name in PYTEST_CONFIG_CANDIDATES:
        path = posixpath.join(folder, name)
        values = read_pytest_section(tree, path)
        if values or (name in PYTEST_CONFIG_FILES and path in tree):
            return PytestConfig(path, values)
    return None


def read_config(tree: Tree, path: str) -> PytestConfig | None:
    """Return the configuration in the file that `-c` names, or None if there is no such file."""
    if path not in tree:
        return None
    return PytestConfig(path, read_pytest_section(tree, path))


def find_unittest_modules(tree: Tree) -> list[str]:
    """Return the test modules that pytest's default patterns miss.

    These are unittest's `tests.py`, and in a Django project any `test*.py`.
    """
    candidates = tree.named(*UNITTEST_NAMES)
    if manage_script(tree):
        candidates += [path for path in tree if _DJANGO_NAME.fullmatch(posixpath.basename(path))]
    return [path for path in candidates if _HOLDS_TESTS.search(tree.text(path))]


def find_test_case_modules(tree: Tree) -> list[str]:
    """Return the modules that appear to hold unittest's tests, under any usual name."""
    modules = []
    for path in tree:
        name = posixpath.basename(path)
        if not _TEST_CASE_NAME.fullmatch(name) or not tree.derive(path, _has_test_methods):
            continue
        # The base class may come from another module, but then the file's name has to be plain.
        if name.startswith(("test_", *UNITTEST_NAMES)) or "TestCase" in tree.text(path):
            modules.append(path)
    return modules


def _has_test_methods(source: str) -> bool:
    return bool(_DERIVED_CLASS.search(source) and _TEST_METHOD.search(source))


def plugin_declaration(tree: Tree, folder: str = "") -> str | None:
    """Return the file by which a project installs itself as a pytest plugin, if it does."""
    for name in PACKAGING_FILES:
        path = posixpath.join(folder, name)
        if "pytest11" in tree.text(path):
            return path
    return None


def find_plugin_files(tree: Tree, projects: Iterable[str]) -> set[str]:
    """Return the files that `-p` or `pytest_plugins` load. They can do all that a conftest can."""
    modules = []
    import_folders = []
    for folder in projects:
        config = find_config(tree, folder)
        if config:
            options = " " + " ".join(config.words("addopts"))
            modules += re.findall(r" -p ?([\w.]+)", options)
            for path in config.words("pythonpath"):
                import_folders.append(posixpath.join(folder, path))
        import_folders += [folder, posixpath.join(folder, "src")]
    for conftest in tree.named("conftest.py"):
        listed = " ".join(_PLUGIN_LIST.findall(tree.text(conftest)))
        modules += re.findall(r"['\"]([\w.]+)['\"]", listed)
    return find_module_files(tree, modules, import_folders)


def find_module_files(tree: Tree, modules: Sequence[str], folders: Iterable[str]) -> set[str]:
    """Return the files that importing these modules from these folders would run."""
    files: set[str] = set()
    for folder in folders:
        for module in modules:
            stem = posixpath.normpath(posixpath.join(folder, module.replace(".", "/")))
            files.update(path for path in (f"{stem}.py", f"{stem}/__init__.py") if path in tree)
    return files


@dataclass(frozen=True)
class PytestRoot:
    """A folder that gets a pytest process to itself."""

    path: str
    """The folder. The top of the project is ""."""
    working_folder: str = ""
    """Where pytest starts: in the root if that is a project itself, else at the top."""
    config: PytestConfig | None = None
    config_file: str | None = None
    """The file to give pytest. It differs from `config.path` if it is a copy of the base's."""
    is_selected: bool = True
    """False for a top that `checks.pytest.roots` leaves out. Only a plan's items run there."""


def find_roots(tree: Tree, globs: Sequence[str]) -> tuple[PytestRoot, ...]:
    """Return the roots that the globs name, always with the top first.

    With no globs, a uv workspace that has no pytest settings at its top gets a root for each
    member.
    """
    top = _make_root(tree, "")
    if globs:
        paths = match_folders(tree.folders, globs)
    elif top.config:
        paths = [""]
    else:
        paths = ["", *workspace_members(tree)]
    others = [_make_root(tree, path) for path in paths if path]
    return (replace(top, is_selected="" in paths), *others)


def _make_root(tree: Tree, path: str) -> PytestRoot:
    config = find_nearest_config(tree, path)
    root = PytestRoot(path)
    if config:
        root = PytestRoot(path, config=config, config_file=config.path)

    has_own_config = config is not None and config.folder == path
    project_files = [posixpath.join(path, name) for name in (*PACKAGING_FILES, "manage.py")]
    if has_own_config or any(file in tree for file in project_files):
        return replace(root, working_folder=path)
    return root


def find_nearest_config(tree: Tree, path: str) -> PytestConfig | None:
    """Return the configuration in a folder, or else the first one above it."""
    for folder in dict.fromkeys([path, *folders_of(path), ""]):
        config = find_config(tree, folder)
        if config:
            return config
    return None


def root_of(roots: Sequence[PytestRoot], path: str) -> PytestRoot:
    """Return the innermost root that holds a file or folder."""
    holders = [root for root in roots if is_within(path, root.path)]
    return max(holders, key=lambda root: len(root.path))
