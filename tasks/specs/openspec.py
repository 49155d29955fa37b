"""OpenSpec's specs and changes. A requirement's id is its name."""

import re

from proofmill.tasks.spec.model import ParsedRequirement
from proofmill.tasks.specs.outline import Part, joined, topic

CHANGE_NOTE = (
    "Note on the format: this is an OpenSpec change. ADDED and MODIFIED requirements are to be "
    "built. What a REMOVED one describes must be gone afterwards. RENAMED only retitles a "
    "requirement, and asks for no change to the code."
)
_REQUIREMENT = re.compile(r"requirement ?: *(\S.*)", re.IGNORECASE)
_DELTA = re.compile(r"(added|modified|removed|renamed) requirements")
_EXPLANATION = re.compile(r"\b(Reason|Migration)[\w ]{0,20}:.*", re.DOTALL)


def read(section: Part) -> list[ParsedRequirement] | None:
    if not (name := _REQUIREMENT.match(section.text)):
        return None
    return [ParsedRequirement(name[1], section.body or name[1], section.lines)]


def read_change(section: Part) -> list[ParsedRequirement] | None:
    if not (delta := _DELTA.fullmatch(topic(section.text))):
        return None
    if delta[1] == "renamed":
        return []
    named = [part for part in section.walk() if _is_requirement(part)]
    if delta[1] != "removed":
        return [found for part in named for found in read(part) or ()] or None
    listed = [p for p in section.children if p.kind == "item" and "requirement:" in p.text.lower()]
    return [_removal(part) for part in (*listed, *named)]


def _is_requirement(part: Part) -> bool:
    return part.kind == "heading" and _REQUIREMENT.match(part.text) is not None


def _removal(part: Part) -> ParsedRequirement:
    """Its old SHALL and its scenarios are left out, since they would read as things to build."""
    name = _name(part.text)
    why = _EXPLANATION.search(joined([p.whole for p in part.children if p.kind != "heading"]))
    text = f'"{name}" is removed: the system no longer does this.'
    return ParsedRequirement(name, f"{text} {why[0]}" if why else text, part.lines)


def _name(text: str) -> str:
    name = text.partition(":")[2].strip()
    return name.removesuffix("`") if text.startswith("`") else name
