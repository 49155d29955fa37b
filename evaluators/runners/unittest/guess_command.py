"""Guess the unittest command of a project that states none."""

import posixpath
import re
from collections.abc import Sequence

from proofmill.evaluators.pytest_config import (
    find_config,
    find_test_case_modules,
    find_unittest_modules,
)
from proofmill.evaluators.runners.python.find_test_functions import find_function_modules
from proofmill.sandbox.env.discovery.model import TestCommand
from proofmill.sandbox.env.python.django_settings import (
    evident_settings,
    manage_script,
    settings_named_in,
    test_script,
)
from proofmill.sandbox.git.project_folders import workspace_members
from proofmill.sandbox.git.tree import Tree, folders_of, is_within

_IMPORTS_PYTEST = re.compile(r"(?m)^(import|from) pytest\b")
_LOADS_TESTS = re.compile(r"(?m)^(def load_tests\(|load_tests *=)")


def is_set_up_for_pytest(tree: Tree) -> bool:
    """Return True if the project has settings or fixtures that only pytest reads."""
    return find_config(tree) is not None or bool(tree.named("conftest.py"))


def guess_command(tree: Tree) -> TestCommand | None:
    """Return the command that a project's files point to, or None to leave its tests to pytest.

    That is a `runtests.py`, Django's runner, or unittest's where it finds more than pytest.
    """
    if is_set_up_for_pytest(tree) or workspace_members(tree) or find_function_modules(tree):
        return None
    modules = find_test_case_modules(tree)
    if any(_IMPORTS_PYTEST.search(tree.text(path)) for path in modules):
        return None
    script = test_script(tree)
    if script:
        return TestCommand(runner="unittest", program=(script,), source=script)
    return _django_command(tree, modules) or _discover_command(tree, modules)


def find_load_tests_modules(tree: Tree) -> list[str]:
    """Return the test modules and packages that give unittest a suite of their own."""
    paths = []
    for path in tree:
        name = posixpath.basename(path)
        may_be_loaded = name == "__init__.py" or (name.startswith("test") and name.endswith(".py"))
        if may_be_loaded and _LOADS_TESTS.search(tree.text(path)):
            paths.append(path)
    return paths


def _django_command(tree: Tree, modules: Sequence[str]) -> TestCommand | None:
    script = manage_script(tree)
    if script and settings_named_in(tree, script):
        folder = posixpath.dirname(script)
        if not _discovers_all(tree, folder, modules):
            return None
        return TestCommand(
            runner="unittest", program=("manage.py",), args=("test",), folder=folder, source=script
        )
    settings = evident_settings(tree)
    if settings is None or not _discovers_all(tree, "", modules):
        return None
    args = ("test", f"--settings={settings.value}")
    return TestCommand(
        runner="unittest", program=("-m", "django"), args=args, source=settings.source
    )


def _discover_command(tree: Tree, modules: Sequence[str]) -> TestCommand | None:
    """Return `unittest discover` if it finds every test module, and pytest would not."""
    loaders = find_load_tests_modules(tree)
    found_by_pytest = set(find_unittest_modules(tree))
    missed = [path for path in modules if path not in found_by_pytest and not _is_default(path)]
    if not loaders and not missed:
        return None
    paths = sorted({*modules, *loaders})
    common_folder = posixpath.commonpath([posixpath.dirname(path) for path in paths])
    for start in ("", *reversed(list(folders_of(f"{common_folder}/any")))):
        if _discovers_all(tree, start, paths):
            args: tuple[str, ...] = ()
            if start:
                args = ("discover", "-s", start)
            source = [*loaders, *missed][0]
            return TestCommand(
                runner="unittest", program=("-m", "unittest"), args=args, source=source
            )
    return None


def _is_default(path: str) -> bool:
    return posixpath.basename(path).startswith("test_") or path.endswith("_test.py")


def _discovers_all(tree: Tree, start: str, modules: Sequence[str]) -> bool:
    """Return True if there are modules, and unittest's discovery from a folder reaches each."""
    for path in modules:
        if not is_within(path, start):
            return False
        if not posixpath.basename(path).startswith(("test", "__init__")):
            return False
        below_start = [folder for folder in folders_of(path) if len(folder) > len(start)]
        if any(f"{folder}/__init__.py" not in tree for folder in below_start):
            return False
    return bool(modules)
