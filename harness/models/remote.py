"""What may go into a request, in either protocol."""

import json
import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from typing import Protocol, TypeVar

from proofmill.harness.models import failures
from proofmill.harness.models.context_window import known_window, request_tokens, tokens_in
from proofmill.harness.models.endpoint import Endpoint
from proofmill.harness.models.failures import RequestFailure
from proofmill.harness.models.prices import cost
from proofmill.harness.models.protocol import (
    Json,
    ModelError,
    Reply,
    TokenUsage,
    ToolResult,
    ToolSpec,
    UserTurn,
)

NOT_RUN = "This call was not run: its input was cut short, or was not a JSON object."


def encodable(text: str) -> str:
    """File names and output that are not UTF-8 arrive as lone surrogates, which cannot be sent."""
    return text.encode(errors="backslashreplace").decode()


def result_text(result: ToolResult) -> str:
    return encodable(result.text) if result.text.strip() else "(no output)"


def parse_arguments(written: str) -> Json | None:
    try:
        value = json.loads(written)
        # Python also reads NaN and half a surrogate pair, neither of which can be sent back.
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


# A model behind a web service: retries, the time limit and the bill, whatever the protocol.

T = TypeVar("T")

# Seconds before each retry. Retry-After can lengthen a wait, up to the cap.
WAITS = (1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 60.0)
VERIFY_WAITS = (1.0, 2.0)  # Someone is watching a pre-flight.
LONGEST_WAIT = 60.0
VERIFY_SECONDS = 20.0
LONGEST_REPLY = 500_000  # Characters. Some servers let a model repeat itself without end.


class StreamAccumulator(Protocol):
    """What has arrived of one reply."""

    stop_reason: str | None
    characters: int

    def add(self, event: Json) -> None: ...

    def usage(self) -> TokenUsage: ...

    def reply(self) -> Reply: ...


class RemoteModel(ABC):
    protocol: str

    def __init__(self, name: str, endpoint: Endpoint, sleep: Callable[[float], object]) -> None:
        self.name = name
        self.context_tokens = known_window(name)
        self._endpoint = endpoint
        self._sleep = sleep

    @abstractmethod
    def _stream(
        self, system: str, turns: Sequence[UserTurn | Reply], tools: Sequence[ToolSpec]
    ) -> AbstractContextManager[Iterator[Json]]: ...

    @abstractmethod
    def _new_draft(self) -> StreamAccumulator: ...

    @abstractmethod
    def _look_up(self) -> None:
        """Ask the service about the model, and take its context window from the answer."""

    @abstractmethod
    def _translated(self) -> AbstractContextManager[None]:
        """Turns the SDK's errors into a `RequestFailure`."""

    def complete(
        self,
        system: str,
        turns: Sequence[UserTurn | Reply],
        tools: Sequence[ToolSpec],
        seconds: float = math.inf,
    ) -> Reply:
        deadline = time.monotonic() + seconds
        drafts: list[StreamAccumulator] = []

        def gather() -> Reply:
            with self._stream(system, turns, tools) as events:
                drafts.append(draft := self._new_draft())
                return self._read(events, draft, deadline)

        def bill() -> TokenUsage:
            """A stream that broke may be billed too, so the budget hears of every attempt."""
            sent = request_tokens(system, turns, tools)
            return sum((self._priced(draft, sent) for draft in drafts), TokenUsage())

        try:
            reply = self._retry(gather, WAITS, deadline)
        except RequestFailure as failure:
            if failure.kind == "context_full" or failure.kind == "out_of_time":
                return Reply("", (), failure.kind, bill(), ())
            raise ModelError(failure.message, bill()) from None
        is_counted = reply.usage.tokens > reply.usage.output_tokens
        return replace(reply, usage=bill(), context_tokens=reply.usage.tokens * is_counted)

    def verify(self) -> None:
        try:
            self._retry(self._look_up, VERIFY_WAITS, math.inf)
        except RequestFailure as failure:
            if failure.kind != "no_such_route":
                raise ModelError(failure.message) from None

    def _read(self, events: Iterator[Json], draft: StreamAccumulator, deadline: float) -> Reply:
        # A gateway's events can have any shape. They count as a stream that broke.
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            for event in events:
                if time.monotonic() > deadline:
                    raise RequestFailure("out_of_time")
                draft.add(event)
                if draft.characters > LONGEST_REPLY:
                    draft.stop_reason = "max_tokens"
                    break
            if draft.stop_reason is not None:
                return draft.reply()
        raise failures.cut_short(self._endpoint, self.protocol)

    def _priced(self, draft: StreamAccumulator, sent: int) -> TokenUsage:
        """What the service did not count is estimated, so that it is never taken for free."""
        usage = draft.usage()
        if usage.tokens == usage.output_tokens:
            usage = replace(usage, input_tokens=sent)
        if usage.output_tokens <= 1:
            usage = replace(usage, output_tokens=tokens_in(draft.characters) or usage.output_tokens)
        return replace(usage, usd=cost(self.name, usage))

    def _retry(self, request: Callable[[], T], waits: Sequence[float], deadline: float) -> T:
        remaining = list(waits)
        while True:
            try:
                return self._attempt(request, deadline)
            except RequestFailure as failure:
                if failure.kind != "passing":
                    raise
                if not remaining:
                    message = f"Gave up after {len(waits) + 1} tries. {failure.message}"
                    raise RequestFailure("fatal", message) from None
                pause = min(max(remaining.pop(0), failure.retry_after), LONGEST_WAIT)
            left = max(0, deadline - time.monotonic())
            self._sleep(min(pause, left))
            if left <= pause:
                raise RequestFailure("out_of_time")

    def _attempt(self, request: Callable[[], T], deadline: float) -> T:
        """On a thread of its own, since the SDKs hide pings and so may not return for hours."""
        outcome: Future[T] = Future()

        def work() -> None:
            try:
                with self._translated():
                    outcome.set_result(request())
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        while not outcome.done():
            if (left := deadline - time.monotonic()) <= 0:
                raise RequestFailure("out_of_time")
            wait([outcome], min(left, 1))
        return outcome.result()
