"""The base of models behind a web service: streaming, retries, the time limit and the cost."""

import json
import logging
import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import TypeVar

import tenacity

from proofmill.harness.models.call_on_thread import call_on_thread
from proofmill.harness.models.context_window import known_window, request_tokens, tokens_in
from proofmill.harness.models.endpoint import Endpoint
from proofmill.harness.models.failures import RequestFailure
from proofmill.harness.models.prices import cost
from proofmill.harness.models.protocol import (
    HistoryRejected,
    Json,
    ModelError,
    Reply,
    ReplyStopReason,
    TokenUsage,
    ToolCall,
    ToolResult,
    ToolSpec,
    UserTurn,
)
from proofmill.tasks.settings.model import DEFAULT_EFFORT, Effort

logger = logging.getLogger(__name__)
T = TypeVar("T")

MAX_TRIES = 8
VERIFY_TRIES = 3  # Fewer, since a person is waiting for the answer.
LONGEST_WAIT = 60.0
VERIFY_SECONDS = 20.0
LONGEST_REPLY = 500_000  # Characters. Some servers let a model repeat itself without end.
NOT_RUN = "This call was not run: its input was cut short, or was not a JSON object."
NO_REASON = "The service gave no reason."
# A gateway's events can have any shape. These errors, while one is read, mean a broken stream.
MALFORMED_EVENT = (ValueError, LookupError, TypeError, AttributeError)
_BACK_OFF = tenacity.wait_exponential(max=LONGEST_WAIT)


def encodable(text: str) -> str:
    """Escape lone surrogates. They stand for bytes that are not UTF-8, and cannot be sent."""
    return text.encode(errors="backslashreplace").decode()


def result_text(result: ToolResult) -> str:
    """Return a tool result's text in a form that services accept, which is never blank."""
    if not result.text.strip():
        return "(no output)"
    return encodable(result.text)


def parse_arguments(text: str) -> Json | None:
    """Parse a tool call's arguments. Return None unless they are a JSON object."""
    try:
        value = json.loads(text)
        # Python also reads NaN and half a surrogate pair, neither of which can be sent back.
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return None
    if not isinstance(value, dict):
        return None
    return value


def trusted_parts(parts: list[T], early_stop: ReplyStopReason | None) -> list[T]:
    """Return the parts of a reply whose tool calls may be run."""
    if early_stop in ("refused", "context_full"):
        return []
    if early_stop:
        return parts[:-1]  # Input that was cut can still be valid JSON.
    return parts


def stop_reason_of(
    early_stop: ReplyStopReason | None, calls: Sequence[ToolCall], *, has_malformed_call: bool
) -> ReplyStopReason:
    """Return why a reply ended. A malformed call counts as one that was cut off."""
    if early_stop:
        return early_stop
    if has_malformed_call:
        return "truncated"
    if calls:
        return "tools"
    return "done"


@dataclass(frozen=True)
class Request:
    """What a model is asked."""

    system: str
    turns: Sequence[UserTurn | Reply]
    tools: Sequence[ToolSpec]


@dataclass
class StreamProgress:
    """What one stream has delivered so far. It is paid for even if the stream breaks."""

    deadline: float
    has_started: bool = False
    characters: int = 0
    usage: TokenUsage = field(default_factory=TokenUsage)

    def advance(self, characters: int, usage: TokenUsage) -> None:
        """Note the stream's totals after an event. Raises if the time is up."""
        self.characters = characters
        self.usage = usage
        if time.monotonic() > self.deadline:
            raise RequestFailure("out_of_time")

    @property
    def is_too_long(self) -> bool:
        return self.characters > LONGEST_REPLY


class RemoteModel(ABC):
    """A `Model` that is reached through a library.

    `name` is the user's name for it, such as `ollama:qwen3`. `served_as` is the server's.
    """

    def __init__(
        self, name: str, served_as: str, endpoint: Endpoint, sleep: Callable[[float], object]
    ) -> None:
        self.name = name
        self.context_tokens = known_window(name)
        self.effort: Effort | None = None
        self._served_as = served_as
        self._endpoint = endpoint
        self._sleep = sleep
        self._default_effort: Effort | None = DEFAULT_EFFORT
        self._adaptations = 0
        self._adapting = threading.Lock()

    @abstractmethod
    def _send(self, request: Request, progress: StreamProgress) -> Reply:
        """Send one request, and read the stream of its answer."""

    @abstractmethod
    def _look_up(self) -> None:
        """Ask the service about the model, and take its limits from the answer."""

    @abstractmethod
    def _translating_errors(self) -> AbstractContextManager[None]:
        """Turn the library's errors into a `RequestFailure`."""

    def _adapt(self, failure: RequestFailure) -> bool:
        """Change what is sent from now on, if that avoids the failure. Return whether it did."""
        if failure.kind == "effort_rejected" and self._default_effort and not self.effort:
            self._default_effort = None
            return True
        return False

    def _has_adapted_since(self, adaptations: int, failure: RequestFailure) -> bool:
        """Adapt to the failure, unless a request on another thread has led to a change already."""
        with self._adapting:
            if self._adaptations == adaptations and self._adapt(failure):
                self._adaptations += 1
            return self._adaptations > adaptations

    def complete(
        self,
        system: str,
        turns: Sequence[UserTurn | Reply],
        tools: Sequence[ToolSpec],
        seconds: float = math.inf,
    ) -> Reply:
        deadline = time.monotonic() + seconds
        request = Request(system, turns, tools)
        streams: list[StreamProgress] = []

        def send() -> Reply:
            while True:
                progress = StreamProgress(deadline)
                streams.append(progress)
                adaptations = self._adaptations
                try:
                    with self._translating_errors():
                        return self._send(request, progress)
                except RequestFailure as failure:
                    if not self._has_adapted_since(adaptations, failure):
                        raise
                    logger.info("Sending the request in another form. %s", failure.message)

        def total_usage() -> TokenUsage:
            # A stream that broke may be billed too, so every try counts.
            prompt_tokens = request_tokens(system, turns, tools)
            started = [stream for stream in streams if stream.has_started]
            return sum((self._priced(stream, prompt_tokens) for stream in started), TokenUsage())

        try:
            reply = self._with_retries(send, MAX_TRIES, deadline)
        except RequestFailure as failure:
            if failure.kind == "context_full" or failure.kind == "out_of_time":
                return Reply("", (), failure.kind, total_usage(), ())
            if failure.kind == "history_rejected":
                raise HistoryRejected(failure.message, total_usage()) from None
            raise ModelError(failure.message, total_usage()) from None
        if reply.usage.prompt_tokens:
            reply = replace(reply, context_tokens=reply.usage.tokens)
        logger.debug("%s replied (%s): %s", self.name, reply.stop, reply.usage)
        return replace(reply, usage=total_usage())

    def verify(self) -> None:
        try:
            self._with_retries(self._look_up, VERIFY_TRIES, math.inf)
        except RequestFailure as failure:
            if failure.kind != "no_such_route":  # A gateway need not list its models.
                raise ModelError(failure.message) from None

    def _priced(self, stream: StreamProgress, prompt_tokens: int) -> TokenUsage:
        """Return a stream's usage and price. What the service did not count is estimated."""
        usage = stream.usage
        if not usage.prompt_tokens:
            usage = replace(usage, input_tokens=prompt_tokens)
        if usage.output_tokens <= 1 and stream.characters:
            usage = replace(usage, output_tokens=tokens_in(stream.characters))
        return replace(usage, usd=cost(self.name, usage))

    def _with_retries(self, request: Callable[[], T], tries: int, deadline: float) -> T:
        """Make the request, and make it again after each transient failure."""

        def sleep(seconds: float) -> None:
            seconds_left = max(0, deadline - time.monotonic())
            self._sleep(min(seconds, seconds_left))
            if seconds_left <= seconds:
                raise RequestFailure("out_of_time")

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_transient),
            stop=tenacity.stop_after_attempt(tries),
            wait=_seconds_to_wait,
            sleep=sleep,
            before_sleep=tenacity.before_sleep_log(logger, logging.INFO),
            reraise=True,
        )
        try:
            return retrying(lambda: self._before_deadline(request, deadline))
        except RequestFailure as failure:
            if not _is_transient(failure):
                raise
            message = f"Gave up after {tries} tries. {failure.message}"
            raise RequestFailure("fatal", message) from None

    def _before_deadline(self, request: Callable[[], T], deadline: float) -> T:
        """Make the request on a thread: the SDKs hide pings, and so may not return for hours."""

        def make_request() -> T:
            with self._translating_errors():
                return request()

        future = call_on_thread(make_request)
        while not future.done():
            seconds_left = deadline - time.monotonic()
            if seconds_left <= 0:
                raise RequestFailure("out_of_time")
            wait([future], min(seconds_left, 1))
        return future.result()


def _is_transient(error: BaseException) -> bool:
    return isinstance(error, RequestFailure) and error.kind == "transient"


def _seconds_to_wait(state: tenacity.RetryCallState) -> float:
    """Back off exponentially. The service's Retry-After can lengthen a wait, up to the cap."""
    assert state.outcome is not None
    failure = state.outcome.exception()
    assert isinstance(failure, RequestFailure)
    return min(max(_BACK_OFF(state), failure.retry_after), LONGEST_WAIT)
