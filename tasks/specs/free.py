"""Requirements in any Markdown: lines with an id, and lists that are headed as requirements."""

import re
from collections.abc import Iterator

from proofmill.tasks.spec.model import ParsedRequirement
from proofmill.tasks.specs.outline import Part, is_struck, joined, topic

_LIST = re.compile(
    r"((non[- ]?)?functional |business |product |user |technical |security |performance |core "
    r"|key )?requirements|(acceptance|success) criteria|must[- ]haves?|definition of done"
)
_ASIDE = re.compile(
    r"(explicitly )?(out[- ]of[- ]scope|not in scope|non[- ]?goals?|non[- ]requirements)\b.*"
    r"|(future|later|deferred)( (work|enhancements|considerations|ideas|requirements))?"
    r"|won.?t (have|do)|nice[- ]to[- ]haves?|change ?log|revision history"
    # What Spec Kit's earlier template says to its own agent.
    r"|execution (flow|status)|quick guidelines|review . acceptance checklist"
)
_BACKGROUND = re.compile(
    r"(key )?entities|glossary|definitions|assumptions|dependencies|background|rationale|overview"
    r"|(\w+ )?(notes?|examples?|questions)|for example|references|traceability( matrix)?"
)
_ID = re.compile(
    r"""[\[`]?(?P<id>(?P<family>[A-Z]{1,8})(?:-[A-Z]{1,12}){0,3}[-_]?(?P<number>\d{1,5})
    (?:[.-]\d{1,4})*[a-z]?)\b
    (?P<mark>[\]`]?\ ?[:\uff1a]|[\]`.)]|\ [-\u2013\u2014](?=\ ))?\ *""",
    re.VERBOSE,
)
_FIRST_STEP = re.compile(r"(given|when)\b", re.IGNORECASE)
_LATER_STEP = re.compile(r"(then|and|but)\b", re.IGNORECASE)
# Any other family could be a standard or a product, as in UTF-8 and S3.
_FAMILIES = ("FR", "NFR", "SC", "REQ", "US", "AC", "BR", "R")


def names_a_list(title: str) -> bool:
    return _LIST.fullmatch(topic(title)) is not None


def names_background(title: str) -> bool:
    """Such a list asks for nothing, even among the requirements."""
    return _BACKGROUND.fullmatch(topic(title)) is not None


def is_aside(part: Part) -> bool:
    """Whether it stands under a title such as "Out of scope"."""
    title = part.text if part.kind == "heading" else part.lead if part.kind == "item" else ""
    return _ASIDE.fullmatch(topic(title)) is not None


def with_ids(part: Part, in_list: bool) -> Iterator[ParsedRequirement]:
    """The part, if it has an id, and whatever has one inside it."""
    if is_aside(part) or part.text.startswith("~~"):
        return
    if label := _label(part, in_list):
        own = list(_own_parts(part, in_list))
        words = part.text[label.end() :]
        text = joined([words, *(inner.text for inner in own)])
        if text and not is_struck(words):
            lines = frozenset(inner.line for inner in (part, *own))
            yield ParsedRequirement(label["id"], text, lines, may_be_mention=not in_list)
    for child in part.children:
        yield from with_ids(child, in_list)


def has_id(part: Part, in_list: bool) -> bool:
    return _label(part, in_list) is not None


def in_block(part: Part, in_list: bool) -> list[ParsedRequirement]:
    in_list = (in_list and not names_background(part.lead)) or names_a_list(part.lead)
    if any(_label(inner, in_list) for inner in part.walk()):
        return list(with_ids(part, in_list))
    if names_a_list(part.text) and part.children:
        return [found for child in part.children for found in in_block(child, True)]
    if part.kind != "item" or not in_list or is_aside(part) or is_struck(part.text):
        return []
    # Under "The answer holds:", an item is only half a sentence.
    lead = part.lead if part.lead.endswith(":") and not names_a_list(part.lead) else ""
    return [ParsedRequirement(None, joined([lead, part.whole]), part.lines)] if part.whole else []


def grouped(parts: list[Part]) -> list[Part]:
    """Each part that only goes on with the one before it becomes that one's child."""
    groups: list[Part] = []
    for part in parts:
        if groups and _continues(groups[-1], part):
            groups[-1].children.append(part)
        else:
            groups.append(part)
    return groups


def _continues(last: Part, part: Part) -> bool:
    if last.kind == "paragraph":  # As in `FR-1: The answer holds:`, and then a list.
        return last.text.endswith(":") and part.kind in ("item", "code") and has_id(last, False)
    if last.kind != "item" or part.kind != "item" or not _FIRST_STEP.match(last.text):
        return False
    if part.text.lower().startswith("when "):  # It may start a scenario of its own.
        return not re.search(r"(?i)\b(when|then|shall)\b", last.whole)
    return _LATER_STEP.match(part.text) is not None


def _own_parts(part: Part, in_list: bool) -> Iterator[Part]:
    for child in part.children:
        if not _label(child, in_list):
            yield child
            yield from _own_parts(child, in_list)


def _label(part: Part, in_list: bool) -> re.Match[str] | None:
    if part.kind == "code" or not (label := _ID.match(part.text)):
        return None
    if label["family"] not in _FAMILIES and not (in_list and label["number"].startswith("0")):
        return None
    rest = part.text[label.end() :]
    # "FR-3 is blocked by FR-2" only speaks of a requirement.
    is_defined = label["mark"] or not rest or rest[0].isupper() or rest[0] in "(["
    return label if is_defined or (in_list and part.kind == "item") else None
