"""The one process that stays in a sandbox and serves the host over its standard streams.

As process 1 of its namespace it cannot be signalled by the code that it runs, and as a process
that is not dumpable its pipes and memory cannot be opened through /proc.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import resource
import shutil
import signal
import struct
import sys
import time
from pathlib import Path
from typing import Any

from proofmill.sandbox.exec.inside.files import (
    Listing,
    Mark,
    put_in_order,
    read,
    remove,
    scan,
    write,
)
from proofmill.sandbox.exec.inside.jobs import Capture, Jobs

_PR_SET_DUMPABLE = 4
_PR_SET_CHILD_SUBREAPER = 36
_IDLE_SECONDS = 6 * 3600
_ANSWER_LIMIT = 32 * 2**20


class Resident:
    """Each public method is a request: its arguments arrive as JSON, beside one block of bytes."""

    def __init__(self, setup: dict[str, Any]) -> None:
        self.work = Path(setup["root"], "work")
        self.writable = [Path(folder) for folder in setup["writable"]]
        self.jobs = Jobs(setup["memory"], setup["processes"])
        self.data = b""
        self._mark = Mark([])
        self._loaded: Listing = {}
        self._loaded_at = 0
        for name in ("home", "own", "tmp", "work"):
            Path(setup["root"], name).mkdir(exist_ok=True)

    def _enter_work(self) -> None:
        self.work.mkdir(exist_ok=True)
        os.chdir(self.work)

    def run(self, seconds: float, **command: Any) -> dict[str, Any]:
        self._enter_work()
        job = self.jobs.start(**command)
        self.jobs.send(job, self.data)
        if not self.jobs.wait(lambda: job.ended, seconds):
            job.limit = "time"
        return self.jobs.finish(job)

    def start(self, **command: Any) -> int:
        self._enter_work()
        job = self.jobs.start(**command)
        job.keeps_stdin = True
        return job.process.pid

    def poll(self, job: int) -> dict[str, Any]:
        self.jobs.wait(lambda: False, 0.001)
        return self.jobs.jobs[job].report()

    def ask(self, job: int, seconds: float) -> str | None:
        asked = self.jobs.jobs[job]
        answer = asked.stdout = Capture(2 * _ANSWER_LIMIT)
        self.jobs.send(asked, self.data)
        self.jobs.wait(lambda: answer.head.endswith(b"\n") or asked.ended, seconds)
        return answer.text() if answer.head.endswith(b"\n") else None

    def stop(self, job: int) -> dict[str, Any]:
        stopped = self.jobs.jobs[job]
        with contextlib.suppress(OSError):
            os.killpg(job, signal.SIGTERM)
        self.jobs.wait(lambda: stopped.ended, 2)
        return self.jobs.finish(stopped)

    def put(
        self, files: list[tuple[str, str, int, int | None, str | None]], removed: list[str]
    ) -> None:
        """A file of the tree comes with its blob id."""
        for path in removed:
            self._loaded.pop(path, None)
            remove(self.work / path)
            with contextlib.suppress(OSError):
                for folder in list(Path(path).parents)[:-1]:
                    (self.work / folder).rmdir()
        offset = 0
        for path, mode, size, mtime, sha in files:
            if sha:
                self._loaded[path] = (mode, sha)
            write(self.work / path, self.data[offset : offset + size], mode, mtime)
            offset += size

    def end_load(self, to_put_in_order: list[str]) -> None:
        put_in_order(self.work, to_put_in_order)
        # By the file system's own clock, which lags behind the machine's.
        self.work.touch()
        self._loaded_at = self.work.stat().st_ctime_ns

    def read(self, path: str, limit: int) -> bytes | None:
        return read(self.work / path, limit)

    def scan(self, pruned: list[str], limit: int, by_times: bool) -> object:
        return scan(self.work, pruned, limit, self._loaded, self._loaded_at if by_times else 0)

    def mark(self) -> None:
        self._mark = Mark(self.writable)

    def altered(self) -> list[str]:
        return self._mark.altered(self.work)

    def halt(self) -> None:
        self.jobs.finish_all()

    def reset(self) -> bool:
        self.halt()
        try:
            return self._mark.restore()
        except (OSError, RecursionError):
            return False


def _confine(setup: dict[str, Any]) -> None:
    if setup["uid"] is not None:
        os.setgroups([])
        os.setgid(setup["uid"])
        os.setuid(setup["uid"])
    os.umask(0o022)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if setup["limit_processes"]:
        # A backstop above the watched limit, for a fork loop that outruns the watch.
        with contextlib.suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NPROC, (setup["processes"] + 64,) * 2)
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
        libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _answer(header: dict[str, Any], data: bytes = b"") -> None:
    encoded = json.dumps(header).encode()
    sys.stdout.buffer.write(struct.pack(">II", len(encoded), len(data)) + encoded + data)
    sys.stdout.buffer.flush()


def _serve(resident: Resident) -> None:
    source = sys.stdin.buffer
    while resident.jobs.wait(lambda: resident.jobs.host_spoke, _IDLE_SECONDS):
        sizes = source.read(8)
        if len(sizes) < 8:
            return
        header_size, data_size = struct.unpack(">II", sizes)
        name, arguments = json.loads(source.read(header_size))
        resident.data = source.read(data_size)
        try:
            value = getattr(resident, name)(**arguments)
        except (OSError, ValueError) as error:
            _answer({"error": str(error)})
            continue
        if isinstance(value, bytes):
            _answer({"bytes": True}, value)
        else:
            _answer({"value": value})


def main(setup: dict[str, Any]) -> None:
    _confine(setup)
    resident = Resident(setup)
    try:
        _answer({"value": time.time()})
        _serve(resident)
    finally:
        resident.jobs.finish_all()
        if setup["remove_root"]:
            shutil.rmtree(setup["root"], ignore_errors=True)
    os._exit(0)  # There is nothing for the interpreter to tidy, and the host is waiting.
