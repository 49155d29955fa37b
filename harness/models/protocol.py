"""What a role may ask of a model, in terms that belong to no provider."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

Json = dict[str, Any]

# "truncated": some of the reply did not arrive whole, as when it reached the output limit.
StopReason = Literal["done", "tools", "truncated", "refused", "context_full", "out_of_time"]


class ModelError(Exception):
    """The model service cannot be used. The message names the cause and the setting to fix."""

    def __init__(self, message: str, usage: "TokenUsage | None" = None) -> None:
        super().__init__(message)
        self.usage = usage or TokenUsage()
        """What the streams that broke on the way may have cost."""


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    schema: Json


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: Json


@dataclass(frozen=True)
class ToolResult:
    call_id: str
    text: str
    is_error: bool = False
    png: bytes | None = field(default=None, repr=False)


@dataclass(frozen=True)
class TokenUsage:
    """The four counts do not overlap. `usd` is None when no price is known."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    usd: float | None = None

    @property
    def tokens(self) -> int:
        cached = self.cache_read_tokens + self.cache_write_tokens
        return self.input_tokens + self.output_tokens + cached

    def __add__(self, other: "TokenUsage") -> "TokenUsage":
        prices = [side.usd for side in (self, other) if side.usd is not None]
        unpriced = any(side.tokens and side.usd is None for side in (self, other))
        return TokenUsage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            sum(prices) if prices and not unpriced else None,
        )


@dataclass(frozen=True)
class UserTurn:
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
    stop: StopReason
    usage: TokenUsage
    raw: Sequence[Json]
    context_tokens: int = 0
    """The conversation's length with this reply, if the service counted it."""


class Model(Protocol):
    name: str
    context_tokens: int

    def complete(
        self,
        system: str,
        turns: Sequence[UserTurn | Reply],
        tools: Sequence[ToolSpec],
        seconds: float = math.inf,
    ) -> Reply:
        """Answer the last turn. Passing faults are retried; any other raises `ModelError`.

        Waits included, it takes at most `seconds`, and then stops with `out_of_time`.
        """

    def verify(self) -> None:
        """Raise `ModelError` if the key is rejected or the model unknown. Costs nothing."""
