"""The projects inside a repository: the members of a uv workspace, and folders that globs name."""

import fnmatch
import posixpath
from collections.abc import Iterable
from pathlib import Path

from proofmill.sandbox.git.toml_and_ini import read_toml, strings, table
from proofmill.sandbox.git.tree import Entry, Tree

PACKAGING_FILES = ("pyproject.toml", "setup.py", "setup.cfg")


def _matches(parts: list[str], glob: list[str]) -> bool:
    if glob[:1] == ["**"]:
        return any(_matches(parts[start:], glob[1:]) for start in range(len(parts) + 1))
    if not (parts and glob):
        return parts == glob
    return fnmatch.fnmatchcase(parts[0], glob[0]) and _matches(parts[1:], glob[1:])


def match_folders(folders: Iterable[str], globs: Iterable[str]) -> list[str]:
    """A `*` stays within one name. The project's own folder is "", and its glob `.`."""
    split = [[part for part in glob.split("/") if part not in ("", ".")] for glob in globs]
    return sorted(
        folder
        for folder in folders
        if any(_matches(folder.split("/") if folder else [], glob) for glob in split)
    )


def package_folders(tree: Tree) -> set[str]:
    """Each folder with a packaging file, and the project's own."""
    return {"", *map(posixpath.dirname, tree.named(*PACKAGING_FILES))}


def workspace_members(tree: Tree) -> list[str]:
    workspace = table(read_toml(tree, "pyproject.toml"), "tool", "uv", "workspace")
    if not workspace:
        return []
    folders = [folder for folder in package_folders(tree) if f"{folder}/pyproject.toml" in tree]
    excluded = match_folders(folders, strings(workspace.get("exclude")))
    return [
        f for f in match_folders(folders, strings(workspace.get("members"))) if f not in excluded
    ]


def workspace_around(folder: Path, top: Path) -> Path:
    """The top of the workspace that a folder on disk is a member of, or else the folder."""
    for above in folder.parents:
        if above.is_relative_to(top) and (file := above / "pyproject.toml").is_file():
            inner = folder.relative_to(above).as_posix()
            files = {"pyproject.toml": file.read_bytes(), f"{inner}/pyproject.toml": b""}
            if inner in workspace_members(Tree({p: Entry.of(data) for p, data in files.items()})):
                return above
    return folder


def subtree(tree: Tree, folder: str) -> Tree:
    """The folder as a tree of its own."""
    if not folder:
        return tree
    prefix = f"{folder}/"
    return Tree({p.removeprefix(prefix): tree[p] for p in tree if p.startswith(prefix)})
