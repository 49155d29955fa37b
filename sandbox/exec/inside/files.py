"""The exec server's file operations: writing, reading, and finding out what has changed.

Paths in walks are strings, since a `Path` for each costs more than the system call about it.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Optional

Listing = dict[str, tuple[str, Optional[str]]]

# Git's file modes.
_FILE = "100644"
_EXECUTABLE = "100755"
_LINK = "120000"
_FOLDER = "040000"


def remove_path(path: Path) -> None:
    """Remove a file, a link or a folder, also one that has lost its permissions."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    path.chmod(0o700)
    for child, status in _walk(path):
        if stat.S_ISDIR(status.st_mode):
            Path(child).chmod(0o700)
    shutil.rmtree(path)


def write_file(path: Path, data: bytes, mode: str, mtime: int | None) -> None:
    """Write a file or a link with this git mode, in place of whatever is at the path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    remove_path(path)
    if mode == _LINK:
        path.symlink_to(os.fsdecode(data))
        return
    path.write_bytes(data)
    path.chmod(0o755 if mode == _EXECUTABLE else 0o644)
    if mtime is not None:
        os.utime(path, (mtime, mtime))


def read_file(path: Path, limit: int, start: int = 0) -> bytes | None:
    """Return a link's target or a regular file's bytes. Opening anything else could block."""
    try:
        status = path.lstat()
        if stat.S_ISLNK(status.st_mode):
            return os.readlink(os.fsencode(path))  # noqa: PTH115 - a Path would normalise it
        if stat.S_ISREG(status.st_mode) and status.st_size - start <= limit:
            with path.open("rb") as file:
                file.seek(start)
                return file.read()
    except OSError:
        pass
    return None


def _walk(
    top: Path, should_enter: Callable[[str], bool] = lambda folder: True
) -> Iterator[tuple[str, os.stat_result]]:
    """Yield everything below a folder. The caller may remove a folder before it is entered."""
    folders = [str(top)]
    while folders:
        try:
            with os.scandir(folders.pop()) as entries:
                found = [(entry.path, entry.stat(follow_symlinks=False)) for entry in entries]
        except OSError:
            continue
        for path, status in found:
            yield path, status
            if stat.S_ISDIR(status.st_mode) and os.path.lexists(path) and should_enter(path):
                folders.append(path)


def scan_folder(
    top: Path, pruned: list[str], limit: int, loaded: Listing, unchanged_before_ns: int
) -> tuple[Listing, list[str]]:
    """Return the files that are not as in `loaded`, and the paths in `loaded` that are gone.

    A file that is too large or unreadable has no blob id. A loaded file whose change time is
    before `unchanged_before_ns` is not read.
    """
    found: Listing = {}
    prefix = f"{top}/"

    def should_enter(folder: str) -> bool:
        if folder.rpartition("/")[2] in pruned or os.path.lexists(f"{folder}/pyvenv.cfg"):
            found[folder.removeprefix(prefix) + "/"] = (_FOLDER, None)
            return False
        return True

    for path, status in _walk(top, should_enter):
        name = path.removeprefix(prefix)
        if stat.S_ISLNK(status.st_mode):
            found[name] = (_LINK, _blob_id(read_file(Path(path), limit)))
        elif stat.S_ISREG(status.st_mode):
            mode = _EXECUTABLE if status.st_mode & stat.S_IXUSR else _FILE
            if status.st_size > limit:
                blob_id = None
            elif status.st_ctime_ns < unchanged_before_ns and name in loaded:
                _, blob_id = loaded[name]
            else:
                blob_id = _blob_id(_read_known_size(path, status.st_size))
            found[name] = (mode, blob_id)
    differing = {name: state for name, state in found.items() if state != loaded.get(name)}
    gone = list(loaded.keys() - found.keys())
    return differing, gone


def _read_known_size(path: str, size: int) -> bytes | None:
    """Read a file twice as fast as `read_file`, which counts with tens of thousands of them."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            return os.read(descriptor, size)
        finally:
            os.close(descriptor)
    except OSError:
        return None


def _blob_id(data: bytes | None) -> str | None:
    if data is None:
        return None
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


class FileSnapshot:
    """The state of the writable folders at one moment."""

    def __init__(self, tops: list[Path]) -> None:
        self._tops = tops
        self._fingerprints = dict(_fingerprints(tops))

    def altered(self, folder: Path) -> list[str]:
        """Return the paths in a folder, outside its `.git`, that were written or removed since."""
        prefix = f"{folder}/"
        altered = []
        for path in self._fingerprints:
            if not path.startswith(prefix) or path.startswith(f"{prefix}.git/"):
                continue
            if not self._is_intact(path):
                altered.append(path.removeprefix(prefix))
        return altered

    def folders_in(self, top: Path) -> list[str]:
        """Return the folders that were below one."""
        prefix = f"{top}/"
        return [
            path
            for path, (mode, *_) in self._fingerprints.items()
            if stat.S_ISDIR(mode) and path.startswith(prefix)
        ]

    def written(self) -> list[str] | None:
        """Return what is new or was written since, or None if anything is gone."""
        now = dict(_fingerprints(self._tops))
        if self._fingerprints.keys() - now.keys():
            return None
        return sorted(path for path in now if now[path] != self._fingerprints.get(path))

    def _is_intact(self, path: str) -> bool:
        try:
            return _fingerprint(path, os.lstat(path)) == self._fingerprints[path]
        except OSError:
            return False

    def restore(self) -> bool:
        """Remove what is new, and return whether everything else is as it was."""
        intact = 0
        for path, fingerprint in _fingerprints(self._tops):
            if path not in self._fingerprints:
                remove_path(Path(path))
            elif self._fingerprints[path] == fingerprint:
                intact += 1
        return intact == len(self._fingerprints)


def _fingerprints(tops: list[Path]) -> Iterator[tuple[str, tuple[int, ...]]]:
    # Git's objects are half of all files and are never rewritten, so their folders stand for them.
    for top in tops:
        for path, status in _walk(top, lambda folder: not _is_git_object_folder(folder)):
            yield path, _fingerprint(path, status)


def _fingerprint(path: str, status: os.stat_result) -> tuple[int, ...]:
    """Return a value that differs once the file has been written or replaced."""
    if stat.S_ISDIR(status.st_mode) and not _is_git_object_folder(path):
        return (status.st_mode,)
    # No unprivileged process can set a change time. Only a write through mmap can leave it alone.
    return (status.st_mode, status.st_ino, status.st_size, status.st_ctime_ns)


def _is_git_object_folder(path: str) -> bool:
    """Return whether this is a folder such as `.git/objects/3f`."""
    return path[:-2].endswith("/work/.git/objects/")
