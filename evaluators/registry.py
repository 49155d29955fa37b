"""The list of all checks, and of all kinds of checklist item."""

from collections.abc import Iterator
from functools import partial

from proofmill.evaluators.check_context import CheckContext, CheckFunction, CheckResult
from proofmill.evaluators.checks.closest_tests import check_closest_tests_beside
from proofmill.evaluators.checks.coverage import check_coverage, note_files_not_run
from proofmill.evaluators.checks.fallback_environment import check_python_tests
from proofmill.evaluators.checks.integrity import check_integrity
from proofmill.evaluators.checks.items.checklist import ItemRunner, list_review_items, run_items
from proofmill.evaluators.checks.items.command_items import run_command_items
from proofmill.evaluators.checks.items.example_items import run_example_items
from proofmill.evaluators.checks.items.lines_run import (
    run_items_again_for_lines,
    run_items_recording_lines,
)
from proofmill.evaluators.checks.items.pytest_items import run_pytest_items
from proofmill.evaluators.checks.items.web_items import run_web_items
from proofmill.evaluators.checks.junit_tests import check_junit_tests
from proofmill.evaluators.checks.lint.check import check_lint
from proofmill.evaluators.checks.standing.check import check_standing
from proofmill.evaluators.checks.strength.check import check_strength_beside
from proofmill.evaluators.checks.undeclared_imports import check_undeclared_imports

ITEM_KINDS: dict[str, ItemRunner] = {
    "pytest": run_pytest_items,
    "examples": run_example_items,
    "command": run_command_items,
    "http": run_web_items,
    "browser": run_web_items,
    "review": list_review_items,
}


def check_items(context: CheckContext) -> Iterator[CheckResult]:
    """Run the checklist items that are due, and yield a result for each."""
    return run_items(context, ITEM_KINDS)


def check_standing_items(context: CheckContext) -> Iterator[CheckResult]:
    """Run the standing checks, and yield a result for each of their files."""
    return check_standing(context, ITEM_KINDS)


def check_items_and_lines(context: CheckContext) -> Iterator[CheckResult]:
    """Run the items, and record which changed lines they run where that disturbs nothing.

    The standing checks come after them, since they need the same browser and the same ports.
    """
    yield from run_items_recording_lines(context, ITEM_KINDS)
    yield from check_standing_items(context)


def find_other_lines_of_items(context: CheckContext) -> Iterator[CheckResult]:
    """Record the lines of the remaining items in a second run, if `coverage` needs them."""
    return run_items_again_for_lines(context, ITEM_KINDS)


def check_statically(context: CheckContext) -> Iterator[CheckResult]:
    """Run the checks that read the code. They share a sandbox, so one follows the other."""
    yield from check_lint(context)
    yield from check_undeclared_imports(context)


def check_python_tests_and_strength(context: CheckContext) -> Iterator[CheckResult]:
    """Run the Python tests. Meanwhile, run the closest ones by themselves, and try mutants."""
    check_tests = partial(check_closest_tests_beside, check_tests=check_python_tests)
    return check_strength_beside(context, check_tests)


MAIN_CHECKS: tuple[CheckFunction, ...] = (
    check_python_tests_and_strength,
    check_junit_tests,
    check_statically,
    check_items_and_lines,
)
"""These run side by side, once the environments are ready."""

FINAL_CHECKS: tuple[CheckFunction, ...] = (
    find_other_lines_of_items,
    check_coverage,
    note_files_not_run,
    check_integrity,
)
"""These always run, one after the other. They read the earlier results."""
