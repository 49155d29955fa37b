"""Sorts each test by how it fared on the base, in the base's exam, and in the change's own run."""

import doctest
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from proofmill.evaluators.runners.results import TestResult, TestRun, file_of, function_of
from proofmill.evaluators.testfiles import TestFileClassifier


@dataclass
class Comparison:
    """Keys are tests, or files where a whole file could not be collected."""

    broken: dict[str, TestResult | None] = field(default_factory=dict)
    outgrown: dict[str, TestResult | None] = field(default_factory=dict)
    """Base tests that the change touched, and whose base version no longer passes."""
    unrun: dict[str, TestResult | None] = field(default_factory=dict)
    """New tests that are skipped."""
    dropped: list[str] = field(default_factory=list)
    """Base tests that the change no longer runs, though their base version still passes."""
    old_failures: list[str] = field(default_factory=list)


def _leaf(test: str) -> str:
    """What stays of a test's id when it moves to another file or class."""
    return function_of(test).rpartition("::")[2].rpartition(".")[2]


def compare(
    base: TestRun,
    exam: TestRun,
    own: TestRun,
    sides: TestFileClassifier,
    old_path: Callable[[str], str],
) -> Comparison:
    found = Comparison()
    _judge_base_tests(found, base, exam, own, sides)
    _judge_own_tests(found, base, own, sides, old_path)
    return found


def _judge_base_tests(
    found: Comparison, base: TestRun, exam: TestRun, own: TestRun, sides: TestFileClassifier
) -> None:
    renamed = _renamed(base, exam, own)
    changed = set(sides.changed)
    for test in base.having("passed"):
        examined, rerun = exam.result(test), own.result(test)
        if test in renamed or (examined is None and exam.cut_short):
            continue
        if examined and examined.ok:
            if not own.cut_short and (rerun is None or rerun.outcome == "skipped"):
                found.dropped.append(test)
            continue
        outcomes = [result and result.outcome for result in (examined, rerun)]
        if outcomes[1] == "failed":
            continue  # The change's own run reports it.
        subject = test if test in exam.tests or examined is None else file_of(test)
        if examined is None or file_of(test) in changed or outcomes[0] != outcomes[1]:
            found.outgrown[subject] = examined
        else:
            found.broken[subject] = examined


def _renamed(base: TestRun, exam: TestRun, own: TestRun) -> set[str]:
    """Base tests that pass under another id: a parameter prints its address, a doctest moved."""
    gone = {test: _kin(base, test) for test in base.having("passed") if exam.result(test) is None}
    came = {test: _kin(exam, test) for test in exam.having("passed") if test not in base.tests}
    # The base's settings may not look where the source has moved to.
    moved = [
        test for test in own.having("passed") if test in own.doctests and test not in exam.tests
    ]
    came |= {test: _kin(own, test) for test in moved if test not in base.tests}
    lost, gained = Counter(gone.values()), Counter(came.values())
    return {test for test, kin in gone.items() if gained[kin] >= lost[kin]}


def _kin(run: TestRun, test: str) -> str:
    """A doctest is known by its examples, so that it cannot be edited on the way."""
    if test not in run.doctests:
        return function_of(test)
    try:
        examples = doctest.DocTestParser().get_examples(run.doctests[test])
    except ValueError:  # A directive that only pytest knows.
        return " ".join(run.doctests[test].split())
    return repr([(example.source, example.want, example.options) for example in examples])


class _Vanished:
    """The base's tests that did not pass and are gone. Each can be known again once."""

    def __init__(self, base: TestRun, own: TestRun) -> None:
        self._left: dict[object, list[str]] = defaultdict(list)
        for test, result in base.tests.items():
            if test not in own.tests and not result.ok:
                self._left[self._state(result)].append(test)

    @staticmethod
    def _state(result: TestResult) -> object:
        return result.outcome, result.crashed, re.sub(r"0x[0-9a-f]+|\S*\.py\S*", "", result.message)

    def claim(self, test: str, old_file: str, result: TestResult) -> bool:
        """Whether this is one of them with the same result: moved, or renamed within its file."""
        alike = self._left[self._state(result)]
        for old in alike:
            is_renamed = result.outcome == "failed" and file_of(old) == old_file
            if is_renamed or _leaf(old) == _leaf(test):
                alike.remove(old)
                return True
        return False


def _judge_own_tests(
    found: Comparison,
    base: TestRun,
    own: TestRun,
    sides: TestFileClassifier,
    old_path: Callable[[str], str],
) -> None:
    vanished = _Vanished(base, own)
    skipped = {function_of(test) for test in base.having("skipped")}
    known = {*base.tests, *map(file_of, base.tests)}
    changed = set(sides.changed)
    for test, result in (own.tests | own.files).items():
        if result.ok:
            continue
        file = file_of(test)
        before = base.tests.get(test) or base.files.get(old_path(file))
        if test in own.tests and test not in base.tests and file in changed:
            before = None  # A file that the base could not collect does not excuse an edited one.
        if before:
            was_so = (before.outcome, before.crashed) == (result.outcome, result.crashed)
        else:
            was_so = vanished.claim(test, old_path(file), result)
        if result.outcome == "failed":
            if was_so:
                found.old_failures.append(test)
            else:
                found.broken[test] = result
        elif not (was_so or test in known or function_of(test) in skipped):
            found.unrun[test] = result
