"""Reads the test cases of a JUnit XML report. The format has no standard, only conventions."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import ParseError, fromstring

from proofmill.evaluators.runners.results import TestOutcome

MAX_REPORT_BYTES = 32 * 2**20
_MAX_TAGS = 1_000_000
_SUITE_TAGS = ("testsuites", "testsuite")
_FAILURE_TAGS = ("failure", "error")
_STATUSES: dict[str, TestOutcome] = {
    "failed": "failed",
    "failure": "failed",
    "error": "failed",
    "skipped": "skipped",
    "disabled": "skipped",
    "notrun": "skipped",
}
# XML forbids these, and reporters copy them from titles and messages all the same.
_CONTROL_CHARACTERS = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_UTF_16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class UnreadableReport(Exception):
    """The report cannot be believed. The text completes "the report ..."."""


@dataclass(frozen=True)
class Case:
    """One `<testcase>`, or a failure that a `<testsuite>` has by itself."""

    name: str
    """Empty for a suite's own failure."""
    classname: str
    places: tuple[str, ...]
    """The values that may name its file, the likeliest first."""
    outcome: TestOutcome
    message: str = ""
    text: str = ""
    """The body of its failures, usually with a stack."""
    took_no_time: bool = False


def read_cases(report: bytes) -> list[Case]:
    """Return a report's cases in order. Raises UnreadableReport."""
    root = _parse(report)
    if _tag(root) not in _SUITE_TAGS:
        raise UnreadableReport(f"starts with <{_tag(root):.40}>, so it is not JUnit XML")
    cases = list(_walk(root))
    if _declares_failures(root) and all(case.outcome != "failed" for case in cases):
        raise UnreadableReport("counts failures, and has no case that failed")
    return cases


def _parse(report: bytes) -> Element:
    if len(report) > MAX_REPORT_BYTES or report.count(b"<") > _MAX_TAGS:
        raise UnreadableReport("is too large")
    if not report.startswith(_UTF_16_MARKS):
        report = _CONTROL_CHARACTERS.sub(b"", report).removeprefix(codecs.BOM_UTF8).lstrip()
    try:
        root: Element = fromstring(report, forbid_dtd=True)
    except DefusedXmlException:
        raise UnreadableReport("has a DTD, which is not read") from None
    except (ParseError, ValueError, LookupError) as error:
        raise UnreadableReport(f"is not valid XML ({error!s:.100})") from None
    return root


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _declares_failures(root: Element) -> bool:
    for element in root.iter():
        if _tag(element) in _SUITE_TAGS:
            counts = element.get("failures", "") + element.get("errors", "")
            if re.search("[1-9]", counts):
                return True
    return False


def _walk(root: Element) -> Iterator[Case]:
    """Yield the cases at any depth, without recursion."""
    pending: list[tuple[Element, tuple[str, ...]]] = [(root, ())]
    while pending:
        element, places = pending.pop()
        tag = _tag(element)
        if tag == "testcase":
            yield _read_case(element, places)
        elif tag in _FAILURE_TAGS:
            yield Case("", "", places, "failed", _message(element), _text(element))
        elif tag in _SUITE_TAGS:
            own = [element.get(name, "") for name in ("file", "filepath", "name")]
            # Only the nearest few, since suites can nest without end.
            places = (*filter(None, own), *places)[:12]
            pending += [(child, places) for child in reversed(element)]


def _read_case(element: Element, suite_places: tuple[str, ...]) -> Case:
    name = element.get("name") or "(no name)"
    classname = element.get("classname", "")
    places = tuple(filter(None, (element.get("file"), classname, *suite_places)))
    failures = [child for child in element if _tag(child) in _FAILURE_TAGS]
    if failures:
        message = "\n".join(filter(None, map(_message, failures)))
        return Case(name, classname, places, "failed", message, "\n".join(map(_text, failures)))
    outcome = _STATUSES.get(element.get("status", "").lower(), "passed")
    for child in element:
        if _tag(child) == "skipped" and outcome != "failed":
            return Case(name, classname, places, "skipped", child.get("message") or _text(child))
    return Case(name, classname, places, outcome, took_no_time=element.get("time") == "0")


def _message(failure: Element) -> str:
    message = failure.get("message", "").strip()
    kind = failure.get("type", "").strip()
    if message and kind and not message.startswith(kind):
        return f"{kind}: {message}"
    return message


def _text(element: Element) -> str:
    return "".join(element.itertext()).strip()
