"""Reads Markdown or plain text: each section by the tool whose layout it has, or as free text."""

import re
from collections.abc import Callable, Iterator, Mapping

from proofmill.tasks.spec.model import ParsedRequirement, ParsedSpec
from proofmill.tasks.specs import free
from proofmill.tasks.specs.front_matter import split_front_matter
from proofmill.tasks.specs.outline import Part, outline
from proofmill.tasks.specs.unknowns import listed_question, questions_in

SectionReader = Callable[[Part], list[ParsedRequirement] | None]
"""None for a section that is not in its format."""


def read(text: str, readers: Mapping[str, SectionReader]) -> ParsedSpec:
    title, text = split_front_matter(text)
    root = outline(text)
    headings = [part for part in root.walk() if part.kind == "heading" and part.text]
    formats: set[str] = set()

    def in_section(section: Part, in_list: bool) -> Iterator[ParsedRequirement]:
        if free.is_aside(section):
            return
        for name, reader in readers.items():
            if (found := reader(section)) is not None:
                formats.add(name)
                yield from found
                yield from _left_with_ids(section, found)
                return
        is_title = bool(headings) and section is headings[0] and root.children[-1] is section
        if free.has_id(section, in_list) and not (is_title and _has_sections(section)):
            yield from free.with_ids(section, in_list)
            return
        in_list = in_list and not free.names_background(section.text)
        named = free.names_a_list(section.text)
        for part in free.grouped(section.children):
            if part.kind == "heading":
                # A document called "Requirements" also has sections that list none.
                yield from in_section(part, in_list or (named and not is_title))
            else:
                yield from free.in_block(part, in_list or named)

    requirements = _without_mentions(list(in_section(root, False)))
    taken = frozenset(line for found in requirements for line in found.lines)
    return ParsedSpec(
        title or (headings[0].text.replace("`", "") if headings else ""),
        re.sub(r"\A\s*\n", "", text).rstrip() + "\n" if root.children else "",
        requirements,
        list(_questions(root, taken, root.text)),
        frozenset(formats),
    )


def _has_sections(section: Part) -> bool:
    return any(part.kind == "heading" for part in section.children)


def _left_with_ids(section: Part, found: list[ParsedRequirement]) -> list[ParsedRequirement]:
    """Such as an FR-001 that is written under its user story."""
    taken = {line for each in found for line in each.lines}
    inner = [each for part in section.children for each in free.with_ids(part, False)]
    return [each for each in inner if not each.lines & taken]


def _without_mentions(found: list[ParsedRequirement]) -> list[ParsedRequirement]:
    defined = {each.key for each in found if not each.may_be_mention}
    if "R1" not in {each.key for each in found}:  # A lone R2 is more likely a product's name.
        defined |= {each.key for each in found if re.fullmatch(r"R\d+", each.key or "")}
    return [each for each in found if not (each.may_be_mention and each.key in defined)]


def _questions(part: Part, taken: frozenset[int], heading: str) -> Iterator[str]:
    if free.is_aside(part) or part.kind == "code":
        return
    if part.line not in taken:
        if (listed := listed_question(part, heading)) is not None:
            yield from listed
            return
        yield from questions_in(part.text)
    for child in part.children:
        yield from _questions(child, taken, part.text)
