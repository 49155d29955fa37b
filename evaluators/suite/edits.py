"""What the change did to the tests: those that it altered, and those that it adds in vain."""

import re
from collections import defaultdict
from collections.abc import Iterable

from proofmill.evaluators.runners.results import file_of
from proofmill.evaluators.suite.comparison import Comparison
from proofmill.evaluators.suite.failures import observed
from proofmill.evaluators.suite.report import Report
from proofmill.evaluators.text import clip, join_truncated
from proofmill.sandbox.git.change import Change

_SELECTORS = ("conftest.py", ".toml", ".ini", ".cfg")
_DEFINES_A_TEST = re.compile(r"(?m)^\s*(async )?def test")
_DIFFS_SHOWN = 50


def report_test_changes(report: Report, found: Comparison) -> None:
    _outgrown(report, found)
    if not report.exam.cut_short:
        _still_passing(report, found)
    if report.subject.has_baseline:
        for file, tests in _by_file(found.unrun).items():
            message = f"The change adds {join_truncated(tests)}, which did not run"
            report.ledger.concern(message, observed=observed(found.unrun[tests[0]]), file=file)
    if not report.own.cut_short:
        _left_out(report)


def _by_file(tests: Iterable[str]) -> dict[str, list[str]]:
    files = defaultdict(list)
    for test in sorted(tests):
        files[file_of(test)].append(test)
    return files


def _diff(change: Change, files: list[str]) -> str:
    """Of these files of the base, under their new names too."""
    files = files[:_DIFFS_SHOWN]
    renamed = [new for new, old in change.renames.items() if old in files]
    return change.patch(*files, *renamed) if files else ""


def _outgrown(report: Report, found: Comparison) -> None:
    change, shared = report.subject.change, report.subject.sides.shared_changes
    for file, tests in _by_file(found.outgrown).items():
        report.ledger.concern(
            f"The change altered or removed {join_truncated(tests)}, whose base version no longer passes",
            expected="the base's version of each test still passes",
            observed=observed(found.outgrown[tests[0]]),
            file=file,
            detail=clip(_diff(change, [file] if file in change.paths else shared), 3000) or None,
            evidence=report.evidence,
        )


def _still_passing(report: Report, found: Comparison) -> None:
    """A test can be weakened before the change that needs it, so a reader gets to see the edit."""
    subject, sides = report.subject, report.subject.sides
    blamed = set(map(file_of, (*found.outgrown, *found.broken)))
    blamed |= set(map(file_of, subject.plan.retires if subject.plan else ()))
    edited = set(map(file_of, report.base.having("passed"))) & set(sides.changed)
    files = sorted({*edited, *map(file_of, found.dropped)} - blamed - set(subject.locked_files))
    notes = [f"Tests in {file} were changed; their base versions still pass" for file in files]
    shared = [p for p in sides.shared_changes if p in subject.base and p not in files]
    if shared and not blamed and report.base.having("passed"):
        notes.append(
            f"What tests share was changed: {join_truncated(shared)}; the base's tests still pass"
        )
    if notes:
        diff = report.ledger.keep("changed-tests.diff", _diff(subject.change, [*files, *shared]))
        report.ledger.notes += [f"{note}. Diff: {diff}" for note in notes]


def _left_out(report: Report) -> None:
    """New tests that pytest never got to."""
    subject, sides, base, own = report.subject, report.subject.sides, report.base, report.own
    old_tests = {*base.deselected, *base.tests}
    unseen = [test for test in own.deselected if test not in old_tests]
    known = set(map(file_of, (*own.tests, *own.files, *own.deselected)))
    known |= {*subject.locked_files, *subject.base}
    new_modules = [
        path for path in sides.changed if sides.is_test_module(path) and path not in known
    ]
    unseen += [path for path in new_modules if _DEFINES_A_TEST.search(subject.tree.text(path))]
    if not unseen:
        return
    message = f"pytest's settings or hooks leave out {join_truncated(unseen)}"
    if subject.has_baseline and any(path.endswith(_SELECTORS) for path in sides.shared_changes):
        report.ledger.concern(f"{message}, which the change adds")
    else:
        report.ledger.not_checked.append(message)
