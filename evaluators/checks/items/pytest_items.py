"""`pytest` items. Each test that an item names must report that it ran and passed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from proofmill.evaluators.check_context import CheckResult
from proofmill.evaluators.checks.items.checklist import ItemContext, item_passed
from proofmill.evaluators.checks.tests.findings import describe_result, finding_for_test
from proofmill.evaluators.checks.tests.marker_failures import fails_by_markers
from proofmill.evaluators.checks.tests.reruns import RepeatableRun
from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import clip, join_truncated, pluralize
from proofmill.evaluators.runners.protocol import RunOptions
from proofmill.evaluators.runners.pytest.base_and_head_targets import (
    PytestTarget,
    head_target,
    regression_target,
)
from proofmill.evaluators.runners.pytest.runner import PytestRunner
from proofmill.evaluators.runners.pytest.stated_command import stated_command
from proofmill.evaluators.runners.results import (
    FailureCause,
    TestResult,
    TestRun,
    any_selects,
    file_of,
    selects,
)
from proofmill.evaluators.verdict import FindingStatus, integrity_finding
from proofmill.tasks.plan.model import Item

_FAILURES_SHOWN = 5
_RESTARTS = 2
# For no more files than this, worker processes cost more than they save.
_FEW_FILES = 10

_Failures = dict[str, TestResult | None]
"""The tests that did not pass, with their results. None means that a test was not collected."""


def run_pytest_items(context: ItemContext, items: Sequence[Item]) -> Iterator[CheckResult]:
    """Run the tests of all the items together, and yield a result for each item.

    If the change edits those tests, their fixtures or the command, they also run with the base's.
    """
    evaluation = context.input
    selectors = [selector for item in items for selector in item.pytest or ()]
    command = stated_command(evaluation.tree, context.environment, evaluation.settings)
    base_command = stated_command(evaluation.base, context.base_environment, evaluation.settings)
    head = _run_tests(context, head_target(evaluation.test_files, command), selectors)
    runs = [head.run]
    regression = head.run
    has_other_command = command != base_command and evaluation.test_files.base_has_tests
    if has_other_command or _has_edited_fixtures(context, selectors):
        target = regression_target(evaluation.test_files, base_command)
        target = target.overlay(evaluation.locked_files)
        regression = _run_tests(context, target, selectors).run
        runs.append(regression)
    evidence = context.keep("plan-tests.log", head.run.log)

    failures = {item.key: _find_failures(head.run, item) for item in items}
    flaky: set[str] = set()
    if not context.on_base:
        flaky = head.find_passing_alone([test for tests in failures.values() for test in tests])

    for item in items:
        with_base_fixtures = _failures_with_base_fixtures(regression, item)
        if failures[item.key]:
            result = _failed_result(item, head, failures[item.key], flaky, evidence)
        elif with_base_fixtures and not context.policy.accepts("tests"):
            result = _needs_changed_fixtures_result(context, item, with_base_fixtures)
        else:
            ran = [test for test in head.run.tests if any_selects(item.pytest or (), test)]
            result = item_passed(item, f"{pluralize(len(ran), 'test')} passed")
        yield replace(result, test_runs=runs)


def _has_edited_fixtures(context: ItemContext, selectors: list[str]) -> bool:
    """Return True if the change edits the selected tests, or files that they may depend on."""
    files = context.input.test_files
    edited = {file_of(selector) for selector in selectors}.intersection(files.changed)
    edited.update(files.shared_changes)
    return files.base_has_tests and bool(edited.difference(context.input.locked_files))


def _run_tests(context: ItemContext, target: PytestTarget, selectors: list[str]) -> RepeatableRun:
    """Run the selected tests on the target, with the hidden files if the items are hidden."""
    target = target.overlay(context.hidden_files)
    target = replace(target, command=target.command.without_filters())
    wanted = dict.fromkeys(file_of(selector).rstrip("/") for selector in selectors)
    places = [place for place in wanted if any(selects(place, path) for path in target.tree)]
    are_few_files = len(places) <= _FEW_FILES and all(place in target.tree for place in places)
    options = RunOptions(
        places=places, only=selectors, restarts=_RESTARTS, parallel=not are_few_files
    )
    if not context.hidden:  # Coverage would tell the generator what the hidden tests run.
        options = replace(options, changed_lines=context.input.changed_source)
    runner = PytestRunner(target, context.input.settings, judges_return_values=True)
    workspace = context.workspace(target.tree)
    run = TestRun()
    if places:
        run = runner.run(workspace, options)
    if fails_by_markers(RepeatableRun(runner, workspace, options, run), run.failures):
        options = replace(options, line_recording="none")
        run = runner.run(workspace, options)

    plan_files = {*context.input.locked_files, *context.hidden_files}
    deselected = TestResult(outcome="skipped", message="deselected by a setting or a hook")
    for test in run.deselected:
        if file_of(test) in plan_files:
            run.collected.append(test)
            run.add_result(test, deselected)
    rewritten = [path for path in run.altered if path in wanted or path in plan_files]
    if rewritten:
        run.add_tampering(f"{join_truncated(rewritten)} was rewritten while the tests ran")
    return RepeatableRun(runner, workspace, options, run)


def _find_failures(run: TestRun, item: Item) -> _Failures:
    """Return the item's tests that did not pass. A selector that matches nothing counts as one."""
    failures: _Failures = {}
    for selector in item.pytest or ():
        tests = [test for test in (*run.collected, *run.files) if selects(selector, test)]
        for test in tests or [selector]:
            result = _believable_result(run, test)
            if result is None or not result.ok:
                failures[test] = result
    return failures


def _believable_result(run: TestRun, test: str) -> TestResult | None:
    """Return the test's result. No pass counts in a run that was tampered with or stopped early."""
    if run.tampering:
        message = f"pytest's reports cannot be believed: {run.tampering[0]}"
        return TestResult(outcome="failed", message=message)
    result = run.result(test)
    if run.stop and (result is None or result.ok):
        message = f"pytest {run.stop.description}"
        return TestResult(outcome="failed", message=message, detail=clip(run.log))
    return result


def _failures_with_base_fixtures(regression: TestRun, item: Item) -> _Failures:
    """Return the tests that fail with the base's fixtures. The change may add a missing one."""
    failures: _Failures = {}
    for test, result in _find_failures(regression, item).items():
        if result and test in regression.tests and result.cause != FailureCause.MISSING_FIXTURE:
            failures[test] = result
    return failures


def _failed_result(
    item: Item, head: RepeatableRun, failures: _Failures, flaky: set[str], evidence: str
) -> CheckResult:
    """Return the result of an item with failures. It is unresolved if all of them are flaky."""
    steady = [test for test in failures if test not in flaky]
    status: FindingStatus
    if steady:
        status = "failed"
        summary = describe_result(failures[steady[0]]).partition("\n")[0]
    else:
        status = "unresolved"
        summary = f"{join_truncated(failures)} is flaky: it failed, then passed"

    findings = []
    for test in (steady or list(failures))[:_FAILURES_SHOWN]:
        finding = finding_for_test(
            head.runner,
            test,
            failures[test],
            check=item.key,
            code=_failure_code(head.run, failures[test], is_flaky=test in flaky),
            message=item.text,
            evidence=evidence,
            status=status,
        )
        findings.append(finding)
    return CheckResult.from_findings(item.key, summary, findings)


def _failure_code(run: TestRun, result: TestResult | None, *, is_flaky: bool) -> Code:
    if run.tampering:
        return Code.TEST_REPORTS_FORGED
    if is_flaky:
        return Code.TEST_FLAKY
    if result is None or result.cause == FailureCause.SYNTAX:
        return Code.TEST_NOT_COLLECTABLE
    return Code.ITEM_FAILED


def _needs_changed_fixtures_result(
    context: ItemContext, item: Item, failures: _Failures
) -> CheckResult:
    summary = "passes only with the change's own version of the tests or their fixtures"
    files = context.input.test_files
    causes = files.shared_changes + [path for path in item.test_files if path in files.changed]
    observed = None
    if not context.hidden:
        observed = describe_result(next(iter(failures.values())))
    finding = integrity_finding(
        Code.ITEM_NEEDS_CHANGED_FIXTURES,
        f"The item {item.key} {summary}",
        observed=observed,
        detail=clip(context.input.change.patch(*causes), 3000),
        accept="tests",
    )
    return CheckResult(
        key=item.key,
        code=Code.ITEM_NEEDS_CHANGED_FIXTURES,
        summary=summary,
        status="unresolved",
        integrity_findings=[finding],
    )
