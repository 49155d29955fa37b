"""The checks with `format = "junit"`: the test check, once for each such runner."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from proofmill.evaluators.check_context import CheckContext, CheckResult
from proofmill.evaluators.checks.tests.check import check_tests
from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import clip, join_truncated
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.runners.junit.find_tests_and_settings import RunnerFiles
from proofmill.evaluators.runners.junit.runner import JunitRunner, junit_runners
from proofmill.evaluators.runners.protocol import RunnerChoice, RunOptions
from proofmill.evaluators.runners.results import TestRun, file_of
from proofmill.evaluators.verdict import Finding, FindingStatus, Note, integrity_finding
from proofmill.sandbox.env.environments import Environment
from proofmill.sandbox.git.tree import Tree


def check_junit_tests(context: CheckContext) -> Iterator[CheckResult]:
    """Run the test check for each test runner that the settings add."""
    for name in context.input.settings.checks.test_runners:
        yield from _check_runner(context, name)


def _check_runner(context: CheckContext, name: str) -> Iterator[CheckResult]:
    inputs = context.input
    files = RunnerFiles(inputs.settings, name, inputs.base, inputs.tree)

    def runners_for(evaluation: EvaluationInput, *environments: object) -> RunnerChoice:
        return junit_runners(name, files, evaluation)

    own_context = replace(context, input=replace(inputs, runner_files=files))
    for result in check_tests(own_context, runners_for):
        findings = [*result.integrity_findings, *_edited_outside_globs(result, files)]
        notes = [*result.notes, *_unreported_modules(result, files)]
        result = replace(result, integrity_findings=findings, notes=notes)
        yield _check_exit_without_old_failures(context, files, _refuse_failing_exit(result))


def _unreported_modules(result: CheckResult, files: RunnerFiles) -> Iterator[Note]:
    """Name the old test modules of which the report says nothing, as after `--bail`."""
    if not result.test_runs or result.test_runs[0].stop:
        return
    reported = {file_of(test) for test in result.test_runs[0].results}
    if result.key in reported:  # The report names no files.
        return
    modules = filter(files.is_test_module, files.tests_in(files.tree))
    missing = [path for path in modules if path in files.base and path not in reported]
    if missing:
        text = f"{result.key} reports no test from {join_truncated(missing)}"
        yield Note(code=Code.TESTS_DESELECTED, text=text, not_checked=True)


def _edited_outside_globs(result: CheckResult, files: RunnerFiles) -> Iterator[Finding]:
    """Notice an edit to a file that holds tests, although it does not count as a test file."""
    with_tests = {file_of(test) for run in result.test_runs for test in run.tests}
    for path in sorted(with_tests):
        is_edited = path in files.base and files.base[path] != files.tree.get(path)
        if is_edited and not files.is_test_file(path):
            message = (
                f"{path} holds tests and was edited. Their base version did not run, "
                f"since checks.{result.key}.tests does not match the file"
            )
            yield integrity_finding(Code.BASE_TESTS_CANNOT_RUN, message, file=path, accept="tests")


def _refuse_failing_exit(result: CheckResult) -> CheckResult:
    """Keep a run from passing whose command fails for a reason that no report gives.

    That the base's fails too is no excuse, since nothing shows that it is the same failure.
    """
    if result.findings or not result.test_runs or not result.test_runs[0].gate_failures:
        return result
    message = f"{result.key} fails outside any test, and does on the base too"
    return _with_exit_finding(result, "unresolved", message, result.test_runs[0])


def _check_exit_without_old_failures(
    context: CheckContext, files: RunnerFiles, result: CheckResult
) -> CheckResult:
    """Run the files that have no old failure by themselves, to see how the command then ends.

    Beside a test that fails, it ends with an error whatever else is wrong.
    """
    if result.findings or not result.test_runs:
        return result
    results = result.test_runs[0].results
    failing = set(map(file_of, result.test_runs[0].failures))
    if not failing:
        return result
    others = sorted({file_of(test) for test in results if file_of(test) in files.tree} - failing)

    def run_others(tree: Tree, environment: Environment) -> TestRun:
        runner = JunitRunner(result.key, context.input.settings, files, tree)
        with closing(context.runtime.workspace(environment, tree)) as workspace:
            return runner.run(workspace, RunOptions(only=[path for path in others if path in tree]))

    text = f"{result.key} has old failures, which hide any other cause of its exit status"
    # A part of the tests would miss a coverage floor.
    if others and not files.has_coverage_floor:
        head = run_others(files.tree, context.environment)
        if not head.gate_failures:
            text += f" in {join_truncated(sorted(failing))}"
        elif not run_others(files.base, context.base_environment).gate_failures:
            message = f"{result.key} fails outside any test, also without its old failures"
            return _with_exit_finding(result, "failed", message, head)
    note = Note(code=Code.GATE_FAILS_ON_BASE, text=text, not_checked=True)
    return replace(result, notes=[*result.notes, note])


def _with_exit_finding(
    result: CheckResult, status: FindingStatus, message: str, run: TestRun
) -> CheckResult:
    finding = Finding(
        check=result.key,
        code=Code.GATE_FAILED,
        status=status,
        message=message,
        observed=run.gate_failures[0].message,
        detail=clip(run.log) or None,
    )
    return replace(result, code=finding.code, status=status, summary=message, findings=[finding])
