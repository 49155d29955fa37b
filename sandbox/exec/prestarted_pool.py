"""Starts empty sandboxes ahead of need.

Each is handed out once, and nothing has been loaded or run in it until then. So it cannot be told
from one that is started on demand.
"""

import logging
import threading
from collections.abc import Iterable
from concurrent.futures import CancelledError, Future
from functools import partial
from typing import NamedTuple

from proofmill.sandbox.exec.protocol import Backend, Sandbox, SandboxError, SandboxOptions
from proofmill.sandbox.git.tree import Tree

logger = logging.getLogger(__name__)


class _Prestarted(NamedTuple):
    options: SandboxOptions
    future: Future[Sandbox]


class SandboxPool:
    """Opens sandboxes on one back end, using a pre-started one where the options match."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._prestarted: list[_Prestarted] = []
        self._lock = threading.Lock()

    def prestart(self, wanted: Iterable[SandboxOptions]) -> None:
        """Keep one empty sandbox ready for each of these options, and discard all others."""
        with self._lock:
            unwanted = self._prestarted
            self._prestarted = []
            for options in wanted:
                future = _take(unwanted, options)
                if future is None:
                    future = self.backend.in_background(partial(self.backend.open, options))
                self._prestarted.append(_Prestarted(options, future))
        for prestarted in unwanted:
            if not prestarted.future.cancel():
                prestarted.future.add_done_callback(self._discard)

    def _discard(self, future: Future[Sandbox]) -> None:
        if future.exception() is None:
            self.backend.discard(future.result())

    def open(self, options: SandboxOptions, tree: Tree) -> Sandbox:
        """Return a sandbox that holds this tree, and in which nothing has run."""
        with self._lock:
            future = _take(self._prestarted, options)
        # If its start is still queued, cancelling succeeds, and starting one here is quicker.
        if future is not None and not future.cancel():
            try:
                return _load(future.result(), tree)
            except (SandboxError, CancelledError):
                logger.debug("A pre-started sandbox has died. Starting another.")
        return _load(self.backend.open(options), tree)

    def close(self) -> None:
        """Discard the sandboxes that were not handed out."""
        self.prestart([])


def _take(prestarted: list[_Prestarted], options: SandboxOptions) -> Future[Sandbox] | None:
    """Remove the first sandbox with these options from the list, and return it."""
    for index, candidate in enumerate(prestarted):
        if candidate.options == options:
            del prestarted[index]
            return candidate.future
    return None


def _load(sandbox: Sandbox, tree: Tree) -> Sandbox:
    try:
        sandbox.load(tree)
    except SandboxError:
        sandbox.close()
        raise
    return sandbox
