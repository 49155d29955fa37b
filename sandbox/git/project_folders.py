"""Finds the folders that hold Python projects: the main one, and the members of a uv workspace."""

import fnmatch
import posixpath
from collections.abc import Iterable
from pathlib import Path

from proofmill.sandbox.git.command import Git
from proofmill.sandbox.git.parse_project_files import read_toml, strings, table
from proofmill.sandbox.git.tree import Entry, Tree, top_folder

PACKAGING_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
PROJECT_FILES = ("proofmill.toml", *PACKAGING_FILES, "manage.py")


def find_project_folder(git: Git, start: Path) -> Path:
    """Return the project's folder on disk, in the repository at whose top `git` runs.

    That is the nearest project at or above `start`. If there is none, it is the one folder below
    the top that holds all the Python and is a project, or else the top.
    """
    top = git.folder
    for folder in (start, *start.parents):
        if folder.is_relative_to(top) and _is_project(folder):
            return workspace_around(folder, top)

    list_files = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    python_files = git.fields(*list_files, "--", "*.py", "requirements*.txt")
    top_names = {top_folder(path) for path in python_files}
    if len(top_names) == 1:
        only_folder = top / top_names.pop()
        if _is_project(only_folder):
            return only_folder
    return top


def _is_project(folder: Path) -> bool:
    return any((folder / name).is_file() for name in PROJECT_FILES)


def workspace_around(folder: Path, top: Path) -> Path:
    """Return the root of the uv workspace that a folder on disk belongs to, or else the folder."""
    for parent in folder.parents:
        pyproject = parent / "pyproject.toml"
        if not parent.is_relative_to(top) or not pyproject.is_file():
            continue
        member = folder.relative_to(parent).as_posix()
        files = {
            "pyproject.toml": Entry.of(pyproject.read_bytes()),
            f"{member}/pyproject.toml": Entry.of(b""),
        }
        if member in workspace_members(Tree(files)):
            return parent
    return folder


def workspace_members(tree: Tree) -> list[str]:
    """Return the folders of the members of the tree's uv workspace, if it has one."""
    workspace = table(read_toml(tree, "pyproject.toml"), "tool", "uv", "workspace")
    if not workspace:
        return []
    folders = [folder for folder in package_folders(tree) if f"{folder}/pyproject.toml" in tree]
    included = match_folders(folders, strings(workspace.get("members")))
    excluded = match_folders(folders, strings(workspace.get("exclude")))
    return [folder for folder in included if folder not in excluded]


def package_folders(tree: Tree) -> set[str]:
    """Return each folder that has a packaging file, and the top, ""."""
    return {""} | {posixpath.dirname(path) for path in tree.named(*PACKAGING_FILES)}


def match_folders(folders: Iterable[str], globs: Iterable[str]) -> list[str]:
    """Return the folders that match one of the globs, sorted.

    `*` stays within one name, and `**` stands for any number of names. The top is "", and its
    glob is `.`.
    """
    patterns = [_split(glob) for glob in globs]
    matched = []
    for folder in folders:
        if any(_matches(_split(folder), pattern) for pattern in patterns):
            matched.append(folder)
    return sorted(matched)


def _split(path: str) -> list[str]:
    return [name for name in path.split("/") if name not in ("", ".")]


def _matches(names: list[str], pattern: list[str]) -> bool:
    taken = {0}  # How many of the names the pattern so far can stand for.
    for part in pattern:
        if part == "**":
            taken = set(range(min(taken), len(names) + 1))
        else:
            places = [place for place in taken if place < len(names)]
            taken = {place + 1 for place in places if fnmatch.fnmatchcase(names[place], part)}
        if not taken:
            return False
    return len(names) in taken


def subtree(tree: Tree, folder: str) -> Tree:
    """Return a folder as a tree of its own."""
    if not folder:
        return tree
    prefix = f"{folder}/"
    return Tree({path.removeprefix(prefix): tree[path] for path in tree if path.startswith(prefix)})
