"""Find the requirements in any Markdown or plain text.

A requirement is a line with an id, or an item of a list that is titled as requirements.
Sections in the layout of a spec tool go to that tool's parser.
"""

import re
from collections.abc import Callable, Iterator, Mapping

from proofmill.tasks.errors import InputError
from proofmill.tasks.loading.document import Scalar
from proofmill.tasks.loading.parsers import parse_toml, parse_yaml
from proofmill.tasks.spec.markdown_outline import (
    OutlineNode,
    is_struck_out,
    join_sentences,
    normalize_title,
    parse_outline,
)
from proofmill.tasks.spec.model import ParsedRequirement, ParsedSpec
from proofmill.tasks.spec.open_questions import find_questions, is_listed_question, listed_questions

SectionParser = Callable[[OutlineNode], list[ParsedRequirement] | None]
"""Returns a section's requirements, or None if the section is not in its format."""

# The first entry must look like a key, or `---` is a horizontal rule and what follows is content.
_FRONT_MATTER = re.compile(
    r"""\s*(?P<fence>---|\+\+\+)[ \t]*\n
    (?P<entries>(?:(?:[ \t]*(?:\#.*)?\n)*+["']?[\w.-]+["']?[ \t]*[:=](?:.*\n)+?)??)
    (?:(?P=fence)|\.\.\.)[ \t]*(?:\n|\Z)""",
    re.VERBOSE,
)
_TITLE_ENTRY = re.compile(r"^title[ \t]*[:=](.*)$", re.MULTILINE | re.IGNORECASE)

_REQUIREMENTS_TITLE = re.compile(
    r"((non[- ]?)?functional |business |product |user |technical |security |performance |core "
    r"|key )?requirements|(acceptance|success) criteria|must[- ]haves?|definition of done"
)
_OUT_OF_SCOPE_TITLE = re.compile(
    r"(explicitly )?(out[- ]of[- ]scope|not in scope|non[- ]?goals?|non[- ]requirements)\b.*"
    r"|(future|later|deferred)( (work|enhancements|considerations|ideas|requirements))?"
    r"|won.?t (have|do)|nice[- ]to[- ]haves?|change ?log|revision history"
    # What Spec Kit's earlier template says to its own agent.
    r"|execution (flow|status)|quick guidelines|review . acceptance checklist"
)
_BACKGROUND_TITLE = re.compile(
    r"(key )?entities|glossary|definitions|assumptions|dependencies|background|rationale|overview"
    r"|(\w+ )?(notes?|examples?|questions)|for example|references|traceability( matrix)?"
)
_ID = re.compile(
    r"""[\[`]?(?P<id>(?P<prefix>[A-Z]{1,8})(?:-[A-Z]{1,12}){0,3}[-_]?(?P<number>\d{1,5})
    (?:[.-]\d{1,4})*[a-z]?)\b
    (?P<separator>[\]`]?\ ?[:\uff1a]|[\]`.)]|\ [-\u2013\u2014](?=\ ))?\ *""",
    re.VERBOSE,
)
# Any other prefix could be a standard or a product, as in UTF-8 and S3.
_ID_PREFIXES = ("FR", "NFR", "SC", "REQ", "US", "AC", "BR", "R")
_FIRST_STEP = re.compile(r"(given|when)\b", re.IGNORECASE)
_LATER_STEP = re.compile(r"(then|and|but)\b", re.IGNORECASE)


def parse_markdown(text: str, section_parsers: Mapping[str, SectionParser]) -> ParsedSpec:
    """Parse a Markdown spec. `section_parsers` are those of the spec tools, by name."""
    title, text = _split_front_matter(text)
    root = parse_outline(text)
    headings = [node for node in root.walk() if node.kind == "heading" and node.text]
    title_section = None
    if headings:
        title = title or headings[0].text.replace("`", "")
        if headings[0] is root.children[-1]:
            title_section = headings[0]

    finder = _RequirementFinder(section_parsers, title_section)
    requirements = _without_mentions(list(finder.in_section(root, in_list=False)))
    requirement_lines = frozenset(line for each in requirements for line in each.lines)
    body = ""
    if root.children:
        body = re.sub(r"\A\s*\n", "", text).rstrip() + "\n"
    questions = list(_questions_outside(requirement_lines, root, root.text))
    return ParsedSpec(title, body, requirements, questions, frozenset(finder.formats))


def _split_front_matter(text: str) -> tuple[str, str]:
    """Return the title in the YAML or TOML front matter, if any, and the text below it."""
    front_matter = _FRONT_MATTER.match(text)
    if not front_matter:
        return "", text
    title = _front_matter_title(front_matter["entries"], is_toml=front_matter["fence"] == "+++")
    return title, text[front_matter.end() :]


def _front_matter_title(entries: str, *, is_toml: bool) -> str:
    parse = parse_toml if is_toml else parse_yaml
    try:
        document = parse(entries, "front matter")
    except InputError:
        # Front matter belongs to other tools, so an error in it is no reason to refuse the spec.
        entry = _TITLE_ENTRY.search(entries)
        if not entry:
            return ""
        return entry[1].strip(" \t\"'")
    title = document.get("title") or document.get("Title")
    if isinstance(title, Scalar) and title.value is not None:
        return title.text.strip()
    return ""


class _RequirementFinder:
    """Walks the sections of one file, and records which spec tools' formats it meets.

    Throughout this module, `in_list` is true below a title that announces requirements.
    """

    def __init__(
        self, section_parsers: Mapping[str, SectionParser], title_section: OutlineNode | None
    ) -> None:
        self.formats: set[str] = set()
        self._section_parsers = section_parsers
        self._title_section = title_section

    def in_section(self, section: OutlineNode, *, in_list: bool) -> Iterator[ParsedRequirement]:
        if _is_out_of_scope(section):
            return
        for name, parse in self._section_parsers.items():
            requirements = parse(section)
            if requirements is not None:
                self.formats.add(name)
                yield from requirements
                yield from _other_requirements_with_ids(section, requirements)
                return

        is_title = section is self._title_section
        has_subsections = any(child.kind == "heading" for child in section.children)
        if has_id(section, in_list=in_list) and not (is_title and has_subsections):
            yield from requirements_with_ids(section, in_list=in_list)
            return

        in_list = in_list and not _announces_background(section.text)
        announced = _announces_requirements(section.text)
        for child in _group_continuations(section.children):
            if child.kind == "heading":
                # A document called "Requirements" also has sections that list none.
                yield from self.in_section(child, in_list=in_list or (announced and not is_title))
            else:
                yield from _requirements_in_block(child, in_list=in_list or announced)


def _requirements_in_block(node: OutlineNode, *, in_list: bool) -> Iterator[ParsedRequirement]:
    if _announces_requirements(node.intro):
        in_list = True
    elif _announces_background(node.intro):
        in_list = False

    if any(has_id(inner, in_list=in_list) for inner in node.walk()):
        yield from requirements_with_ids(node, in_list=in_list)
    elif node.children and _announces_requirements(node.text):
        for child in node.children:
            yield from _requirements_in_block(child, in_list=True)
    elif node.kind == "item" and in_list and node.full_text:
        if _is_out_of_scope(node) or is_struck_out(node.text):
            return
        text = node.full_text
        # Under "The answer holds:", an item is only half a sentence.
        if node.intro.endswith(":") and not _announces_requirements(node.intro):
            text = join_sentences([node.intro, text])
        yield ParsedRequirement(None, text, node.lines)


def requirements_with_ids(node: OutlineNode, *, in_list: bool) -> Iterator[ParsedRequirement]:
    """Yield the node as a requirement if it has an id, and so for every node below it."""
    if _is_out_of_scope(node) or node.text.startswith("~~"):
        return
    match = _match_id(node, in_list=in_list)
    if match:
        details = list(_descendants_without_ids(node, in_list=in_list))
        first_line = node.text[match.end() :]
        text = join_sentences([first_line, *(detail.text for detail in details)])
        if text and not is_struck_out(first_line):
            lines = frozenset(each.line for each in [node, *details])
            yield ParsedRequirement(match["id"], text, lines, may_be_mention=not in_list)
    for child in node.children:
        yield from requirements_with_ids(child, in_list=in_list)


def has_id(node: OutlineNode, *, in_list: bool) -> bool:
    """Return whether the node starts with the id of the requirement that it defines."""
    return _match_id(node, in_list=in_list) is not None


def _match_id(node: OutlineNode, *, in_list: bool) -> re.Match[str] | None:
    match = _ID.match(node.text)
    if node.kind == "code" or not match:
        return None
    is_zero_padded_in_list = in_list and match["number"].startswith("0")
    if match["prefix"] not in _ID_PREFIXES and not is_zero_padded_in_list:
        return None
    rest = node.text[match.end() :]
    # "FR-3 is blocked by FR-2" only mentions a requirement.
    is_definition = match["separator"] or not rest or rest[0].isupper() or rest[0] in "(["
    if is_definition or (in_list and node.kind == "item"):
        return match
    return None


def _descendants_without_ids(node: OutlineNode, *, in_list: bool) -> Iterator[OutlineNode]:
    for child in node.children:
        if not has_id(child, in_list=in_list):
            yield child
            yield from _descendants_without_ids(child, in_list=in_list)


def _other_requirements_with_ids(
    section: OutlineNode, found: list[ParsedRequirement]
) -> Iterator[ParsedRequirement]:
    """Yield what a tool's parser left, such as an FR-001 that is written under its user story."""
    used_lines = {line for each in found for line in each.lines}
    for child in section.children:
        for requirement in requirements_with_ids(child, in_list=False):
            if requirement.lines.isdisjoint(used_lines):
                yield requirement


def _without_mentions(requirements: list[ParsedRequirement]) -> list[ParsedRequirement]:
    """Drop the lines that only mention an id which is defined elsewhere."""
    keys = {each.key for each in requirements if each.key}
    dropped_keys = {each.key for each in requirements if not each.may_be_mention}
    if "R1" not in keys:  # A lone R2 is more likely a product's name.
        dropped_keys |= {key for key in keys if re.fullmatch(r"R\d+", key)}
    return [each for each in requirements if not (each.may_be_mention and each.key in dropped_keys)]


def _group_continuations(nodes: list[OutlineNode]) -> list[OutlineNode]:
    """Make each node that only continues the one before it a child of that one."""
    groups: list[OutlineNode] = []
    for node in nodes:
        if groups and _continues(groups[-1], node):
            groups[-1].children.append(node)
        else:
            groups.append(node)
    return groups


def _continues(previous: OutlineNode, node: OutlineNode) -> bool:
    if previous.kind == "paragraph":  # As in `FR-1: The answer holds:`, and then a list.
        introduces = previous.text.endswith(":") and has_id(previous, in_list=False)
        return introduces and node.kind in ("item", "code")
    if previous.kind != "item" or node.kind != "item" or not _FIRST_STEP.match(previous.text):
        return False
    if node.text.lower().startswith("when "):  # It may start a scenario of its own.
        return not re.search(r"(?i)\b(when|then|shall)\b", previous.full_text)
    return _LATER_STEP.match(node.text) is not None


def _announces_requirements(title: str) -> bool:
    return _REQUIREMENTS_TITLE.fullmatch(normalize_title(title)) is not None


def _announces_background(title: str) -> bool:
    """Return whether a list under this title asks for nothing, even among the requirements."""
    return _BACKGROUND_TITLE.fullmatch(normalize_title(title)) is not None


def _is_out_of_scope(node: OutlineNode) -> bool:
    """Return whether the node is a section, or is in a list, with a title like "Out of scope"."""
    if node.kind == "heading":
        title = node.text
    elif node.kind == "item":
        title = node.intro
    else:
        return False
    return _OUT_OF_SCOPE_TITLE.fullmatch(normalize_title(title)) is not None


def _questions_outside(
    requirement_lines: frozenset[int], node: OutlineNode, parent_text: str
) -> Iterator[str]:
    """Yield the open questions in and below the node that are part of no requirement."""
    if _is_out_of_scope(node) or node.kind == "code":
        return
    if node.line not in requirement_lines:
        if is_listed_question(node, parent_text):
            yield from listed_questions(node)
            return
        yield from find_questions(node.text)
    for child in node.children:
        yield from _questions_outside(requirement_lines, child, node.text)
