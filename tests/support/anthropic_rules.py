"""The documented rules of the Messages API: what it refuses, signs and caches."""

import hashlib
import json
import re
import threading
from base64 import b64decode
from collections.abc import Iterator, Sequence
from itertools import accumulate, count, pairwise

from proofmill.harness.models.images import IMAGE_TOKENS, image_problem
from proofmill.harness.models.protocol import Json

MAX_BREAKPOINTS = 4
MAX_UNSTREAMED_TOKENS = 21_333


def blocks_of(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def prompt_blocks(request: Json) -> list[Json]:
    """Every block, in the order in which the model reads them."""
    said = [block for message in request["messages"] for block in blocks_of(message["content"])]
    return [*request.get("tools", []), *blocks_of(request.get("system") or []), *said]


def images_in(block: Json) -> list[Json]:
    inner = blocks_of(block.get("content", [])) if block.get("type") == "tool_result" else [block]
    return [part for part in inner if part.get("type") == "image"]


def unmarked(block: Json) -> Json:
    """A breakpoint moves between requests, and is no part of the prompt."""
    return {key: value for key, value in block.items() if key != "cache_control"}


def first_problem(request: Json) -> str | None:
    for name in ("model", "max_tokens", "messages"):
        if not request.get(name):
            return f"{name}: Field required"
    for rule in (_settings, _tools, _messages, _blocks, _images, _tool_pairs):
        for problem in rule(request):
            return problem
    return None


def _settings(request: Json) -> Iterator[str]:
    for name in ("temperature", "top_p", "top_k"):
        if name in request:
            yield f"{name}: not supported by this model"
    if request.get("tool_choice", {}).get("type") in ("any", "tool"):
        yield "tool_choice: this model does not support forced tool use"
    if request.get("thinking", {}).get("type") in ("enabled", "disabled"):
        yield "thinking: this model supports only adaptive thinking"
    if not request.get("stream") and request["max_tokens"] > MAX_UNSTREAMED_TOKENS:
        yield f"max_tokens: streaming is required above {MAX_UNSTREAMED_TOKENS}"


def _tools(request: Json) -> Iterator[str]:
    names = [tool["name"] for tool in request.get("tools", [])]
    if len(set(names)) < len(names):
        yield "tools: tool names must be unique"
    for index, tool in enumerate(request.get("tools", [])):
        if not re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", tool["name"]):
            yield f"tools.{index}.name: must be 1 to 128 letters, digits, _ or -"
        if tool["input_schema"].get("type") != "object":
            yield f"tools.{index}.input_schema.type: must be 'object'"
        if tool["input_schema"].keys() & {"anyOf", "oneOf", "allOf"}:
            yield f"tools.{index}.input_schema: no oneOf, allOf or anyOf at the top level"


def _messages(request: Json) -> Iterator[str]:
    for index, message in enumerate(request["messages"]):
        if message["role"] not in ("user", "assistant"):
            yield f"messages.{index}.role: must be 'user' or 'assistant'"
        if not message["content"]:
            yield f"messages.{index}: all messages must have non-empty content"
        elif blocks_of(message["content"])[-1]["type"] == "thinking":
            yield f"messages.{index}: the final block of a message cannot be `thinking`"
    if request["messages"][-1]["role"] == "assistant":
        yield "messages: this model does not support prefill; end with a user message"


def _blocks(request: Json) -> Iterator[str]:
    blocks = prompt_blocks(request)
    breakpoints = sum(bool(holder.get("cache_control")) for holder in [request, *blocks])
    if breakpoints > MAX_BREAKPOINTS:
        yield f"at most {MAX_BREAKPOINTS} blocks may have cache_control; found {breakpoints}"
    for index, block in enumerate(blocks):
        around = [each.get("type") for each in blocks[max(index - 1, 0) : index + 2]]
        is_signed_over = around == ["thinking", "text", "thinking"]
        if block.get("type") == "text" and not block["text"].strip() and not is_signed_over:
            yield "text content blocks must be non-empty"
        if block.get("type") == "tool_use" and not isinstance(block["input"], dict):
            yield "tool_use.input: must be an object"
        if block.get("is_error") and not block.get("content"):
            yield "tool_result: content cannot be empty if is_error is true"


def _images(request: Json) -> Iterator[str]:
    for image in (image for block in prompt_blocks(request) for image in images_in(block)):
        if problem := image_problem(b64decode(image["source"]["data"], validate=True)):
            yield f"image: {problem}"
        if image["source"]["media_type"] != "image/png":
            yield "image: the data does not match the media type"


def _tool_pairs(request: Json) -> Iterator[str]:
    contents = [blocks_of(message["content"]) for message in request["messages"]]
    for index, (before, blocks) in enumerate(pairwise([[], *contents])):
        asked = [block["id"] for block in before if block["type"] == "tool_use"]
        answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        if missing := [call for call in asked if call not in answered]:
            yield f"messages.{index}: tool_use without a tool_result in the next message: {missing}"
        if stray := [call for call in answered if call not in asked]:
            yield f"messages.{index}: tool_result without a tool_use in the message before: {stray}"
        if len(set(answered)) < len(answered):
            yield f"messages.{index}: each tool_use must have a single result"
        if any(block["type"] != "tool_result" for block in blocks[: len(answered)]):
            yield f"messages.{index}: tool_result blocks must come first"


CACHE_LOOKBACK = 20  # Blocks before a breakpoint in which a cached prefix is sought.


def estimate_tokens(blocks: Sequence[Json]) -> int:
    written = sum(len(json.dumps(unmarked(block))) // 4 for block in blocks)
    images = [image["source"]["data"] for block in blocks for image in images_in(block)]
    return written + sum(IMAGE_TOKENS - len(data) // 4 for data in images)


class ServiceState:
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
