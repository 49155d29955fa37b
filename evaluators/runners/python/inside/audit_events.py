"""Hear of some of Python's audit events, and run no Python code for the others.

Python code lets threads switch. Before 3.12, a switch during the event of `sys.settrace` or
`sys.setprofile` makes that call raise in another thread, which then dies as it starts.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any


def call_on_event(name: str, function: Callable[..., None]) -> None:
    """Call the function with the arguments of each such event. An event has one listener."""

    def on_event(_: object, arguments: tuple[Any, ...]) -> None:
        with contextlib.suppress(Exception):  # It would be raised in the code that is heard of.
            function(*arguments)

    setattr(_listening_class(), name, property(fset=on_event))


@cache
def _listening_class() -> type:
    """Return the class of an object on which each event sets the attribute of its name."""

    class Events:
        pass

    events = Events()
    sys.addaudithook(partial(setattr, events))
    sys.addaudithook(vars(events).pop)  # Or the arguments of other events would be kept alive.
    return Events
