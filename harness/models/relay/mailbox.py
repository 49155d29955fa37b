"""Requests go out as numbered files, and replies come back as files."""

import hashlib
import json
import threading
import time
from base64 import b64decode
from copy import deepcopy
from pathlib import Path

from proofmill.harness.models.loopback.answers import check_blocks
from proofmill.harness.models.loopback.rules import blocks_of, images_in, prompt_blocks, unmarked
from proofmill.harness.models.protocol import Json
from proofmill.harness.models.relay.page import Continues, render

_POLL_SECONDS = 0.05


def write_atomically(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.part")
    draft.write_text(text, encoding="utf-8", errors="backslashreplace")
    draft.replace(path)


class Mailbox:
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
