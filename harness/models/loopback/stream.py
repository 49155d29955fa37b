"""A message as the events of a stream."""

import json
from collections.abc import Iterator, Sequence

from proofmill.harness.models.loopback.ledger import estimate_tokens
from proofmill.harness.models.protocol import Json

_SMALLEST_PIECE = 16
_MOST_PIECES = 16  # The SDK is slow to parse an event, so a long block comes in long pieces.


def encode(event: Json) -> bytes:
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()


def empty_message(number: int, model: str, usage: Json) -> Json:
    return {
        "type": "message",
        "id": f"msg_{number:04}",
        "role": "assistant",
        "model": model,
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": {**usage, "output_tokens": 1},
    }


def whole_message(empty: Json, blocks: Sequence[Json], stop_reason: str) -> Json:
    usage = {**empty["usage"], "output_tokens": estimate_tokens(blocks) or 1}
    return {**empty, "content": blocks, "stop_reason": stop_reason, "usage": usage}


def content_events(blocks: Sequence[Json]) -> Iterator[Json]:
    for index, block in enumerate(blocks):
        start, deltas = _split(block)
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}


def closing_events(message: Json) -> Iterator[Json]:
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": message["stop_reason"], "stop_sequence": None},
        "usage": {"output_tokens": message["usage"]["output_tokens"]},
    }
    yield {"type": "message_stop"}


def _split(block: Json) -> tuple[Json, list[Json]]:
    if block["type"] == "text":
        return {"type": "text", "text": ""}, _deltas("text_delta", "text", block["text"])
    if block["type"] == "thinking":
        deltas = _deltas("thinking_delta", "thinking", block["thinking"])
        deltas.append({"type": "signature_delta", "signature": block["signature"]})
        return {"type": "thinking", "thinking": "", "signature": ""}, deltas
    written = block["input"]
    if not isinstance(written, str):
        written = json.dumps(written) if written else ""  # No arguments stream as no text.
    start = {"type": "tool_use", "id": block["id"], "name": block["name"], "input": {}}
    return start, _deltas("input_json_delta", "partial_json", written)


def _deltas(kind: str, field: str, text: str) -> list[Json]:
    size = max(_SMALLEST_PIECE, len(text) // _MOST_PIECES)
    return [{"type": kind, field: text[at : at + size]} for at in range(0, len(text) or 1, size)]
