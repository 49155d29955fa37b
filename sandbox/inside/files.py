"""Moves files in and out, and tells which have changed."""

from __future__ import annotations

import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from pathlib import Path


def remove(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    path.chmod(0o700)
    for child, status in walk(path, lambda _: True):
        if stat.S_ISDIR(status.st_mode):
            child.chmod(0o700)
    shutil.rmtree(path)


def write(path: Path, data: bytes, mode: str, mtime: int | None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    remove(path)
    if mode == "120000":
        path.symlink_to(os.fsdecode(data))
        return
    path.write_bytes(data)
    path.chmod(0o755 if mode == "100755" else 0o644)
    if mtime is not None:
        os.utime(path, (mtime, mtime))


def read(path: Path, limit: int) -> bytes | None:
    """A link's target or a regular file's bytes. Opening anything else could block."""
    try:
        status = path.lstat()
        if stat.S_ISLNK(status.st_mode):
            return os.readlink(os.fsencode(path))  # noqa: PTH115 - a Path would normalise it
        if stat.S_ISREG(status.st_mode) and status.st_size <= limit:
            return path.read_bytes()
    except OSError:
        pass
    return None


def walk(top: Path, enter: Callable[[Path], bool]) -> Iterator[tuple[Path, os.stat_result]]:
    folders = [top]
    while folders:
        try:
            found = [(path, path.lstat()) for path in folders.pop().iterdir()]
        except OSError:
            continue
        for path, status in found:
            yield path, status
            if stat.S_ISDIR(status.st_mode) and os.path.lexists(path) and enter(path):
                folders.append(path)


def scan(top: Path, pruned: list[str], limit: int) -> dict[str, tuple[str, str | None]]:
    """Each file's git mode and blob id; no id for one that cannot be carried out."""
    found: dict[str, tuple[str, str | None]] = {}

    def enter(folder: Path) -> bool:
        if folder.name in pruned or os.path.lexists(folder / "pyvenv.cfg"):
            found[f"{folder.relative_to(top)}/"] = ("040000", None)
            return False
        return True

    for path, status in walk(top, enter):
        if stat.S_ISLNK(status.st_mode):
            mode = "120000"
        elif stat.S_ISREG(status.st_mode):
            mode = "100755" if status.st_mode & stat.S_IXUSR else "100644"
        else:
            continue
        data = read(path, limit)
        sha = None if data is None else hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
        found[str(path.relative_to(top))] = (mode, sha)
    return found


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    # No unprivileged process can set a change time, so an edit cannot be disguised.
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode,)
    return (status.st_mode, status.st_ino, status.st_size, status.st_ctime_ns)


class Mark:
    """The state of the writable folders at one moment."""

    def __init__(self, tops: list[Path]) -> None:
        self.tops = tops
        self.stamps = {
            path: _stamp(status) for top in tops for path, status in walk(top, lambda _: True)
        }

    def altered(self) -> Iterator[Path]:
        for path, stamp in self.stamps.items():
            if not os.path.lexists(path) or _stamp(path.lstat()) != stamp:
                yield path

    def restore(self) -> bool:
        """Remove what is new, and say whether all else is as it was."""
        intact = 0
        for top in self.tops:
            for path, status in walk(top, lambda _: True):
                if path not in self.stamps:
                    remove(path)
                elif self.stamps[path] == _stamp(status):
                    intact += 1
        return intact == len(self.stamps)
