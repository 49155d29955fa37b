"""Record which lines of some files run, in every Python process of a sandbox.

Each line is written down when it first runs, so no process needs to end in good order. All share
one file, with a byte for each line.
"""

from __future__ import annotations

import contextlib
import os
import sys
from os.path import realpath

from .line_recorders import LineRecorder, MonitoringRecorder, TracingRecorder


class _WrittenLines(set[int]):
    """The lines of one file that have run. Each new one is marked in the shared file."""

    def __init__(self, marks: str, start: int, count: int) -> None:
        super().__init__()
        self._marks = marks
        self._start = start
        self._count = count
        # Bound now, since the code under test may replace these functions.
        self._calls = (os.open, os.pwrite, os.close)

    def add(self, number: int) -> None:
        if number in self or not 0 < number <= self._count:
            return
        super().add(number)
        open_file, write, close = self._calls
        # Opened each time, since a server may close or count its open files.
        with contextlib.suppress(OSError):
            file = open_file(self._marks, os.O_WRONLY)
            try:
                write(file, b"\1", self._start + number - 1)
            finally:
                close(file)


def start(marks: str, files: dict[str, tuple[int, int]]) -> None:
    """Record until the process ends. `files` gives each path's first byte and number of lines."""
    paths = list(map(realpath, files))
    recorder: LineRecorder = TracingRecorder(paths)
    if hasattr(sys, "monitoring"):
        recorder = MonitoringRecorder(paths)
    for path, (first_byte, count) in files.items():
        recorder.lines[realpath(path)] = _WrittenLines(marks, first_byte, count)
    recorder.start()
