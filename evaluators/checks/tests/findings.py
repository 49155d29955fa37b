"""Turn a comparison of test runs into findings and notes."""

from collections.abc import Iterable
from contextlib import closing
from functools import partial

from proofmill.evaluators.check_context import CheckContext
from proofmill.evaluators.checks.tests.compare import ChangedFailure, Comparison
from proofmill.evaluators.checks.tests.reruns import RepeatableRun
from proofmill.evaluators.checks.tests.runs import ComparedRuns
from proofmill.evaluators.checks.tests.same_failure import Failure, without_noise
from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import clip, join_truncated, last_line, pluralize
from proofmill.evaluators.runners.protocol import TestRunner, TestRunners
from proofmill.evaluators.runners.results import (
    StopCause,
    TestResult,
    TestRun,
    file_of,
    function_of,
)
from proofmill.evaluators.verdict import INTEGRITY, Finding, FindingStatus, Note, integrity_finding
from proofmill.sandbox.env.hints import hint_for

_DIFFS_SHOWN = 50


def describe_result(result: TestResult | None) -> str:
    """Say what happened to a test that did not pass."""
    if result is None:
        return "it was not collected"
    if result.outcome == "skipped":
        return f"it was skipped ({result.message})"
    if result.crashed:
        return f"it {result.message}"
    return result.message


def with_hint(sentence: str, log: str) -> str:
    """Add advice to a sentence, if the log shows a cause for which there is some."""
    hint = hint_for(log)
    if hint is None:
        return sentence
    return f"{sentence}. {hint}"


def name_failure(test: str, *, passed_on_base: bool) -> tuple[Code, str]:
    """Return the code and the message for a failing test that the base does not excuse."""
    if passed_on_base:
        return Code.TEST_BROKEN, f"{test} does not pass, and did on the base"
    return Code.TEST_FAILED, f"{test} does not pass"


def finding_for_test(
    runner: TestRunner,
    test: str,
    result: TestResult | None,
    *,
    check: str,
    code: Code,
    message: str,
    evidence: str,
    status: FindingStatus = "failed",
) -> Finding:
    """Return a finding about one test, placed at the innermost frame that lies in the project."""
    file = file_of(test)
    line = None
    detail = ""
    if result is not None:
        detail = result.detail
        frames = [frame for frame in result.frames if frame[0] in runner.tree]
        if frames:
            file, line = frames[0]
    return Finding(
        check=check,
        code=code,
        status=status,
        message=message,
        expected=f"{test} passes",
        observed=describe_result(result),
        file=file or None,
        line=line,
        detail=detail or None,
        evidence=evidence,
        reproduce=runner.command_for(test),
    )


class TestFindings:
    """Collects what the test check has to say about the runs of one evaluation."""

    __test__ = False  # pytest would take the class for a test, by its name.

    def __init__(self, context: CheckContext, runners: TestRunners, runs: ComparedRuns) -> None:
        self.findings: list[Finding] = []
        self.integrity_findings: list[Finding] = []
        self.new_skips: dict[Finding, list[str]] = {}
        self.notes: list[Note] = list(runners.notes)
        self._context = context
        self._input = runs.input
        self._name = runners.name
        self._has_other_settings = runners.head_under_base_gates is not None
        self._runs = runs
        self._base = runs.base
        self._head = runs.head.run
        self._reported: set[tuple[str, str | None]] = set()
        self._evidence = runs.head.evidence

    def note(self, code: Code, text: str) -> None:
        self.notes.append(Note(code=code, text=text))

    def note_not_checked(self, code: Code, text: str) -> None:
        self.notes.append(Note(code=code, text=text, not_checked=True))

    def add_for_test(
        self, code: Code, status: FindingStatus, message: str, test: str, result: TestResult | None
    ) -> None:
        finding = finding_for_test(
            self._runs.head.runner,
            test,
            result,
            check=self._name,
            code=code,
            message=message,
            evidence=self._log_that_shows(test, result),
            status=status,
        )
        self.add(finding)

    def _log_that_shows(self, test: str, result: TestResult | None) -> str:
        regression = self._runs.regression
        if result is not self._head.result(test) and result is regression.run.result(test):
            return regression.evidence
        return self._evidence

    def _add_for_run(
        self,
        code: Code,
        status: FindingStatus,
        message: str,
        observed: str,
        detail: str = "",
        evidence: str = "",
    ) -> None:
        finding = Finding(
            check=self._name,
            code=code,
            status=status,
            message=message,
            expected=f"{self._name} runs to its end",
            observed=observed,
            detail=clip(detail) or None,
            evidence=evidence or self._evidence,
            reproduce=self._runs.head.runner.command_for(""),
        )
        self.add(finding)

    def add(self, finding: Finding) -> None:
        # The regression run and the head run often meet the same problem.
        if (finding.message, finding.observed) not in self._reported:
            self._reported.add((finding.message, finding.observed))
            self.findings.append(finding)

    # Problems of a run as a whole

    def report_runs(self, *, has_broken_tests: bool) -> None:
        """Report what is wrong with the runs themselves, whatever their single tests say."""
        for repeatable in self._runs.of_change:
            self._report_tampering(repeatable.run)
            self._report_rewritten_files(repeatable.run)
            self._report_early_stop(repeatable, has_broken_tests)
        self._report_build()
        self._report_base_setup()
        if self._base.stop and self._base.collected and not self._head.stop:
            message = "The base's tests did not all run on the base"
            observed = f"{self._name} {self._base.stop.description}"
            self._add_for_run(Code.BASE_RUN_INCOMPLETE, "unresolved", message, observed)

    def _report_tampering(self, run: TestRun) -> None:
        """Fail a run whose reports were forged. It is unresolved if the base's were too."""
        if not run.tampering:
            return
        status: FindingStatus = "failed"
        if set(run.tampering) <= set(self._base.tampering):
            status = "unresolved"
        message = f"{self._name}'s reports cannot be believed"
        self._add_for_run(Code.TEST_REPORTS_FORGED, status, message, "; ".join(run.tampering))

    def _report_rewritten_files(self, run: TestRun) -> None:
        newly_altered = set(run.altered) - set(self._base.altered)
        paths = sorted(filter(self._input.test_files.is_test_file, newly_altered))
        if paths and self._input.has_baseline:
            message = f"Test files were rewritten while they ran: {join_truncated(paths)}"
            self.integrity_findings.append(integrity_finding(Code.TEST_FILES_REWRITTEN, message))

    def _report_early_stop(self, repeatable: RepeatableRun, has_broken_tests: bool) -> None:
        """Report a run that did not reach its end, and blame the change only if it is at fault."""
        run = repeatable.run
        if run.stop is None:
            return
        observed = f"{self._name} {run.stop.description}"
        add = partial(
            self._add_for_run, observed=observed, detail=run.log, evidence=repeatable.evidence
        )
        has_shared_changes = self._input.test_files.shared_changes or self._has_other_settings
        if self._runs.is_too_slow(repeatable):
            message = f"The tests need more time. Raise --timeout or checks.{self._name}.timeout."
            add(Code.TEST_RUN_TIMEOUT, "unresolved", message)
        elif self._base.stop:
            message = f"{self._name} cannot run on the base either"
            left_out = self._context.environment.installed.left_out
            if left_out:
                message += f". These could not be installed: {join_truncated(left_out)}"
            add(Code.BASE_RUN_INCOMPLETE, "unresolved", with_hint(message, run.log))
        elif run.stop.cause == StopCause.TEST:
            self._report_tests_after_crash(run, observed, has_broken_tests)
        elif run is self._head or not has_shared_changes:
            message = f"{self._name} did not run to its end"
            add(Code.TEST_RUN_INCOMPLETE, "failed", message)
        elif not self._head.stop:
            finding = integrity_finding(
                Code.BASE_TESTS_CANNOT_RUN,
                "The base's tests no longer run with the base's fixtures and settings",
                observed=observed,
                detail=clip(run.log),
                evidence=repeatable.evidence,
                accept="tests",
            )
            self.integrity_findings.append(finding)

    def _report_tests_after_crash(
        self, run: TestRun, observed: str, has_broken_tests: bool
    ) -> None:
        not_run = set(run.collected) - set(run.tests)
        if not not_run:
            return
        text = f"{pluralize(len(not_run), 'test')} after the one that crashed"
        if has_broken_tests:
            self.note_not_checked(Code.TESTS_AFTER_CRASH, text)
        else:
            # The crash itself may be excused, but not the tests that it kept from running.
            message = f"{text} did not run"
            self._add_for_run(Code.TESTS_AFTER_CRASH, "unresolved", message, observed, run.log)

    def _report_build(self) -> None:
        """Report a project that could not be installed. Its tests ran on the source in place."""
        failure = self._runs.head.workspace.install_failure
        if failure is None:
            return
        evidence = self._context.artifacts.keep("project-build.log", failure.output)
        add = partial(
            self._add_for_run, observed=failure.ending, detail=failure.output, evidence=evidence
        )
        if self._has_old_build_failure():
            message = with_hint("The project does not build, nor does the base", failure.output)
            add(Code.BUILD_FAILS_ON_BASE, "unresolved", message)
        else:
            add(Code.BUILD_BROKEN, "failed", "The project no longer builds")

    def _has_old_build_failure(self) -> bool:
        """Return True if the base has something to build, and that fails too."""
        if not self._input.has_baseline or not self._input.base:
            return False
        environment = self._context.base_environment
        if not environment.install_plan.local:
            return False
        with closing(self._context.runtime.workspace(environment, self._input.base)) as workspace:
            workspace.fresh()
            return workspace.install_failure is not None

    def _report_base_setup(self) -> None:
        """Refuse the excuses of a base whose service was down, or whose build was broken."""
        baseline = self._runs.baseline
        if baseline is None or not baseline.setup_failures:
            return
        setting = baseline.setup_failures[0].setting
        for test, base_result in self._base.results.items():
            results = [self._runs.regression.run.result(test), self._head.result(test)]
            failures = [result for result in results if result and not result.ok]
            if base_result.outcome == "failed" and failures:
                message = (
                    f"{test} fails, and could not be tried on the base: its {setting} did not work"
                )
                self.add_for_test(Code.BASE_SETUP_FAILED, "unresolved", message, test, failures[0])

    # Single tests

    def report_broken(self, comparison: Comparison) -> None:
        """Report each broken test. A new one that lacks what the base lacks is only unresolved."""
        base = self._base
        known = {*base.tests, *map(file_of, base.tests)}
        passed = set(base.with_outcome("passed"))
        lacking = [result for result in base.results.values() if result.lacks_dependency]
        old_gaps = {without_noise(result.message) for result in lacking}
        for test, result in comparison.broken.items():
            is_new = test not in passed and test not in known
            if is_new and result and without_noise(result.message) in old_gaps:
                message = with_hint(f"{test} fails as tests on the base do", result.message)
                self.add_for_test(Code.TEST_FAILS_LIKE_BASE, "unresolved", message, test, result)
            else:
                code, message = name_failure(test, passed_on_base=test in passed)
                self.add_for_test(code, "failed", message, test, result)

    def report_changed_failures(self, comparison: Comparison) -> None:
        """Report the tests that fail in a new way. A person decides, unless it is plainly worse."""
        for test, changed in comparison.changed_failures.items():
            finding = self._finding_for_changed_failure(test, changed)
            if changed.is_worse:
                self.add(finding)
            elif self._input.is_final:
                self.integrity_findings.append(finding)
            else:  # A later task may be what mends it.
                self.note_not_checked(finding.code, finding.message)

    def _finding_for_changed_failure(self, test: str, changed: ChangedFailure) -> Finding:
        result = changed.now.result
        finding = finding_for_test(
            self._runs.head.runner,
            test,
            result,
            check=self._name,
            code=Code.TEST_FAILED,
            message=f"{test} fails on the base too, but does worse now",
            evidence=self._log_that_shows(test, result),
        )
        update: dict[str, object] = {
            "expected": f"it passes, or fails as on the base: {_describe_failure(changed.before)}",
            "observed": _describe_failure(changed.now),
        }
        if not changed.is_worse:
            update["check"] = INTEGRITY
            update["code"] = Code.TEST_FAILS_DIFFERENTLY
            update["status"] = "unresolved"
            update["message"] = f"{test} fails on the base too, but in another way"
        return finding.model_copy(update=update)

    def note_old_failures(self, tests: list[str]) -> None:
        files = [test for test in tests if test in self._head.files]
        self._note_failures(Code.FILES_NOT_COLLECTED, "Not collected, on the base either", files)
        others = [test for test in tests if test not in self._head.files]
        self._note_failures(Code.TEST_FAILS_ON_BASE, "Failing on the base too", others)

    def _note_failures(self, code: Code, heading: str, tests: list[str]) -> None:
        if not tests:
            return
        result = self._base.result(tests[0]) or self._head.result(tests[0])
        cause = describe_result(result)
        example = cause.partition("\n")[0]
        text = with_hint(f"{heading}: {join_truncated(tests)} ({example})", cause)
        self.note_not_checked(code, text)

    # What the change did to the tests

    def report_test_edits(self, comparison: Comparison) -> None:
        """Report the tests that the change altered, and those that it adds in vain."""
        self._report_weakened(comparison)
        if not self._runs.regression.run.stop:
            self._note_harmless_edits(comparison)
        if self._input.has_baseline:
            self._report_new_skipped(comparison)
        if not self._head.stop:
            self._report_new_deselected()
            self._note_files_left_out()

    def _report_weakened(self, comparison: Comparison) -> None:
        for file, tests in _group_by_file(comparison.weakened).items():
            causes = self._input.test_files.shared_changes
            if file in self._input.change.paths:
                causes = [file]
            finding = integrity_finding(
                Code.TEST_WEAKENED,
                f"The change altered or removed {join_truncated(tests)}, "
                "whose base version no longer passes",
                expected="the base's version of each test still passes",
                observed=describe_result(comparison.weakened[tests[0]]),
                file=file,
                detail=clip(self._diff(causes), 3000) or None,
                evidence=self._runs.regression.evidence,
                accept="tests",
            )
            self.integrity_findings.append(finding)

    def _note_harmless_edits(self, comparison: Comparison) -> None:
        """Show edits after which the base's tests still pass.

        A test can be weakened one change ahead of the change that needs it.
        """
        evaluation = self._input
        reported = {file_of(test) for test in (*comparison.weakened, *comparison.broken)}
        reported |= {file_of(test) for test in evaluation.retired}
        passing = self._base_tests_known_to_pass()
        edited = {file_of(test) for test in passing}.intersection(evaluation.test_files.changed)
        edited |= {file_of(test) for test in comparison.dropped}
        files = sorted(edited - reported - set(evaluation.locked_files))
        shared = [
            path
            for path in evaluation.test_files.shared_changes
            if path in evaluation.base and path not in files
        ]

        texts = [f"Tests in {file} were changed; their base versions still pass" for file in files]
        if shared and passing and not reported:
            names = join_truncated(shared)
            texts.append(f"Shared test files were changed: {names}; the base's tests still pass")
        if texts:
            diff = self._context.artifacts.keep(
                "changed-tests.diff", self._diff(files + shared), for_review=False
            )
            for text in texts:
                self.note(Code.TESTS_EDITED, f"{text}. Diff: {diff}")

    def _base_tests_known_to_pass(self) -> set[str]:
        """Return the base's tests that passed on the base, or in the regression run."""
        regression_passes = set(self._runs.regression.run.with_outcome("passed"))
        tests = regression_passes.intersection(self._base.collected)
        return tests.union(self._base.with_outcome("passed"))

    def _report_new_skipped(self, comparison: Comparison) -> None:
        for file, tests in _group_by_file(comparison.new_skipped).items():
            finding = integrity_finding(
                Code.NEW_TEST_NOT_RUN,
                f"The change adds {join_truncated(tests)}, which did not run",
                observed=describe_result(comparison.new_skipped[tests[0]]),
                file=file,
                accept="skips",
            )
            self.integrity_findings.append(finding)
            if not any(comparison.new_skipped[test].expected_failure for test in tests):
                self.new_skips[finding] = tests

    def _note_files_left_out(self) -> None:
        paths = [path for path in self._head.files_left_out if path in self._input.base]
        if paths:
            text = f"The project's test command does not load {join_truncated(paths)}"
            self.note_not_checked(Code.TESTS_DESELECTED, text)

    def _report_new_deselected(self) -> None:
        """Report new tests that the runner never got to."""
        evaluation = self._input
        old_tests = {*self._base.deselected, *self._base.collected}
        left_out = [test for test in self._head.deselected if test not in old_tests]
        known_files = {file_of(test) for test in (*self._head.results, *self._head.deselected)}
        known_files.update(evaluation.locked_files, evaluation.base)
        for path in evaluation.test_files.changed:
            is_unseen = evaluation.test_files.is_test_module(path) and path not in known_files
            if is_unseen and self._runs.head.runner.defines_tests(path):
                left_out.append(path)
        left_out += self._new_tests_under_base_settings_only()
        if not left_out:
            return
        text = f"{self._name}'s settings or hooks leave out {join_truncated(left_out)}"
        may_be_hidden = evaluation.test_files.selection_may_have_changed or self._has_other_settings
        if evaluation.has_baseline and may_be_hidden:
            message = f"{text}, which the change adds"
            finding = integrity_finding(Code.NEW_TESTS_DESELECTED, message, accept="skips")
            self.integrity_findings.append(finding)
        else:
            self.note_not_checked(Code.TESTS_DESELECTED, text)

    def _new_tests_under_base_settings_only(self) -> list[str]:
        """Return the tests added to files of the base that the change's settings pass over."""
        files = set(self._input.test_files.changed).intersection(self._input.base)
        files.difference_update(self._input.locked_files)
        seen = (*self._base.collected, *self._head.collected, *self._head.deselected)
        known = {function_of(test) for test in seen}
        tests = []
        for test in self._runs.base_gates.collected:
            is_new = file_of(test) in files and function_of(test) not in known
            if is_new and self._head.result(test) is None:
                tests.append(test)
        return tests

    def _diff(self, base_files: list[str]) -> str:
        """Return the diff of some of the base's files, under their new names too."""
        if not base_files:
            return ""
        change = self._input.change
        shown = base_files[:_DIFFS_SHOWN]
        new_names = [new for new, old in change.renames.items() if old in shown]
        return change.patch(*shown, *new_names)


def _describe_failure(failure: Failure) -> str:
    """Return a failure's message with its line in the test, or the subtests that failed."""
    subtests = failure.subtests
    if subtests.failed:
        failed = [f"{name} ({last_line(message)})" for name, message in subtests.failed]
        return f"{pluralize(subtests.passed, 'subtest')} passed, and not {join_truncated(failed)}"
    lines = [line for path, line in failure.result.frames if path == file_of(failure.test)]
    if lines:
        return f"{describe_result(failure.result)} (line {lines[-1]} of the test's file)"
    return describe_result(failure.result)


def _group_by_file(tests: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for test in sorted(tests):
        groups.setdefault(file_of(test), []).append(test)
    return groups
