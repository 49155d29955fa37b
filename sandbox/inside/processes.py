"""Sees the processes below this one. Where there is no /proc, it sees none."""

from __future__ import annotations

import contextlib
import os
import signal
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


class Process(NamedTuple):
    parent: int
    session: int
    threads: int
    memory: int


def descendants() -> dict[int, Process]:
    table = {}
    with contextlib.suppress(OSError):
        for folder in Path("/proc").iterdir():
            if folder.name.isdigit():
                with contextlib.suppress(OSError, IndexError, ValueError):
                    table[int(folder.name)] = _describe(folder)
    return {pid: table[pid] for pid in below({os.getpid()}, table)}


def _describe(folder: Path) -> Process:
    status = (folder / "stat").read_bytes().rpartition(b")")[2].split()
    _, resident, shared, *_ = (folder / "statm").read_bytes().split()
    memory = (int(resident) - int(shared)) * os.sysconf("SC_PAGE_SIZE")
    return Process(int(status[1]), int(status[3]), int(status[17]), memory)


def below(roots: set[int], table: dict[int, Process]) -> set[int]:
    found: set[int] = set()
    while roots:
        roots = {pid for pid, process in table.items() if process.parent in roots} - found
        found |= roots
    return found


def kill(pids: Iterable[int]) -> None:
    for pid in pids:
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)
