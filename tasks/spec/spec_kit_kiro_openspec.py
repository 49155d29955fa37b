"""Parse the Markdown sections that the spec tools write: Spec Kit, Kiro and OpenSpec."""

import re
from collections.abc import Iterator
from itertools import pairwise

from proofmill.tasks.spec.markdown_outline import (
    OutlineNode,
    is_struck_out,
    join_sentences,
    normalize_title,
)
from proofmill.tasks.spec.markdown_requirements import SectionParser, has_id, requirements_with_ids
from proofmill.tasks.spec.model import ParsedRequirement

OPENSPEC = "OpenSpec"
OPENSPEC_CHANGE = "OpenSpec change"
OPENSPEC_CHANGE_NOTE = (
    "Note on the format: this is an OpenSpec change. ADDED and MODIFIED requirements are to be "
    "built. What a REMOVED one describes must be gone afterwards. RENAMED only retitles a "
    "requirement, and asks for no change to the code."
)

_DOTTED_NUMBER = re.compile(r"(\d{1,4}\.\d{1,4})[.:)]? +")
_ACCEPTANCE_TITLE = re.compile(r"acceptance (criteri|scenario)")

_SPEC_KIT_STORY = re.compile(r"\W*user story (\d+[a-z]?)\b\W*(.*)", re.IGNORECASE)

_KIRO_REQUIREMENT = re.compile(r"\W*(?P<word>[^\W\d]+) ?(?P<number>\d+(?:\.\d+)?[a-z]?)\b")
# Not "current behavior", whose numbered lines describe the bug.
_KIRO_BUGFIX_TITLE = re.compile(r"(expected|unchanged) behaviou?r")

_OPENSPEC_REQUIREMENT = re.compile(r"requirement ?: *(?P<name>\S.*)", re.IGNORECASE)
_OPENSPEC_DELTA = re.compile(r"(?P<kind>added|modified|removed|renamed) requirements")
_OPENSPEC_EXPLANATION = re.compile(r"\b(Reason|Migration)[\w ]{0,20}:.*", re.DOTALL)


def parse_spec_kit(section: OutlineNode) -> list[ParsedRequirement] | None:
    """Parse a user story of Spec Kit's `spec.md`. Its FR and SC ids need no parser of their own."""
    story = _SPEC_KIT_STORY.match(section.text)
    if story:
        key = f"US{story[1]}"  # As its tasks.md cites a story.
        return _numbered_criteria(section, f"{key}.") or [_whole_section(key, section)]
    # The earlier template has no stories.
    if normalize_title(section.text) == "acceptance scenarios":
        return _numbered_criteria(section, "AS") or None
    return None


def parse_kiro(section: OutlineNode) -> list[ParsedRequirement] | None:
    """Parse a section of Kiro's `requirements.md` or `bugfix.md`."""
    if _KIRO_BUGFIX_TITLE.fullmatch(normalize_title(section.text)):
        lines = [_dotted_requirement(child) for child in section.children]
        return [line for line in lines if line is not None] or None
    heading = _KIRO_REQUIREMENT.match(section.text)
    if not heading:
        return None
    criteria = _numbered_criteria(section, f"{heading['number']}.")
    if heading["word"].lower() == "requirement":
        return criteria or [_whole_section(heading["number"], section)]
    # In another language the headings are translated, and SHALL is not.
    if heading["word"].isupper() or not all("SHALL" in each.text for each in criteria):
        return None
    descendants = list(section.walk())[1:]
    if any(_KIRO_REQUIREMENT.match(node.text) for node in descendants):
        return None
    return criteria or None


def parse_openspec(section: OutlineNode) -> list[ParsedRequirement] | None:
    """Parse an OpenSpec requirement, whose id is its name."""
    heading = _OPENSPEC_REQUIREMENT.match(section.text)
    if not heading:
        return None
    return [ParsedRequirement(heading["name"], section.body or heading["name"], section.lines)]


def parse_openspec_change(section: OutlineNode) -> list[ParsedRequirement] | None:
    """Parse the added, modified, removed or renamed requirements of an OpenSpec change."""
    delta = _OPENSPEC_DELTA.fullmatch(normalize_title(section.text))
    if not delta:
        return None
    if delta["kind"] == "renamed":
        return []
    headings = [
        node
        for node in section.walk()
        if node.kind == "heading" and _OPENSPEC_REQUIREMENT.match(node.text)
    ]
    if delta["kind"] == "removed":
        items = [
            child
            for child in section.children
            if child.kind == "item" and "requirement:" in child.text.lower()
        ]
        return [_openspec_removal(node) for node in items + headings]
    requirements = []
    for heading in headings:
        requirements += parse_openspec(heading) or []
    return requirements or None


SECTION_PARSERS: dict[str, SectionParser] = {
    "Spec Kit": parse_spec_kit,
    "Kiro": parse_kiro,
    OPENSPEC: parse_openspec,
    OPENSPEC_CHANGE: parse_openspec_change,
}
"""By the format's name. The first that recognises a section parses it."""


def _openspec_removal(node: OutlineNode) -> ParsedRequirement:
    """Return the requirement that a feature is gone.

    Its old SHALL and its scenarios are left out, since they would read as things to build.
    """
    name = node.text.partition(":")[2].strip()
    if node.text.startswith("`"):
        name = name.removesuffix("`")
    text = f'"{name}" is removed: the system no longer does this.'
    body = join_sentences([child.full_text for child in node.children if child.kind != "heading"])
    explanation = _OPENSPEC_EXPLANATION.search(body)
    if explanation:
        text = f"{text} {explanation[0]}"
    return ParsedRequirement(name, text, node.lines)


def _whole_section(key: str, section: OutlineNode) -> ParsedRequirement:
    return ParsedRequirement(key, section.full_text, section.lines)


def _numbered_criteria(section: OutlineNode, prefix: str) -> list[ParsedRequirement]:
    """Return the items marked as acceptance criteria or, if none is, every item in the section."""
    entries = list(_list_entries(section, is_acceptance=False))
    chosen = [node for node, is_acceptance in entries if is_acceptance]
    criteria: list[ParsedRequirement] = []
    if not chosen:
        chosen = [node for node, _ in entries]
        if any(has_id(node, in_list=False) for node in chosen):
            for child in section.children:
                criteria += requirements_with_ids(child, in_list=False)
            return criteria
    # Other files cite the written numbers, gaps included. `1. 1. 1.` and bullets count by position.
    numbers = [node.number or 0 for node in chosen]
    if not all(earlier < later for earlier, later in pairwise([0, *numbers])):
        numbers = list(range(1, len(chosen) + 1))
    for number, node in zip(numbers, chosen, strict=True):
        criterion = _dotted_requirement(node)
        if criterion is None:
            criterion = ParsedRequirement(f"{prefix}{number}", node.full_text, node.lines)
        if criterion.text and not is_struck_out(criterion.text):
            criteria.append(criterion)
    return criteria


def _list_entries(
    section: OutlineNode, *, is_acceptance: bool
) -> Iterator[tuple[OutlineNode, bool]]:
    """Yield each item in the section, and whether it is marked as an acceptance criterion."""
    for child in section.children:
        is_title = _is_acceptance_title(child.text)
        if child.kind == "heading" or (is_title and child.children):
            yield from _list_entries(child, is_acceptance=is_acceptance or is_title)
        elif child.kind == "item" or _dotted_requirement(child):
            yield child, is_acceptance
        elif child.kind == "paragraph" and _is_acceptance_title(child.intro):
            is_acceptance = True


def _is_acceptance_title(title: str) -> bool:
    return _ACCEPTANCE_TITLE.match(normalize_title(title)) is not None


def _dotted_requirement(node: OutlineNode) -> ParsedRequirement | None:
    """Return the requirement of a line that starts with its whole number, as in `2.1 WHEN ...`."""
    number = _DOTTED_NUMBER.match(node.text)
    if not number:
        return None
    rest = node.text[number.end() :]
    if not rest[:1].isupper():
        return None
    return ParsedRequirement(number[1], join_sentences([rest, node.body]), node.lines)
