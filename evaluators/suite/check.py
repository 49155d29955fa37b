"""The `pytest` check: what a sitting's results mean for the verdict."""

from contextlib import ExitStack

from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.ledger import Ledger
from proofmill.evaluators.runners.results import file_of, selects
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.suite.comparison import Comparison, compare
from proofmill.evaluators.suite.edits import report_test_changes
from proofmill.evaluators.suite.failures import observed
from proofmill.evaluators.suite.report import KEY, OF_THE_SURROUNDINGS, SETTING_HINT, Report
from proofmill.evaluators.suite.sitting import Sitting
from proofmill.evaluators.suite.whole_runs import is_slow_suite, report_runs
from proofmill.evaluators.text import join_truncated
from proofmill.sandbox.env.environments import Environment


def check_suite(
    runtime: EvaluationRuntime,
    subject: EvaluationInput,
    environments: tuple[Environment, Environment],
    ledger: Ledger,
) -> None:
    if not subject.settings.checks.pytest.enabled:
        ledger.record(KEY, "turned off in the settings", status="not_applicable")
    elif not any(path.endswith(".py") for path in (*subject.base, *subject.tree)):
        ledger.record(KEY, "no Python files", status="not_applicable")
    else:
        with ExitStack() as cleanup:
            sitting = Sitting(runtime, subject, environments, cleanup)
            if not _judge(Report(subject, sitting, ledger)):
                sitting.run_whole_base()
                _judge(Report(subject, sitting, ledger))
        ledger.test_runs += [taken.run for taken in sitting.takings]


def _judge(report: Report) -> bool:
    """False, with nothing recorded, if too little of the base has run to tell."""
    subject = report.subject
    found = compare(report.base, report.exam, report.own, subject.sides, subject.change.old_path)
    _leave_out_what_the_plan_covers(report, found)
    if not _sort_out_flaky(report, found):
        return False
    if is_slow_suite(report, report.sitting.own):
        # The test that was running when the time was up did nothing wrong.
        found.broken = {t: r for t, r in found.broken.items() if not (r and r.crashed)}
    report_runs(report, has_failures=bool(found.broken))
    _report_broken(report, found)
    report_test_changes(report, found)
    _conclude(report, found)
    return True


def _leave_out_what_the_plan_covers(report: Report, found: Comparison) -> None:
    subject = report.subject
    if subject.plan is None:
        return
    passed, retired = report.base.having("passed"), subject.plan.retires
    # Only the base's version of a test is retired, not one that the change wrote in its place.
    untouched = [test for test in found.broken if file_of(test) not in subject.sides.changed]
    for group, tests in ((found.outgrown, list(found.outgrown)), (found.broken, untouched)):
        for test in tests:
            if not any(selects(name, test) or selects(test, name) for name in retired):
                continue
            inside = [old for old in passed if selects(test, old)]
            if inside and all(any(selects(name, old) for name in retired) for old in inside):
                report.ledger.notes.append(f"{test} no longer passes, and the plan retires it")
                del group[test]
    for item in subject.items:
        for path in set(item.test_files) & set(subject.locked_files):
            found.broken.pop(path, None)
            found.unrun.pop(path, None)


def _sort_out_flaky(report: Report, found: Comparison) -> bool:
    # A failure on the base excuses nothing if the test passed there alone, and now never does.
    doubtful = set(found.old_failures) & set(report.base.pass_alone)
    for test in sorted(doubtful - report.sitting.pass_on_rerun(doubtful, ())):
        found.old_failures.remove(test)
        found.broken[test] = report.own.result(test)
    flaky = report.sitting.pass_on_rerun(found.broken.keys() - doubtful, found.outgrown)
    old = report.sitting.flaky_on_base(flaky)
    if report.base.spared and any(test in report.base.tests for test in flaky - old):
        return False  # Among its neighbours, it may fail on the base as well.
    for test in sorted(flaky):
        result = found.broken.pop(test, None) or found.outgrown.pop(test, None)
        if test in old:
            report.ledger.not_checked.append(f"{test} is flaky, on the base as well")
        else:
            message = f"{test} is flaky, or depends on other tests: it failed, then passed alone"
            report.doubt(message, result, test)
    return True


def _report_broken(report: Report, found: Comparison) -> None:
    base = report.base
    known, passed = {*base.tests, *map(file_of, base.tests)}, set(base.having("passed"))
    old_messages = {result.message for result in (base.tests | base.files).values()}
    excuses = set(filter(OF_THE_SURROUNDINGS.search, old_messages))
    for test, result in found.broken.items():
        if test in passed:
            report.fail(f"{test} does not pass, and did on the base", result, test)
        elif test not in known and result and result.message in excuses:
            report.doubt(f"{test} fails as tests on the base do. {SETTING_HINT}", result, test)
        else:
            report.fail(f"{test} does not pass", result, test)


def _conclude(report: Report, found: Comparison) -> None:
    base, own, ledger = report.base, report.own, report.ledger
    passed = sum(result.ok for result in own.tests.values())
    skipped = [t for t, result in (own.tests | own.files).items() if result.outcome == "skipped"]
    old = [*found.old_failures, *(test for test, result in base.tests.items() if result.crashed)]
    if old:
        example = observed(base.result(old[0]) or own.result(old[0])).partition("\n")[0]
        hint = f" {SETTING_HINT}" if OF_THE_SURROUNDINGS.search(example) else ""
        ledger.not_checked.append(
            f"Failing on the base too: {join_truncated(old)} ({example}).{hint}"
        )
    if skipped:
        ledger.not_checked.append(f"Skipped: {join_truncated(skipped)}")
    counts = {"failed": len(found.broken), "passed": passed, "skipped": len(skipped)}
    summary = ", ".join(f"{number} {what}" for what, number in counts.items() if number)
    if old:
        summary = f"{summary} ({len(old)} already failing in the base)".strip()
    if report.findings and not found.broken:
        summary = f"{report.findings[0].message}; {summary}".strip("; ")
    if report.findings or passed:
        ledger.record(KEY, summary, report.findings)
    else:
        none = "no tests beside the plan's" if report.subject.locked_files else "no tests"
        ledger.record(KEY, summary or none, status="not_applicable")
