"""Moves files in and out, and tells which have changed."""

from __future__ import annotations

import hashlib
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from pathlib import Path

# Longer than a tick of any file system's clock. A later edit then leaves another change time.
_SETTLED_NANOSECONDS = 2 * 10**9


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


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    # No unprivileged process can set a change time, so an edit cannot be disguised.
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode,)
    return (status.st_mode, status.st_ino, status.st_size, status.st_ctime_ns)


class Scanner:
    """Reads again only the files that were written since the last scan, or just before it."""

    def __init__(self, top: Path) -> None:
        self._top = top
        self._known: dict[str, tuple[tuple[int, ...], str]] = {}

    def scan(self, pruned: list[str], limit: int) -> dict[str, tuple[str, str | None]]:
        """Each file's git mode and blob id; no id for one that cannot be carried out."""
        found: dict[str, tuple[str, str | None]] = {}
        start, settled = len(f"{self._top}/"), time.time_ns() - _SETTLED_NANOSECONDS

        def enter(folder: str) -> bool:
            if folder.rpartition("/")[2] in pruned or os.path.lexists(f"{folder}/pyvenv.cfg"):
                found[f"{folder[start:]}/"] = ("040000", None)
                return False
            return True

        for path, status in walk(self._top, enter):
            if stat.S_ISLNK(status.st_mode):
                mode = "120000"
            elif stat.S_ISREG(status.st_mode):
                mode = "100755" if status.st_mode & stat.S_IXUSR else "100644"
            else:
                continue
            found[path[start:]] = (mode, self._blob_id(path, status, limit, settled))
        return found

    def _blob_id(self, path: str, status: os.stat_result, limit: int, settled: int) -> str | None:
        known = self._known.get(path)
        if known and known[0] == _stamp(status) and status.st_size <= limit:
            return known[1]
        if (data := read(Path(path), limit)) is None:
            return None
        sha = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
        if status.st_ctime_ns < settled:
            self._known[path] = (_stamp(status), sha)
        return sha


class Mark:
    """The state of the writable folders at one moment."""

    def __init__(self, tops: list[Path]) -> None:
        self.tops = tops
        self.stamps = {path: _stamp(status) for top in tops for path, status in walk(top)}

    def altered(self, folder: Path) -> list[str]:
        """Within one folder, less its `.git`."""
        prefix, git = f"{folder}/", f"{folder}/.git/"
        inside = (p for p in self.stamps if p.startswith(prefix) and not p.startswith(git))
        return [path[len(prefix) :] for path in inside if not self._is_intact(path)]

    def _is_intact(self, path: str) -> bool:
        try:
            return _stamp(os.lstat(path)) == self.stamps[path]
        except OSError:
            return False

    def restore(self) -> bool:
        """Remove what is new, and say whether all else is as it was."""
        intact = 0
        for top in self.tops:
            for path, status in walk(top):
                if path not in self.stamps:
                    remove(Path(path))
                elif self.stamps[path] == _stamp(status):
                    intact += 1
        return intact == len(self.stamps)
