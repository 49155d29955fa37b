"""A stream of events, gathered into a reply.

The SDK's own helper completes half-written tool input so that it looks valid, and raises on
malformed input. Here both stay visible, so that such a call is never run and the model is told.
"""

import json
from collections import defaultdict
from dataclasses import replace

from proofmill.harness.models.prices import cost
from proofmill.harness.models.protocol import Json, Reply, Stop, ToolCall, Usage

_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_EARLY_STOPS: dict[str, Stop] = {
    "max_tokens": "truncated",
    "pause_turn": "truncated",
    "schema_enforcement_failed": "truncated",
    "refusal": "refused",
    "model_context_window_exceeded": "context_full",
}


class Draft:
    """What has arrived of one reply."""

    def __init__(self, model: str) -> None:
        self.stop_reason: str | None = None
        self._model = model
        self._starts: dict[int, Json] = {}
        self._pieces: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        self._counts: Json = {}

    def add(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self._counts |= event["message"].get("usage", {})
            case "content_block_start":
                self._starts[event["index"]] = event["content_block"]
            case "content_block_delta" if field := _DELTA_FIELDS.get(event["delta"]["type"]):
                self._pieces[event["index"]][field].append(event["delta"][field])
            case "message_delta":
                self.stop_reason = event["delta"].get("stop_reason")
                self._counts |= {k: v for k, v in event.get("usage", {}).items() if v is not None}

    def usage(self) -> Usage:
        usage = Usage(
            self._counts.get("input_tokens") or 0,
            self._counts.get("output_tokens") or 0,
            self._counts.get("cache_read_input_tokens") or 0,
            self._counts.get("cache_creation_input_tokens") or 0,
        )
        return replace(usage, usd=cost(self._model, usage))

    def reply(self) -> Reply:
        stop = _EARLY_STOPS.get(self.stop_reason or "")
        blocks = [self._block(index) for index in self._starts]
        # Input that was cut can still be valid JSON, so the last block is not trusted.
        whole = blocks[:-1] if stop else blocks
        if stop in ("refused", "context_full"):
            whole = []
        calls = tuple(
            ToolCall(block["id"], block["name"], block["input"])
            for block in whole
            if block["type"] == "tool_use" and block["input"] is not None
        )
        malformed = [b for b in blocks if b["type"] == "tool_use" and b["input"] is None]
        for block in malformed:
            block["input"] = {}  # The service takes back only an object.
        stop = stop or ("truncated" if malformed else "tools" if calls else "done")
        text = "\n\n".join(b["text"] for b in blocks if b["type"] == "text" and b["text"].strip())
        # Parsed again, so that a tool that edits its arguments cannot rewrite the history.
        return Reply(text, calls, stop, self.usage(), raw=tuple(json.loads(json.dumps(blocks))))

    def _block(self, index: int) -> Json:
        block = dict(self._starts[index])
        for field, pieces in self._pieces[index].items():
            block[field] = (block.get(field) or "") + "".join(pieces)
        if written := block.pop("partial_json", ""):
            block["input"] = _parse_input(written)
        return block


def _parse_input(written: str) -> Json | None:
    try:
        value = json.loads(written)
        # Python also reads NaN and half a surrogate pair, neither of which can be sent back.
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
