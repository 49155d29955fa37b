"""Applies an edit to a tree inside git's object store, with no file checked out."""

import os
import re
import tempfile
from pathlib import Path

from proofmill.sandbox.git.command import Git, GitError
from proofmill.sandbox.git.tree import is_safe_path
from proofmill.tasks.benchmark.model import TaskFiles, TreeEdit
from proofmill.tasks.errors import InputError


class PatchError(InputError):
    """A patch does not fit the tree."""


def edited(git: Git, tree: str | None, edit: TreeEdit) -> str:
    """The new tree's id. None stands for the empty tree."""
    if tree and edit == TreeEdit():
        return tree
    with tempfile.TemporaryDirectory(prefix="edit-", dir=git.folder / ".git") as folder:
        index = {"GIT_INDEX_FILE": f"{folder}/index"}
        if tree:
            git("read-tree", tree, variables=index)
        rows = [f"0 {'0' * 40}\t{path}\0" for path in _deleted(git, edit, index)]
        files = {path: file for path, file in edit.files.items() if is_safe_path(path)}
        for path, sha in zip(files, _stored(git, files, Path(folder)), strict=True):
            rows.append(f"{files[path].mode} {sha}\t{path}\0")
        if rows:
            listing = os.fsencode("".join(rows))
            git("update-index", "--replace", "-z", "--index-info", stdin=listing, variables=index)
        if edit.patch.strip():
            _apply(git, edit.patch, index)
        return git("write-tree", variables=index)


def _deleted(git: Git, edit: TreeEdit, index: dict[str, str]) -> list[str]:
    names = {name.strip("/") for name in edit.deletes}
    folders = tuple(f"{name}/" for name in names)
    present = git.fields("ls-files", "-z", variables=index) if names else []
    return [path for path in present if path in names or path.startswith(folders)]


def _stored(git: Git, files: TaskFiles, folder: Path) -> list[str]:
    if not files:
        return []
    copies = [folder / str(number) for number in range(len(files))]
    for copy, file in zip(copies, files.values(), strict=True):
        copy.write_bytes(file.data)
    names = b"\n".join(map(bytes, copies))
    return git("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=names).split()


def _apply(git: Git, patch: bytes, index: dict[str, str]) -> None:
    """Patches that models write often miscount their lines, so a second try is lenient."""
    patch = patch if patch.endswith(b"\n") else patch + b"\n"
    apply = ("apply", "--cached", "--whitespace=nowarn")
    try:
        git(*apply, stdin=patch, variables=index)
    except GitError as error:
        try:
            git(*apply, "--recount", "-C1", "--ignore-whitespace", stdin=patch, variables=index)
        except GitError:
            cause = re.sub(r"^git .*? failed: ", "", str(error))
            raise PatchError(f"The patch does not apply: {cause[:500]}") from None
