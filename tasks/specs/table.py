"""Every format that a spec can have."""

import re
from collections.abc import Callable
from dataclasses import replace

from proofmill.tasks.loading.document import error_at
from proofmill.tasks.loading.markdown_fences import unfenced
from proofmill.tasks.spec.model import ParsedSpec
from proofmill.tasks.specs import kiro, markdown, openspec, prd, spec_kit, stub
from proofmill.tasks.specs.markup import TooDeep

OPENSPEC, OPENSPEC_CHANGE = "OpenSpec", "OpenSpec change"

WHOLE_FILES: tuple[Callable[[str, str], ParsedSpec | None], ...] = (prd.read, stub.read)
"""Each takes the text and its file's name, and answers None if the format is not its own."""

SECTIONS: dict[str, markdown.SectionReader] = {
    "Spec Kit": spec_kit.read,
    "Kiro": kiro.read,
    OPENSPEC: openspec.read,
    OPENSPEC_CHANGE: openspec.read_change,
}


def read_any(text: str, source: str) -> ParsedSpec:
    # A whole file, copied from a chat along with its fence.
    if re.match(r"\s*```(markdown|md)\s", text) or (
        re.match(r"\s*```(json|python|py)?\s", text) and text.count("```") == 2
    ):
        text = unfenced(text)
    if not text.strip():
        return ParsedSpec("", "")
    for read in WHOLE_FILES:
        if found := read(text, source):
            return found
    try:
        found = markdown.read(text, SECTIONS)
    except TooDeep:
        message = "lists, quotes or emphasis are nested more than 24 deep. Flatten them."
        raise error_at(source, None, message) from None
    if OPENSPEC_CHANGE in found.formats:
        return replace(found, text=f"{found.text}\n{openspec.CHANGE_NOTE}\n")
    return found
