"""The `Model` protocol and its messages, in terms that belong to no provider."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from proofmill.tasks.settings.model import Effort

Json = dict[str, Any]

# "truncated": some of the reply did not arrive whole, as when it reached the output limit.
ReplyStopReason = Literal["done", "tools", "truncated", "refused", "context_full", "out_of_time"]


@dataclass(frozen=True)
class ToolSpec:
    """A tool as it is described to a model."""

    name: str
    description: str
    schema: Json


@dataclass(frozen=True)
class ToolCall:
    """A model's request to run a tool."""

    id: str
    name: str
    arguments: Json


@dataclass(frozen=True)
class ToolResult:
    """The answer to one tool call."""

    call_id: str
    text: str
    is_error: bool = False
    png: bytes | None = field(default=None, repr=False)


@dataclass(frozen=True)
class TokenUsage:
    """Token counts, which do not overlap, and their price. `usd` is None if that is unknown."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    usd: float | None = None

    @property
    def prompt_tokens(self) -> int:
        """All that the model read, from the cache or not."""
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.output_tokens

    def __add__(self, other: "TokenUsage") -> "TokenUsage":
        prices = [usage.usd for usage in (self, other) if usage.usd is not None]
        has_unpriced_tokens = any(usage.tokens and usage.usd is None for usage in (self, other))
        usd = None
        if prices and not has_unpriced_tokens:
            usd = sum(prices)
        return TokenUsage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            usd,
        )


@dataclass(frozen=True)
class UserTurn:
    """What we send to a model: text, the results of its tool calls, or both."""

    text: str = ""
    results: tuple[ToolResult, ...] = ()


@dataclass(frozen=True)
class Reply:
    """One answer of a model.

    `calls` holds only the calls that are safe to run; the provider itself answers any other.
    `raw` is the provider's content blocks, thinking included, to be sent back unchanged.
    """

    text: str
    calls: tuple[ToolCall, ...]
    stop: ReplyStopReason
    usage: TokenUsage
    raw: Sequence[Json]
    context_tokens: int = 0
    """The conversation's length with this reply, if the service counted it."""
    refusal: str = ""
    """Why the reply was refused, in the service's words."""


class ModelError(Exception):
    """The model service cannot be used. The message names the cause and the setting to fix."""

    def __init__(self, message: str, usage: TokenUsage | None = None) -> None:
        super().__init__(message)
        self.usage = usage or TokenUsage()
        """The estimated cost of the streams that broke before this error."""


class HistoryRejected(ModelError):
    """The service would not take back an earlier reply. A new conversation may still work."""


class Model(Protocol):
    """A language model that can call tools."""

    name: str
    context_tokens: int
    effort: Effort | None
    """The reasoning effort that the settings ask for."""

    def complete(
        self,
        system: str,
        turns: Sequence[UserTurn | Reply],
        tools: Sequence[ToolSpec],
        seconds: float = math.inf,
    ) -> Reply:
        """Answer the last turn. Transient failures are retried; any other raises `ModelError`.

        Waits included, it takes at most `seconds`, and then stops with `out_of_time`.
        """

    def verify(self) -> None:
        """Raise `ModelError` if the key is rejected or the model is unknown. Costs nothing."""
