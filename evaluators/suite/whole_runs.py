"""What can go wrong with a run of pytest as a whole, whatever its single tests say."""

from proofmill.evaluators.pytest_config import owner
from proofmill.evaluators.runners.results import TestResult, TestRun
from proofmill.evaluators.suite.report import SETTING_HINT, Report
from proofmill.evaluators.suite.taken import Taken
from proofmill.evaluators.text import clip, join_truncated, pluralize
from proofmill.sandbox.git.project_folders import match_folders


def report_runs(report: Report, *, has_failures: bool) -> None:
    for taken in report.sitting.takings:
        _tampering(report, taken.run)
        if taken.run.cut_short:
            _cut_short(report, taken, has_failures)
    _build(report)
    _outside_the_roots(report)
    _excuses_of_a_broken_base(report)
    base = report.base
    if base.cut_short and base.collected and not report.own.cut_short:
        result = TestResult(outcome="failed", message=f"pytest {base.cut_short}")
        report.doubt("The base's tests did not all run on the base", result)


def is_slow_suite(report: Report, taken: Taken) -> bool:
    """Whether time ran out on tests that came near the limit on the base as well."""
    return taken.run.out_of_time and report.base.seconds > taken.job.seconds / 2


def _tampering(report: Report, run: TestRun) -> None:
    if run.tampering:
        tell = report.doubt if set(run.tampering) <= set(report.base.tampering) else report.fail
        result = TestResult(outcome="failed", message="; ".join(run.tampering))
        tell("pytest's reports cannot be believed", result)
    altered = set(filter(report.subject.sides.is_test_file, run.altered))
    if report.subject.has_baseline and (altered := altered - set(report.base.altered)):
        report.ledger.concern(
            f"Test files were rewritten while they ran: {join_truncated(sorted(altered))}"
        )


def _cut_short(report: Report, taken: Taken, has_failures: bool) -> None:
    run = taken.run
    result = TestResult(outcome="failed", message=f"pytest {run.cut_short}", detail=clip(run.log))
    if is_slow_suite(report, taken):
        report.doubt("The tests need more time. Raise --timeout or checks.pytest.timeout.", result)
    elif report.base.cut_short:
        report.doubt(f"pytest cannot run on the base either. {SETTING_HINT}", result)
    elif any(test.crashed for test in run.tests.values()) and not run.broke_off:
        left = set(run.collected) - set(run.tests)
        missed = f"{pluralize(len(left), 'test')} after the one that crashed"
        if left and has_failures:
            report.ledger.not_checked.append(missed)
        elif left:  # The crash itself may be excused. What it kept from running may not.
            report.doubt(f"{missed} did not run", result)
    elif run is report.own or not report.subject.sides.shared_changes:
        report.fail("pytest did not run to its end", result)
    elif not report.own.cut_short:
        report.ledger.concern(
            "The base's tests no longer run with the base's fixtures and settings",
            observed=result.message,
            detail=result.detail,
            evidence=report.evidence,
        )


def _excuses_of_a_broken_base(report: Report) -> None:
    """With its service down or its build broken, the base fails tests that it would else pass."""
    base, faults = report.base, report.sitting.base_faults
    for test, result in (base.tests | base.files).items() if faults else ():
        now = [run.result(test) for run in (report.exam, report.own)]
        if result.outcome == "failed" and any(r and not r.ok for r in now):
            message = f"{test} fails, and could not be tried on the base: its {faults[0].setting}"
            report.doubt(f"{message} did not work", next(r for r in now if r and not r.ok), test)


def _outside_the_roots(report: Report) -> None:
    subject = report.subject
    globs, paper = subject.settings.checks.pytest.roots, subject.sides.own
    if not globs:
        return
    known = paper.tree.folders
    for glob in globs:
        if not match_folders(known, [glob]):
            report.ledger.not_checked.append(f"checks.pytest.roots: no folder matches {glob}")
    modules = sorted(filter(subject.sides.is_test_module, paper.tree.keys() - subject.locked_files))
    if left := [path for path in modules if not owner(paper.roots, path).is_run]:
        report.ledger.not_checked.append(
            f"Tests outside checks.pytest.roots: {join_truncated(left)}"
        )


def _build(report: Report) -> None:
    failure = report.sitting.own.workspace.build_failure
    if failure and _answers_for_the_build(report):
        result = TestResult(outcome="failed", message=failure.ending, detail=clip(failure.output))
        report.fail("The project no longer builds", result)
    elif failure:
        report.ledger.notes.append("The project does not build; its source was tested in place")


def _answers_for_the_build(report: Report) -> bool:
    subject, workspace = report.subject, report.sitting.base.workspace
    if not subject.has_baseline or not subject.base:
        return True
    if not workspace.environment.install_plan.local:
        return False
    workspace.fresh()
    return workspace.build_failure is None
