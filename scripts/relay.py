"""Serves the Messages API on loopback, and answers each request from a file in DIR.

A request appears as NNN.request.md, and waits for NNN.reply.json. Run it in a clone's .venv.
"""

import argparse
import hashlib
import json
import re
import signal
import threading
import time
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

from proofmill.harness.models.protocol import Json
from proofmill.tasks.text_files import write_atomically
from support.anthropic_rules import blocks_of, images_in, prompt_blocks, unmarked
from support.fake_anthropic import FakeAnthropic, check_blocks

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


_POLL_SECONDS = 0.05


class FileRelay:
    """Writes each request to a numbered file, and waits for the file with its reply."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._answered: dict[str, str] = {}  # A conversation so far -> its latest request.
        # Counting on from an earlier run keeps its replies from answering new requests.
        used = [path.name.partition(".")[0] for path in folder.glob("*.request.json")]
        self._count = max((int(number) for number in used if number.isdecimal()), default=0)

    def respond(self, request: Json) -> list[Json]:
        with self._lock:
            self._count += 1
            number = f"{self._count:03}"
        request = self._with_pictures_saved(request)
        page = render(number, request, self._continues(request))
        write_atomically(self._folder / f"{number}.request.json", json.dumps(request, indent=2))
        write_atomically(self._folder / f"{number}.request.md", page)
        blocks = self._await_reply(number)
        self._answered[_conversation(request, len(request["messages"]))] = number
        return blocks

    def _with_pictures_saved(self, request: Json) -> Json:
        """Each picture becomes a file beside the request, and a line that names the file."""
        request = deepcopy(request)
        for image in [image for block in prompt_blocks(request) for image in images_in(block)]:
            png = b64decode(image.pop("source")["data"])
            name = f"picture-{hashlib.sha256(png).hexdigest()[:8]}.png"
            (self._folder / name).write_bytes(png)
            image.update(type="text", text=f"[A picture: open {name}, beside this file.]")
        return request

    def _continues(self, request: Json) -> Continues | None:
        length = len(request["messages"]) - 2  # Less the earlier reply and the turn after it.
        number = self._answered.get(_conversation(request, length)) if length > 0 else None
        return Continues(number, first_new=length + 1) if number else None

    def _await_reply(self, number: str) -> list[Json]:
        reply = self._folder / f"{number}.reply.json"
        complaint = self._folder / f"{number}.error.txt"
        reported = None
        while True:
            try:
                blocks = check_blocks(json.loads(reply.read_bytes()))
            except FileNotFoundError:
                pass
            except (OSError, ValueError, RecursionError) as error:
                problem = f"{reply.name} cannot be used: {error}\nWrite it again, corrected.\n"
                if problem != reported or not complaint.exists():
                    write_atomically(complaint, reported := problem)
            else:
                complaint.unlink(missing_ok=True)
                return blocks
            time.sleep(_POLL_SECONDS)


def _conversation(request: Json, length: int) -> str:
    """The request up to its first `length` messages, in a form that can be compared."""
    contents = [message["content"] for message in request["messages"][:length]]
    parts = [request.get("tools", []), request.get("system") or [], *contents]
    return json.dumps([[unmarked(block) for block in blocks_of(part)] for part in parts])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="DIR", type=Path)
    folder: Path = parser.parse_args().folder.resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot use {folder} as a folder: {error.strerror}")
    settings = folder / "server.env"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), FakeAnthropic(FileRelay(folder).respond) as server:
        try:
            write_atomically(
                settings,
                f"export ANTHROPIC_BASE_URL={server.url}\nexport ANTHROPIC_API_KEY={server.key}\n",
            )
            print(f"Relaying at {server.url}. Settings: {settings}", flush=True)
            while True:
                time.sleep(1)
        finally:
            settings.unlink(missing_ok=True)  # It must never point at a port that is not ours.


if __name__ == "__main__":
    main()
