"""Compare the base, regression and head runs. Everything here is a pure function of the runs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from proofmill.evaluators.checks.tests.same_failure import (
    BaseExcuses,
    ComparedTrees,
    Failure,
    Likeness,
    TestEdits,
    compare_failures,
)
from proofmill.evaluators.runners.results import (
    TestResult,
    TestRun,
    file_of,
    function_of,
)

_NO_SOURCES = ComparedTrees()


@dataclass(frozen=True)
class ChangedFailure:
    """A test that fails on the base, and in another way on the change."""

    before: Failure
    now: Failure
    sources: ComparedTrees
    is_worse: bool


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
    """Tests that fail as they do on the base."""
    changed_failures: dict[str, ChangedFailure] = field(default_factory=dict)


def is_clean(run: TestRun) -> bool:
    """Return True if the run reached its end, can be believed, and every test in it passed."""
    if run.stop or run.tampering or run.altered or run.files or run.gate_failures:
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


def has_only_other_ids(base_collection: TestRun, run: TestRun) -> bool:
    """Return True if a clean run of the base's own tests has as many cases of each function.

    Its ids may hold the time or a random value. `compare` takes such cases for the same.
    """
    if base_collection.stop or base_collection.tampering or not is_clean(run):
        return False
    expected = set(base_collection.collected)
    gone = Counter(map(function_of, expected - run.tests.keys()))
    new = Counter(map(function_of, set(run.with_outcome("passed")) - expected))
    return gone <= new and not any(map(base_collection.is_inline, expected - run.tests.keys()))


def compare(
    base: TestRun,
    regression: TestRun,
    head: TestRun,
    edits: TestEdits,
    regression_sources: ComparedTrees = _NO_SOURCES,
    head_sources: ComparedTrees = _NO_SOURCES,
) -> Comparison:
    """Sort the tests by their results in the three runs."""
    comparison = Comparison()
    unedited = unedited_failures(regression, edits)
    _sort_base_tests(comparison, base, regression, head, edits, unedited)
    _ResultSorter(comparison, base, head, edits, head_sources).sort(_head_results(head, unedited))
    _blame_edited_failures(comparison, base, regression, edits, regression_sources)

    # A test with a random id has another in each run, so each run claims its excuses by itself.
    if regression is not head:
        found = Comparison()
        sorter = _ResultSorter(found, base, regression, edits, regression_sources)
        sorter.sort([Failure.of(regression, test, result) for test, result in unedited.items()])
        _add_regression_findings(comparison, found, base, head)
        _find_hidden_decline(comparison, base, regression, regression_sources)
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
        if result.ok and (head.is_inline(test) or file_of(test) not in unedited_files):
            passing.add(test)
    return passing


def _unedited_results(regression: TestRun, edits: TestEdits) -> dict[str, TestResult]:
    if edits.has_shared_changes:
        return {}
    results = {}
    for test, result in regression.tests.items():
        if not regression.is_inline(test) and file_of(test) not in edits.changed_files:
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
        if base_version and edits.may_have_shifted(base, test):
            head_version = _find_new_result(base, head, test, base_version)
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


def _find_new_result(
    base: TestRun, head: TestRun, test: str, result: TestResult
) -> TestResult | None:
    """Return a result like this one from the test's file, if the head has more than the base."""
    messages = Failure(test, result).messages

    def alike_in(run: TestRun) -> list[TestResult]:
        alike = []
        for other, found in run.results.items():
            is_near = found.outcome == result.outcome and file_of(other) == file_of(test)
            if is_near and Failure(other, found).messages == messages:
                alike.append(found)
        return alike

    found = alike_in(head)
    if len(found) > len(alike_in(base)):
        return found[0]
    return None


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


def _head_results(head: TestRun, unedited: Mapping[str, TestResult]) -> list[Failure]:
    """Return the tests and files that do not pass in the head run, or unedited in the other."""
    failures = []
    for test, head_result in head.results.items():
        result = _worse(head_result, unedited.get(test, head_result))
        if not result.ok:
            failures.append(Failure.of(head, test, result))
    return failures


def _worse(first: TestResult, second: TestResult) -> TestResult:
    """Return the worse of a test's results in two runs, or the first if they are alike."""
    return max(
        first, second, key=lambda each: (not each.ok, each.outcome == "failed", each.crashed)
    )


def _blame_edited_failures(
    comparison: Comparison,
    base: TestRun,
    regression: TestRun,
    edits: TestEdits,
    sources: ComparedTrees,
) -> None:
    """Count a test as worse if it fails in a new way only because the change edits it."""
    for test, changed in list(comparison.changed_failures.items()):
        is_edited = test in base.tests and file_of(test) in edits.changed_files
        if not is_edited or changed.now.result.lacks_dependency:
            continue
        if _likeness_of_base_version(test, base, regression, sources) == Likeness.SAME:
            comparison.changed_failures[test] = replace(changed, is_worse=True)


def _add_regression_findings(
    comparison: Comparison, found: Comparison, base: TestRun, head: TestRun
) -> None:
    """Add what the unedited tests show in the regression run, and not in the head run."""
    for test, result in found.broken.items():
        if test not in head.tests:
            comparison.broken[test] = result
    for test, skip in found.new_skipped.items():
        if test not in head.tests:
            comparison.new_skipped[test] = skip
    listed = {function_of(test) for test in comparison.old_failures}
    for test in found.old_failures:
        if test not in head.tests and (test in base.tests or function_of(test) not in listed):
            comparison.old_failures.append(test)
    for test, changed in found.changed_failures.items():
        if test in comparison.old_failures:
            comparison.old_failures.remove(test)
        if test not in comparison.broken:
            comparison.changed_failures[test] = changed


def _find_hidden_decline(
    comparison: Comparison, base: TestRun, regression: TestRun, sources: ComparedTrees
) -> None:
    """Find the base's failures that got worse, where the change's version does not show it."""
    for test in base.with_outcome("failed"):
        if test in comparison.broken or test in comparison.changed_failures:
            continue
        if _likeness_of_base_version(test, base, regression, sources) == Likeness.WORSE:
            comparison.weakened[test] = regression.tests[test]


def _likeness_of_base_version(
    test: str, base: TestRun, regression: TestRun, sources: ComparedTrees
) -> Likeness | None:
    """Compare a failure of the base with the regression run's. None if it does not fail there."""
    result = regression.tests.get(test)
    if result is None or result.outcome != "failed":
        return None
    before = Failure.of(base, test, base.tests[test])
    return compare_failures(before, Failure.of(regression, test, result), sources)


class _ResultSorter:
    """Sorts the failures and skips of one run, by whether the base excuses them."""

    def __init__(
        self,
        comparison: Comparison,
        base: TestRun,
        run: TestRun,
        edits: TestEdits,
        sources: ComparedTrees,
    ) -> None:
        self._comparison = comparison
        self._base = base
        self._run = run
        self._sources = sources
        self._excuses = BaseExcuses(base, run, edits)

    def sort(self, results: Sequence[Failure]) -> None:
        for now in results:
            if now.result.outcome == "failed":
                self._sort_failure(now)
        self._sort_skips([now for now in results if now.result.outcome == "skipped"])

    def _sort_failure(self, now: Failure) -> None:
        comparison = self._comparison
        if self._excuses.holds_base_pass(now):
            comparison.broken[now.test] = now.result
            return
        before = self._excuses.find_by_id(now)
        if before is None and self._excuses.claim_moved(now):
            comparison.old_failures.append(now.test)
            return
        before = before or self._excuses.claim_other_case(now)
        if before is None or before.result.outcome != "failed":
            comparison.broken[now.test] = now.result
            return
        if now.result.crashed and not before.result.crashed:
            comparison.broken[now.test] = now.result
            return

        likeness = self._compare(before, now)
        if likeness == Likeness.SAME:
            comparison.old_failures.append(now.test)
        else:
            is_worse = likeness == Likeness.WORSE
            changed = ChangedFailure(before, now, self._sources, is_worse)
            comparison.changed_failures[now.test] = changed

    def _compare(self, before: Failure, now: Failure) -> Likeness:
        if before.test not in self._base.files or now.test in self._run.files:
            return compare_failures(before, now, self._sources)
        # The change lets this test's file be collected. It may still lack the network.
        if now.result.lacks_dependency:
            return Likeness.SAME
        return Likeness.DIFFERENT

    def _sort_skips(self, skips: Sequence[Failure]) -> None:
        base = self._base
        known = {*base.tests, *map(file_of, base.tests)}
        skipped_on_base = {function_of(test) for test in base.with_outcome("skipped")}
        new_passes = set(self._run.with_outcome("passed")).difference(base.tests)
        partly_passing = {function_of(test) for test in new_passes}
        for now in skips:
            function = function_of(now.test)
            if self._is_old_skip(now) or now.test in known or function in skipped_on_base:
                continue
            if function not in partly_passing or now.result.expected_failure:
                self._comparison.new_skipped[now.test] = now.result

    def _is_old_skip(self, now: Failure) -> bool:
        if self._excuses.holds_base_pass(now):
            return False
        before = self._excuses.find_by_id(now)
        if before is None:
            return self._excuses.claim_moved(now)
        return before.result.outcome == "skipped"


def misses_a_measure(run: TestRun) -> bool:
    """Return True if the run fails a gate that more tests could meet."""
    return any(gate.shortfall is not None for gate in run.gate_failures)
