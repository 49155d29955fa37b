"""Looks for a mutant that an edited, skipped or deleted test caught, and that no test now does."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

from proofmill.evaluators.check_context import CheckContext
from proofmill.evaluators.checks.strength.changed_tests import ChangedTests
from proofmill.evaluators.checks.strength.choose_mutants import mutants_near
from proofmill.evaluators.checks.strength.mutants import Mutant
from proofmill.evaluators.checks.strength.trials import Trials, TrialTimeLimit
from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import clip
from proofmill.evaluators.runners.protocol import TestRunners
from proofmill.evaluators.runners.results import TestRun, any_selects, file_of, function_of
from proofmill.evaluators.verdict import TEST_STRENGTH, Finding

_MOST_MUTANTS = 40
_MOST_CONFIRMED = 2


@dataclass(frozen=True)
class Loss:
    """The result of the search."""

    finding: Finding | None = None
    is_complete: bool = True


def altered_tests(
    context: CheckContext, tests: ChangedTests, head: TestRun, regression: TestRun
) -> list[str]:
    """Return the base's tests that pass on the change, and that it alters or no longer runs."""
    retired = context.input.retired
    passing = set(head.with_outcome("passed"))
    with_new_cases = {function_of(test) for test in passing.difference(regression.tests)}
    altered = []
    for test in regression.with_outcome("passed"):
        # A case may only have another id, as when that holds an address.
        is_dropped = test not in passing and function_of(test) not in with_new_cases
        is_edited = any_selects(tests.altered, test)
        is_retired = any_selects(retired, test)
        is_the_plans = file_of(test) in context.input.locked_files
        # Only the first loss is reported, so an approved one must not stand in for the others.
        is_approved = context.policy.remembers_tests_in(file_of(test))
        if (is_dropped or is_edited) and not (is_retired or is_the_plans or is_approved):
            altered.append(test)
    return altered


def find_loss(
    context: CheckContext,
    runners: TestRunners,
    tests: ChangedTests,
    altered: Sequence[str],
    deadline: TrialTimeLimit,
) -> Loss:
    """Try mutants against the base's version of the altered tests, and its catches against all."""
    mutants = mutants_near(context.input, tests.altered_names)
    if not mutants:
        return Loss()
    with closing(Trials(context, runners.regression, mutants, deadline)) as trials:
        before = trials.run(range(len(mutants)), altered, most=_MOST_MUTANTS)
    # A hang may be the machine's, so it is no evidence.
    catchers = {}
    for number, failures in sorted(before.caught.items()):
        test = next((test for test, result in failures.items() if not result.crashed), None)
        if test:
            catchers[mutants[number]] = test
    if not catchers:
        return Loss(is_complete=not before.untried)

    caught = list(catchers)
    successors = [*tests.affected, *dict.fromkeys(map(function_of, altered))]
    with closing(Trials(context, runners.head, caught, deadline)) as trials:
        now = trials.run(range(len(caught)), successors, share_for_others=math.inf)
        missed = [number for number in range(len(caught)) if now.survives(number)]
        missed.sort(key=lambda number: caught[number].fault)
        for number in missed[:_MOST_CONFIRMED]:
            trials.run_from_start(now, number)
            if now.survives(number):
                return Loss(_finding(context, caught[number], catchers[caught[number]]))
    return Loss(is_complete=not before.untried and not now.untried)


def _finding(context: CheckContext, mutant: Mutant, test: str) -> Finding:
    edits = context.input.change.patch(file_of(test), *context.input.test_files.shared_changes[:5])
    return Finding(
        check=TEST_STRENGTH,
        code=Code.TEST_STRENGTH_LOST,
        status="unresolved",
        message=f"{test} caught a wrong version of {mutant.function}, and now no test does",
        expected="the tests catch what they caught before",
        observed=f"every test passes with this fault at {mutant.file}:{mutant.line}",
        file=file_of(test),
        detail=f"{mutant.diff}\n\n{clip(edits)}".strip(),
        accept="tests",
    )
