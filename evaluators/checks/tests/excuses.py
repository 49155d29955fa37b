"""Find the result on the base that stands for the same test as a result on the change."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from proofmill.evaluators.checks.tests.same_failure import Failure, without_noise
from proofmill.evaluators.runners.results import TestRun, file_of, function_of, selects

# An example in a document is named by its place, which any edit above it changes.
_POSITION = re.compile(r"::.*(\bline[: ]\d+|\.(md|mdx|rst|txt|py):\d+)")


@dataclass(frozen=True)
class TestEdits:
    """What the change did to the test files."""

    __test__ = False  # pytest would take the class for a test, by its name.

    changed_files: frozenset[str] = frozenset()
    has_shared_changes: bool = False
    """True if fixtures, data or settings changed, which can affect the tests of any file."""
    renames: Mapping[str, str] = field(default_factory=dict)
    """The old path of each renamed file, by its new path."""

    def may_have_shifted(self, run: TestRun, test: str) -> bool:
        """Return True if the id holds a line number, and may now belong to another test."""
        return bool(self.changed_files or run.is_inline(test)) and bool(_POSITION.search(test))


class BaseExcuses:
    """Matches the failures and skips of one run of the change with those of the base.

    A test is matched by its id. If the base lacks that id, it is matched with a test that is
    gone: one that moved, was renamed, or has a random id. Each of those matches once.
    """

    def __init__(self, base: TestRun, run: TestRun, edits: TestEdits) -> None:
        self._base = base
        self._run = run
        self._edits = edits
        self._vanished: dict[str, Failure] = {}
        self._by_result: dict[tuple[str, bool, str], list[str]] = {}
        self._by_function: dict[str, list[str]] = {}
        for test, result in base.tests.items():
            if not result.ok and (test not in run.tests or edits.may_have_shifted(base, test)):
                failure = Failure.of(base, test, result)
                self._vanished[test] = failure
                self._by_result.setdefault(_kind_of(failure), []).append(test)
                self._by_function.setdefault(function_of(test), []).append(test)

    def find_by_id(self, now: Failure) -> Failure | None:
        """Return the base's result for this test or file, or for the file that holds the test."""
        test = now.test
        if test in self._base.tests:
            if self._edits.may_have_shifted(self._base, test):
                return None
            return Failure.of(self._base, test, self._base.tests[test])
        # A file that the base could not collect does not stand for the tests of an edited one.
        if test in self._run.tests and file_of(test) in self._edits.changed_files:
            return None
        old_file = self._old_file(test)
        if old_file in self._base.files:
            return Failure(old_file, self._base.files[old_file])
        return None

    def holds_base_pass(self, now: Failure) -> bool:
        """Return True for a file or folder in which a test passed on the base."""
        if now.test not in self._run.files:
            return False
        passed = self._base.with_outcome("passed")
        return any(not now.test or selects(now.test, test) for test in passed)

    def claim_moved(self, now: Failure) -> bool:
        """Match the test with one that is gone and had the same message."""
        is_failure = now.result.outcome == "failed"
        for old_test in self._by_result.get(_kind_of(now), []):
            is_renamed = is_failure and file_of(old_test) == self._old_file(now.test)
            is_moved = _bare_name(old_test) == _bare_name(now.test)
            if old_test in self._vanished and (is_renamed or is_moved):
                del self._vanished[old_test]
                return True
        return False

    def claim_other_case(self, now: Failure) -> Failure | None:
        """Match a test of an unedited file with a failed case of its function that is gone."""
        if file_of(now.test) in self._edits.changed_files:
            return None
        for old_test in self._by_function.get(function_of(now.test), []):
            before = self._vanished.get(old_test)
            if before and before.result.outcome == now.result.outcome:
                return self._vanished.pop(old_test)
        return None

    def _old_file(self, test: str) -> str:
        return self._edits.renames.get(file_of(test), file_of(test))


def _kind_of(failure: Failure) -> tuple[str, bool, str]:
    return failure.result.outcome, failure.result.crashed, failure.signature


def _bare_name(test: str) -> str:
    """Return what stays of a test's id when it moves to another file, group or line."""
    return without_noise(function_of(test).rpartition("::")[2].rpartition(".")[2])
