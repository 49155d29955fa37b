"""A stream of chunks, gathered into a reply. A cut or malformed call is never offered to be run."""

import json
import secrets
from collections import defaultdict
from dataclasses import dataclass, field

from proofmill.harness.models.protocol import Json, Reply, Stop, ToolCall, Usage
from proofmill.harness.models.service.wire import encodable, parse_input

_EARLY_STOPS: dict[str, Stop] = {
    "length": "truncated",
    "max_tokens": "truncated",
    "content_filter": "refused",
}
# Servers that show a model's reasoning want it back, under the name that they gave it.
_REASONING = ("reasoning_content", "reasoning")


@dataclass
class _Call:
    id: str
    name: str = ""
    pieces: list[str] = field(default_factory=list)

    def arguments(self) -> Json | None:
        return parse_input("".join(self.pieces).strip() or "{}")


class Draft:
    def __init__(self) -> None:
        self.stop_reason: str | None = None
        self.characters = 0
        self._said: dict[str, list[str]] = defaultdict(list)
        self._calls: list[_Call] = []
        self._open: dict[object, _Call] = {}
        self._counts: Json = {}

    def add(self, event: Json) -> None:
        self._counts = dict(event.get("usage") or self._counts)
        for choice in event.get("choices") or ():
            delta = choice.get("delta") or {}
            for name in ("content", "refusal", *_REASONING):
                if isinstance(text := delta.get(name), str) and text:
                    self._said[name].append(text)
                    self.characters += len(text)
            for piece in delta.get("tool_calls") or ():
                self._add_to_call(piece)
            self.stop_reason = choice.get("finish_reason") or self.stop_reason

    def _add_to_call(self, piece: Json) -> None:
        """Some servers give every call the index 0, or none, or the same id, or no id."""
        function, given = piece.get("function") or {}, str(piece.get("id") or "")
        call = self._open.get(piece.get("index"))
        if call is None or (function.get("name") and call.name and given != call.id):
            call = self._open[piece.get("index")] = _Call(given)
            self._calls.append(call)
        call.name = call.name or str(function.get("name") or "")
        written = function.get("arguments") or ""
        call.pieces.append(written if isinstance(written, str) else json.dumps(written))
        self.characters += len(call.pieces[-1])

    def usage(self) -> Usage:
        details = self._counts.get("prompt_tokens_details")
        cached = _count(details, "cached_tokens")
        written = _count(details, "cache_write_tokens")
        fresh = max(0, _count(self._counts, "prompt_tokens") - cached - written)
        return Usage(fresh, _count(self._counts, "completion_tokens"), cached, written)

    def reply(self) -> Reply:
        said = {name: encodable("".join(pieces)) for name, pieces in self._said.items()}
        stop = "refused" if "refusal" in said else _EARLY_STOPS.get(self.stop_reason or "")
        self._give_distinct_ids()
        # Input that was cut can still be valid JSON, so the last call is not trusted.
        whole = [] if stop == "refused" else self._calls[:-1] if stop else self._calls
        calls = tuple(
            ToolCall(call.id, call.name, arguments)
            for call in whole
            if (arguments := call.arguments()) is not None
        )
        is_malformed = len(calls) < len(self._calls)
        stop = stop or ("truncated" if is_malformed else "tools" if calls else "done")
        text = (said.get("refusal") or said.get("content", "")).strip()
        return Reply(text, calls, stop, self.usage(), raw=(self._message(text, said),))

    def _give_distinct_ids(self) -> None:
        seen = {""}
        for call in self._calls:
            if call.id in seen:
                call.id = secrets.token_hex(5)[:9]  # Mistral's templates want nine characters.
            seen.add(call.id)

    def _message(self, text: str, said: dict[str, str]) -> Json:
        message: Json = {"role": "assistant", "content": text or "(no reply)"}
        message |= {name: said[name] for name in _REASONING if name in said}
        if self._calls:
            # Servers parse the arguments again, and fail on any that are not an object.
            message["content"], message["tool_calls"] = text, list(map(_sent_back, self._calls))
        return message


def _sent_back(call: _Call) -> Json:
    arguments = json.dumps(call.arguments() or {}, ensure_ascii=False)
    function = {"name": call.name or "unnamed", "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}


def _count(counts: object, name: str) -> int:
    value = counts.get(name) if isinstance(counts, dict) else None
    return value if isinstance(value, int) and value > 0 else 0
