"""What all back ends share: they keep track of their sandboxes, so that none is left behind."""

import threading
from abc import ABC, abstractmethod

from proofmill.sandbox.protocol import Options, Sandbox, SandboxError


class TrackingBackend(ABC):
    def __init__(self) -> None:
        self._sandboxes: list[Sandbox] = []
        self._closed = False
        self._lock = threading.Lock()

    @abstractmethod
    def _launch(self, options: Options, *, installing: bool) -> Sandbox:
        """With `installing`, the environment is writable."""

    def open(self, options: Options, *, installing: bool = False) -> Sandbox:
        if not self._closed:
            sandbox = self._launch(options, installing=installing)
            with self._lock:
                self._sandboxes = [*(s for s in self._sandboxes if not s.closed), sandbox]
                if not self._closed:
                    return sandbox
            sandbox.close()
        raise SandboxError("The work has been stopped.")

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for sandbox in reversed(self._sandboxes):
            sandbox.close()
