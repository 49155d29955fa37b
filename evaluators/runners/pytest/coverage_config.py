"""Find the coverage settings that a test command uses, and copy the base's into a changed tree."""

import posixpath
from typing import Any

from proofmill.evaluators.pytest_config import PytestRoot
from proofmill.evaluators.runners.pytest.stated_command import (
    Argument,
    StatedCommand,
    join_path,
    read_arguments,
)
from proofmill.evaluators.runners.python.run_process import floor_request
from proofmill.sandbox.git.parse_project_files import read_ini, read_toml, table
from proofmill.sandbox.git.tree import Tree

_DEFAULT_FILE = ".coveragerc"
# In coverage.py's order of preference.
_OTHER_FILES = (".coveragerc.toml", "setup.cfg", "tox.ini", "pyproject.toml")


def pytest_cov_arguments(root: PytestRoot, command: StatedCommand) -> list[Argument]:
    """Return pytest-cov's options, from pytest's settings and from the command."""
    words = command.variables.get("PYTEST_ADDOPTS", "").split()
    if root.config:
        words = [*root.config.words("addopts"), *words]
    arguments = [*read_arguments(words, Tree(), ""), *command.arguments]
    return [each for each in arguments if each.option.startswith("--cov")]


def restore_coverage_config(
    base: Tree, tree: Tree, root: PytestRoot, command: StatedCommand
) -> dict[str, str]:
    """Return a copy of the base's coverage settings, by its path, if they are used and differ."""
    arguments = pytest_cov_arguments(root, command)
    floor = floor_request(command.coverage)
    if not arguments and not floor:
        return {}
    named = [each.value for each in arguments if each.option == "--cov-config"]
    if floor:
        named += [floor[step]["config_file"] for step in ("report", "run")]
    named = [name for name in named if name not in (True, _DEFAULT_FILE)]
    names = named[-1:] or [_DEFAULT_FILE, *_OTHER_FILES]
    paths = [join_path(root.working_folder, name) for name in names]

    base_path, base_values = _first_with_settings(base, paths)
    if base_values == _first_with_settings(tree, paths)[1]:
        return {}
    if base_path is None:
        return {posixpath.join(root.working_folder, ".base.coveragerc"): "[run]\n"}
    folder, name = posixpath.split(base_path)
    return {posixpath.join(folder, f".base.{name.lstrip('.')}"): base.text(base_path)}


def _first_with_settings(tree: Tree, paths: list[str]) -> tuple[str | None, Any]:
    for path in paths:
        name = posixpath.basename(path)
        values: Any = tree.text(path)
        if name == "pyproject.toml":
            values = table(read_toml(tree, path), "tool", "coverage")
        elif name in ("setup.cfg", "tox.ini"):
            sections = read_ini(tree, path)
            values = {key: sections[key] for key in sections if key.startswith("coverage:")}
        if values:
            return path, values
    return None, None
