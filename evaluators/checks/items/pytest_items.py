"""`pytest` items. Each named test must report that it ran and passed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from proofmill.evaluators.checks.items.checklist import ItemContext
from proofmill.evaluators.ledger import ItemResult
from proofmill.evaluators.runners.results import TestResult, TestRun, file_of, selects
from proofmill.evaluators.suite.failures import finding, observed
from proofmill.evaluators.suite.paper import PytestTarget
from proofmill.evaluators.suite.runner import FEW, run_pytest
from proofmill.evaluators.suite.taken import Taken, job_for
from proofmill.evaluators.text import clip, join_truncated, pluralize
from proofmill.tasks.plan.model import Item

_SHOWN = 5
Misses = dict[str, TestResult | None]


def judge(scene: ItemContext, items: Sequence[Item]) -> Iterator[ItemResult]:
    """Where the change altered the tests' side, the base's fixtures get their say as well."""
    subject, sides = scene.subject, scene.subject.sides
    selectors = [test for item in items for test in item.pytest or ()]
    own = exam = _take(scene, sides.own, selectors)
    altered = {*sides.shared_changes, *(set(map(file_of, selectors)) & set(sides.changed))}
    if sides.base_has_tests and altered - set(subject.locked_files):
        exam = _take(scene, sides.exam.overlay(subject.locked_files), selectors)
    evidence = scene.keep("plan-tests.log", own.run.log)
    missed = {item.key: _misses(own.run, item) for item in items}
    failing = [test for misses in missed.values() for test in misses]
    flaky = set() if scene.on_base else own.pass_on_rerun(failing)
    for item in items:
        if misses := missed[item.key]:
            yield _failure(scene, item, misses, flaky, evidence)
        elif not subject.accept_test_changes and (misses := _only_by_own_fixtures(exam.run, item)):
            yield _doubt(scene, item, misses)
        else:
            ran = [t for t in own.run.tests if any(selects(s, t) for s in item.pytest or ())]
            yield ItemResult(f"{pluralize(len(ran), 'test')} passed")


def _take(scene: ItemContext, paper: PytestTarget, selectors: list[str]) -> Taken:
    paper = paper.overlay(scene.extra_files)
    wanted = dict.fromkeys(file_of(selector).rstrip("/") for selector in selectors)
    files = [place for place in wanted if any(selects(place, path) for path in paper.tree)]
    job = job_for(scene.runtime, paper)
    changed_lines = {} if scene.hidden else scene.subject.changed_source
    options = [arg for arg in job.args if not any(selects(arg, path) for path in paper.tree)]
    job = replace(
        job, args=options, places=files, only=selectors, changed_lines=changed_lines, restarts=2
    )
    if len(files) <= FEW and all(place in paper.tree for place in files):
        job = replace(job, workers=0)
    workspace = scene.workspace(paper.tree)
    run = run_pytest(workspace, job) if files else TestRun()
    plan_files = {*scene.subject.locked_files, *scene.extra_files}
    for test in run.deselected:
        if file_of(test) in plan_files:
            run.collected.append(test)
            run.add(
                test, TestResult(outcome="skipped", message="deselected by a setting or a hook")
            )
    if rewritten := [path for path in run.altered if path in wanted or path in plan_files]:
        run.tampering.append(f"{join_truncated(rewritten)} was rewritten while the tests ran")
    scene.ledger.test_runs.append(run)
    return Taken(workspace, job, run)


def _misses(run: TestRun, item: Item) -> Misses:
    misses: Misses = {}
    for selector in item.pytest or ():
        tests = [test for test in (*run.collected, *run.files) if selects(selector, test)]
        for test in tests or [selector]:
            result = run.result(test)
            if run.tampering:
                message = f"pytest's reports cannot be believed: {run.tampering[0]}"
                result = TestResult(outcome="failed", message=message)
            elif run.cut_short and (result is None or result.ok):
                message = f"pytest {run.cut_short}"
                result = TestResult(outcome="failed", message=message, detail=clip(run.log))
            if result is None or not result.ok:
                misses[test] = result
    return misses


def _only_by_own_fixtures(exam: TestRun, item: Item) -> Misses:
    """Tests that failed on the base's fixtures. What the base lacks, the change may supply."""
    return {
        test: result
        for test, result in _misses(exam, item).items()
        if result and test in exam.tests and not result.message.startswith("fixture '")
    }


def _failure(
    scene: ItemContext, item: Item, misses: Misses, flaky: set[str], evidence: str
) -> ItemResult:
    steady = {test: result for test, result in misses.items() if test not in flaky}
    findings = [
        finding(item.key, item.text, test, result, scene.subject.tree, evidence)
        for test, result in list((steady or misses).items())[:_SHOWN]
    ]
    if steady:
        return ItemResult((findings[0].observed or "").partition("\n")[0], findings)
    doubts = [found.model_copy(update={"status": "unresolved"}) for found in findings]
    return ItemResult(f"{join_truncated(misses)} is flaky: it failed, then passed", doubts)


def _doubt(scene: ItemContext, item: Item, misses: Misses) -> ItemResult:
    summary = "passes only with the change's own version of the tests or their fixtures"
    sides, change = scene.subject.sides, scene.subject.change
    causes = [*sides.shared_changes, *(path for path in item.test_files if path in sides.changed)]
    scene.ledger.concern(
        f"The item {item.key} {summary}",
        observed=None if scene.hidden else observed(next(iter(misses.values()))),
        detail=clip(change.patch(*causes), 3000),
    )
    return ItemResult(summary, status="unresolved")
