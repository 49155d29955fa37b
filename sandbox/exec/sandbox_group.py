"""Opens the sandboxes of work that another thread may cancel at any moment."""

import threading
from functools import partial

from proofmill.sandbox.exec.protocol import Backend, Sandbox, SandboxError, SandboxOptions
from proofmill.sandbox.git.tree import Tree


class SandboxGroup:
    """Sandboxes that are closed together, whatever runs in them."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._sandboxes: list[Sandbox] = []
        self._is_closed = False
        self._lock = threading.Lock()

    def open(self, options: SandboxOptions, tree: Tree) -> Sandbox:
        """Return a sandbox that holds this tree. Raises SandboxError once the group is closed."""
        # As work of the back end, so that its `close` leaves no sandbox half started.
        sandbox = self._backend.in_background(partial(self._start, options)).result()
        sandbox.load(tree)
        return sandbox

    def _start(self, options: SandboxOptions) -> Sandbox:
        if not self._is_closed:
            sandbox = self._backend.open(options)
            with self._lock:
                if not self._is_closed:
                    self._sandboxes.append(sandbox)
                    return sandbox
            sandbox.close()
        raise SandboxError("The work has been cancelled.")

    def close(self) -> None:
        """Close the sandboxes without waiting, and open no more."""
        with self._lock:
            self._is_closed = True
            sandboxes = self._sandboxes
            self._sandboxes = []
        for sandbox in sandboxes:
            self._backend.discard(sandbox)
