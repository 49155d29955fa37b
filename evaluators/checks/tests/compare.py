"""Compare the base, regression and head runs. Everything here is a pure function of the runs."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from proofmill.evaluators.runners.results import (
    TestResult,
    TestRun,
    file_of,
    function_of,
    selects,
)


@dataclass(frozen=True)
class TestEdits:
    """What the change did to the test files."""

    __test__ = False  # pytest would take the class for a test, by its name.

    changed_files: frozenset[str] = frozenset()
    has_shared_changes: bool = False
    """True if fixtures, data or settings changed, which can affect the tests of any file."""
    renames: Mapping[str, str] = field(default_factory=dict)
    """The old path of each renamed file, by its new path."""


@dataclass
class Comparison:
    """The tests that call for a remark, each with the result that shows why.

    A key is a test, or a file that could not be collected. None stands for no result at all.
    """

    broken: dict[str, TestResult | None] = field(default_factory=dict)
    """Tests that do not pass, and that the base does not excuse."""
    weakened: dict[str, TestResult | None] = field(default_factory=dict)
    """Tests that the change altered or removed, and whose base version no longer passes."""
    new_skipped: dict[str, TestResult] = field(default_factory=dict)
    """Tests that the change adds, and that are skipped."""
    dropped: list[str] = field(default_factory=list)
    """Tests that the change no longer runs, although their base version still passes."""
    old_failures: list[str] = field(default_factory=list)
    """Tests that fail on the base too."""


def is_clean(run: TestRun) -> bool:
    """Return True if the run reached its end, can be believed, and every test in it passed."""
    if run.stop or run.tampering or run.altered or run.files:
        return False
    return all(result.ok for result in run.tests.values())


def needs_base_results(base_collection: TestRun, *runs: TestRun) -> bool:
    """Return False only if no result on the base could lead to a finding about these runs.

    Each has to be clean, and hold every test that the base collects. So a test that was deleted,
    deselected or is no longer collected makes the base run.
    """
    if base_collection.stop or base_collection.tampering:
        return True
    expected = set(base_collection.collected)
    return not all(is_clean(run) and expected <= run.tests.keys() for run in runs)


def compare(base: TestRun, regression: TestRun, head: TestRun, edits: TestEdits) -> Comparison:
    """Sort the tests by their results in the three runs."""
    comparison = Comparison()
    unedited = unedited_failures(regression, edits)
    _sort_base_tests(comparison, base, regression, head, edits, unedited)
    _sort_head_tests(comparison, base, head, edits, unedited)
    _sort_regression_only_tests(comparison, base, regression, head, edits, unedited)
    return comparison


def unedited_failures(regression: TestRun, edits: TestEdits) -> dict[str, TestResult]:
    """Return the regression run's tests that do not pass, and that no edit to tests concerns.

    Their results stand whatever the head run says. An unedited test has to pass without the help
    of the change's tests, which could patch the source as they are imported.
    """
    unedited = _unedited_results(regression, edits)
    return {test: result for test, result in unedited.items() if not result.ok}


def passing_tests(regression: TestRun, head: TestRun, edits: TestEdits) -> set[str]:
    """Return the tests whose pass is evidence. For an unedited file, the regression run says."""
    unedited = _unedited_results(regression, edits)
    passing = set()
    for test, result in unedited.items():
        if result.ok and head.tests.get(test, result).ok:
            passing.add(test)
    # Matched by file, since a test's id can differ between the two runs.
    unedited_files = {file_of(test) for test in unedited}
    for test, result in head.tests.items():
        if result.ok and (test in head.inline_tests or file_of(test) not in unedited_files):
            passing.add(test)
    return passing


def _unedited_results(regression: TestRun, edits: TestEdits) -> dict[str, TestResult]:
    if edits.has_shared_changes:
        return {}
    results = {}
    for test, result in regression.tests.items():
        if test not in regression.inline_tests and file_of(test) not in edits.changed_files:
            results[test] = result
    return results


def _sort_base_tests(
    comparison: Comparison,
    base: TestRun,
    regression: TestRun,
    head: TestRun,
    edits: TestEdits,
    unedited: Mapping[str, TestResult],
) -> None:
    """Account for each test that passed on the base."""
    renamed = _find_renamed(base, regression, head)
    for test in base.with_outcome("passed"):
        if test in renamed:
            continue
        base_version = regression.result(test)
        head_version = unedited.get(test) or head.result(test)
        if base_version is None and regression.stop:
            continue  # The run's early stop is reported instead.
        if base_version and base_version.ok:
            no_longer_runs = head_version is None or head_version.outcome == "skipped"
            if no_longer_runs and not head.stop:
                comparison.dropped.append(test)
            continue
        if head_version and head_version.outcome == "failed":
            continue  # It is reported among the head run's tests.
        if base_version is None:
            comparison.weakened[test] = None
            continue

        key = test
        if test not in regression.tests:
            key = file_of(test)
        versions_agree = head_version is not None and head_version.outcome == base_version.outcome
        if versions_agree and file_of(test) not in edits.changed_files:
            comparison.broken[key] = base_version
        else:
            comparison.weakened[key] = base_version


def _find_renamed(base: TestRun, regression: TestRun, head: TestRun) -> set[str]:
    """Return the base's tests that pass under another id.

    That happens when a parameter prints its address, or when an inline test moves.
    """
    gone = [test for test in base.with_outcome("passed") if regression.result(test) is None]
    lost = Counter(_identity(base, test) for test in gone)

    gained: Counter[str] = Counter()
    for test in regression.with_outcome("passed"):
        if test not in base.tests:
            gained[_identity(regression, test)] += 1
    # The base's settings may not look in the place that the source has moved to.
    for test in head.with_outcome("passed"):
        if test in head.inline_tests and test not in regression.tests and test not in base.tests:
            gained[_identity(head, test)] += 1

    replaced = {identity for identity, number in lost.items() if gained[identity] >= number}
    return {test for test in gone if _identity(base, test) in replaced}


def _identity(run: TestRun, test: str) -> str:
    """Return what stays the same when a test gets another id."""
    if test in run.inline_tests:
        return run.inline_tests[test].fingerprint
    return function_of(test)


def _sort_head_tests(
    comparison: Comparison,
    base: TestRun,
    head: TestRun,
    edits: TestEdits,
    unedited: Mapping[str, TestResult],
) -> None:
    """Account for each test and file that does not pass in the change."""
    results = {}
    for test, result in head.results.items():
        results[test] = _worse(unedited.get(test, result), result)
    _sort_results(comparison, base, results, _BaseExcuses(base, head, edits))


def _worse(first: TestResult, second: TestResult) -> TestResult:
    """Return the worse of a test's results in two runs, or the first if they are alike."""
    return max(
        first, second, key=lambda each: (not each.ok, each.outcome == "failed", each.crashed)
    )


def _sort_regression_only_tests(
    comparison: Comparison,
    base: TestRun,
    regression: TestRun,
    head: TestRun,
    edits: TestEdits,
    unedited: Mapping[str, TestResult],
) -> None:
    """Account for the unedited tests that do not pass, under ids that the head run lacks.

    A test with a random id has another in each run, so each run claims its excuses by itself.
    """
    results = {test: result for test, result in unedited.items() if test not in head.tests}
    found = Comparison()
    _sort_results(found, base, results, _BaseExcuses(base, regression, edits))
    comparison.broken |= found.broken
    comparison.new_skipped |= found.new_skipped
    listed = {function_of(test) for test in comparison.old_failures}
    for test in found.old_failures:
        if test in base.tests or function_of(test) not in listed:
            comparison.old_failures.append(test)


def _sort_results(
    comparison: Comparison,
    base: TestRun,
    results: Mapping[str, TestResult],
    excuses: "_BaseExcuses",
) -> None:
    """Sort the results of one run that are not passes, by whether the base excuses them."""
    known = {*base.tests, *map(file_of, base.tests)}
    skipped_functions = {function_of(test) for test in base.with_outcome("skipped")}
    for test, result in results.items():
        if result.ok:
            continue
        is_old = excuses.claim(test, result)
        if result.outcome == "failed" and is_old:
            comparison.old_failures.append(test)
        elif result.outcome == "failed":
            comparison.broken[test] = result
        elif not is_old and test not in known and function_of(test) not in skipped_functions:
            comparison.new_skipped[test] = result


class _BaseExcuses:
    """Finds the result on the base that excuses a failure or a skip in one run of the change."""

    def __init__(self, base: TestRun, run: TestRun, edits: TestEdits) -> None:
        self._base = base
        self._run = run
        self._edits = edits
        self._vanished: dict[tuple[str, bool, str], list[str]] = {}
        """The base's tests that did not pass and are gone, by their result."""
        for test, result in base.tests.items():
            if not result.ok and test not in run.tests:
                self._vanished.setdefault(_kind_of(result), []).append(test)

    def claim(self, test: str, result: TestResult) -> bool:
        """Return True if the test or file had this result on the base too."""
        if test in self._run.files and self._holds_base_pass(test):
            return False
        old_file = self._edits.renames.get(file_of(test), file_of(test))
        before = self._base.tests.get(test)
        # A file that the base could not collect does not excuse the tests of an edited one.
        is_in_edited_file = test in self._run.tests and file_of(test) in self._edits.changed_files
        if before is None and not is_in_edited_file:
            before = self._base.files.get(old_file)
        if before is None:
            return self._claim_vanished(test, old_file, result)
        is_new_crash = result.crashed and not before.crashed
        return before.outcome == result.outcome and not is_new_crash

    def _holds_base_pass(self, place: str) -> bool:
        return any(not place or selects(place, test) for test in self._base.with_outcome("passed"))

    def _claim_vanished(self, test: str, old_file: str, result: TestResult) -> bool:
        """Match the test with one that moved, or was renamed in its file. Each matches once."""
        candidates = self._vanished.get(_kind_of(result), [])
        for old_test in candidates:
            is_renamed = result.outcome == "failed" and file_of(old_test) == old_file
            if is_renamed or _bare_name(old_test) == _bare_name(test):
                candidates.remove(old_test)
                return True
        return False


def _kind_of(result: TestResult) -> tuple[str, bool, str]:
    return result.outcome, result.crashed, result.signature


def _bare_name(test: str) -> str:
    """Return what stays of a test's id when it moves to another file or group."""
    return function_of(test).rpartition("::")[2].rpartition(".")[2]
