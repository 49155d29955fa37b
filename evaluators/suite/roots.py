"""The folders that each get a run of pytest to themselves, and the settings that govern them."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace

from proofmill.evaluators.suite.configuration import Configuration, find_configuration
from proofmill.sandbox.git.project_folders import PACKAGING_FILES, match_folders, workspace_members
from proofmill.sandbox.git.tree import Tree, folders_of


@dataclass(frozen=True)
class Root:
    path: str
    """The project's own folder is ""."""
    folder: str = ""
    """Where pytest starts: in a root that is a project itself, else at the top."""
    configuration: Configuration | None = None
    settings_file: str | None = None
    is_run: bool = True
    """False for a top that `roots` leaves out, where only a plan's items look."""


def holds(folder: str, path: str) -> bool:
    return not folder or path == folder or path.startswith(f"{folder}/")


def owner(roots: Sequence[Root], path: str) -> Root:
    """The innermost root that holds a file, folder or test."""
    return max((root for root in roots if holds(root.path, path)), key=lambda r: len(r.path))


def find_roots(tree: Tree, globs: Sequence[str]) -> tuple[Root, ...]:
    """The top comes first. Unless told otherwise, a uv workspace is tested member by member."""
    top = _root(tree, "")
    paths = match_folders(tree.folders, globs) if globs else []
    if not globs:
        paths = ["", *(() if top.configuration else workspace_members(tree))]
    others = [_root(tree, path) for path in paths if path]
    return (replace(top, is_run="" in paths), *others)


def _root(tree: Tree, path: str) -> Root:
    upwards = dict.fromkeys([path, *folders_of(path), ""])
    found = next(filter(None, (find_configuration(tree, folder) for folder in upwards)), None)
    own_files = (posixpath.join(path, name) for name in (*PACKAGING_FILES, "manage.py"))
    is_project = any(file in tree for file in own_files) or bool(found and found.folder == path)
    return Root(path, path if is_project else "", found, found.path if found else None)
