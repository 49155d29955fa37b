"""What all back ends share: they keep track of their sandboxes, so that none is left behind."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from proofmill.sandbox.exec.protocol import Sandbox, SandboxError, SandboxOptions

_T = TypeVar("_T")
_STOPPED = "The work has been stopped."


class TrackingBackend(ABC):
    def __init__(self) -> None:
        self._sandboxes: list[Sandbox] = []
        self._closed = False
        self._lock = threading.Lock()
        self._background = ThreadPoolExecutor(2)

    @abstractmethod
    def _launch(self, options: SandboxOptions, *, installing: bool) -> Sandbox:
        """With `installing`, the environment is writable."""

    def open(self, options: SandboxOptions, *, installing: bool = False) -> Sandbox:
        if not self._closed:
            sandbox = self._launch(options, installing=installing)
            with self._lock:
                self._sandboxes = [*(s for s in self._sandboxes if not s.closed), sandbox]
                if not self._closed:
                    return sandbox
            sandbox.close()
        raise SandboxError(_STOPPED)

    def in_background(self, work: Callable[[], _T]) -> Future[_T]:
        try:
            return self._background.submit(work)
        except RuntimeError:
            raise SandboxError(_STOPPED) from None

    def discard(self, sandbox: Sandbox) -> None:
        with suppress(SandboxError):  # Then `close` is seeing to it.
            self.in_background(sandbox.close)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self._background.shutdown(wait=False, cancel_futures=True)
        closers = [threading.Thread(target=s.close) for s in self._sandboxes]
        for closer in closers:
            closer.start()
        for closer in closers:
            closer.join()
        self._background.shutdown()
