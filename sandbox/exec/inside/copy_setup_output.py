"""Saves the files that `setup` made into the environment, and extracts them in later sandboxes."""

from __future__ import annotations

import json
import os
import shutil
import sys
from pathlib import Path

# Folders in node_modules that are no packages: scopes, programs and caches.
_NODE_MODULES_GROUPS = ("@", ".bin", ".cache")


def save(root: Path, store: Path, inputs: list[str]) -> None:
    """Copy the work and home folders to the store, without the inputs: each commit has its own."""
    for name in inputs:
        path = root / "work" / name
        if path.is_symlink() or path.is_file():
            path.unlink()
    for name in ("work", "home"):
        shutil.copytree(root / name, store / name, symlinks=True)


def extract(root: Path, store: Path) -> None:
    """Put the stored files into the work and home folders, wherever nothing stands yet."""
    _mirror(store / "work", root / "work", copy_depth=None)
    _mirror(store / "home", root / "home", copy_depth=1)


def _mirror(source: Path, target: Path, copy_depth: int | None) -> None:
    """Copy `copy_depth` levels of folders, or all if it is None, and link those below.

    node_modules becomes a real folder of links, since tools keep their caches in it. Links that it
    holds stay relative, so that those of a workspace lead to the commit's own packages.
    """
    for entry in source.iterdir():
        destination = target / entry.name
        exists = os.path.lexists(destination)
        is_group = source.name == "node_modules" and entry.name.startswith(_NODE_MODULES_GROUPS)
        if not _is_real_folder(entry):
            if not exists:
                shutil.copy(entry, destination, follow_symlinks=False)
        elif copy_depth == 0 and not is_group:
            if not exists:
                destination.symlink_to(entry)
        else:
            if not exists:
                destination.mkdir()
            if _is_real_folder(destination):
                copies_all = copy_depth is None and entry.name != "node_modules"
                _mirror(entry, destination, None if copies_all else 0)


def _is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def main(action: str, root: Path, store: Path) -> None:
    if action == "save":
        save(root, store, inputs=json.load(sys.stdin))
    else:
        extract(root, store)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
