"""What a worker keeps from one trial to the next. No answer's code ever runs in any of it."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.exec.protocol import Backend, Sandbox, SandboxOptions

_kept = threading.local()


@dataclass
class Warm:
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
def open_warm(name: str | None, *, keep: bool) -> Iterator[Warm]:
    """`keep` is for a worker that ends with the benchmark. After a breakdown nothing is kept."""
    shelf: dict[str | None, Warm] = vars(_kept).setdefault("shelf", {})
    warm = shelf.pop(name, None) or Warm(open_backend(name, lambda _: None))
    with ExitStack() as cleanup:
        cleanup.callback(warm.backend.close)
        yield warm
        if keep:
            shelf[name] = warm
            cleanup.pop_all()
