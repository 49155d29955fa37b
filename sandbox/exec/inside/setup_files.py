"""Keeps what `setup` made in the environment, and lays it out again in a work folder."""

from __future__ import annotations

import json
import os
import shutil
import sys
from pathlib import Path


def keep(root: Path, store: Path) -> None:
    for name in json.load(sys.stdin):  # The inputs: the commit's own are what counts.
        path = root / "work" / name
        if path.is_symlink() or path.is_file():
            path.unlink()
    for name in ("work", "home"):
        shutil.copytree(root / name, store / name, symlinks=True)


def lay_out(root: Path, store: Path) -> None:
    _mirror(store / "work", root / "work", levels=None)
    _mirror(store / "home", root / "home", levels=1)


def _mirror(source: Path, target: Path, levels: int | None) -> None:
    """Copies, but for what lies below `levels` more folders, which is linked.

    node_modules is a real folder of links, since tools keep their caches in it. Links that it
    holds stay relative, so that those of a workspace lead to the commit's own packages.
    """
    for entry in source.iterdir():
        place = target / entry.name
        is_folder = entry.is_dir() and not entry.is_symlink()
        is_group = source.name == "node_modules" and entry.name.startswith(("@", ".bin", ".cache"))
        if is_folder and (levels != 0 or is_group):
            if not os.path.lexists(place):
                place.mkdir()
            if place.is_dir() and not place.is_symlink():
                below = 0 if entry.name == "node_modules" or levels is not None else None
                _mirror(entry, place, below)
        elif os.path.lexists(place):
            continue
        elif is_folder:
            place.symlink_to(entry)
        else:
            shutil.copy(entry, place, follow_symlinks=False)


if __name__ == "__main__":
    {"keep": keep, "lay_out": lay_out}[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3]))
