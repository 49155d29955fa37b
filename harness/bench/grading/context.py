"""What every kind of grading works with."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.verdict import Check
from proofmill.harness.bench.trial_repo import TrialRepo
from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.exec.protocol import Backend, Sandbox, SandboxOptions


@dataclass(frozen=True)
class Evidence:
    """A folder of its own, apart from the run's record."""

    folder: Path

    def checked(self, check: Check) -> None:
        pass

    def keep(self, name: str, content: str | bytes) -> str:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
        return name


@dataclass(frozen=True)
class GraderContext:
    runtime: EvaluationRuntime
    start: TrialRepo
    tree: str
    """The id of the tree to grade."""
    evidence: Evidence


# What a worker keeps from one trial to the next. No answer's code ever runs in any of it.

_kept = threading.local()


@dataclass
class WorkerCache:
    backend: Backend
    _checker: tuple[SandboxOptions, Sandbox] | None = None

    def checker(self, options: SandboxOptions) -> Sandbox:
        """For a suite's own `check` functions."""
        if self._checker and (self._checker[0] != options or not self._checker[1].reset()):
            self._checker[1].close()
        if self._checker is None or self._checker[1].closed:
            sandbox = self.backend.open(options)
            sandbox.mark()
            self._checker = (options, sandbox)
        return self._checker[1]


@contextmanager
def open_warm(name: str | None, *, keep: bool) -> Iterator[WorkerCache]:
    """`keep` is for a worker that ends with the benchmark. After a breakdown nothing is kept."""
    shelf: dict[str | None, WorkerCache] = vars(_kept).setdefault("shelf", {})
    warm = shelf.pop(name, None) or WorkerCache(open_backend(name, lambda _: None))
    with ExitStack() as cleanup:
        cleanup.callback(warm.backend.close)
        yield warm
        if keep:
            shelf[name] = warm
            cleanup.pop_all()
