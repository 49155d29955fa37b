"""The numbered criteria under a story or a requirement, as Spec Kit and Kiro list them."""

import re
from collections.abc import Iterator
from itertools import pairwise

from proofmill.tasks.spec.model import ParsedRequirement
from proofmill.tasks.specs.free import has_id, with_ids
from proofmill.tasks.specs.outline import Part, is_struck, joined, topic

_DOTTED = re.compile(r"(\d{1,4}\.\d{1,4})[.:)]? +")
_ACCEPTANCE = re.compile(r"acceptance (criteri|scenario)")


def criteria(section: Part, prefix: str) -> list[ParsedRequirement]:
    """Those marked as acceptance criteria or, if none is, every item in the section."""
    entries = list(_entries(section, False))
    chosen = [part for part, marked in entries if marked]
    if not chosen and any(has_id(part, False) for part, _ in entries):
        return [found for part in section.children for found in with_ids(part, False)]
    chosen = chosen or [part for part, _ in entries]
    written = [part.number or 0 for part in chosen]
    # Others cite the written numbers, gaps included. `1. 1. 1.` and bullets count by position.
    is_numbered = all(earlier < later for earlier, later in pairwise([0, *written]))
    found = []
    for position, part in enumerate(chosen, 1):
        own = dotted(part) or ParsedRequirement(
            f"{prefix}{part.number if is_numbered else position}", part.whole, part.lines
        )
        if own.text and not is_struck(own.text):
            found.append(own)
    return found


def dotted(part: Part) -> ParsedRequirement | None:
    """A line that starts with its whole number, as in `2.1 WHEN ...`."""
    number = _DOTTED.match(part.text)
    if not number or not part.text[number.end() :][:1].isupper():
        return None
    return ParsedRequirement(number[1], joined([part.text[number.end() :], part.body]), part.lines)


def _entries(section: Part, marked: bool) -> Iterator[tuple[Part, bool]]:
    for part in section.children:
        is_label = bool(_ACCEPTANCE.match(topic(part.text)))
        if part.kind == "heading" or (is_label and part.children):
            yield from _entries(part, marked or is_label)
        elif part.kind == "item" or dotted(part):
            yield part, marked
        elif part.kind == "paragraph" and _ACCEPTANCE.match(topic(part.lead)):
            marked = True
