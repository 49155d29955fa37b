"""Where jobs run: in processes on this machine, or on a dask.distributed cluster."""

import math
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Protocol, TypeVar

from proofmill.harness.bench.trial_repo import starting_files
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


# Hands out jobs, a few at a time, for as long as the total budget lasts.

Key = TypeVar("Key")
Returned = TypeVar("Made")


@dataclass
class TotalBudget:
    """A trial starts only if its whole cap fits, so that none is cut shorter than the others."""

    usd: float | None = None
    minutes: float | None = None
    spent: float = 0
    refusal: str | None = None
    _began: float = field(default_factory=time.monotonic)

    def allows(self, caps: float) -> bool:
        """`caps` is the most that the running trials and the next one could spend."""
        self.refusal = None
        if time.monotonic() - self._began >= (self.minutes or math.inf) * 60:
            self.refusal = f"The {self.minutes:g} minutes are up (--total-minutes)."
        elif self.usd and caps and self.spent + caps > self.usd + 1e-9:
            self.refusal = (
                f"${self.spent:,.2f} of ${self.usd:g} is spent, which leaves too little for "
                "another trial (--total-usd)."
            )
        return self.refusal is None


def dispatch(
    keys: Iterable[Key],
    submit: Callable[[Key], Future[Returned]],
    size: int,
    purse: TotalBudget,
    cap_of: Callable[[Key], float] = lambda _: 0,
) -> Iterator[tuple[Key, Returned | str]]:
    """Each result as it comes, or the reason why it was lost. The caller charges the purse."""
    running: dict[Future[Returned], Key] = {}

    def finished() -> Iterator[tuple[Key, Returned | str]]:
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            key = running.pop(future)
            if lost := "it was cancelled" if future.cancelled() else future.exception():
                yield key, f"The worker was lost: {lost!s:.300}"
            else:
                yield key, future.result()

    for key in keys:
        while len(running) >= size or not purse.allows(sum(map(cap_of, [*running.values(), key]))):
            if not running:
                return
            yield from finished()
        running[submit(key)] = key
    while running:
        yield from finished()
