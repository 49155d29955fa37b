"""Turn a comparison of test runs into findings and notes."""

from collections.abc import Iterable
from contextlib import closing

from proofmill.evaluators.check_context import CheckContext
from proofmill.evaluators.checks.tests.compare import Comparison
from proofmill.evaluators.checks.tests.runs import ComparedRuns, RepeatableRun
from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import clip, join_truncated, pluralize
from proofmill.evaluators.runners.protocol import TestRunner, TestRunners
from proofmill.evaluators.runners.results import StopCause, TestResult, TestRun, file_of
from proofmill.evaluators.verdict import Finding, FindingStatus, Note, integrity_finding

_DEPENDENCY_HINT = (
    "If a dependency is missing, name it in proofmill.toml under [environment] "
    "(extras, groups, requirements or packages)."
)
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
        self.notes: list[Note] = list(runners.notes)
        self._context = context
        self._input = context.input
        self._name = runners.name
        self._runs = runs
        self._base = runs.base
        self._head = runs.head.run
        self._reported: set[tuple[str, str | None]] = set()

        log = f"# The change's tests\n{self._head.log}"
        if runs.regression is not runs.head:
            log += f"\n# The base's tests\n{runs.regression.run.log}"
        self._evidence = context.artifacts.keep(f"{runners.name}.log", log)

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
            evidence=self._evidence,
            status=status,
        )
        self._add(finding)

    def _add_for_run(
        self, code: Code, status: FindingStatus, message: str, observed: str, detail: str = ""
    ) -> None:
        finding = Finding(
            check=self._name,
            code=code,
            status=status,
            message=message,
            expected=f"{self._name} runs to its end",
            observed=observed,
            detail=clip(detail) or None,
            evidence=self._evidence,
            reproduce=self._runs.head.runner.command_for(""),
        )
        self._add(finding)

    def _add(self, finding: Finding) -> None:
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
        if self._runs.is_too_slow(repeatable):
            message = f"The tests need more time. Raise --timeout or checks.{self._name}.timeout."
            self._add_for_run(Code.TEST_RUN_TIMEOUT, "unresolved", message, observed, run.log)
        elif self._base.stop:
            message = f"{self._name} cannot run on the base either. {_DEPENDENCY_HINT}"
            self._add_for_run(Code.BASE_RUN_INCOMPLETE, "unresolved", message, observed, run.log)
        elif run.stop.cause == StopCause.TEST:
            self._report_tests_after_crash(run, observed, has_broken_tests)
        elif run is self._head or not self._input.test_files.shared_changes:
            message = f"{self._name} did not run to its end"
            self._add_for_run(Code.TEST_RUN_INCOMPLETE, "failed", message, observed, run.log)
        elif not self._head.stop:
            finding = integrity_finding(
                Code.BASE_TESTS_CANNOT_RUN,
                "The base's tests no longer run with the base's fixtures and settings",
                observed=observed,
                detail=clip(run.log),
                evidence=self._evidence,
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
        if self._has_old_build_failure():
            text = "The project does not build; its source was tested in place"
            self.note(Code.BUILD_FAILS_ON_BASE, text)
        else:
            message = "The project no longer builds"
            self._add_for_run(Code.BUILD_BROKEN, "failed", message, failure.ending, failure.output)

    def _has_old_build_failure(self) -> bool:
        """Return True if the base does not build either, or has nothing to build."""
        if not self._input.has_baseline or not self._input.base:
            return False
        environment = self._context.base_environment
        if not environment.install_plan.local:
            return True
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
        old_gaps = {result.message for result in base.results.values() if result.lacks_dependency}
        for test, result in comparison.broken.items():
            if test in passed:
                message = f"{test} does not pass, and did on the base"
                self.add_for_test(Code.TEST_BROKEN, "failed", message, test, result)
            elif test not in known and result and result.message in old_gaps:
                message = f"{test} fails as tests on the base do. {_DEPENDENCY_HINT}"
                self.add_for_test(Code.TEST_FAILS_LIKE_BASE, "unresolved", message, test, result)
            else:
                self.add_for_test(Code.TEST_FAILED, "failed", f"{test} does not pass", test, result)

    def note_old_failures(self, tests: list[str]) -> None:
        if not tests:
            return
        result = self._base.result(tests[0]) or self._head.result(tests[0])
        example = describe_result(result).partition("\n")[0]
        text = f"Failing on the base too: {join_truncated(tests)} ({example})."
        if result and result.lacks_dependency:
            text += f" {_DEPENDENCY_HINT}"
        self.note_not_checked(Code.TEST_FAILS_ON_BASE, text)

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
                evidence=self._evidence,
            )
            self.integrity_findings.append(finding)

    def _note_harmless_edits(self, comparison: Comparison) -> None:
        """Show edits after which the base's tests still pass.

        A test can be weakened one change ahead of the change that needs it.
        """
        evaluation = self._input
        reported = {file_of(test) for test in (*comparison.weakened, *comparison.broken)}
        if evaluation.plan:
            reported |= {file_of(test) for test in evaluation.plan.retires}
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
            diff = self._context.artifacts.keep("changed-tests.diff", self._diff(files + shared))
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
            )
            self.integrity_findings.append(finding)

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
        if not left_out:
            return
        text = f"{self._name}'s settings or hooks leave out {join_truncated(left_out)}"
        if evaluation.has_baseline and evaluation.test_files.selection_may_have_changed:
            finding = integrity_finding(Code.NEW_TESTS_DESELECTED, f"{text}, which the change adds")
            self.integrity_findings.append(finding)
        else:
            self.note_not_checked(Code.TESTS_DESELECTED, text)

    def _diff(self, base_files: list[str]) -> str:
        """Return the diff of some of the base's files, under their new names too."""
        if not base_files:
            return ""
        change = self._input.change
        shown = base_files[:_DIFFS_SHOWN]
        new_names = [new for new, old in change.renames.items() if old in shown]
        return change.patch(*shown, *new_names)


def _group_by_file(tests: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for test in sorted(tests):
        groups.setdefault(file_of(test), []).append(test)
    return groups
