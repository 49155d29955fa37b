"""Turns signals into KeyboardInterrupt, for the programs that own their process."""

import _thread
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable

_REPEAT_SECONDS = 0.01


def interrupt_on(numbers: Iterable[int], is_wanted: Callable[[], bool] = lambda: True) -> None:
    """Raise KeyboardInterrupt on each of these signals, if `is_wanted` says so at that moment.

    Python drops an exception that is raised in a finalizer. The signal is then sent again.
    """
    latest = 0
    is_lost = False
    show_dropped = sys.unraisablehook

    def interrupt(number: int, frame: object) -> None:
        nonlocal latest, is_lost
        if is_lost or is_wanted():
            latest = number
            is_lost = False
            raise KeyboardInterrupt

    def repeat() -> None:
        nonlocal is_lost
        time.sleep(_REPEAT_SECONDS)  # For the finalizer and this hook to return.
        is_lost = True
        signal_main_thread(latest)

    def on_dropped(dropped: "sys.UnraisableHookArgs") -> None:
        if latest and dropped.exc_type is KeyboardInterrupt:
            _thread.start_new_thread(repeat, ())  # `threading` takes locks that may be held now.
        else:
            show_dropped(dropped)

    sys.unraisablehook = on_dropped
    for number in numbers:
        signal.signal(number, interrupt)


def ending_signals() -> list[int]:
    """Return the signals that ask a process to end."""
    if sys.platform == "win32":
        return [signal.SIGINT, signal.SIGTERM]
    return [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


def signal_main_thread(number: int) -> None:
    """Have the main thread handle a signal, even while it waits for a lock or a pipe."""
    if sys.platform == "win32":
        _thread.interrupt_main(signal.Signals(number))
    else:
        signal.pthread_kill(threading.main_thread().ident or 0, number)
