"""The trees that pytest runs on, each with its roots and settings."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from proofmill.evaluators.pytest_config import (
    PytestConfig,
    PytestRoot,
    find_config,
    read_config,
    root_of,
)
from proofmill.evaluators.runners.pytest.coverage_config import restore_coverage_config
from proofmill.evaluators.runners.pytest.stated_command import PLAIN_COMMAND, StatedCommand
from proofmill.evaluators.testfiles import TestFileClassifier
from proofmill.sandbox.git.parse_project_files import PYTEST_CONFIG_FILES
from proofmill.sandbox.git.project_folders import PACKAGING_FILES
from proofmill.sandbox.git.tree import Tree, follow_links


@dataclass(frozen=True)
class PytestTarget:
    """A tree, with the roots and settings by which pytest runs on it."""

    tree: Tree
    roots: Sequence[PytestRoot]
    command: StatedCommand = PLAIN_COMMAND
    coverage_config: str | None = None
    """A copy of the base's coverage settings, if they are to replace the tree's own."""

    def overlay(self, files: Mapping[str, str]) -> "PytestTarget":
        return replace(self, tree=self.tree.overlay(files))


def base_target(files: TestFileClassifier, command: StatedCommand = PLAIN_COMMAND) -> PytestTarget:
    """Return the base as it is."""
    return PytestTarget(files.base, command.arrange(files.base, files.base_roots), command)


def head_target(files: TestFileClassifier, command: StatedCommand = PLAIN_COMMAND) -> PytestTarget:
    """Return the change as it is."""
    return PytestTarget(files.tree, command.arrange(files.tree, files.head_roots), command)


def regression_target(
    files: TestFileClassifier, base_command: StatedCommand = PLAIN_COMMAND
) -> PytestTarget:
    """Return the changed source with the base's tests, fixtures, roots and settings.

    Where the base has no settings, the change's apply.
    """
    base = files.base
    tree = files.tree.overlay({path: base.get(path) for path in files.changed})
    # The change's settings may load a new plugin, so that has to exist. It must do nothing.
    tree = tree.overlay(dict.fromkeys(files.plugins - set(base), ""))
    return under_base_settings(files, tree, base_command)


def under_base_settings(
    files: TestFileClassifier, tree: Tree, base_command: StatedCommand
) -> PytestTarget:
    """Return a tree of the change with the base's roots, command and settings."""
    base = files.base
    roots = []
    restored = {}
    base_roots = base_command.arrange(base, files.base_roots)
    for root in base_roots:
        if root.path not in tree.folders:
            continue
        if root.config is None:
            new_root = root_of(files.head_roots, root.path)
            root = replace(root, config=new_root.config, config_file=new_root.config_file)
        elif _has_other_config(tree, root.config, base_command):
            path = path_for_restored(root.config)
            restored[path] = base.text(root.config.path)
            root = replace(root, config_file=path)
        roots.append(root)
    if len(base_roots) > 1 or not base_command.is_whole_command:
        new_folders = tree.folders - base.folders
        roots += [root for root in files.head_roots if root.path in new_folders]

    coverage_config = None
    if len(base_roots) == 1:
        copy = restore_coverage_config(base, tree, base_roots[0], base_command)
        restored.update(copy)
        coverage_config = next(iter(copy), None)
    tree = tree.overlay(restored)
    steering = steering_files(files, base_roots, base_command)
    tree = tree.overlay({path: base.get(path) for path in steering})
    return PytestTarget(tree, roots, base_command.without_missing_paths(tree), coverage_config)


def steering_files(
    files: TestFileClassifier, roots: Sequence[PytestRoot], command: StatedCommand
) -> list[str]:
    """Return the base's files that its command loads, and those that its settings are links to."""
    base = files.base
    paths = [path for path in command.loaded_files(base) if not files.is_in_pytest_plugin(path)]
    settings = [root.config.path for root in roots if root.config]
    for path in (*settings, *base.named("conftest.py", ".coveragerc")):
        paths += follow_links(base, path)[1:]
    # A packaging file also says how to build the change, so it has to stay.
    return [
        path for path in paths if path in base and posixpath.basename(path) not in PACKAGING_FILES
    ]


def _has_other_config(tree: Tree, config: PytestConfig, command: StatedCommand) -> bool:
    if command.config_file:
        return config != read_config(tree, config.path)
    return config != find_config(tree, config.folder)


def path_for_restored(config: PytestConfig) -> str:
    """Return where to put the base's settings in the changed tree."""
    name = posixpath.basename(config.path)
    if name in PYTEST_CONFIG_FILES:
        return config.path
    # A file such as pyproject.toml also says how to build the change, so it has to stay.
    return posixpath.join(config.folder, f".base.{name}")
