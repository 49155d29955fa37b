"""Reads a JUnit XML report into test results, under ids that name their files.

The format has no standard, only conventions.
"""

import codecs
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import ParseError, fromstring

from proofmill.evaluators.formatting import clip
from proofmill.evaluators.runners.results import FailureCause, TestOutcome, TestResult, TestRun
from proofmill.sandbox.git.tree import Tree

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

_MESSAGE_LIMIT = 400
_DETAIL_LIMIT = 4000
_TITLE_LIMIT = 1000
_TEXT_READ = 20_000
_MAX_TODOS = 1000
_FRAME = re.compile(r"(?m)^[ \t]*(?:at|\u276f) (.{1,500}):(\d{1,9}):\d+\)?$")
_STACK_START = re.compile(r"(?m)^[ \t]*(?:at|\u276f) |^[ \t>]*\d+ \|")
_MISSING_DEPENDENCY = re.compile(
    r"""Cannot find (?:module|package) ['"][^./]|\b(?:ECONNREFUSED|ENOTFOUND|EAI_AGAIN)\b"""
)
_TODO = re.compile(r"""\.todo\(\s*(["'`])(.{1,300}?)\1""")
_COLOUR = re.compile(r"\x1b?\[[\d;]{1,12}m")
# In an id, brackets hold parameters and `::` separates groups.
_TITLE_CHARACTERS = str.maketrans("[]", "()")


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


class FileLocator:
    """Finds the file of the tree that a report names. Runners count from their own folders."""

    def __init__(self, tree: Tree, tests: Sequence[str], folders: Sequence[str], top: str) -> None:
        """`folders` are where the runner may have worked. `top` is the sandbox's work folder."""
        self.top = f"{top}/"
        self.tree = tree
        self._tests = set(tests)
        self._folders = folders
        self._found: dict[str, str | None] = {}
        self._tests_by_name: dict[str, list[str]] = {}
        for path in tests:
            self._tests_by_name.setdefault(posixpath.basename(path), []).append(path)

    def find(self, written: str) -> str | None:
        if written not in self._found:
            self._found[written] = self._search(written.strip().removeprefix("file://"))
        return self._found[written]

    def _search(self, written: str) -> str | None:
        if written.startswith(self.top):
            candidates = [written.removeprefix(self.top)]
        else:
            candidates = [posixpath.join(folder, written) for folder in self._folders]
        paths = [path for path in map(posixpath.normpath, candidates) if path in self.tree]
        for path in paths:
            if path in self._tests:
                return path
        namesakes = self._tests_by_name.get(posixpath.basename(written), [])
        endings = [path for path in namesakes if path.endswith(f"/{written}")]
        if len(endings) == 1:
            return endings[0]
        return next(iter(paths), None)


def to_test_run(cases: Sequence[Case], locator: FileLocator, no_file: str) -> TestRun:
    """Return the cases as a run. `no_file` stands for the file of a case that names none."""
    run = TestRun()
    seen: Counter[str] = Counter()
    for case in cases:
        result = _result(case, locator)
        named_file = locator.find(case.name)
        file = next(filter(None, map(locator.find, case.places)), named_file or no_file)
        # A file that does not load is reported as one case, under the file's own name.
        if case.outcome == "failed" and (not case.name or named_file == file):
            run.files.setdefault(file, result)
            continue
        if result.ok and case.took_no_time and _is_todo(case, file, locator.tree):
            result = TestResult(outcome="skipped", message="todo")
        test = f"{file}::{_title(case, locator)}"
        seen[test] += 1
        if seen[test] > 1:  # Or a passing test could stand in for its failing namesake.
            test += f"[{seen[test]}]"
        run.collected.append(test)
        run.tests[test] = result
    return run


def _is_todo(case: Case, file: str, tree: Tree) -> bool:
    """Recognize a `test.todo`, which jest-junit reports as it does a pass."""
    return file in tree and f" {case.name}".endswith(tree.derive(file, _todo_endings))


def _todo_endings(text: str) -> tuple[str, ...]:
    return tuple(f" {title}" for _, title in _TODO.findall(text)[:_MAX_TODOS])


def _title(case: Case, locator: FileLocator) -> str:
    """Return a test's name, after that of its group if the report gives it apart."""
    title = case.name
    group = case.classname.strip()
    if group and not title.strip().startswith(group) and not locator.find(group):
        title = f"{group} > {title}"
    title = " ".join(title.replace(locator.top, "").split())[:_TITLE_LIMIT]
    return re.sub("::+", ":", title.translate(_TITLE_CHARACTERS))


def _result(case: Case, locator: FileLocator) -> TestResult:
    if case.outcome == "skipped":
        return TestResult(outcome="skipped", message=clip(case.message, _MESSAGE_LIMIT) or "skip")
    if case.outcome != "failed":
        return TestResult(outcome=case.outcome)

    text = _COLOUR.sub("", case.text[:_TEXT_READ])
    frames = []
    for place, line in _FRAME.findall(text):
        file = _file_of_frame(place, locator)
        if file:
            frames.append((file, int(line)))
    text = text.replace(locator.top, "")
    # vitest shortens the values in `message`, and jest has none. The text has them in full.
    message = _STACK_START.split(text, maxsplit=1)[0].strip()
    stated = _COLOUR.sub("", case.message[:_TEXT_READ]).replace(locator.top, "")
    if stated.partition("\n")[0] not in message:
        message = f"{stated} {message}"
    message = " ".join(message.split()) or "it failed, with no message"
    cause = None
    if _MISSING_DEPENDENCY.search(message):
        cause = FailureCause.ENVIRONMENT
    return TestResult(
        outcome="failed",
        message=clip(message, _MESSAGE_LIMIT),
        detail=clip(text, _DETAIL_LIMIT),
        frames=frames,
        cause=cause,
    )


def _file_of_frame(place: str, locator: FileLocator) -> str | None:
    """Return the file in `path`, `function path` or `function (path`."""
    for written in (place, place.partition(" (")[2], place.partition(" ")[2]):
        file = locator.find(written)
        if file:
            return file
    return None
