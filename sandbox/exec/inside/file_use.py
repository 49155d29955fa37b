"""Finds out from the kernel which files the commands in a sandbox open, and which they write."""

from __future__ import annotations

import ctypes
import os
import struct
import sys
from pathlib import Path

from proofmill.sandbox.exec.inside.files import FileSnapshot

# From <sys/inotify.h>.
_OPENED = 0x20
_QUEUE_OVERFLOWED = 0x4000
_IS_FOLDER = 0x40000000
_EVENT = struct.Struct("iIII")


class FileUseWatch:
    """Watches from the moment that it is made. Raises OSError where inotify cannot serve."""

    def __init__(self, work: Path, writable: list[Path]) -> None:
        if sys.platform != "linux":
            raise OSError("There is no inotify.")
        self._prefix = f"{work}/"
        self._snapshot = FileSnapshot(writable)
        libc = ctypes.CDLL(None)
        # Not inherited, so no command can read the events away.
        self._queue = os.fdopen(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), "rb", 0)
        self._folders: dict[int, str] = {}
        for folder in (str(work), *self._snapshot.folders_in(work)):
            number = libc.inotify_add_watch(self._queue.fileno(), os.fsencode(folder), _OPENED)
            if number < 0:
                self._queue.close()
                raise OSError("There are too many folders to watch.")
            self._folders[number] = f"{folder}/".removeprefix(self._prefix)

    def finish(self) -> tuple[list[str], list[str]] | None:
        """Return the work folder's files that were opened or altered, and all that was written.

        Returns None if that is not fully known, or a file was removed.
        """
        with self._queue:
            opened = self._read_events()
        written = self._snapshot.written()
        if opened is None or written is None:
            return None
        # A file can also be reached through a new link to it, which counts as altering it.
        in_work = [path for path in written if path.startswith(self._prefix)]
        opened.update(path.removeprefix(self._prefix) for path in in_work)
        return sorted(opened), written

    def _read_events(self) -> set[str] | None:
        opened = set()
        while events := self._queue.read(2**20):
            start = 0
            while start < len(events):
                number, kind, _, size = _EVENT.unpack_from(events, start)
                start += _EVENT.size + size
                if kind & _QUEUE_OVERFLOWED:
                    return None
                if kind & _OPENED and not kind & _IS_FOLDER:
                    name = os.fsdecode(events[start - size : start].rstrip(b"\0"))
                    opened.add(self._folders[number] + name)
        return opened
