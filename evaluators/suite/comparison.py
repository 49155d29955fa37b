"""Sorts each test by how it fared on the base, in the base's exam, and in the change's own run."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from proofmill.evaluators.suite.results import Result, Run, file_of, function_of
from proofmill.evaluators.suite.sides import Sides


@dataclass
class Comparison:
    """Keys are tests, or files where a whole file could not be collected."""

    broken: dict[str, Result | None] = field(default_factory=dict)
    outgrown: dict[str, Result | None] = field(default_factory=dict)
    """Base tests that the change touched, and whose base version no longer passes."""
    unrun: dict[str, Result | None] = field(default_factory=dict)
    """New tests that are skipped."""
    dropped: list[str] = field(default_factory=list)
    """Base tests that the change no longer runs, though their base version still passes."""
    old_failures: list[str] = field(default_factory=list)


def _leaf(test: str) -> str:
    """What stays of a test's id when it moves to another file or class."""
    return function_of(test).rpartition("::")[2].rpartition(".")[2]


def compare(
    base: Run, exam: Run, own: Run, sides: Sides, old_path: Callable[[str], str]
) -> Comparison:
    found = Comparison()
    _judge_base_tests(found, base, exam, own, sides)
    _judge_own_tests(found, base, own, sides, old_path)
    return found


def _judge_base_tests(found: Comparison, base: Run, exam: Run, own: Run, sides: Sides) -> None:
    renamed = _renamed(base, exam)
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


def _renamed(base: Run, exam: Run) -> set[str]:
    """Base tests whose id changed by itself, as with a parameter that prints its address."""

    def kin(test: str) -> str:
        return _leaf(test) if test in base.doctests or test in exam.doctests else function_of(test)

    gone = [test for test in base.having("passed") if exam.result(test) is None]
    lost = Counter(map(kin, gone))
    came = Counter(kin(test) for test in exam.having("passed") if test not in base.tests)
    return {test for test in gone if came[kin(test)] >= lost[kin(test)]}


def _judge_own_tests(
    found: Comparison, base: Run, own: Run, sides: Sides, old_path: Callable[[str], str]
) -> None:
    moved = {(_leaf(t), r.outcome) for t, r in base.tests.items() if t not in own.tests}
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
        was_so = (
            before.outcome == result.outcome if before else (_leaf(test), result.outcome) in moved
        )
        if result.outcome == "failed":
            if was_so:
                found.old_failures.append(test)
            else:
                found.broken[test] = result
        elif not (was_so or test in known or function_of(test) in skipped):
            found.unrun[test] = result
