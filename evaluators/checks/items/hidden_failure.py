"""Says how a hidden item failed, and nothing of its case.

Code under test sees the case, and controls what it prints and raises. So none of that is passed
on. It only selects one entry from each of three short lists that were fixed before the item ran:
the kinds of failure, some built-in exceptions, and the functions that the change edits.
Code that is written to signal can still choose among them, which carries about 12 bits.
"""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass

from proofmill.evaluators.check_context import CheckResult
from proofmill.evaluators.codes import Code
from proofmill.evaluators.failure_kinds import FailureKind
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.runners.results import FailureCause, TestResult, selects
from proofmill.tasks.parse_python import parse_python
from proofmill.tasks.plan.model import Item

MAX_PLACES = 32
_EXCEPTIONS = (
    AssertionError,
    AttributeError,
    FileNotFoundError,
    ImportError,
    IndexError,
    KeyError,
    ModuleNotFoundError,
    NameError,
    NotImplementedError,
    RecursionError,
    RuntimeError,
    SyntaxError,
    TypeError,
    UnboundLocalError,
    ValueError,
    ZeroDivisionError,
)
_KINDS_WITH_EXCEPTION = {
    FailureKind.EXCEPTION,
    FailureKind.NOT_LOADED,
    FailureKind.WRONG_EXIT,
    FailureKind.APP_NOT_STARTED,
    FailureKind.NO_RESPONSE,
    FailureKind.SERVER_ERROR,
}

# These match what Python prints.
_FRAME = re.compile(r'File "([^"\n]{1,500})", line (\d{1,9})')
_CLASS_NAME = re.compile(r"(?m)^([A-Za-z_][\w.]{0,200})(?::|$)")
_NO_MAIN_MODULE = re.compile(r"(?m)^\S*python[\d.]*: (No module named|can't open file) ")
_LIBRARY = re.compile(r"(site|dist)-packages/|/lib/python\d")

_Frames = Sequence[tuple[str, int]]
"""The file and line of each stack frame, innermost first."""


@dataclass(frozen=True, kw_only=True)
class FailedItem(CheckResult):
    """The result of an item whose runner knows how it failed."""

    kind: FailureKind | None


@dataclass(frozen=True)
class Place:
    """A function that the change edits or, with no name, a file."""

    file: str
    function: str = ""
    lines: range = range(0)


@dataclass(frozen=True)
class HiddenFailure:
    """All that may be told of a hidden item's failure."""

    kind: FailureKind
    exception: type[Exception] | None = None
    place: Place | None = None

    def __str__(self) -> str:
        cause = []
        if self.exception:
            cause.append(self.exception.__name__)
        if self.place:
            cause.append(f"in {self.place.function or self.place.file}")
        if cause:
            return f"{self.kind} ({' '.join(cause)})"
        return self.kind


def classify_failure(
    inputs: EvaluationInput, item: Item, result: CheckResult
) -> HiddenFailure | None:
    """Return how the item's first failure came about, or None if its result does not show it."""
    test = _first_failed_test(item, result)
    if test:
        return _classify_test(inputs, test)
    finding = result.findings[0]
    frames, error = _last_traceback(finding.detail or "")
    kind = result.kind if isinstance(result, FailedItem) else None
    if finding.code == Code.APP_NOT_STARTED:
        kind = FailureKind.APP_NOT_STARTED
    elif kind is None and frames:
        kind = FailureKind.EXCEPTION
    if kind is None:
        return None
    if kind not in _KINDS_WITH_EXCEPTION:
        return HiddenFailure(kind)
    return HiddenFailure(kind, _exception_in(error), _find_place(inputs, frames))


def ends_in_import_error(output: str) -> bool:
    """Return whether a command's output shows that Python could not load what it was to run."""
    _, error = _last_traceback(output)
    is_import_error = _exception_in(error) in (ImportError, ModuleNotFoundError)
    return is_import_error or _NO_MAIN_MODULE.search(output) is not None


def _first_failed_test(item: Item, result: CheckResult) -> TestResult | None:
    for run in result.test_runs[:1]:
        for selector in item.pytest or ():
            for test, outcome in run.results.items():
                is_named = selects(selector, test) or selects(test, selector)
                if is_named and outcome.outcome == "failed":
                    return outcome
    return None


def _classify_test(inputs: EvaluationInput, test: TestResult) -> HiddenFailure:
    place = _find_place(inputs, test.frames)
    if test.crashed:
        return HiddenFailure(FailureKind.CRASH, place=place)
    if test.cause == FailureCause.NOT_RAISED:
        return HiddenFailure(FailureKind.NO_EXCEPTION)
    if test.cause == FailureCause.ASSERTION and place is None:
        return HiddenFailure(FailureKind.WRONG_VALUE)
    return HiddenFailure(FailureKind.EXCEPTION, _exception_in(test.message), place)


def _last_traceback(output: str) -> tuple[_Frames, str]:
    """Return the frames of the last traceback in the output, and the text after them."""
    text = output.rpartition("Traceback (most recent call last):")[2]
    matches = list(_FRAME.finditer(text))
    if not matches:
        return [], text
    frames = [(match[1], int(match[2])) for match in reversed(matches)]
    return frames, text[matches[-1].end() :].partition("\n")[2]


def _exception_in(error: str) -> type[Exception] | None:
    """Return the class that an error's text starts with, if it is one that may be told."""
    match = _CLASS_NAME.search(error)
    return next((known for known in _EXCEPTIONS if match and known.__name__ == match[1]), None)


def _find_place(inputs: EvaluationInput, frames: _Frames) -> Place | None:
    """Return the innermost of the change's places that the stack passes through."""
    places = _places(inputs) if frames else []
    for path, line in frames:
        if _LIBRARY.search(path):
            continue
        in_file = [place for place in places if f"/{path}".endswith(f"/{place.file}")]
        around = [place for place in in_file if line in place.lines]
        if around:
            return min(around, key=lambda place: (-len(place.file), len(place.lines)))
        whole = [place for place in in_file if not place.function]
        if whole:
            return max(whole, key=lambda place: len(place.file))
    return None


def _places(inputs: EvaluationInput) -> list[Place]:
    """Return the changed source files, and their edited functions, as far as they are few."""
    change = inputs.change
    files = [
        Place(path)
        for path in change.paths
        if path in change.tree and not inputs.test_files.is_test_file(path)
    ]
    if len(files) > MAX_PLACES:
        return []
    functions = []
    for path, added in inputs.changed_source.items():
        module = parse_python(change.tree.text(path))
        added_lines = set(added)
        for node in ast.walk(module) if module else ():
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
                if not added_lines.isdisjoint(lines):
                    functions.append(Place(path, node.name, lines))
    if len(files) + len(functions) > MAX_PLACES:
        return files
    return files + functions
