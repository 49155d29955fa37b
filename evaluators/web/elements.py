"""Holds what the page shows against an expectation, and explains a locator that missed."""

import difflib
from collections.abc import Iterator
from typing import Any

from proofmill.evaluators.text import format_json, pluralize
from proofmill.tasks.plan.steps import Element, Expectation

_NEAREST = 8


def locator(element: Element) -> dict[str, Any]:
    return element.model_dump(include=set(Element.model_fields), exclude_none=True)


def name(element: Element) -> str:
    return inline(locator(element))


def inline(value: object) -> str:
    """As a plan would write it on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {inline(part)}" for key, part in value.items()) + "}"
    return format_json(value)


def to_read(wanted: Expectation) -> list[str]:
    texts = (wanted.equals, wanted.contains, wanted.not_contains)
    read = [key for key in ("value", "checked", "focused") if getattr(wanted, key) is not None]
    return read + ["text"] * any(text is not None for text in texts)


def _fold(text: str | None) -> str:
    return " ".join((text or "").split())


def _shows(texts: list[str], part: str, *, whole: bool = False) -> bool:
    """By what is rendered; but where CSS changes the case, the page's own spelling counts too."""
    rendered, written, part = _fold(texts[0]), _fold(texts[1]), _fold(part)
    if whole:
        return rendered == part or (written == part and rendered.lower() == part.lower())
    return part in rendered or (part in written and part.lower() in rendered.lower())


def shortfalls(wanted: Expectation, seen: dict[str, Any]) -> Iterator[str]:
    """What is observed, for each way in which it is not what is wanted."""
    if wanted.count is not None:
        number = seen["visible" if wanted.visible else "count"]
        if number != wanted.count:
            yield f"{pluralize(number, 'visible element' if wanted.visible else 'element')} matched"
    if wanted.visible is False and seen["visible"]:
        yield "it is visible"
    if to_read(wanted) or (wanted.visible and wanted.count is None):
        if seen["count"] != 1:
            yield matched(seen["count"])
        else:
            yield from _shortfalls_of_one(wanted, seen)


def _shortfalls_of_one(wanted: Expectation, seen: dict[str, Any]) -> Iterator[str]:
    if wanted.visible and not seen["visible"]:
        yield "it is there, but not visible"
    # A message that is in the page from the start, hidden, has not been shown to anyone.
    if "text" in seen and not seen["text"][2] and wanted.visible is not False:
        if wanted.equals or wanted.contains:
            yield "it is there, but not visible"
        seen = seen | {"text": ["", ""]}
    if (
        (wanted.equals is not None and not _shows(seen["text"], wanted.equals, whole=True))
        or (wanted.contains is not None and not _shows(seen["text"], wanted.contains))
        or (wanted.not_contains is not None and _shows(seen["text"], wanted.not_contains))
    ):
        yield f"its text is {format_json(_fold(seen['text'][0]))}"
    for key in ("value", "checked", "focused"):
        if getattr(wanted, key) not in (None, seen.get(key)):
            yield f"{key} is {format_json(seen[key])}"


def matched(number: int) -> str:
    return f"{number} elements matched where one is needed" if number else "no element matched"


def nearest(element: Element, outline: str) -> list[str]:
    """The lines of the accessibility tree that are most like what was sought."""
    sought = " ".join(str(part) for part in locator(element).values() if isinstance(part, str))
    lines = list(dict.fromkeys(line.strip(" -:")[:160] for line in outline.splitlines()))

    def likeness(line: str) -> float:
        return difflib.SequenceMatcher(None, sought.lower(), line.lower()).ratio()

    return sorted(lines[:2000], key=likeness, reverse=True)[:_NEAREST]
