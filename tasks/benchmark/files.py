"""A folder's files, in and out of memory."""

import os
from pathlib import Path

from proofmill.tasks.benchmark.task import EXECUTABLE, LINK, REGULAR, File, Files
from proofmill.tasks.errors import InputError

MAX_BYTES = 2**30
_LEFT_BY_TOOLS = {
    *(".git", ".venv", "node_modules", ".DS_Store"),
    *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"),
}


def read_files(folder: Path) -> Files:
    """Links are kept as links, and never followed. A folder that is absent is empty."""
    found: dict[str, File] = {}
    size = 0
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in _LEFT_BY_TOOLS]
        for path in (Path(parent, name) for name in (*folders, *names)):
            if path.name in _LEFT_BY_TOOLS or not (path.is_symlink() or path.is_file()):
                continue
            if (size := size + path.lstat().st_size) > MAX_BYTES:
                raise InputError(f"{folder} holds more than 1 GiB. Keep a task smaller than that.")
            found[path.relative_to(folder).as_posix()] = _read(path)
    return dict(sorted(found.items()))


def _read(path: Path) -> File:
    try:
        if path.is_symlink():
            return File(os.fsencode(path.readlink()), LINK)
        return File(path.read_bytes(), EXECUTABLE if path.stat().st_mode & 0o100 else REGULAR)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check its rights.") from None


def write_files(folder: Path, files: Files) -> None:
    # Links come last, so that no file is written through one.
    for name, file in sorted(files.items(), key=lambda entry: entry[1].mode == LINK):
        path = folder / name
        if not path.parent.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{name!r} leads out of the task's folder. Remove it.")
        path.parent.mkdir(parents=True, exist_ok=True)
        if file.mode == LINK:
            path.symlink_to(os.fsdecode(file.data))
        else:
            path.write_bytes(file.data)
            path.chmod(0o755 if file.mode == EXECUTABLE else 0o644)
