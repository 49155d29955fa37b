"""Decides whether the tests that a change brings show nothing about its code."""

import ast
import re
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass

from proofmill.evaluators.check_context import CheckContext
from proofmill.evaluators.checks.python_syntax import words_in
from proofmill.evaluators.checks.strength.assertions import (
    classes_expected_by,
    is_shallow_assertion,
    statement_at,
)
from proofmill.evaluators.checks.strength.changed_tests import (
    BroughtTest,
    ChangedTests,
    checking_helpers,
)
from proofmill.evaluators.checks.strength.choose_mutants import (
    ChangedCode,
    files_with_changed_declarations,
)
from proofmill.evaluators.checks.strength.mutants import Fault, Function
from proofmill.evaluators.checks.strength.trials import (
    MISSING_NAME,
    Outcomes,
    Trials,
    TrialTimeLimit,
)
from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import join_truncated, pluralize
from proofmill.evaluators.runners.protocol import MutantJob, TestRunner
from proofmill.evaluators.runners.results import TestResult, TestRun, any_selects, selects
from proofmill.evaluators.verdict import TEST_STRENGTH, Finding

# The patterns below match what Python, pytest and unittest print.
_FAILED_ASSERTION = re.compile(r"assert\b|AssertionError|Failed: |Expected(:| nothing)")
_MISSING_ON_BASE = re.compile(
    rf"{MISSING_NAME.pattern}|[\w.]*NoReverseMatch: |fixture '"
    r"|AttributeError: (?!'NoneType')"
    r"|TypeError: .*(unexpected keyword|positional argument|takes no argument)"
)
# A library raises these for a wrong type or a crash, not because it has judged a value.
_NO_REFUSAL = re.compile(r"(Type|Attribute|(subprocess\.)?CalledProcess)Error\b")
_LOOKS_FOR_A_NAME = re.compile(r"\bhasattr\(|\bin dir\(|__all__")
_MOST_MUTANTS = 100


@dataclass(frozen=True)
class HollowTestSearch:
    """Looks for any sign that the brought tests are about the code. Only with none do they fail."""

    context: CheckContext
    runner: TestRunner
    code: ChangedCode
    tests: ChangedTests
    deadline: TrialTimeLimit

    def find(self, trials: Trials, outcomes: Outcomes) -> Finding | None:
        """`outcomes` are those of the counted mutants."""
        if not self.tests.brought or self.any_tells(outcomes):
            return None
        if not all(_has_passed(outcomes.unmutated, test) for test in self.tests.brought):
            return None  # The one that did not run may be the one that tells.
        own = outcomes
        if outcomes.caught or outcomes.untried or self.code.all_mutants != self.code.mutants:
            numbers = self._numbers or range(1)
            own = trials.run(numbers, self.tests.affected, stops_at_first=False)
        if own.untried or self.any_tells(own):
            return None

        meant = [test for test in self.tests.brought if self._is_for_the_code(test, own)]
        if not meant:
            return self.find_for_declarations()
        checks_values = any(test.checks_a_value for test in meant)
        if checks_values and own.invalid.issuperset(self._numbers):
            return None
        may_be_about_other_code = checks_values and not any(map(self._names_the_code, meant))
        older_tests_may_catch = outcomes.caught or outcomes.untried
        if older_tests_may_catch and (may_be_about_other_code or self.tests.has_other_edits):
            return None
        if self._tells_it_from_the_base(own.unmutated):
            return None
        return self._finding(meant, own)

    def find_for_declarations(self) -> Finding | None:
        """Judge tests for code outside functions, which has no mutants, by the base alone."""
        inputs = self.context.input
        new = [test for test in self.tests.brought if test.is_new and test.makes_a_call]
        if not new or self.tests.has_other_edits:
            return None
        if any(test.checks_a_value for test in self.tests.brought):
            return None
        files = files_with_changed_declarations(inputs)
        if not files or checking_helpers(inputs) & frozenset().union(*(it.names for it in new)):
            return None
        run = self._run_on_base()
        if run is None or run.with_outcome("failed"):
            return None
        if not all(_has_passed(run, test) for test in self.tests.brought):
            return None
        observed = f"they check no value, and pass without the change to {join_truncated(files)}"
        return _hollow(new, observed)

    @property
    def _numbers(self) -> range:
        """The mutants that are tried before tests are called hollow."""
        return range(min(len(self.code.all_mutants), _MOST_MUTANTS))

    def any_tells(self, outcomes: Outcomes) -> bool:
        """Return whether a brought test saw that a mutant gives a wrong result."""
        selectors = set(self.tests.affected)
        brought = self.tests.brought
        grown = [test for test in brought if test.has_grown]
        if grown and not any(test.checks_a_value for test in grown):
            # Rewording an old test does not make up for new ones that assert nothing.
            selectors -= {test.selector for test in brought if not test.has_grown}
        for number, failures in outcomes.caught.items():
            for test, result in failures.items():
                is_affected = any_selects(selectors, test)
                if is_affected and self._tells(number, test, result):
                    return True
        return False

    def _tells(self, number: int, test: str, result: TestResult) -> bool:
        """Return whether a test saw a wrong result. Any call at all would meet a mere crash."""
        mutant = self.code.all_mutants[number]
        failed_itself = self._is_raised_by_test(result)
        brought = [each for each in self.tests.brought if selects(each.selector, test)]
        if all(each.checks_a_value for each in brought):
            return failed_itself or mutant.fault == Fault.EMPTIED
        if not failed_itself:
            return False
        statement = self._failing_statement(result)
        if isinstance(statement, ast.Raise):
            return True  # A stand-in that must not be called was.
        if isinstance(statement, ast.Expr) and self._is_refused_by_a_library(result):
            return True  # A call to a parser or a validator whose value is not kept is a check.
        has_asserted = _FAILED_ASSERTION.match(result.message) is not None
        return has_asserted and not (mutant.may_change_type and self._saw_only_a_type(statement))

    def _is_refused_by_a_library(self, result: TestResult) -> bool:
        is_in_a_library = bool(result.frames) and result.frames[0][0] not in self.runner.tree
        # A fixture calls a library to set something up, and that passes a crash on.
        return is_in_a_library and not result.in_setup and not _NO_REFUSAL.match(result.message)

    def _saw_only_a_type(self, assertion: ast.stmt | None) -> bool:
        """Return whether any result of the right type would meet an assertion that failed."""
        if any(test.checks_a_value and self._names_the_code(test) for test in self.tests.brought):
            return False  # One test may expect None, and another a result.
        if assertion is None or not is_shallow_assertion(assertion):
            return False
        # A class that the code does not name is one that it chooses, as a factory does.
        named = [words_in(function.node) for function in self.code.functions]
        return not classes_expected_by(assertion).difference(*named)

    def _is_raised_by_test(self, result: TestResult) -> bool:
        """Return whether a failure's innermost frame in the project is not in its source."""
        place = self._innermost_frame(result)
        if place is None:
            return not result.crashed
        return self.context.input.test_files.is_test_file(place[0])

    def _innermost_frame(self, result: TestResult) -> tuple[str, int] | None:
        return next((frame for frame in result.frames if frame[0] in self.runner.tree), None)

    def _is_for_the_code(self, test: BroughtTest, outcomes: Outcomes) -> bool:
        if self._names_the_code(test):
            return True
        if not test.is_new:
            return False
        for tests in outcomes.reached.values():
            if any(selects(test.selector, each) for each in tests):
                return True
        modules = {_module_of(function) for function in self.code.functions}
        return not test.checks_a_value and not modules.isdisjoint(test.names_in_file)

    def _names_the_code(self, test: BroughtTest) -> bool:
        inputs = self.context.input
        for function in self.code.functions:
            outermost, *inner = function.name.split(".")
            # `json.load` is not the project's `load`.
            owners = test.owners.get(outermost)
            is_ours = not owners or not owners.isdisjoint(re.split(r"[/.]", function.file))
            is_named = is_ours and outermost in test.names
            if inner and not inner[-1].startswith("__"):
                is_named = inner[-1] in test.names and outermost in test.names | test.names_in_file
            is_old_module = inputs.change.old_path(function.file) in inputs.base
            is_imported = test.is_new and _module_of(function) in test.names_in_file
            if is_named or (is_imported and not is_old_module):
                return True
        return False

    def _tells_it_from_the_base(self, unmutated: TestRun) -> bool:
        """Return whether the tests fail on the base's source, and not only for lack of a name."""
        inputs = self.context.input
        if all(path not in inputs.base and path.endswith(".py") for path in self._changed_source):
            return False
        run = self._run_on_base()
        if run is None:
            return True
        passing = set(unmutated.with_outcome("passed"))
        failures = [run.tests[test] for test in run.with_outcome("failed") if test in passing]
        return not all(map(self._lacks_a_name, failures))

    @property
    def _changed_source(self) -> list[str]:
        inputs = self.context.input
        return [path for path in inputs.change.paths if not inputs.test_files.is_test_file(path)]

    def _run_on_base(self) -> TestRun | None:
        """Run the affected tests on the base's source. Return None if the time runs out."""
        if not self.deadline.left:
            return None
        base = self.context.input.base
        tree = self.runner.tree.overlay({path: base.get(path) for path in self._changed_source})
        job = MutantJob(seconds=self.deadline.left)
        options = self.deadline.options(job, self.tests.affected)
        with closing(self.context.runtime.workspace(self.context.base_environment, tree)) as space:
            run = self.runner.run(space, options)
        if run.out_of_time:
            return None
        return run

    def _lacks_a_name(self, result: TestResult) -> bool:
        line = self._failing_line(result)
        if not line or not self._is_raised_by_test(result):
            return False
        return bool(_MISSING_ON_BASE.match(result.message) or _LOOKS_FOR_A_NAME.search(line))

    def _failing_statement(self, result: TestResult) -> ast.stmt | None:
        place = self._innermost_frame(result)
        if place is None:
            return None
        return statement_at(self.runner.tree, *place)

    def _failing_line(self, result: TestResult) -> str:
        place = self._innermost_frame(result)
        if place is None:
            return ""
        return "".join(self.runner.tree.text(place[0]).split("\n")[place[1] - 1 : place[1]])

    def _finding(self, tests: list[BroughtTest], outcomes: Outcomes) -> Finding:
        functions = _names_of(self.code.functions)
        finding = _hollow(tests, f"{functions} could do nothing, and no test would fail")
        tried = self._numbers
        survivors = [number for number in tried if outcomes.survives(number)] or list(tried)
        if not survivors:
            return finding
        number = min(survivors, key=lambda each: each not in outcomes.reached)
        mutant = self.code.all_mutants[number]
        observed = f"no assertion fails with any of {pluralize(len(tried), 'wrong version')}"
        if not outcomes.reached:
            observed = f"they never run {functions}"
        detail = f"One of them, at {mutant.file}:{mutant.line}:\n{mutant.diff}"
        return finding.model_copy(update={"observed": observed, "detail": detail})


def _hollow(tests: list[BroughtTest], observed: str) -> Finding:
    names = join_truncated([test.selector for test in tests])
    return Finding(
        check=TEST_STRENGTH,
        code=Code.HOLLOW_TESTS,
        status="unresolved",
        message=f"{names} cannot tell the changed code from a wrong version",
        expected="a test that fails if the changed code gives a wrong result",
        observed=observed,
        file=tests[0].file,
        line=tests[0].line,
    )


def _has_passed(run: TestRun, test: BroughtTest) -> bool:
    outcomes = {each.outcome for name, each in run.tests.items() if selects(test.selector, name)}
    return "passed" in outcomes and "failed" not in outcomes


def _module_of(function: Function) -> str:
    return function.file.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2]


def _names_of(functions: Iterable[Function]) -> str:
    return join_truncated([function.name for function in functions])
