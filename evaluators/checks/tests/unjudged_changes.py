"""Find the changed code that would have been judged by tests which could not run. It is pure."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from proofmill.evaluators.checks.tests.same_failure import without_noise
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.runners.protocol import TracedChange
from proofmill.evaluators.runners.results import (
    FailureCause,
    LineCoverage,
    TestResult,
    TestRun,
    file_of,
    function_of,
)
from proofmill.evaluators.testfiles import is_code
from proofmill.sandbox.git.tree import Tree, folders_of

_SEVERAL_TESTS = 3

# These match the reasons that projects give for a skip.
_OTHER_PLATFORM = re.compile(
    r"(?i)\b(win(dows|32)|mac ?os|os ?x|darwin|linux|posix|unix|platform|pypy|c?python ?[<>=\d])"
)
_NOT_INSTALLED = re.compile(
    r"(?i)could not import|no module named|not installed|to be installed|pip install"
)
_LACKS_SOMETHING = re.compile(r"(?i)\b(needs?|require[sd]|missing|(not |un)available|not found)\b")


@dataclass(frozen=True)
class Unjudged:
    """Changed code, with the tests and files that would have judged it and could not run."""

    code: TracedChange
    tests: Mapping[str, TestResult]


def find_unrunnable(
    run: TestRun, old_failures: Iterable[str], new_skipped: Collection[str]
) -> dict[str, TestResult]:
    """Return the tests and files that never get to their assertions, on either side."""
    unrunnable = {}
    results = run.results
    failures = {test: results[test] for test in old_failures if test in results}
    shared = _sharing_a_message(failures)
    for test, result in failures.items():
        if test in shared:
            # What stops several tests alike is not what each is about: it is like a failed fixture.
            unrunnable[test] = result.model_copy(update={"in_setup": True})
        elif test in run.files or result.in_setup or result.lacks_dependency:
            unrunnable[test] = result

    files_that_ran = {file_of(test) for test in run.tests if run.tests[test].outcome != "skipped"}
    for test, result in results.items():
        if result.outcome != "skipped" or result.expected_failure or test in new_skipped:
            continue
        if _lacks_dependency(result, test in run.files, file_of(test) not in files_that_ran):
            unrunnable[test] = result
    return unrunnable


def _sharing_a_message(failures: Mapping[str, TestResult]) -> set[str]:
    """Return the tests whose message is that of several test functions."""
    by_message: dict[str, set[str]] = {}
    for test, result in failures.items():
        if result.message:
            by_message.setdefault(without_noise(result.message), set()).add(test)
    shared = set()
    for tests in by_message.values():
        if len({function_of(test) for test in tests}) >= _SEVERAL_TESTS:
            shared |= tests
    return shared


def _lacks_dependency(skip: TestResult, is_file: bool, covers_file: bool) -> bool:
    """Return True unless a skip is by design, as for another platform or an unfinished test."""
    if _NOT_INSTALLED.search(skip.message):
        return True
    if not covers_file or _OTHER_PLATFORM.search(skip.message):
        return False
    return is_file or bool(_LACKS_SOMETHING.search(skip.message))


def find_unjudged(
    changes: Iterable[TracedChange],
    run: TestRun,
    unrunnable: Mapping[str, TestResult],
    old_failures: Mapping[str, TestResult],
    test_files: Collection[str],
) -> Iterator[Unjudged]:
    """Yield the changes that unrunnable tests would have judged.

    The closest tests are those that name the changed code, or else come to it in the fewest calls.
    The fewer of its changed lines ran, the fewer unrunnable tests it takes. So one test file for
    an optional dependency blocks a change to the code that it tests, and no other.
    """
    never_began = {}
    never_loaded = {}
    for test, result in unrunnable.items():
        if test in run.files or result.in_setup or result.outcome == "skipped":
            never_began[test] = result
        # A project does not live with such errors, so these tests do run in its own CI.
        is_broken_file = test in run.files and result.outcome == "failed"
        if is_broken_file or result.cause == FailureCause.MISSING_FIXTURE:
            never_loaded[test] = result
    not_loaded = _Suite(run, never_loaded)
    not_begun = _Suite(run, never_began)
    not_run = _Suite(run, unrunnable)
    not_passed = _Suite(run, {**old_failures, **unrunnable})
    mostly_fails = len(old_failures) > len(run.with_outcome("passed"))

    def find_causes(code: TracedChange) -> Mapping[str, TestResult]:
        if code.file in test_files:
            return not_begun.split(code.closest).causes_if_all()

        statements, missed = _changed_statements(code, run.coverage.get(code.file))
        causes = not_loaded.split(code.closest).causes
        causes = causes or not_run.split(code.closest).causes_if_all()
        causes = causes or not_begun.split(code.tests).causes_if_most()
        if missed and missed == statements:
            causes = causes or not_run.split(code.closest).causes
        if missed or code.file not in run.coverage:
            causes = causes or not_begun.split(code.tests).causes_if_half()
            causes = causes or not_run.split(code.tests).causes_if_most()
        if missed and (mostly_fails or not code.is_guess):
            # A failure of any kind may have stopped its test short of these lines.
            causes = causes or not_passed.split(code.closest).causes_if_most()
            causes = causes or not_passed.split(code.tests).causes_if_most()
        return causes

    for code in changes:
        causes = find_causes(code)
        if causes:
            yield Unjudged(code, causes)


def trace_by_file_name(
    evaluation: EvaluationInput, tree: Tree, run: TestRun
) -> Iterator[TracedChange]:
    """Yield each changed file of code. The tests closest to it are those that hold its name."""
    tests = sorted({function_of(test) for test in run.results})
    words = {}
    for file in {file_of(test) for test in tests}.intersection(tree):
        words[file] = tree.derive(file, _words)
    for path in evaluation.change.paths:
        old_path = evaluation.change.old_path(path)
        if path in words:
            if evaluation.base.get(old_path) != tree[path]:
                yield TracedChange(path, closest=[path])
        elif path in evaluation.changed_source:
            continue  # The project's own runner has a reader for these.
        elif is_code(path) and not evaluation.test_files.is_test_file(path):
            name = posixpath.basename(path).partition(".")[0]
            closest = [file for file in sorted(words) if name in words[file]]
            yield TracedChange(path, tests=tests, closest=closest)


def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"[\w-]+", text))


def _changed_statements(
    code: TracedChange, coverage: LineCoverage | None
) -> tuple[set[int], set[int]]:
    """Return the changed statements of this code, and those of them that no test ran."""
    if coverage is None:
        return set(), set()
    statements = {line for line in coverage.statements if not code.lines or line in code.lines}
    return statements, statements & coverage.missed


@dataclass
class _Split:
    """How many of some tests ran, and how many could not."""

    ran: int
    unrunnable: int
    causes: dict[str, TestResult]

    def causes_if_all(self) -> dict[str, TestResult]:
        return self._causes_if(not self.ran)

    def causes_if_most(self) -> dict[str, TestResult]:
        return self._causes_if(self.unrunnable > self.ran)

    def causes_if_half(self) -> dict[str, TestResult]:
        return self._causes_if(self.unrunnable >= self.ran)

    def _causes_if(self, condition: bool) -> dict[str, TestResult]:
        if condition:
            return self.causes
        return {}


class _Suite:
    """Looks up what became of a test that is given without its parameters, or of a whole file."""

    def __init__(self, run: TestRun, unrunnable: Mapping[str, TestResult]) -> None:
        self._unrunnable = unrunnable
        self._ran: set[str] = set()
        self._causes: dict[str, str] = {}
        for test, result in run.tests.items():
            names = (function_of(test), _without_group(test), file_of(test))
            if test in unrunnable:
                self._causes |= dict.fromkeys(names, test)
            elif result.outcome != "skipped":
                self._ran.update(names)

    def split(self, tests: Sequence[str]) -> _Split:
        split = _Split(0, 0, {})
        if not self._unrunnable:
            return split
        for test in tests:
            # A group can inherit its tests from another, under whose name they were found.
            if test not in self._ran and test not in self._causes:
                test = _without_group(test)
            if test in self._ran:
                split.ran += 1
                continue
            cause = self._cause_of(test)
            if cause is not None:
                split.unrunnable += 1
                split.causes[cause] = self._unrunnable[cause]
        return split

    def _cause_of(self, test: str) -> str | None:
        if test in self._causes:
            return self._causes[test]
        places = (file_of(test), *folders_of(file_of(test)), "")
        return next((place for place in places if place in self._unrunnable), None)


def _without_group(test: str) -> str:
    file, separator, name = function_of(test).partition("::")
    return file + separator + name.rpartition("::")[2]
