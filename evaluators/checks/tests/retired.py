"""Tests that a plan retires. Each must be updated, unless its behaviour is gone."""

import keyword
import re
from collections import Counter
from collections.abc import Iterable

from proofmill.evaluators.checks.tests.compare import Comparison
from proofmill.evaluators.checks.tests.findings import TestFindings
from proofmill.evaluators.checks.tests.runs import ComparedRuns
from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import join_truncated
from proofmill.evaluators.runners.results import any_selects, file_of, function_of, selects
from proofmill.evaluators.testfiles import is_code
from proofmill.evaluators.verdict import integrity_finding
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.globs import compile_globs

_WORD = re.compile(r"\w+")


class RetiredTests:
    """Takes the retired tests out of a comparison, and reports what became of each."""

    def __init__(self, runs: ComparedRuns, report: TestFindings) -> None:
        self._input = runs.input
        self._report = report
        self._on_base = runs.base.with_outcome("passed")
        self._passing = runs.head.run.with_outcome("passed")
        self._start = self._input.base
        """The tree before the work that is being judged: in a run, the current task's."""
        if self._input.task_start is not None:
            self._start = self._input.task_start

    def settle(self, comparison: Comparison) -> None:
        """Excuse the base's version of each retired test, and ask for an update where it is due."""
        if not self._input.retired:
            return
        rewritten = self._input.test_files.changed
        for test in list(filter(self._is_retired, comparison.broken)):
            if self._must_be_updated(test):
                message = (
                    f"The plan retires {test}, which now fails. Update it to the new behaviour, "
                    "or delete it if the behaviour is gone"
                )
                result = comparison.broken.pop(test)
                self._report.add_for_test(Code.RETIRED_TEST_FAILS, "failed", message, test, result)
            elif file_of(test) not in rewritten:  # A version that the change wrote is not retired.
                del comparison.broken[test]
                self._note_retired(test)

        altered = [test for test in comparison.weakened if self._is_retired(test)]
        for test in altered:
            del comparison.weakened[test]
            self._note_retired(test)
        dropped = [test for test in comparison.dropped if self._is_retired(test)]
        still_run = {function_of(test) for test in self._passing}
        functions = [function_of(test) for each in altered + dropped for test in self._within(each)]
        self._report_removed([test for test in dict.fromkeys(functions) if test not in still_run])

    def _note_retired(self, test: str) -> None:
        self._report.note(Code.TEST_RETIRED, f"{test} no longer passes, and the plan retires it")

    def _report_removed(self, removed: list[str]) -> None:
        if not removed:
            return
        due = [test for test in removed if self._must_be_updated(test) and self._was_there(test)]
        if due and not self._brings_a_test() and not self._takes_code_away(due):
            finding = integrity_finding(
                Code.RETIRED_TEST_REMOVED,
                f"The change removes the retired {join_truncated(due)}, with nothing in its place",
                expected="the test is updated to the new behaviour, unless the behaviour is gone",
                observed="the change adds no test, and takes away no source that the test used",
                file=file_of(due[0]),
                accept="tests",
            )
            self._report.integrity_findings.append(finding)
        else:
            text = f"Retired, and no longer run under that name: {join_truncated(removed, 10)}"
            self._report.note_not_checked(Code.RETIRED_TEST_REMOVED, text)

    def _within(self, test_or_file: str) -> list[str]:
        return [test for test in self._on_base if selects(test_or_file, test)]

    def _is_retired(self, test_or_file: str) -> bool:
        tests = self._within(test_or_file)
        return bool(tests) and all(any_selects(self._input.retired, test) for test in tests)

    def _must_be_updated(self, test: str) -> bool:
        """Return False where the plan only excuses the test: outside a run, by its own `retires`.

        Nor can a generator be asked to edit a protected file.
        """
        evaluation = self._input
        if compile_globs(evaluation.settings.protected).match_file(file_of(test)):
            return False
        by_tasks = [selector for task in evaluation.tasks for selector in task.retires]
        return evaluation.is_run or any_selects(by_tasks, test)

    def _was_there(self, test: str) -> bool:
        """Return False if an earlier task removed the test, or did not yet have it."""
        file = file_of(test)
        return self._start.get(file) != self._input.tree.get(file) and _names(self._start, test)

    def _brings_a_test(self) -> bool:
        """Return whether a test passes that is new, or that the plan commits with this work."""
        evaluation = self._input
        tasks = evaluation.tasks[-1:] if evaluation.is_run else evaluation.tasks
        named = {path for task in tasks for item in task.checklist for path in item.test_files}
        if not named.isdisjoint(evaluation.locked_files):
            return True
        new = set(self._passing).difference(self._on_base)
        return any(not _names(self._start, test) for test in new)

    def _takes_code_away(self, removed: list[str]) -> bool:
        """Return whether the source has shrunk, and has lost a name that the removed tests used.

        That is the sign that a behaviour is gone. Shorter code alone may just behave otherwise.
        """
        evaluation = self._input
        source = [
            path
            for path in self._start.differences(evaluation.tree)
            if is_code(path) and not evaluation.test_files.is_test_file(path)
        ]
        before, after = _words(self._start, source), _words(evaluation.tree, source)
        files = {file_of(test) for test in removed}
        used = _words(self._start, files) - _words(evaluation.tree, files)
        lost = [word for word in used & (before - after) if _is_name(word)]
        return bool(lost) and after.total() < before.total()


def _names(tree: Tree, test: str) -> bool:
    """Return whether the test's file holds its name in this tree."""
    name = re.escape(function_of(test).rpartition("::")[2])
    return re.search(rf"(?<!\w){name}(?!\w)", tree.text(file_of(test))) is not None


def _words(tree: Tree, paths: Iterable[str]) -> Counter[str]:
    return Counter(word[0] for path in paths for word in _WORD.finditer(tree.text(path)))


def _is_name(word: str) -> bool:
    return word.isidentifier() and word != "self" and not keyword.iskeyword(word)
