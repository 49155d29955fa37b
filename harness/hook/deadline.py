"""The hook's own time limit, which interrupts the main thread as Ctrl-C would."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from proofmill.harness.interrupts import ending_signals, interrupt_on, signal_main_thread


class Deadline:
    """A time limit that starts when it is made, and can be brought forward from any thread."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.started_at = time.time()
        self.has_passed = False
        self._end = time.monotonic() + seconds
        self._early_end = math.inf
        self._changed = threading.Condition()
        self._is_enforced = False

    def shorten(self, seconds_left: float) -> None:
        """Make sure that no more than so many seconds are left."""
        with self._changed:
            self._early_end = min(self._early_end, time.monotonic() + seconds_left)
            self._changed.notify()

    def restore(self) -> None:
        """Undo `shorten`."""
        with self._changed:
            self._early_end = math.inf

    def lift(self) -> None:
        """Interrupt nothing from now on, since all that is left is to store and give the answer."""
        self._is_enforced = False

    @property
    def _seconds_left(self) -> float:
        return min(self._end, self._early_end) - time.monotonic()

    @contextmanager
    def enforced(self) -> Iterator[None]:
        """Raise KeyboardInterrupt in the block, once, at the deadline or on a signal to end."""

        def is_first() -> bool:
            was_enforced = self._is_enforced
            self._is_enforced = False  # A second one would cut the clean-up short.
            return was_enforced

        interrupt_on(ending_signals(), is_first)
        self._is_enforced = True
        threading.Thread(target=self._wait, daemon=True).start()
        try:
            yield
        finally:
            self._is_enforced = False

    def _wait(self) -> None:
        with self._changed:
            while self._seconds_left > 0:
                self._changed.wait(self._seconds_left)
        if not self._is_enforced:
            return
        self.has_passed = True
        signal_main_thread(signal.SIGINT)
