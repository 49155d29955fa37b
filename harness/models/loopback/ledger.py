"""What the service remembers between requests: the blocks that it wrote, and its prompt cache."""

import hashlib
import json
import threading
from collections.abc import Sequence
from itertools import accumulate, count

from proofmill.harness.models.loopback.rules import blocks_of, images_in, prompt_blocks, unmarked
from proofmill.harness.models.pictures import PICTURE_TOKENS
from proofmill.harness.models.protocol import Json

CACHE_LOOKBACK = 20  # Blocks before a breakpoint in which a cached prefix is sought.


def estimate_tokens(blocks: Sequence[Json]) -> int:
    written = sum(len(json.dumps(unmarked(block))) // 4 for block in blocks)
    images = [image["source"]["data"] for block in blocks for image in images_in(block)]
    return written + sum(PICTURE_TOKENS - len(data) // 4 for data in images)


class Ledger:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._call_numbers = count(1)
        self._thinking_before_call: dict[str, list[Json]] = {}
        self._cached: set[str] = set()

    def issue(self, blocks: Sequence[Json]) -> list[Json]:
        """The blocks as the service writes them: calls get ids, and thinking is signed."""
        issued = [dict(block) for block in blocks]
        thinking = [block for block in issued if block["type"] == "thinking"]
        for block in thinking:
            block["signature"] = _signature(block)
        with self._lock:
            for block in issued:
                if block["type"] == "tool_use":
                    block["id"] = f"toolu_{next(self._call_numbers):04}"
                    self._thinking_before_call[block["id"]] = thinking
        return issued

    def thinking_was_altered(self, request: Json) -> bool:
        for message in request["messages"]:
            blocks = blocks_of(message["content"])
            thinking = [block for block in blocks if block["type"] == "thinking"]
            if any(block.get("signature") != _signature(block) for block in thinking):
                return True
            for call in (block["id"] for block in blocks if block["type"] == "tool_use"):
                written = self._thinking_before_call.get(call, thinking)
                if list(map(_signature, written)) != list(map(_signature, thinking)):
                    return True
        return False

    def charge(self, request: Json) -> Json:
        """The prompt's usage. Unlike the real cache, this has no least size and never expires."""
        blocks = prompt_blocks(request)
        # Both lists are indexed by the length of a prefix, in blocks.
        sizes = [0, *accumulate(estimate_tokens([block]) for block in blocks)]
        prefixes = list(accumulate(blocks, _extend_digest, initial=request["model"]))
        marks = [length for length, block in enumerate(blocks, 1) if block.get("cache_control")]
        if request.get("cache_control"):
            marks.append(len(blocks))
        sought = [n for mark in marks for n in range(max(mark - CACHE_LOOKBACK, 1), mark + 1)]
        with self._lock:
            read = max((sizes[n] for n in sought if prefixes[n] in self._cached), default=0)
            self._cached.update(prefixes[mark] for mark in marks)
        cached = sizes[max(marks, default=0)]
        return {
            "input_tokens": sizes[-1] - cached,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": cached - read,
        }


def _extend_digest(digest: str, block: Json) -> str:
    return hashlib.sha256(json.dumps([digest, unmarked(block)]).encode()).hexdigest()


def _signature(block: Json) -> str:
    return hashlib.sha256(json.dumps(block["thinking"]).encode()).hexdigest()
