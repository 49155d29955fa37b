"""A conversation as entries to read: prompts, replies, and each tool call with its result."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from proofmill.harness.record.events import Prompted, RecordedCall
from proofmill.harness.report.excerpts import excerpt, weight
from proofmill.harness.report.html import limits
from proofmill.harness.report.html.timeline import Message
from proofmill.harness.text import fair_share

_ENTRY_MARKUP = 400
_LEAST_ENTRY_ROOM = 800
_GIST = 100


@dataclass
class Entry:
    kind: str
    """`prompt`, `reply`, `call`, or `gap` where entries are left out."""
    label: str
    gist: str = ""
    text: str = ""
    result: str = ""


def transcript(messages: Sequence[Message], room: int, *, withheld: bool = False) -> list[Entry]:
    entries = _entries(messages)
    if withheld:
        # The first prompt is all that was written before the planner had a say.
        first = next((n for n, entry in enumerate(entries) if entry.kind != "prompt"), len(entries))
        entries[first:] = [Entry("call", e.label) for e in entries[first:] if e.kind == "call"]
    if (extra := len(entries) - (most := max(4, room // _LEAST_ENTRY_ROOM))) > 0:
        entries[most // 2 : most // 2 + extra] = [Entry("gap", f"{extra:,} more in events.jsonl")]
    texts = [text for entry in entries for text in (entry.text, entry.result)]
    sizes = [min(limits.MESSAGE, weight(text[: limits.MESSAGE])) for text in texts]
    share = fair_share(sizes, room - _ENTRY_MARKUP * len(entries))
    for entry in entries:
        entry.text, entry.result = excerpt(entry.text, share), excerpt(entry.result, share)
    return entries


def _entries(messages: Sequence[Message]) -> list[Entry]:
    entries: list[Entry] = []
    unanswered: list[Entry] = []
    for message in messages:
        if not isinstance(message, Prompted):
            unanswered = [_call(call) for call in message.calls]
            said = [Entry("reply", message.role, text=message.text)] if message.text else []
            entries += [*said, *unanswered]
            continue
        if len(message.results) == len(unanswered):
            for call, result in zip(unanswered, message.results, strict=True):
                call.result = result
        else:  # Which call each one answers is not recorded.
            entries += [Entry("call", "result", _gist(r), result=r) for r in message.results]
        unanswered = []
        for label, text in (("system", message.system), ("prompt", message.text)):
            entries += [Entry("prompt", label, _gist(text), text)] if text else []
    return entries


def _call(call: RecordedCall) -> Entry:
    first = next((value for value in call.arguments.values() if isinstance(value, str)), "")
    text = "\n".join(_argument(name, value) for name, value in call.arguments.items())
    return Entry("call", _gist(call.name), _gist(first), text)


def _argument(name: str, value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, indent=1, ensure_ascii=False)
    return f"{name}:\n{text}" if "\n" in text else f"{name}: {text}"


def _gist(text: str) -> str:
    line = text.strip().partition("\n")[0]
    return line if len(line) <= _GIST else f"{line[:_GIST]}…"
