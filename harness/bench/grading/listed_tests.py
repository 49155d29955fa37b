"""Grading by lists of tests, as SWE-bench and mined tasks have them."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from proofmill.evaluators.runners.results import TestRun
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.harness.bench.grading.task_tests import NoEnvironment, Overlay, TaskTests, passed
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.benchmark.swebench import real_test_ids, resolve_test_ids


class Ungradable(Exception):
    """The task does not work here, which says nothing about any agent."""


class Graded(NamedTuple):
    misses: dict[str, str]
    """Each test that did not pass, and why."""
    log: str
    tampering: list[str]


def grade(
    runtime: EvaluationRuntime,
    base: Tree,
    tree: Tree,
    overlay: Overlay,
    fail_to_pass: Sequence[str],
    pass_to_pass: Sequence[str],
) -> Graded:
    """Takes the lists as `settle` gives them. Each test must report that it passed."""
    tests = [*fail_to_pass, *pass_to_pass]
    run = _run(runtime, base, tree, overlay, tests)
    return Graded(dict(_misses(run, tests)), run.log, run.tampering)


def settle(
    runtime: EvaluationRuntime,
    base: Tree,
    solved: Tree,
    overlay: Overlay,
    fail_to_pass: Sequence[str],
    pass_to_pass: Sequence[str],
) -> tuple[list[str], list[str]]:
    """The lists as they hold here, found by trying the reference solution and the start.

    Ids become pytest's own. SWE-bench lets some tests skip or xfail; here only those that do so
    under the reference are let off, or an answer could raise the skip itself.
    """
    listed = real_test_ids([*fail_to_pass, *pass_to_pass])
    after = _run(runtime, base, solved, overlay, listed)
    found = resolve_test_ids(listed, after.tests)
    needed = {name: [t for t in found[name] or [name] if not _skipped(after, t)] for name in listed}
    mended, kept = (
        list(dict.fromkeys(test for name in real_test_ids(names) for test in needed[name]))
        for names in (fail_to_pass, pass_to_pass)
    )
    if misses := dict(_misses(after, [*mended, *kept])):
        test, why = next(iter(misses.items()))
        raise Ungradable(
            f"its reference solution does not pass {len(misses)} of its tests here ({test}: {why})"
        )
    for name in real_test_ids(fail_to_pass):
        if not needed[name] and not _is_expected_to_fail(after, found[name]):
            raise Ungradable(f"{name}, which it must make pass, is skipped here")
    before = _run(runtime, base, base, overlay, mended)
    if not any(_misses(before, mended)):
        raise Ungradable("its FAIL_TO_PASS tests pass here with no change at all")
    return mended, kept


def _run(
    runtime: EvaluationRuntime, base: Tree, tree: Tree, overlay: Overlay, tests: Sequence[str]
) -> TestRun:
    try:
        exam = TaskTests(runtime, base, tree, overlay)
    except NoEnvironment as error:
        raise Ungradable(f"it has no environment here: {error}") from None
    with closing(exam):
        return exam.run(tests)


def _skipped(run: TestRun, test: str) -> bool:
    result = run.result(test)
    return result is not None and result.outcome == "skipped"


def _is_expected_to_fail(run: TestRun, tests: Sequence[str]) -> bool:
    return bool(tests) and all(run.tests[test].message.startswith("xfail") for test in tests)


def _misses(run: TestRun, tests: Sequence[str]) -> Iterator[tuple[str, str]]:
    for test in tests:
        result = run.result(test)
        if run.tampering:
            yield test, f"pytest's reports cannot be believed: {run.tampering[0]}"
        elif result and not result.ok:
            first = result.message.partition("\n")[0]
            yield test, f"skipped: {first}" if result.outcome == "skipped" else first
        elif run.cut_short:
            yield test, f"pytest {run.cut_short}"
        elif not passed(run, test):
            yield test, "pytest found no such test"
