"""What every kind of grading uses: the task, its repository, sandboxes and an evidence folder."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.verdict import Check
from proofmill.harness.bench.trial_repo import TrialRepo
from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.exec.protocol import Backend, Sandbox, SandboxOptions
from proofmill.tasks.benchmark.model import BenchTask

MAX_REASON_LENGTH = 500


class Ungradable(Exception):
    """The task does not work on this machine. That does not count against any agent."""

    def __init__(self, reason: str, evidence: Mapping[str, str] | None = None) -> None:
        """`evidence` holds the text of the files that show why, by their names."""
        super().__init__(reason)
        self.evidence = evidence or {}


@dataclass(frozen=True)
class GradingEvidence:
    """An `ArtifactSink` that writes to a folder of its own, apart from the run's record."""

    folder: Path

    def checked(self, check: Check) -> None:
        """Do nothing: grading shows no progress."""

    def advanced(self, name: str, done: int, total: int) -> None:
        """Do nothing, likewise."""

    def failing(self, test: str, message: str) -> None:
        """Do nothing, likewise."""

    def rerunning(self, name: str, tests: int, attempt: int, most: int) -> None:
        """Do nothing, likewise."""

    def keep(self, name: str, content: str | bytes) -> str:
        if isinstance(content, str):
            content = content.encode(errors="replace")
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return name

    def keep_all(self, files: Mapping[str, str]) -> None:
        for name, text in files.items():
            self.keep(name, text)


class WorkerCache:
    """What a worker reuses from one trial to the next. No answer's code ever runs in any of it."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.ungradable: dict[str, Ungradable] = {}
        """The tasks for which no environment was found, so that each is searched only once."""
        self._checker: Sandbox | None = None
        self._checker_options: SandboxOptions | None = None

    def checker_sandbox(self, options: SandboxOptions) -> Sandbox:
        """Return a clean sandbox for a suite's own `check` functions."""
        if self._checker is not None:
            if options == self._checker_options and self._checker.reset():
                return self._checker
            self._checker.close()
        self._checker = self.backend.open(options)
        self._checker_options = options
        self._checker.mark()
        return self._checker


class _ThreadCaches(threading.local):
    """The idle worker caches of the current thread, by the name of their sandbox back end."""

    def __init__(self) -> None:
        self.by_sandbox: dict[str | None, WorkerCache] = {}


_idle_caches = _ThreadCaches()


@contextmanager
def open_worker_cache(sandbox: str | None, *, keep: bool) -> Iterator[WorkerCache]:
    """Take the cache that an earlier trial left, or else open a new one.

    `keep` leaves it open for the next trial, and so suits only a worker that ends with the
    benchmark. After an error other than Ungradable it is always closed.
    """
    worker_cache = _idle_caches.by_sandbox.pop(sandbox, None)
    if worker_cache is None:
        worker_cache = WorkerCache(open_backend(sandbox, lambda _: None))
    try:
        yield worker_cache
    except Ungradable:
        raise
    except BaseException:
        keep = False
        raise
    finally:
        if keep:
            _idle_caches.by_sandbox[sandbox] = worker_cache
        else:
            worker_cache.backend.close()


@dataclass(frozen=True)
class GraderContext:
    """One task, and all that is needed to grade answers to it."""

    task: BenchTask
    repo: TrialRepo
    runtime: EvaluationRuntime
    worker_cache: WorkerCache
    reuses_runs: bool = False
    """Whether an answer that equals the reference or the start is graded by that one's run."""
