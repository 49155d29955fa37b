"""A tree to run pytest in, with the settings to run it by."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace

from proofmill.evaluators.pytest_config import (
    PYTEST_CONFIG_FILES,
    PytestRoot,
    find_configuration,
    owner,
)
from proofmill.sandbox.git.tree import Tree


@dataclass(frozen=True)
class PytestTarget:
    tree: Tree
    settings_file: str | None
    """Of the top."""
    divided: tuple[PytestRoot, ...] = ()

    @staticmethod
    def of(tree: Tree, roots: Sequence[PytestRoot]) -> "PytestTarget":
        return PytestTarget(tree, roots[0].settings_file, tuple(roots))

    @property
    def roots(self) -> tuple[PytestRoot, ...]:
        return self.divided or (PytestRoot("", settings_file=self.settings_file),)

    def overlay(self, files: dict[str, str]) -> "PytestTarget":
        return replace(self, tree=self.tree.overlay(files))


def under_base_settings(
    tree: Tree, base: Tree, old: Sequence[PytestRoot], new: Sequence[PytestRoot]
) -> PytestTarget:
    """The base's roots and settings. Where the base has none, the change's apply."""
    known, present = base.folders, tree.folders
    roots, put_back = [], {}
    for root in old:
        found = root.configuration
        if root.path not in present:
            continue
        if found is None:
            now = owner(new, root.path)
            root = replace(root, configuration=now.configuration, settings_file=now.settings_file)
        elif found != find_configuration(tree, found.folder):
            # A shared file also tells how to build the change, so the base's goes beside it.
            name = posixpath.basename(found.path)
            place = posixpath.join(
                found.folder, name if name in PYTEST_CONFIG_FILES else f".base.{name}"
            )
            root, put_back[place] = replace(root, settings_file=place), base.text(found.path)
        roots.append(root)
    roots += [root for root in new if root.path in present - known]
    return PytestTarget.of(tree.overlay(put_back), roots)
