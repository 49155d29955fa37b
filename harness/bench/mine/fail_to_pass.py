"""Runs a commit's tests before and after it, to find its fail-to-pass and pass-to-pass tests."""

import ast
import logging
import re
from collections.abc import Collection
from contextlib import closing
from dataclasses import asdict, dataclass

from pydantic import BaseModel, ValidationError

from proofmill.evaluators.runners.pytest.runner import plugin_source
from proofmill.evaluators.runners.results import TestRun, file_of, function_of
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.harness.bench.grading.run_task_tests import (
    NoTestEnvironment,
    SolutionInDependencies,
    TaskTests,
    has_failed,
    has_passed,
)
from proofmill.harness.bench.mine.candidates import CandidateCommit, SkipCommit
from proofmill.harness.bench.mine.required_names import syntax_nodes
from proofmill.sandbox import cache
from proofmill.sandbox.git.tree import Tree

logger = logging.getLogger(__name__)

_CACHE_KIND = "proofs"
_CACHE_FORMAT = 2
_CLOCK_CALL = re.compile(
    r"\b(perf_counter|monotonic|process_time|default_timer|(?<=\btime\.)time)(_ns)?\(\)"
)


@dataclass(frozen=True)
class ClassifyOptions:
    """How thoroughly a commit's tests are run."""

    reruns: int = 2
    """Further runs, with other hash seeds, that look for flaky tests."""
    changed_tests_only: bool = False


class _BrokenHere(SkipCommit):
    """The commit's tests do not work, and other packages might mend that."""


class CommitTests(BaseModel):
    """How a commit's tests behave before and after it."""

    fail_to_pass: list[str] = []
    pass_to_pass: list[str] = []
    flaky: list[str] = []
    failures: list[str] = []
    """The messages of the fail-to-pass tests before the commit."""
    skip: tuple[str, str] | None = None
    """The reason and detail of a `SkipCommit`. It is a value here so that it can be cached."""
    blames_environment: bool = False
    """Whether other packages might mend what `skip` names."""

    def without(self, flaky: set[str]) -> "CommitTests":
        """Return a copy in which these tests count as flaky too."""
        newly_flaky = flaky & {*self.fail_to_pass, *self.pass_to_pass}
        return self.model_copy(
            update={
                "fail_to_pass": [test for test in self.fail_to_pass if test not in flaky],
                "pass_to_pass": [test for test in self.pass_to_pass if test not in flaky],
                "flaky": sorted({*self.flaky, *newly_flaky}),
            }
        )


def classify_tests(
    runtime: EvaluationRuntime, candidate: CandidateCommit, options: ClassifyOptions
) -> CommitTests:
    """Run the commit's tests on the source before and after it.

    The result is cached, which is how `mine` resumes after a kill.
    """
    base = candidate.change.base
    tree = candidate.change.tree
    test_changes = {path: tree.get(path) for path in candidate.test_paths}
    try:
        before = TaskTests(runtime, base, base, test_changes)
        after = TaskTests(runtime, base, tree, test_changes)
    except SolutionInDependencies as error:
        return CommitTests(skip=("leak", str(error)), blames_environment=True)
    except NoTestEnvironment as error:
        return CommitTests(skip=("environment", str(error)), blames_environment=True)

    with closing(before), closing(after):
        environment = before.environment
        key = cache.key_of(
            [_CACHE_FORMAT, base.digest(), tree.digest(), environment.key, environment.version],
            [plugin_source(), runtime.settings.model_dump(mode="json"), asdict(options)],
        )
        try:
            return CommitTests.model_validate(cache.load_json(_CACHE_KIND, key))
        except ValidationError:
            logger.debug("No cached test results for commit %s", candidate.commit.sha)
        try:
            tests = _compare(candidate, before, after, options)
        except SkipCommit as skip:
            is_broken = isinstance(skip, _BrokenHere)
            tests = CommitTests(skip=(skip.reason, skip.detail), blames_environment=is_broken)
    if not (before.timed_out or after.timed_out):
        cache.store_json(_CACHE_KIND, key, tests.model_dump(mode="json"))
    return tests


def _compare(
    candidate: CandidateCommit, before: TaskTests, after: TaskTests, options: ClassifyOptions
) -> CommitTests:
    test_files = candidate.test_files
    tree = candidate.change.tree
    modules = [
        path for path in candidate.test_paths if path in tree and test_files.is_test_module(path)
    ]
    # If only fixtures or data changed, there is no module to select, and all the tests run.
    selection = modules or None

    # Most commits that make no task are rejected here, after one run of their own test files.
    first_run = _run(before, selection)
    if not any(has_failed(first_run, test) for test in (*first_run.tests, *first_run.files)):
        if first_run.tests:
            raise SkipCommit("no_failure", "its tests pass before it")
        raise SkipCommit("no_failure", "pytest finds none")

    run_after = _run(after, selection if options.changed_tests_only else None)
    # Doctests in the source are left out, because an agent could rewrite them.
    passing = [
        test for test in run_after.with_outcome("passed") if test_files.is_test_file(file_of(test))
    ]
    if not any(has_failed(first_run, test) for test in passing):
        raise _BrokenHere("no_failure", "what fails before it does not pass after it")

    run_before = first_run
    if modules and not options.changed_tests_only:
        run_before = _run(before, passing)
    fail_to_pass = {test for test in passing if has_failed(run_before, test)}
    pass_to_pass = {test for test in passing if has_passed(run_before, test)}

    flaky = _self_timing_tests(tree, passing)
    for test in passing:
        if test in first_run.tests and has_passed(first_run, test) != has_passed(run_before, test):
            flaky.add(test)
    flaky = _rerun(before, after, fail_to_pass, pass_to_pass, flaky, options.reruns)

    results_before = [run_before.result(test) for test in fail_to_pass - flaky]
    return CommitTests(
        fail_to_pass=sorted(fail_to_pass - flaky),
        pass_to_pass=sorted(pass_to_pass - flaky),
        flaky=sorted(flaky),
        failures=sorted({result.message for result in results_before if result}),
    )


def _rerun(
    before: TaskTests,
    after: TaskTests,
    fail_to_pass: set[str],
    pass_to_pass: set[str],
    known_flaky: set[str],
    reruns: int,
) -> set[str]:
    """Run the tests again with other hash seeds, and return all that are now known to be flaky."""
    flaky = set(known_flaky)
    must_pass = fail_to_pass | pass_to_pass
    for seed in range(1, reruns + 1):
        if fail_to_pass <= flaky:  # No task can come of this commit any more.
            break
        run = _run(after, must_pass, seed)
        flaky |= {test for test in must_pass if not has_passed(run, test)}
        run = _run(before, fail_to_pass, seed)
        flaky |= {test for test in fail_to_pass if not has_failed(run, test)}
    return flaky


def _run(task_tests: TaskTests, tests: Collection[str] | None, seed: int = 0) -> TestRun:
    """Run the tests, and raise SkipCommit unless the run is complete and can be trusted."""
    run = task_tests.run(tests, seed)
    if run.out_of_time:
        raise SkipCommit("pytest", "time ran out. Raise --timeout, or pass --changed-tests-only")
    if run.tampering:
        raise SkipCommit("pytest", run.tampering[0])
    if run.stop:
        raise _BrokenHere("pytest", f"it {run.stop.description}")
    return run


def _self_timing_tests(tree: Tree, tests: Collection[str]) -> set[str]:
    """Return the tests that time themselves. They pass on an idle machine, and fail under load."""
    files = {file_of(test) for test in tests}
    timing_functions = {file: _self_timing_functions(tree.text(file)) for file in files}
    return {
        test
        for test in tests
        if function_of(test).split("::")[-1] in timing_functions[file_of(test)]
    }


def _self_timing_functions(code: str) -> set[str]:
    """Return the names of the functions that read a clock twice, and subtract."""
    if not _CLOCK_CALL.search(code):
        return set()
    names = set()
    for node in syntax_nodes(code):
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            continue
        try:
            clock_calls = _CLOCK_CALL.findall(ast.unparse(node))
        except (ValueError, RecursionError, MemoryError):
            continue
        subtracts = any(isinstance(part, ast.Sub) for part in ast.walk(node))
        if len(clock_calls) > 1 and subtracts:
            names.add(node.name)
    return names
