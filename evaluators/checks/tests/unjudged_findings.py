"""Report the changed code and tests that only tests which cannot run would have judged."""

from collections.abc import Mapping, Sequence

from proofmill.evaluators.checks.tests.compare import Comparison
from proofmill.evaluators.checks.tests.findings import TestFindings, describe_result, with_hint
from proofmill.evaluators.checks.tests.runs import ComparedRuns
from proofmill.evaluators.checks.tests.unjudged_changes import (
    Unjudged,
    find_unjudged,
    find_unrunnable,
    trace_by_file_name,
)
from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import clip, join_truncated
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.runners.protocol import TestRunners, TracedChange
from proofmill.evaluators.runners.results import (
    TestResult,
    TestRun,
    any_selects,
    file_of,
    selects,
)
from proofmill.evaluators.verdict import Finding, integrity_finding
from proofmill.sandbox.git.tree import Tree


def report_unjudged(
    report: TestFindings, runners: TestRunners, runs: ComparedRuns, comparison: Comparison
) -> None:
    """Report the changed code and tests for which the tests that matter run on neither side."""
    if runs.head.run.stop or runs.baseline is None:
        return
    old_failures = set(comparison.old_failures).difference(runs.baseline.pass_alone)
    plan = runs.input.plan
    if plan:  # Its items answer for the tests that they name, each when its task is due.
        named = [selector for item in plan.items for selector in item.pytest or ()]
        old_failures = {test for test in old_failures if not any_selects(named, test)}
    source = []
    tests_by_file: dict[str, list[Unjudged]] = {}
    for unjudged in _unjudged_in_head_run(runners, runs, comparison, old_failures):
        if unjudged.code.file in runs.input.test_files.changed:
            tests_by_file.setdefault(unjudged.code.file, []).append(unjudged)
        else:
            source.append(unjudged)

    if source:
        message = f"The tests that would judge {_names(source)} cannot run, on the base either"
        report.add(_finding(runners.name, runs, message, source))
    elif runners.regression is not runners.head:
        _report_removed_unrunnable(report, runners, runs)
    for file, tests in tests_by_file.items():
        message = f"The change adds or edits {_names(tests)}, which did not run"
        finding = _finding(runners.name, runs, message, tests)
        if all(result.outcome == "skipped" for result in _causes(tests).values()):
            finding = integrity_finding(
                Code.NEW_TEST_NOT_RUN, message, observed=finding.observed, file=file, accept="skips"
            )
            report.integrity_findings.append(finding)
        else:
            report.add(finding)


def _unjudged_in_head_run(
    runners: TestRunners, runs: ComparedRuns, comparison: Comparison, old_failures: set[str]
) -> list[Unjudged]:
    evaluation = runs.input
    head = _head_run(runs)
    unrunnable = find_unrunnable(head, old_failures, comparison.new_skipped)
    for test in (*comparison.broken, *runs.base.with_outcome("passed")):
        unrunnable.pop(test, None)
    for test in runs.base.crashed_tests():
        if test not in head.tests and test in runs.head.options.skip:
            head = head.model_copy(update={"tests": head.tests | {test: runs.base.tests[test]}})
            unrunnable[test] = runs.base.tests[test]
    failing = {}
    if any(coverage.missed for coverage in head.coverage.values()):
        failing = {test: result for test, result in head.tests.items() if test in old_failures}
    if not unrunnable and not failing:
        return []  # Tracing would parse the whole project.
    changes = _trace(runners, evaluation, evaluation.tree, head)
    test_files = set(evaluation.test_files.changed)
    return list(find_unjudged(changes, head, unrunnable, failing, test_files))


def _head_run(runs: ComparedRuns) -> TestRun:
    """Return the head run. It has no coverage if a plan's items may run the lines it missed."""
    if runs.input.items:
        return runs.head.run.model_copy(update={"coverage": {}})
    return runs.head.run


def _report_removed_unrunnable(
    report: TestFindings, runners: TestRunners, runs: ComparedRuns
) -> None:
    """Report changed code whose tests cannot run, if the change takes those tests away."""
    evaluation = runs.input
    head = _head_run(runs)
    test_files = evaluation.test_files.changed
    base_versions = runs.regression.run
    if runs.regression is runs.head:
        base_versions = runs.base  # It could collect no test at all.
    retired = evaluation.retired

    removed = {}
    for test, result in find_unrunnable(base_versions, runs.base.failures, ()).items():
        is_kept = test in head.tests or (test in head.files and test not in test_files)
        is_retired = any(selects(each, test) or selects(test, each) for each in retired)
        if not is_kept and not is_retired and runs.base.result(test):
            removed[test] = result
    if not removed:
        return

    # What the change's own suite ran counts as run.
    tests = {test: result for test, result in base_versions.tests.items() if test in removed}
    run = head.model_copy(update={"tests": tests | head.tests, "files": base_versions.files})
    changes = _trace(runners, evaluation, runners.regression.tree, run)
    source = [code for code in changes if code.file not in test_files]
    parts = list(find_unjudged(source, run, removed, {}, ()))
    if parts:
        test, result = next(iter(_causes(parts).items()))
        # An approval of one file must not cover the others.
        is_one_file = all(file_of(other) == file_of(test) for other in _causes(parts))
        finding = integrity_finding(
            Code.TEST_WEAKENED,
            f"The change altered or removed {join_truncated(_causes(parts))}, "
            f"whose base version cannot run, and would have judged {_names(parts)}",
            observed=describe_result(result),
            file=file_of(test) if is_one_file else None,
            accept="tests",
        )
        report.integrity_findings.append(finding)


def _trace(
    runners: TestRunners, evaluation: EvaluationInput, tree: Tree, run: TestRun
) -> list[TracedChange]:
    """Return each part of the change, with those of a tree's tests that lead to it."""
    if runners.trace_changes:
        return list(runners.trace_changes(evaluation, tree))
    return list(trace_by_file_name(evaluation, tree, run))


def _finding(check: str, runs: ComparedRuns, message: str, parts: Sequence[Unjudged]) -> Finding:
    causes = _causes(parts)
    test, result = next(iter(causes.items()))
    return Finding(
        check=check,
        code=Code.TESTS_COULD_NOT_RUN,
        status="unresolved",
        message=with_hint(message, f"{result.detail}\n{result.message}"),
        expected=f"a run of {join_truncated(causes)}",
        observed=f"{test}: {describe_result(result)}",
        file=parts[0].code.file,
        detail=clip(result.detail) or None,
        evidence=runs.head.evidence,
        reproduce=runs.head.runner.command_for(test),
    )


def _causes(parts: Sequence[Unjudged]) -> Mapping[str, TestResult]:
    return dict(sorted({test: each for part in parts for test, each in part.tests.items()}.items()))


def _names(parts: Sequence[Unjudged]) -> str:
    names = [f"{part.code.file}::{part.code.name}".removesuffix("::") for part in parts]
    return join_truncated(dict.fromkeys(names))
