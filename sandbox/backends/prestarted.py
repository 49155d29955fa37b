"""Empty sandboxes that a back end has started ahead of need.

Each is handed out once, and nothing has been loaded or run in it until then. So it cannot be told
from one that is started on demand.
"""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import NamedTuple

from proofmill.sandbox.exec.protocol import Sandbox, SandboxOptions


class _Entry(NamedTuple):
    options: SandboxOptions
    future: Future[Sandbox]


class Prestarted:
    """The sandboxes that are waiting, or still starting."""

    def __init__(
        self,
        start: Callable[[SandboxOptions], Future[Sandbox]],
        discard: Callable[[Sandbox], None],
    ) -> None:
        self._start = start
        self._discard = discard
        self._entries: list[_Entry] = []
        self._lock = threading.Lock()

    def keep(self, wanted: Iterable[SandboxOptions]) -> None:
        """Keep one ready for each of these options, and discard all others."""
        with self._lock:
            unwanted = self._entries
            self._entries = []
            for options in wanted:
                future = _remove(unwanted, options) or self._start(options)
                self._entries.append(_Entry(options, future))
        for entry in unwanted:
            if not entry.future.cancel():
                entry.future.add_done_callback(self._discard_once_started)

    def _discard_once_started(self, future: Future[Sandbox]) -> None:
        if future.exception() is None:
            self._discard(future.result())

    def take(self, options: SandboxOptions) -> Sandbox | None:
        """Hand out one with these options, if there is any. It may have died meanwhile."""
        with self._lock:
            future = _remove(self._entries, options)
        # If its start is still queued, cancelling succeeds, and starting one at once is quicker.
        if future is None or future.cancel() or future.exception():
            return None
        return future.result()


def _remove(entries: list[_Entry], options: SandboxOptions) -> Future[Sandbox] | None:
    """Remove the first sandbox with these options from the list, and return it."""
    for index, candidate in enumerate(entries):
        if candidate.options == options:
            del entries[index]
            return candidate.future
    return None
