"""What the server can be told to answer."""

import json
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from proofmill.harness.models.protocol import Json

_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_FIELDS: dict[str, dict[str, type]] = {
    "text": {"text": str},
    "thinking": {"thinking": str},
    "tool_use": {"name": str, "input": dict},
}


@dataclass(frozen=True)
class Stopped:
    """Blocks with a chosen stop reason. A call's `input` may be text, streamed as its JSON."""

    blocks: Sequence[Json]
    stop_reason: str


@dataclass(frozen=True)
class BrokenStream:
    """Blocks, then no stop reason: the body ends, the connection drops, or an overload is sent."""

    blocks: Sequence[Json] = ()
    how: Literal["ended", "dropped", "overloaded"] = "ended"


@dataclass(frozen=True)
class HttpFault:
    status: int
    message: str = "The request failed."
    retry_after: float | None = None
    error_code: str | None = None

    def body(self) -> Json:
        usual = "api_error" if self.status >= 500 else "invalid_request_error"
        error: Json = {"type": _ERROR_TYPES.get(self.status, usual), "message": self.message}
        if self.error_code:
            error["details"] = {"error_code": self.error_code}
        return {"type": "error", "error": error}


Answer = Sequence[Json] | Stopped | BrokenStream | HttpFault
Respond = Callable[[Json], Answer]


def scripted(answers: Sequence[Answer]) -> Respond:
    """Play the answers in order, one for each accepted request."""
    remaining = deque(answers)

    def respond(request: Json) -> Answer:
        try:
            return remaining.popleft()
        except IndexError:
            return HttpFault(400, f"The script has run out: it held {len(answers)} answer(s).")

    return respond


def check_blocks(blocks: object) -> list[Json]:
    """The blocks, or a `ValueError` that says why no model could have written them."""
    if not isinstance(blocks, list | tuple):
        raise ValueError("a reply must be a JSON list of content blocks")
    for number, block in enumerate(blocks, 1):
        kind = block.get("type") if isinstance(block, dict) else None
        if not isinstance(kind, str) or kind not in _FIELDS:
            raise ValueError(f'block {number} must be an object with "type": {", ".join(_FIELDS)}')
        for name, expected in _FIELDS[kind].items():
            if not isinstance(block.get(name), expected):
                shape = "an object" if expected is dict else "a string"
                raise ValueError(f'block {number} ({kind}) needs "{name}", {shape}')
    # Python also reads NaN and half a surrogate pair, which JSON on the wire cannot hold.
    json.dumps(blocks, allow_nan=False, ensure_ascii=False).encode()
    return list(blocks)
