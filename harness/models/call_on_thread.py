"""Makes a call that its caller may stop waiting for."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

_T = TypeVar("_T")


def call_on_thread(function: Callable[[], _T]) -> Future[_T]:
    """Start the call on a daemon thread. An executor's thread would keep Python from exiting."""
    future: Future[_T] = Future()

    def call() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return future
