"""Moves files in and out, and tells which have changed."""

from __future__ import annotations

import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Optional

Listing = dict[str, tuple[str, Optional[str]]]


def remove(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    path.chmod(0o700)
    for child, status in walk(path):
        if stat.S_ISDIR(status.st_mode):
            Path(child).chmod(0o700)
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


def put_in_order(top: Path, paths: list[str]) -> None:
    """Have the folders above these files list their entries as if all were written in one go."""
    for folder in {top / above for path in paths for above in Path(path).parents}:
        with os.scandir(folder) as entries:
            names = sorted(e.name + "/" * e.is_dir(follow_symlinks=False) for e in entries)
        aside = folder / os.urandom(16).hex()
        for name in [*(n for n in names if n != ".git/"), *(n for n in names if n == ".git/")]:
            (folder / name).rename(aside)
            aside.rename(folder / name)


def walk(
    top: Path, enter: Callable[[str], bool] = lambda folder: True
) -> Iterator[tuple[str, os.stat_result]]:
    """Paths are text here, since a `Path` for each costs more than asking the system about it."""
    folders = [str(top)]
    while folders:
        try:
            with os.scandir(folders.pop()) as entries:
                found = [(entry.path, entry.stat(follow_symlinks=False)) for entry in entries]
        except OSError:
            continue
        for path, status in found:
            yield path, status
            if stat.S_ISDIR(status.st_mode) and os.path.lexists(path) and enter(path):
                folders.append(path)


def scan(
    top: Path, pruned: list[str], limit: int, loaded: Listing, read_from: int
) -> tuple[Listing, list[str]]:
    """The git mode and blob id of each file that is not as in `loaded`, and which are gone.

    One that cannot be carried out has no id. One last changed before `read_from` is not read.
    """
    found: Listing = {}
    start = len(f"{top}/")

    def enter(folder: str) -> bool:
        if folder.rpartition("/")[2] in pruned or os.path.lexists(f"{folder}/pyvenv.cfg"):
            found[f"{folder[start:]}/"] = ("040000", None)
            return False
        return True

    for path, status in walk(top, enter):
        name = path[start:]
        if stat.S_ISLNK(status.st_mode):
            found[name] = ("120000", _blob_id(read(Path(path), limit)))
        elif stat.S_ISREG(status.st_mode):
            mode = "100755" if status.st_mode & stat.S_IXUSR else "100644"
            if status.st_size > limit:
                found[name] = (mode, None)
            elif status.st_ctime_ns < read_from and name in loaded:
                found[name] = (mode, loaded[name][1])
            else:
                found[name] = (mode, _blob_id(_first_bytes(path, status.st_size)))
    differing = {name: now for name, now in found.items() if now != loaded.get(name)}
    return differing, list(loaded.keys() - found.keys())


def _first_bytes(path: str, size: int) -> bytes | None:
    """Twice as quick as `read`, which counts with tens of thousands of files."""
    try:
        file = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            return os.read(file, size)
        finally:
            os.close(file)
    except OSError:
        return None


def _blob_id(data: bytes | None) -> str | None:
    return None if data is None else hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def _stamp(path: str, status: os.stat_result) -> tuple[int, ...]:
    if stat.S_ISDIR(status.st_mode) and not _is_object_folder(path):
        return (status.st_mode,)
    # No unprivileged process can set a change time. Only a write through mmap can leave it alone.
    return (status.st_mode, status.st_ino, status.st_size, status.st_ctime_ns)


def _is_object_folder(path: str) -> bool:
    return path.endswith("/work/.git/objects/", 0, -2)


def _stamps(tops: list[Path]) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Git's objects are half of all files, and never rewritten: their folders' times tell."""
    for top in tops:
        for path, status in walk(top, lambda folder: not _is_object_folder(folder)):
            yield path, _stamp(path, status)


class Mark:
    """The state of the writable folders at one moment."""

    def __init__(self, tops: list[Path]) -> None:
        self.tops = tops
        self.stamps = dict(_stamps(tops))

    def altered(self, folder: Path) -> list[str]:
        """Within one folder, less its `.git`."""
        prefix, git = f"{folder}/", f"{folder}/.git/"
        inside = (p for p in self.stamps if p.startswith(prefix) and not p.startswith(git))
        return [path[len(prefix) :] for path in inside if not self._is_intact(path)]

    def _is_intact(self, path: str) -> bool:
        try:
            return _stamp(path, os.lstat(path)) == self.stamps[path]
        except OSError:
            return False

    def restore(self) -> bool:
        """Remove what is new, and say whether all else is as it was."""
        intact = 0
        for path, stamp in _stamps(self.tops):
            if path not in self.stamps:
                remove(Path(path))
            elif self.stamps[path] == stamp:
                intact += 1
        return intact == len(self.stamps)
