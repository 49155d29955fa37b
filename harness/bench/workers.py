"""Where jobs run: in processes on this machine, or on a dask.distributed cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from importlib import import_module
from typing import Protocol, TypeVar

from proofmill.harness.bench.start import starting_files
from proofmill.sandbox.exec.protocol import SandboxError
from proofmill.tasks.benchmark.model import BenchTask
from proofmill.tasks.errors import InputError

Given = TypeVar("Given")
Made = TypeVar("Made")
_CONNECT_SECONDS = 10


class Workers(Protocol):
    size: int
    """How many jobs run at a time."""
    share_disk: bool

    def submit(self, work: Callable[[Given], Made], given: Given) -> Future[Made]: ...

    def close(self) -> None:
        """Ends the jobs that still run."""


@contextmanager
def open_workers(jobs: int | None, scheduler: str | None) -> Iterator[Workers]:
    workers: Workers = Cluster(scheduler, jobs) if scheduler else Processes(jobs or 1)
    with closing(workers):
        yield workers


def portable(task: BenchTask, workers: Workers) -> BenchTask:
    if workers.share_disk or task.ungradable:
        return task
    return replace(task, start=starting_files(task))


class Processes:
    """A worker is simply killed: its sandboxes end with it, and the caller sweeps its files."""

    share_disk = True

    def __init__(self, size: int) -> None:
        self.size = size
        self._others = set(multiprocessing.active_children())
        self._pool = self._new_pool()

    def _new_pool(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(self.size, multiprocessing.get_context("spawn"), _follow_parent)

    def submit(self, work: Callable[[Given], Made], given: Given) -> Future[Made]:
        try:
            return self._pool.submit(work, given)
        except BrokenExecutor:
            self._pool = self._new_pool()
            return self._pool.submit(work, given)

    def close(self) -> None:
        for worker in set(multiprocessing.active_children()) - self._others:
            worker.kill()
        self._pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """Ctrl-C is the parent's to handle. Once it is gone, nothing may go on spending."""
    signal.signal(signal.SIGINT, lambda *_: None)
    if hasattr(os, "setpgid"):
        os.setpgid(0, 0)

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


class Cluster:
    """The scheduler gives a lost worker's job to another. A result arrives once, or not at all."""

    share_disk = False

    def __init__(self, address: str, jobs: int | None) -> None:
        try:
            distributed = import_module("distributed")
        except ImportError:
            raise InputError("--scheduler needs Dask: pip install 'proofmill[dask]'") from None
        try:
            self._client = distributed.Client(
                address, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except (ValueError, TypeError) as error:
            raise InputError(f"--scheduler {address}: {error}. Write tcp://HOST:PORT.") from None
        except OSError:
            raise SandboxError(
                f"No Dask scheduler answers at {address}. Check the address, or start one with "
                "`dask scheduler`."
            ) from None
        self.size = jobs or sum(self._client.nthreads().values())
        if not self.size:
            self._client.close()
            raise InputError(
                f"The scheduler at {address} has no workers. Start one with `dask worker`, "
                "or pass --jobs to wait for them."
            )
        self._executor = self._client.get_executor(pure=False)

    def submit(self, work: Callable[[Given], Made], given: Given) -> Future[Made]:
        future: Future[Made] = self._executor.submit(work, given)
        return future

    def close(self) -> None:
        self._client.close()
