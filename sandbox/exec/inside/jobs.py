"""Sees the processes below this one. Where there is no /proc, it sees none."""

from __future__ import annotations

import contextlib
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple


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


# Runs commands, and holds them to their limits of time, output, memory and processes.


_WATCH_EVERY = 0.1


class Capture:
    """The head and the tail of a stream, in flat memory."""

    def __init__(self, limit: int) -> None:
        self.half = limit // 2
        self.head = bytearray()
        self.tail = bytearray()
        self.dropped = 0

    def add(self, data: bytes) -> None:
        room = self.half - len(self.head)
        self.head += data[:room]
        self.tail += data[room:]
        excess = max(0, len(self.tail) - self.half)
        del self.tail[:excess]
        self.dropped += excess

    def text(self) -> str:
        gap = b"\n[... %d bytes left out ...]\n" % self.dropped if self.dropped else b""
        return (self.head + gap + self.tail).decode("utf-8", "replace")


class Job:
    def __init__(self, process: subprocess.Popen[bytes], output_limit: int) -> None:
        self.process = process
        self.stdout = Capture(output_limit)
        self.stderr = Capture(output_limit)
        self.unsent = memoryview(b"")
        self.keeps_stdin = False
        self.limit: str | None = None
        self.started = time.monotonic()

    @property
    def ended(self) -> bool:
        return self.process.returncode is not None

    def report(self) -> dict[str, Any]:
        return {
            "exit_code": self.process.returncode,
            "stdout": self.stdout.text(),
            "stderr": self.stderr.text(),
            "seconds": time.monotonic() - self.started,
            "limit": self.limit,
            "truncated": bool(self.stdout.dropped or self.stderr.dropped),
        }


class Jobs:
    def __init__(self, memory: int, processes: int) -> None:
        self.memory = memory
        self.processes = processes
        self.jobs: dict[int, Job] = {}
        self.host_spoke = False
        self._watched = 0.0
        self._selector = selectors.DefaultSelector()
        self._selector.register(0, selectors.EVENT_READ, self._hear_host)
        wake, alarm = os.pipe()
        os.set_blocking(alarm, False)
        signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._selector.register(wake, selectors.EVENT_READ, lambda: os.read(wake, 4096))

    def _hear_host(self) -> None:
        self.host_spoke = True

    def start(self, argv: list[str], variables: dict[str, str], merge: bool, limit: int) -> Job:
        launch: Callable[[list[str]], subprocess.Popen[Any]] = partial(
            subprocess.Popen,
            env={**variables, "PWD": str(Path.cwd())},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if merge else subprocess.PIPE,
            start_new_session=True,
            bufsize=0,
        )
        try:
            process = launch(argv)
        except OSError:
            # Through sh, so that a missing program is the command's failure and not ours.
            process = launch(["/bin/sh", "-c", 'exec "$@"', "sh", *argv])
        with contextlib.suppress(OSError):
            Path(f"/proc/{process.pid}/oom_score_adj").write_text("1000")
        job = self.jobs[process.pid] = Job(process, limit)
        self._listen(process.stdout, lambda data: job.stdout.add(data))
        self._listen(process.stderr, job.stderr.add)
        return job

    def _listen(self, pipe: IO[bytes] | None, keep: Callable[[bytes], None]) -> None:
        if pipe is None:
            return

        def drain() -> None:
            data = os.read(pipe.fileno(), 1 << 20)
            keep(data)
            if not data:
                self._close(pipe)

        self._selector.register(pipe, selectors.EVENT_READ, drain)

    def _close(self, pipe: IO[bytes] | None) -> None:
        if pipe is not None and not pipe.closed:
            with contextlib.suppress(KeyError):
                self._selector.unregister(pipe)
            pipe.close()

    def send(self, job: Job, data: bytes) -> None:
        pipe = job.process.stdin
        if pipe is None or pipe.closed:
            return
        os.set_blocking(pipe.fileno(), False)
        job.unsent = memoryview(data)

        def feed() -> None:
            try:
                job.unsent = job.unsent[os.write(pipe.fileno(), job.unsent) :]
            except BrokenPipeError:
                job.unsent = memoryview(b"")
            if not job.unsent:
                self._selector.unregister(pipe)
                if not job.keeps_stdin:
                    pipe.close()

        self._selector.register(pipe, selectors.EVENT_WRITE, feed)

    def wait(self, done: Callable[[], bool], seconds: float) -> bool:
        """Serve every job until `done`, or until the host speaks, which mid-request means EOF."""
        deadline = time.monotonic() + seconds
        self.host_spoke = False
        self._watched = max(self._watched, time.monotonic() - _WATCH_EVERY / 2)
        while not done():
            left = deadline - time.monotonic()
            if left <= 0 or self.host_spoke:
                return False
            for key, _ in self._selector.select(min(left, _WATCH_EVERY) if self.jobs else left):
                key.data()
            self._reap()
            self._watch()
        return True

    def _reap(self) -> bool:
        """Collect ended children, orphans too, and say whether any child is left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            if pid in self.jobs:
                self.jobs[pid].process.returncode = os.waitstatus_to_exitcode(status)

    def _watch(self) -> None:
        if not self.jobs or time.monotonic() - self._watched < _WATCH_EVERY:
            return
        table = descendants().values()
        self._watched = time.monotonic()
        if sum(process.memory for process in table) > self.memory:
            limit = "memory"
        elif sum(process.threads for process in table) >= self.processes:
            limit = "processes"
        else:
            return
        for job in self.jobs.values():
            job.limit = job.limit if job.ended else limit
        self._sweep(spared=set())

    def finish(self, job: Job) -> dict[str, Any]:
        """End a job with all that it started, and collect what it printed."""
        pid = job.process.pid
        kill([-pid])
        self._sweep(spared=set(self.jobs) - {pid})
        pipes = [pipe for pipe in (job.process.stdout, job.process.stderr) if pipe]
        self.wait(lambda: job.ended and all(pipe.closed for pipe in pipes), 1)
        for pipe in (job.process.stdin, *pipes):
            self._close(pipe)
        del self.jobs[pid]
        return job.report()

    def finish_all(self) -> None:
        for job in list(self.jobs.values()):
            self.finish(job)

    def _sweep(self, spared: set[int]) -> None:
        """Kill all but the spared sessions, also what has left its process group."""
        for _ in range(500):
            if not self._reap():
                return
            if os.getpid() == 1 and not spared:
                kill([-1])
            else:
                table = descendants()
                kept = {pid for pid, process in table.items() if process.session in spared}
                doomed = set(table) - kept - below(kept, table)
                if not doomed:
                    return
                kill(doomed)
            time.sleep(0.002)
