"""A request as a page to read."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from proofmill.harness.models.loopback.rules import blocks_of
from proofmill.harness.models.protocol import Json

_HOW_TO_REPLY = """\
## How to reply

Write `{number}.reply.json` beside this file: a JSON list of content blocks, with text, tool \
calls, or both.

```json
[
  {{"type": "text", "text": "What you want to say."}},
  {{"type": "tool_use", "name": "a_tool_name", "input": {{"an_argument": "its value"}}}}
]
```

The results of the calls come in a later request. If the file cannot be used, `{number}.error.txt` \
says why: write the reply again.
"""


@dataclass(frozen=True)
class Continues:
    number: str
    first_new: int  # The index of the first message that the reader has not seen.


def render(number: str, request: Json, continues: Continues | None) -> str:
    parts = [f"# Request {number}"]
    if continues:
        parts.append(f"This continues request {continues.number}. Only what is new is shown.")
    else:
        parts += ["This starts a new conversation.", *_opening(request)]
    calls: dict[str, str] = {}
    for index, message in enumerate(request["messages"]):
        blocks = blocks_of(message["content"])
        if not continues or index >= continues.first_new:
            parts.append(f"## {message['role'].title()}")
            parts += [_block(block, calls) for block in blocks]
        uses = [block for block in blocks if block["type"] == "tool_use"]
        calls = {use["id"]: f"call {n}, `{use['name']}`" for n, use in enumerate(uses, 1)}
    return "\n\n".join([*parts, _HOW_TO_REPLY.format(number=number)])


def _opening(request: Json) -> Iterator[str]:
    if request.get("system"):
        yield "## System prompt"
        yield _text_of(request["system"])
    if request.get("tools"):
        yield "## Tools"
    for tool in request.get("tools", []):
        yield f"### {tool['name']}"
        yield tool.get("description", "")
        yield _fenced(json.dumps(tool["input_schema"], ensure_ascii=False), "json")


def _block(block: Json, calls: dict[str, str]) -> str:
    if block["type"] == "text":
        return str(block["text"])
    if block["type"] == "tool_result":
        title = "Error from" if block.get("is_error") else "Result of"
        text = _text_of(block.get("content", ""))
        return f"### {title} {calls[block['tool_use_id']]}\n\n{_fenced(text)}"
    return _fenced(json.dumps(block, ensure_ascii=False), "json")


def _text_of(content: str | list[Json]) -> str:
    return "\n\n".join(block.get("text", f"[{block['type']}]") for block in blocks_of(content))


def _fenced(text: str, language: str = "") -> str:
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}{language}\n{text}\n{fence}"
