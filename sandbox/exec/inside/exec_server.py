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
from collections.abc import Callable
from pathlib import Path
from typing import Any

from proofmill.sandbox.exec.inside.connections import Chunk, Listener
from proofmill.sandbox.exec.inside.file_use import FileUseWatch
from proofmill.sandbox.exec.inside.files import (
    FileSnapshot,
    Listing,
    read_file,
    remove_path,
    scan_folder,
    write_file,
)
from proofmill.sandbox.exec.inside.jobs import JobRunner, OutputBuffer

_PR_SET_DUMPABLE = 4
_PR_SET_CHILD_SUBREAPER = 36
_SIZES = struct.Struct(">II")
_IDLE_SECONDS = 6 * 3600
_ANSWER_LIMIT = 32 * 2**20
_SPARE_PROCESSES = 64


class ExecServer:
    """Handles the host's requests. `Sandbox`, on the host, says what each of them does."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.runner = JobRunner(config["memory"], config["processes"])
        self._work = Path(config["root"], "work")
        self._writable = [Path(folder) for folder in config["writable"]]
        self._payload = b""  # The block of bytes that came with the present request.
        self._snapshot = FileSnapshot([])
        self._watch: FileUseWatch | None = None
        self._loaded: Listing = {}
        self._loaded_at_ns = 0
        self._listeners: dict[int, Listener] = {}  # By port.
        self._handlers: dict[str, Callable[..., object]] = {
            "run": self._run,
            "launch": self._launch,
            "wait": self._wait,
            "start": self._start,
            "poll": self._poll,
            "has_ended": self._has_ended,
            "ask": self._ask,
            "stop": self._stop,
            "listen": self._listen,
            "relay": self._relay,
            "stop_listening": self._stop_listening,
            "put": self._put,
            "remove": self._remove,
            "end_load": self._end_load,
            "read": self._read,
            "scan": self._scan,
            "mark": self._mark,
            "altered": self._altered,
            "watch_files": self._watch_files,
            "file_use": self._file_use,
            "halt": self.runner.finish_all,
            "reset": self._reset,
        }
        for name in ("home", "own", "tmp", "work"):
            Path(config["root"], name).mkdir(exist_ok=True)

    def serve(self) -> None:
        """Answer requests until the host closes the stream, or is silent for hours."""
        stream = sys.stdin.buffer
        while self.runner.wait(lambda: self.runner.host_has_input, _IDLE_SECONDS):
            sizes = stream.read(_SIZES.size)
            if len(sizes) < _SIZES.size:
                return
            header_size, payload_size = _SIZES.unpack(sizes)
            name, arguments = json.loads(stream.read(header_size))
            self._payload = stream.read(payload_size)
            try:
                value = self._handlers[name](**arguments)
            except (OSError, ValueError) as error:
                _reply({"error": str(error)})
                continue
            if isinstance(value, bytes):
                _reply({"bytes": True}, value)
            else:
                _reply({"value": value})

    def _enter_work_folder(self) -> None:
        self._work.mkdir(exist_ok=True)  # An earlier command may have removed it.
        os.chdir(self._work)

    def _run(self, command: dict[str, Any], seconds: float) -> dict[str, Any] | None:
        return self._wait(self._launch(command), seconds, is_time_limit=True)

    def _launch(self, command: dict[str, Any]) -> int:
        self._enter_work_folder()
        job = self.runner.start(**command)
        self.runner.send(job, self._payload)
        return job.process.pid

    def _wait(self, job_id: int, seconds: float, is_time_limit: bool) -> dict[str, Any] | None:
        """Return a launched job's result, or None if it still runs and may go on."""
        job = self.runner.jobs[job_id]
        if not self.runner.wait(lambda: job.ended, seconds):
            if not is_time_limit:
                return None
            job.limit = "time"
        return self.runner.finish(job)

    def _start(self, command: dict[str, Any]) -> int:
        self._enter_work_folder()
        job = self.runner.start(**command)
        job.keep_stdin_open = True
        return job.process.pid

    def _poll(self, job_id: int) -> dict[str, Any]:
        self.runner.wait(lambda: False, 0.001)  # Picks up new output.
        return self.runner.jobs[job_id].result()

    def _has_ended(self, job_id: int) -> bool:
        return self.runner.jobs[job_id].ended

    def _ask(self, job_id: int, seconds: float) -> str | None:
        job = self.runner.jobs[job_id]
        answer = OutputBuffer(2 * _ANSWER_LIMIT)  # The answer must fit into the first half.
        job.stdout = answer
        self.runner.send(job, self._payload)
        self.runner.wait(lambda: answer.head.endswith(b"\n") or job.ended, seconds)
        if not answer.head.endswith(b"\n"):
            return None
        return answer.text()

    def _stop(self, job_id: int) -> dict[str, Any]:
        job = self.runner.jobs[job_id]
        with contextlib.suppress(OSError):
            os.killpg(job_id, signal.SIGTERM)
        self.runner.wait(lambda: job.ended, 2)
        return self.runner.finish(job)

    def _listen(self) -> int:
        listener = Listener()
        self._listeners[listener.port] = listener
        return listener.port

    def _relay(self, port: int, chunks: list[Chunk]) -> tuple[int, list[Chunk]]:
        return self._listeners[port].exchange(chunks)

    def _stop_listening(self, port: int) -> None:
        self._listeners.pop(port).close()

    def _put(self, headers: list[tuple[str, str, int, int | None, str | None]]) -> None:
        """Write the files in the payload. One of the loaded tree comes with its blob id."""
        offset = 0
        for path, mode, size, mtime, sha in headers:
            if sha:
                self._loaded[path] = (mode, sha)
            write_file(self._work / path, self._payload[offset : offset + size], mode, mtime)
            offset += size

    def _remove(self, paths: list[str]) -> None:
        """Remove files of the loaded tree, and the folders that this leaves empty."""
        for path in paths:
            self._loaded.pop(path, None)
            remove_path(self._work / path)
            folders_below_top = list(Path(path).parents)[:-1]
            with contextlib.suppress(OSError):
                for folder in folders_below_top:
                    (self._work / folder).rmdir()

    def _end_load(self) -> None:
        # By the file system's own clock, which lags behind the machine's.
        self._work.touch()
        self._loaded_at_ns = self._work.stat().st_ctime_ns

    def _read(self, path: str, limit: int, start: int) -> bytes | None:
        return read_file(self._work / path, limit, start)

    def _scan(self, pruned: list[str], limit: int, by_times: bool) -> tuple[Listing, list[str]]:
        unchanged_before_ns = self._loaded_at_ns if by_times else 0
        return scan_folder(self._work, pruned, limit, self._loaded, unchanged_before_ns)

    def _mark(self) -> None:
        self._snapshot = FileSnapshot(self._writable)

    def _altered(self) -> list[str]:
        return self._snapshot.altered(self._work)

    def _watch_files(self) -> None:
        self._watch = None
        with contextlib.suppress(OSError, ValueError):
            self._watch = FileUseWatch(self._work, self._writable)

    def _file_use(self) -> tuple[list[str], list[str]] | None:
        watch, self._watch = self._watch, None
        if watch is None:
            return None
        return watch.finish()

    def _reset(self) -> bool:
        self.runner.finish_all()
        try:
            return self._snapshot.restore()
        except (OSError, RecursionError):
            return False


def _reply(header: dict[str, Any], payload: bytes = b"") -> None:
    encoded = json.dumps(header).encode()
    sys.stdout.buffer.write(_SIZES.pack(len(encoded), len(payload)) + encoded + payload)
    sys.stdout.buffer.flush()


def _confine(config: dict[str, Any]) -> None:
    """Drop privileges, and protect this process from the commands that it will run."""
    if config["uid"] is not None:
        os.setgroups([])
        os.setgid(config["uid"])
        os.setuid(config["uid"])
    os.umask(0o022)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if config["limit_processes"]:
        # A backstop above the polled limit, for a fork loop that outruns the polling.
        maximum = config["processes"] + _SPARE_PROCESSES
        with contextlib.suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NPROC, (maximum, maximum))
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
        libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def main(config: dict[str, Any]) -> None:
    _confine(config)
    server = ExecServer(config)
    try:
        _reply({"value": time.time()})
        server.serve()
    finally:
        server.runner.finish_all()
        if config["remove_root"]:
            shutil.rmtree(config["root"], ignore_errors=True)
    os._exit(0)  # There is nothing for the interpreter to clean up, and the host is waiting.
