"""Tests that time themselves pass on an idle machine, and fail beside other trials."""

import ast
import re
import warnings
from collections.abc import Collection, Iterable
from contextlib import closing, suppress
from dataclasses import asdict, dataclass

from pydantic import BaseModel, ValidationError

from proofmill.evaluators.runners.results import TestRun, file_of, function_of
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.suite.runner import script
from proofmill.harness.bench.grading.task_tests import (
    Leak,
    NoEnvironment,
    TaskTests,
    failed,
    passed,
)
from proofmill.harness.bench.mine.filters import Candidate
from proofmill.harness.bench.mine.skips import Skip
from proofmill.sandbox import cache
from proofmill.sandbox.git.tree import Tree

_CLOCK = re.compile(
    r"\b(perf_counter|monotonic|process_time|default_timer|(?<=\btime\.)time)(_ns)?\(\)"
)


def timed_tests(tree: Tree, tests: Iterable[str]) -> set[str]:
    """Those that read a clock twice, and subtract."""
    tests = list(tests)
    timed = {file: _timed_functions(tree.text(file)) for file in set(map(file_of, tests))}
    return {test for test in tests if function_of(test).split("::")[-1] in timed[file_of(test)]}


def _timed_functions(code: str) -> set[str]:
    if not _CLOCK.search(code):
        return set()
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(code)))
        return {
            node.name
            for node in nodes
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
            and len(_CLOCK.findall(ast.unparse(node))) > 1
            and any(isinstance(part, ast.Sub) for part in ast.walk(node))
        }
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return set()


# Runs a commit's tests before and after it, and finds those that tell the two apart.

_FORMAT = 1


@dataclass(frozen=True)
class ValidationOptions:
    reruns: int = 2
    changed_tests_only: bool = False


class Proof(BaseModel):
    fail_to_pass: list[str] = []
    pass_to_pass: list[str] = []
    flaky: list[str] = []
    failures: list[str] = []
    """What the tests of `fail_to_pass` said before the commit."""
    skip: tuple[str, str] | None = None

    def without(self, flaky: set[str]) -> "Proof":
        listed = {*self.fail_to_pass, *self.pass_to_pass}
        lists = {
            "fail_to_pass": [test for test in self.fail_to_pass if test not in flaky],
            "pass_to_pass": [test for test in self.pass_to_pass if test not in flaky],
            "flaky": sorted({*self.flaky, *(flaky & listed)}),
        }
        return self.model_copy(update=lists)


def prove(runtime: EvaluationRuntime, candidate: Candidate, rigour: ValidationOptions) -> Proof:
    """Cached, which is how mining goes on after a kill."""
    base, tree = candidate.change.base, candidate.change.tree
    tests = {path: tree.get(path) for path in candidate.tests}
    try:
        before, after = TaskTests(runtime, base, base, tests), TaskTests(runtime, base, tree, tests)
    except NoEnvironment as error:
        raise Skip("leak" if isinstance(error, Leak) else "environment", str(error)) from None
    with closing(before), closing(after):
        environment = before.environment
        key = cache.key_of(
            [_FORMAT, base.digest(), tree.digest(), environment.key, environment.version],
            [script(), runtime.settings.model_dump(mode="json"), asdict(rigour)],
        )
        with suppress(ValidationError):
            return Proof.model_validate(cache.load_json("proofs", key))
        try:
            proof = _compare(candidate, before, after, rigour)
        except Skip as skip:
            proof = Proof(skip=(skip.reason, skip.detail))
    if not (before.ran_out_of_time or after.ran_out_of_time):
        cache.store_json("proofs", key, proof.model_dump(mode="json"))
    return proof


def _run(exam: TaskTests, tests: Collection[str] | None, hash_seed: int = 0) -> TestRun:
    run = exam.run(tests, hash_seed)
    if run.out_of_time:
        raise Skip("pytest", "time ran out. Raise --timeout, or pass --changed-tests-only")
    if run.tampering or run.cut_short:
        raise Skip("pytest", run.tampering[0] if run.tampering else f"it {run.cut_short}")
    return run


def _compare(
    candidate: Candidate, before: TaskTests, after: TaskTests, rigour: ValidationOptions
) -> Proof:
    sides, tree = candidate.sides, candidate.change.tree
    modules = [
        path for path in candidate.tests if path in tree and sides.is_test_module(path)
    ] or None
    # A commit that makes no task mostly ends here, after one run of its own test files.
    old = first = _run(before, modules)
    if not any(failed(old, test) for test in (*old.tests, *old.files)):
        raise Skip("no_failure", "its tests pass before it" if old.tests else "pytest finds none")
    new = _run(after, modules if rigour.changed_tests_only else None)
    # A doctest in the source would be the agent's to rewrite.
    passing = [test for test in new.having("passed") if sides.is_test_file(file_of(test))]
    if not any(failed(old, test) for test in passing):
        raise Skip("no_failure", "what fails before it does not pass after it")
    if modules and not rigour.changed_tests_only:
        old = _run(before, passing)
    mended = {test for test in passing if failed(old, test)}
    kept = {test for test in passing if passed(old, test)}
    flaky = {test for test in first.tests if passed(first, test) != passed(old, test)} & {*passing}
    flaky |= timed_tests(tree, passing)
    for seed in range(1, rigour.reruns + 1):
        if mended <= flaky:
            break
        again = _run(after, mended | kept, seed)
        flaky |= {test for test in mended | kept if not passed(again, test)}
        again = _run(before, mended, seed)
        flaky |= {test for test in mended if not failed(again, test)}
    failures = {result.message for test in mended - flaky if (result := old.result(test))}
    return Proof(
        fail_to_pass=sorted(mended - flaky),
        pass_to_pass=sorted(kept - flaky),
        flaky=sorted(flaky),
        failures=sorted(failures),
    )
