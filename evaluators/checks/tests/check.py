"""The test check: run the tests, compare the runs, and set aside what is retired or flaky."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

from proofmill.evaluators.check_context import CheckContext, CheckResult
from proofmill.evaluators.checks.tests.compare import (
    Comparison,
    compare,
    passing_tests,
    unedited_failures,
)
from proofmill.evaluators.checks.tests.findings import TestFindings
from proofmill.evaluators.checks.tests.gates import report_gates
from proofmill.evaluators.checks.tests.marker_failures import are_markers_to_blame
from proofmill.evaluators.checks.tests.retired import RetiredTests
from proofmill.evaluators.checks.tests.runs import ComparedRuns, make_runs
from proofmill.evaluators.checks.tests.same_failure import (
    ComparedTrees,
    Failure,
    TestEdits,
    is_explained_by_chance,
)
from proofmill.evaluators.checks.tests.unjudged_findings import report_unjudged
from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import join_truncated, pluralize
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.runners.protocol import RunnerFactory, TestRunners
from proofmill.evaluators.runners.results import TestRun, file_of, function_of, selects
from proofmill.evaluators.verdict import Check, TestCounts


def check_tests(context: CheckContext, runners_for: RunnerFactory) -> Iterator[CheckResult]:
    """Check that the base's tests and the change's own pass on the changed source."""
    runners = runners_for(context.input, context.base_environment, context.environment)
    if isinstance(runners, Check):
        yield CheckResult.not_applicable(runners.key, runners.code, runners.summary)
        return
    with ExitStack() as cleanup:
        runs = make_runs(context, runners, runners_for, cleanup)
        result = _evaluate_runs(context, runners, runs)
        if result.findings and are_markers_to_blame(runs):
            cleanup.close()
            runs = make_runs(context, runners, runners_for, cleanup, line_recording="none")
            result = _evaluate_runs(context, runners, runs)
    yield result


def _evaluate_runs(context: CheckContext, runners: TestRunners, runs: ComparedRuns) -> CheckResult:
    evaluation = runs.input
    edits = TestEdits(
        changed_files=frozenset(evaluation.test_files.changed),
        has_shared_changes=bool(
            evaluation.test_files.shared_changes or runners.head_under_base_gates
        ),
        renames=evaluation.change.renames,
    )
    regression_sources = ComparedTrees(evaluation.base, runs.regression.runner.tree, edits.renames)
    head_sources = ComparedTrees(evaluation.base, runs.head.runner.tree, edits.renames)
    comparison = compare(
        runs.base, runs.regression.run, runs.head.run, edits, regression_sources, head_sources
    )
    report = TestFindings(context, runners, runs)

    RetiredTests(runs, report).settle(comparison)
    _remove_item_files(comparison, evaluation)
    _remove_differences_by_setup(comparison, runs)
    _remove_differences_by_order(comparison, runs)
    _remove_differences_by_chance(comparison, runs)
    _remove_flaky(comparison, runs, edits, report)
    if any(runs.is_too_slow(repeatable) for repeatable in runs.of_change):
        _remove_interrupted(comparison)

    report.report_runs(has_broken_tests=bool(comparison.broken))
    report.report_broken(comparison)
    report.report_changed_failures(comparison)
    report_gates(report, runners.name, runs, comparison)
    report_unjudged(report, runners, runs, comparison)
    report.report_test_edits(comparison)
    return _conclude(runners.name, evaluation, runs, edits, comparison, report)


def _remove_item_files(comparison: Comparison, evaluation: EvaluationInput) -> None:
    """Take out the plan's own files that could not be collected. Their items report that."""
    for item in evaluation.items:
        for path in item.test_files:
            if path in evaluation.locked_files:
                comparison.broken.pop(path, None)
                comparison.changed_failures.pop(path, None)
                comparison.new_skipped.pop(path, None)


def _remove_differences_by_setup(comparison: Comparison, runs: ComparedRuns) -> None:
    """Compare no failure with that of a base whose setup was broken. That has its own finding."""
    if runs.baseline and runs.baseline.setup_failures:
        for test in comparison.changed_failures.keys() & runs.base.results.keys():
            del comparison.changed_failures[test]


def _remove_differences_by_order(comparison: Comparison, runs: ComparedRuns) -> None:
    """Excuse the tests that pass alone on both sides. No rerun could repeat their failures."""
    if runs.baseline is None:
        return
    passing_on_base = comparison.changed_failures.keys() & set(runs.baseline.pass_alone)
    for test in sorted(runs.head.find_passing_alone(passing_on_base)):
        del comparison.changed_failures[test]
        comparison.old_failures.append(test)


def _remove_differences_by_chance(comparison: Comparison, runs: ComparedRuns) -> None:
    """Excuse the failures that differ from the base's no more than the base's own do."""
    undecided = comparison.changed_failures
    selectors = {}
    for test, changed in undecided.items():
        if test == changed.before.test:
            selectors[test] = test
        elif changed.before.test in runs.base.tests:
            selectors[test] = function_of(test)  # Its id may be random.
    if not selectors or runs.baseline is None:
        return

    seen: dict[str, list[Failure]] = {selector: [] for selector in selectors.values()}
    for run in runs.baseline.reruns(seen):
        for name, result in run.results.items():
            if result.outcome == "failed" and not result.crashed:
                for selector in seen.keys() & {name, function_of(name)}:
                    seen[selector].append(Failure.of(run, name, result))
        for test in sorted(selectors.keys() & undecided.keys()):
            changed = undecided[test]
            if is_explained_by_chance(seen[selectors[test]], changed.now, changed.sources):
                del undecided[test]
                comparison.old_failures.append(test)
        if selectors.keys().isdisjoint(undecided):
            return


def _remove_flaky(
    comparison: Comparison, runs: ComparedRuns, edits: TestEdits, report: TestFindings
) -> None:
    """Run the failed tests again, and report those that then pass as flaky instead of broken."""
    unedited = unedited_failures(runs.regression.run, edits)

    def find_passing_alone(tests: set[str]) -> set[str]:
        """Run each test again in the tree where it failed."""
        passing = runs.head.find_passing_alone(tests.difference(unedited))
        return passing | runs.regression.find_passing_alone(tests.intersection(unedited))

    flaky = find_passing_alone(set(comparison.broken))
    flaky |= runs.regression.find_passing_alone(comparison.weakened)
    flaky_on_base: set[str] = set()
    if runs.baseline:
        flaky_on_base = runs.baseline.find_flaky(flaky)
        # A failure on the base is no excuse if the test passed there alone, and now never does.
        doubtful = set(comparison.old_failures).intersection(runs.baseline.pass_alone)
        for test in sorted(doubtful - find_passing_alone(doubtful)):
            comparison.old_failures.remove(test)
            comparison.broken[test] = unedited.get(test) or runs.head.run.result(test)

    for test in sorted(flaky):
        result = comparison.broken.pop(test, None) or comparison.weakened.pop(test, None)
        if test in flaky_on_base:
            report.note_not_checked(
                Code.TEST_FLAKY_ON_BASE, f"{test} is flaky, on the base as well"
            )
        else:
            message = f"{test} is flaky, or depends on other tests: it failed, then passed alone"
            report.add_for_test(Code.TEST_FLAKY, "unresolved", message, test, result)


def _remove_interrupted(comparison: Comparison) -> None:
    """Take out the test that was running when the time ran out. It did nothing wrong."""
    for test, result in list(comparison.broken.items()):
        if result and result.crashed:
            del comparison.broken[test]


def _conclude(
    key: str,
    evaluation: EvaluationInput,
    runs: ComparedRuns,
    edits: TestEdits,
    comparison: Comparison,
    report: TestFindings,
) -> CheckResult:
    """Note what was not checked, and return the check's result with its summary."""
    head = runs.head.run
    passed = passing_tests(runs.regression.run, head, edits).difference(comparison.broken)
    unedited = unedited_failures(runs.regression.run, edits)
    skipped = []
    for test, head_result in head.results.items():
        if unedited.get(test, head_result).outcome == "skipped":
            skipped.append(test)
    left_out = [test for test in runs.base.crashed_tests() if test not in head.tests]
    old_failures = list(dict.fromkeys(comparison.old_failures + left_out))
    report.note_old_failures(old_failures)
    if skipped:
        report.note_not_checked(Code.TEST_SKIPPED, f"Skipped: {join_truncated(skipped)}")

    failed = [*comparison.broken, *comparison.changed_failures]
    files = {*head.files, *runs.regression.run.files}
    counts = TestCounts(
        passed=len(passed),
        failed=len(set(failed) - files),
        skipped=len(set(skipped) - files),
        already_failing=len(set(old_failures) - files),
        files_not_collected=_count_files(head, evaluation),
    )
    summary = _summarize(counts)
    if report.findings and not comparison.broken:
        summary = f"{report.findings[0].message}; {summary}".strip("; ")

    result = CheckResult.from_findings(
        key,
        summary,
        report.findings,
        integrity_findings=report.integrity_findings,
        notes=report.notes,
        test_runs=[repeatable.run for repeatable in runs.of_change],
    )
    result = replace(result, test_counts=counts, new_skips=report.new_skips)
    if report.findings or passed:
        return result
    # No test passed, so the check is no evidence.
    if not summary and evaluation.locked_files:
        summary = "no tests beside the plan's"
    return replace(
        result, code=Code.NO_TESTS, status="not_applicable", summary=summary or "no tests"
    )


def _count_files(run: TestRun, evaluation: EvaluationInput) -> int:
    """Count the files that were not collected. A folder stands for the test modules in it."""
    files = set()
    for place in run.files:
        modules = []
        if place in evaluation.tree.folders:
            inside = [path for path in evaluation.tree if not place or selects(place, path)]
            modules = list(filter(evaluation.test_files.is_test_module, inside))
        files.update(modules or [file_of(place)])
    return len(files)


def _summarize(counts: TestCounts) -> str:
    numbers = {"failed": counts.failed, "passed": counts.passed, "skipped": counts.skipped}
    parts = [f"{number} {outcome}" for outcome, number in numbers.items() if number]
    if counts.files_not_collected:
        parts.append(f"{pluralize(counts.files_not_collected, 'file')} not collected")
    summary = ", ".join(parts)
    if counts.already_failing:
        summary = f"{summary} ({counts.already_failing} already failing in the base)".strip()
    return summary
