"""Lets Ctrl-C reach a conversation on another thread. Python raises it only on the main one."""

import math
import threading
from collections.abc import Sequence
from concurrent.futures import wait

from proofmill.harness.models.call_on_thread import call_on_thread
from proofmill.harness.models.protocol import Model, Reply, ToolSpec, UserTurn

_POLL_SECONDS = 0.1


class InterruptibleModel:
    """A `Model` whose caller gets KeyboardInterrupt once an event is set."""

    def __init__(self, model: Model, interrupted: threading.Event) -> None:
        self.name = model.name
        self.context_tokens = model.context_tokens
        self.effort = model.effort
        self._model = model
        self._interrupted = interrupted

    def complete(
        self,
        system: str,
        turns: Sequence[UserTurn | Reply],
        tools: Sequence[ToolSpec],
        seconds: float = math.inf,
    ) -> Reply:
        if self._interrupted.is_set():
            raise KeyboardInterrupt
        future = call_on_thread(lambda: self._model.complete(system, turns, tools, seconds))
        while not future.done():
            if self._interrupted.is_set():
                raise KeyboardInterrupt
            wait([future], _POLL_SECONDS)
        return future.result()

    def verify(self) -> None:
        self._model.verify()
