"""The `pytest` check: what a sitting's results mean for the verdict."""

import re
from contextlib import ExitStack
from itertools import groupby

from proofmill.evaluators.lab import Lab
from proofmill.evaluators.ledger import Ledger
from proofmill.evaluators.subject import Subject
from proofmill.evaluators.suite.comparison import Comparison, compare
from proofmill.evaluators.suite.failures import finding, observed
from proofmill.evaluators.suite.results import Result, Run, file_of, names
from proofmill.evaluators.suite.sitting import Sitting
from proofmill.evaluators.verdict import Finding
from proofmill.evaluators.wording import clip, count, some
from proofmill.sandbox.project.environment import Environment

KEY = "pytest"
SETTING_HINT = (
    "If a dependency is missing, name it in proofmill.toml under [environment] "
    "(extras, groups, requirements or packages)."
)
_SELECTORS = ("conftest.py", ".toml", ".ini", ".cfg")
_OF_THE_SURROUNDINGS = re.compile(r"No module named|fixture '.*' not found|\[Errno -?\d+\]")


def check_suite(
    lab: Lab, subject: Subject, environments: tuple[Environment, Environment], ledger: Ledger
) -> None:
    files = {*subject.change.base, *subject.tree}
    if not subject.settings.checks.pytest.enabled:
        ledger.record(KEY, "turned off in the settings", status="not_applicable")
    elif not any(path.endswith(".py") for path in files):
        ledger.record(KEY, "no Python files", status="not_applicable")
    else:
        with ExitStack() as cleanup:
            sitting = Sitting(lab, subject, environments, cleanup)
            _Report(subject, sitting, ledger).write()
        ledger.test_runs += [taken.run for taken in sitting.takings]


class _Report:
    def __init__(self, subject: Subject, sitting: Sitting, ledger: Ledger) -> None:
        self.subject = subject
        self.sitting = sitting
        self.ledger = ledger
        self.base, self.exam, self.own = sitting.base.run, sitting.exam.run, sitting.own.run
        self.findings: list[Finding] = []
        logs = {"The change's tests": self.own.log}
        logs |= {} if self.exam is self.own else {"The base's tests": self.exam.log}
        text = "\n".join(f"# {title}\n{log}" for title, log in logs.items())
        self.evidence = ledger.keep("pytest.log", text)

    def write(self) -> None:
        subject = self.subject
        found = compare(self.base, self.exam, self.own, subject.sides, subject.change.old_path)
        self._leave_out_what_the_plan_covers(found)
        self._sort_out_flaky(found)
        self._report_runs()
        self._report_broken(found)
        self._report_changed_tests(found)
        self._report_unrun(found)
        self._conclude(found)

    def _add(self, message: str, test: str, result: Result | None, *, certain: bool = True) -> None:
        found = finding(KEY, message, test, result, self.subject.tree, self.evidence)
        self.findings.append(
            found if certain else found.model_copy(update={"status": "unresolved"})
        )

    def _leave_out_what_the_plan_covers(self, found: Comparison) -> None:
        plan = self.subject.plan
        if plan is None:
            return
        for group in (found.outgrown, found.broken):
            for test in list(group):
                inside = [t for t in self.base.having("passed") if names(test, t)]
                if inside and all(any(names(r, t) for r in plan.retires) for t in inside):
                    self.ledger.notes.append(f"{test} no longer passes, and the plan retires it")
                    del group[test]
        for item in self.subject.items:
            for path in set(item.test_files) & set(self.subject.locked_files):
                found.broken.pop(path, None)
                found.unrun.pop(path, None)

    def _sort_out_flaky(self, found: Comparison) -> None:
        flaky = self.sitting.pass_on_rerun(found.broken, found.outgrown)
        old = self.sitting.flaky_on_base(flaky)
        for test in sorted(flaky):
            result = found.broken.pop(test, None) or found.outgrown.pop(test, None)
            if test in old:
                self.ledger.not_checked.append(f"{test} is flaky, on the base as well")
            else:
                message = (
                    f"{test} is flaky, or depends on other tests: it failed, then passed alone"
                )
                self._add(message, test, result, certain=False)

    def _report_runs(self) -> None:
        """What went wrong with a run as a whole."""
        for taken in self.sitting.takings:
            run = taken.run
            for how in run.tampering:
                result = Result(outcome="failed", message=how)
                certain = how not in self.base.tampering
                self._add("pytest's reports cannot be believed", "", result, certain=certain)
            self._report_altered(run)
            if run.cut_short:
                self._report_cut_short(run, taken.job.seconds)
        failure = self.sitting.own.workspace.build_failure
        if failure and not self._base_builds():
            self.ledger.notes.append("The project does not build; its source was tested in place")
        elif failure:
            result = Result(outcome="failed", message=failure.ending, detail=clip(failure.output))
            self._add("The project no longer builds", "", result)
        if self.base.cut_short and not self.own.cut_short and self.base.collected:
            result = Result(outcome="failed", message=f"pytest {self.base.cut_short}")
            self._add("The base's tests did not all run on the base", "", result, certain=False)

    def _base_builds(self) -> bool:
        workspace = self.sitting.base.workspace
        if not self.subject.excuses_old or not workspace.environment.recipe.local:
            return not self.subject.excuses_old or not self.subject.change.base
        workspace.fresh()
        return workspace.build_failure is None

    def _report_altered(self, run: Run) -> None:
        is_test_file = self.subject.sides.is_test_file
        altered = {path for path in run.altered if is_test_file(path)} - set(self.base.altered)
        if altered and self.subject.excuses_old:
            self.ledger.concern(
                f"Test files were rewritten while they ran: {some(sorted(altered))}"
            )

    def _report_cut_short(self, run: Run, limit: float) -> None:
        result = Result(outcome="failed", message=f"pytest {run.cut_short}", detail=clip(run.log))
        if self._is_slow_suite(run, limit):
            message = "The tests need more time. Raise --timeout or checks.pytest.timeout."
            self._add(message, "", result, certain=False)
        elif self.base.cut_short:
            self._add(
                f"pytest cannot run on the base either. {SETTING_HINT}", "", result, certain=False
            )
        elif any(result.crashed for result in run.tests.values()):
            left = len(run.collected) - len(run.tests.keys() & set(run.collected))
            self.ledger.not_checked += [f"{count(left, 'test')} after the one that crashed"] * bool(
                left
            )
        elif run is self.own or not self.subject.sides.shared_changes:
            self._add("pytest did not run to its end", "", result)
        elif not self.own.cut_short:
            self.ledger.concern(
                "The base's tests no longer run with the base's fixtures and settings",
                observed=result.message,
                detail=result.detail,
                evidence=self.evidence,
            )

    def _is_slow_suite(self, run: Run, limit: float) -> bool:
        return run.out_of_time and self.base.seconds > limit / 2

    def _report_broken(self, found: Comparison) -> None:
        old = {r.message for r in (self.base.tests | self.base.files).values() if not r.ok}
        if self._is_slow_suite(self.own, self.sitting.own.job.seconds):
            found.broken = {t: r for t, r in found.broken.items() if not (r and r.crashed)}
        for test, result in found.broken.items():
            is_new = test not in self.base.tests and test not in map(file_of, self.base.tests)
            if (
                is_new
                and result
                and result.message in old
                and _OF_THE_SURROUNDINGS.search(result.message)
            ):
                message = f"{test} fails as tests on the base do. {SETTING_HINT}"
                self._add(message, test, result, certain=False)
            else:
                since = (
                    "" if is_new else ", and did on the base" * (test in self.base.having("passed"))
                )
                self._add(f"{test} does not pass{since}", test, result)

    def _report_changed_tests(self, found: Comparison) -> None:
        sides, change = self.subject.sides, self.subject.change
        for file, group in groupby(sorted(found.outgrown), file_of):
            tests = list(group)
            causes = [file] if file in change.paths else sides.shared_changes
            self.ledger.concern(
                f"The change altered or removed {some(tests)}, whose base version no longer passes",
                expected="the base's version of each test still passes",
                observed=observed(found.outgrown[tests[0]]),
                file=file,
                detail=clip(change.patch(*causes), 3000) if causes else None,
                evidence=self.evidence,
            )
        touched = {file_of(test) for test in (*found.dropped, *self.base.having("passed"))}
        touched &= {*sides.changed, *map(file_of, found.dropped)}
        for file in sorted(touched - set(map(file_of, (*found.outgrown, *found.broken)))):
            if file not in self.subject.locked_files and not self.exam.cut_short:
                note = f"Tests in {file} were changed; their base versions still pass"
                self.ledger.notes.append(note)

    def _report_unrun(self, found: Comparison) -> None:
        subject, sides = self.subject, self.subject.sides
        for file, group in groupby(sorted(found.unrun), file_of):
            tests = list(group)
            if subject.excuses_old:
                message = f"The change adds {some(tests)}, which did not run"
                self.ledger.concern(message, observed=observed(found.unrun[tests[0]]), file=file)
        seen = {file_of(t) for t in (*self.own.tests, *self.own.files, *self.own.deselected)}
        unseen = [test for test in self.own.deselected if test not in self.base.deselected]
        unseen = [test for test in unseen if test not in self.base.tests]
        unseen += [
            path
            for path in sides.changed
            if sides.is_module(path)
            and path not in {*seen, *subject.locked_files, *subject.change.base}
            and re.search(r"(?m)^\s*(async )?def test", subject.tree.text(path))
        ]
        if unseen and not self.own.cut_short:
            message = f"pytest's settings or hooks leave out {some(unseen)}"
            if subject.excuses_old and any(p.endswith(_SELECTORS) for p in sides.shared_changes):
                self.ledger.concern(f"{message}, which the change adds")
            else:
                self.ledger.not_checked.append(message)

    def _conclude(self, found: Comparison) -> None:
        passed = sum(result.ok for result in self.own.tests.values())
        skipped = [
            t for t, r in (self.own.tests | self.own.files).items() if r.outcome == "skipped"
        ]
        old = [*found.old_failures, *(t for t, r in self.base.tests.items() if r.crashed)]
        if old:
            example = observed(self.base.result(old[0]) or self.own.result(old[0])).partition("\n")[
                0
            ]
            hint = f" {SETTING_HINT}" if _OF_THE_SURROUNDINGS.search(example) else ""
            self.ledger.not_checked.append(
                f"Failing on the base too: {some(old)} ({example}).{hint}"
            )
        if skipped:
            self.ledger.not_checked.append(f"Skipped: {some(skipped)}")
        counts = {"failed": len(found.broken), "passed": passed, "skipped": len(skipped)}
        summary = ", ".join(f"{number} {what}" for what, number in counts.items() if number)
        summary += f" ({len(old)} already failing in the base)" * bool(old)
        if self.findings:
            lead = "" if found.broken else f"{self.findings[0].message}; "
            self.ledger.record(KEY, f"{lead}{summary}".strip("; "), self.findings)
        elif passed:
            self.ledger.record(KEY, summary)
        else:
            none = "no tests beside the plan's" if self.subject.locked_files else "no tests"
            self.ledger.record(KEY, summary.strip() or none, status="not_applicable")
