"""A stream of events, gathered into a reply.

The SDK's own helper completes half-written tool input so that it looks valid, and raises on
malformed input. Here both stay visible, so that such a call is never run and the model is told.
"""

import json
from collections import defaultdict

from proofmill.harness.models.protocol import Json, Reply, Stop, ToolCall, Usage
from proofmill.harness.models.service.wire import parse_input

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

    def __init__(self) -> None:
        self.stop_reason: str | None = None
        self.characters = 0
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
                self.characters += len(event["delta"][field])
            case "message_delta":
                self.stop_reason = event["delta"].get("stop_reason")
                self._counts |= {k: v for k, v in event.get("usage", {}).items() if v is not None}

    def usage(self) -> Usage:
        return Usage(
            self._counts.get("input_tokens") or 0,
            self._counts.get("output_tokens") or 0,
            self._counts.get("cache_read_input_tokens") or 0,
            self._counts.get("cache_creation_input_tokens") or 0,
        )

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
            block["input"] = parse_input(written)
        return block
