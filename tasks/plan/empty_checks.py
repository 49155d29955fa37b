"""Find checklist items that assert nothing, and so cannot show whether the work was done."""

import ast
import re
from collections.abc import Container
from dataclasses import dataclass

from proofmill.tasks.parse_python import parse_python
from proofmill.tasks.plan.model import Item, Plan, Task
from proofmill.tasks.plan.steps import AnyStep, RequestStep

REVIEW_TASK_PREFIX = "review-"
"""With a number after it, the key of a task that a final review adds."""

_Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class CheckProblem:
    """Why a plan's checks cannot show that the work was done."""

    message: str
    item: Item | None = None
    """The item at fault, which the message can quote. None for a whole task."""


def find_empty_checks(plan: Plan, built: Container[str] = ()) -> list[CheckProblem]:
    """Return a problem for each item that asserts nothing, and each task with only guards.

    `built` has the tasks that an earlier run has built, which may have only guards.
    """
    problems = []
    files = plan.files | plan.hidden_files
    for task in plan.tasks:
        has_only_guards = all(item.guard for item in task.checklist)
        if has_only_guards and task.key not in built and not _is_from_review(task):
            message = (
                f"Task {task.key} has only guards, so it is done before it starts. "
                "Add an item that fails until the task is done."
            )
            problems.append(CheckProblem(message))
        for item in task.checklist:
            for reason in _why_empty(item, files):
                problems.append(CheckProblem(f"Item {item.key} asserts nothing: {reason}", item))
    return problems


def _is_from_review(task: Task) -> bool:
    """Return whether a review added the task. Its guards can be what earlier tasks broke."""
    return bool(task.needs) and re.fullmatch(rf"{REVIEW_TASK_PREFIX}\d+", task.key) is not None


def _why_empty(item: Item, files: dict[str, str]) -> list[str]:
    if item.http is not None and not any(_has_assertion(step) for step in item.http):
        return ["no request checks its response. Add status, body_contains or expect_json."]
    if item.browser is not None and not any(_has_assertion(step) for step in item.browser):
        return ["no step checks the page. Add an `expect` step."]
    reasons = []
    for test_id in item.pytest or []:
        function = _find_test_function(test_id, files)
        if function is not None and not _can_fail(function):
            reasons.append(
                f"{test_id} calls nothing and asserts only constants, if anything. "
                "Make it test the code."
            )
        elif function is not None and _returns_its_comparison(function):
            reasons.append(f"{test_id} returns its comparison, which pytest ignores. Assert it.")
    return reasons


def _has_assertion(step: AnyStep) -> bool:
    if isinstance(step, RequestStep):
        return bool(step.status or step.body_contains or step.expect_json)
    return any(part is not None for part in (step.expect, step.download, step.dialog))


def _find_test_function(test_id: str, files: dict[str, str]) -> _Function | None:
    """Return the function that the id names, or None if the plan's own files do not show it."""
    path, _, selector = test_id.partition("::")
    module = parse_python(files.get(path, ""))
    if module is None:
        return None  # The project's Python may be newer than ours; running the file will tell.
    body = module.body
    definition = None
    for name in selector.partition("[")[0].split("::"):
        defined = {node.name: node for node in body if isinstance(node, _Function | ast.ClassDef)}
        if name not in defined:
            return None
        definition = defined[name]
        body = definition.body
    if isinstance(definition, _Function):
        return definition
    return None


def _can_fail(function: _Function) -> bool:
    for statement in function.body:
        for node in ast.walk(statement):
            if isinstance(node, ast.Call | ast.Raise):
                return True
            if isinstance(node, ast.Assert) and not _is_constant(node.test):
                return True
    return False


def _returns_its_comparison(function: _Function) -> bool:
    """Return True if the test ends by returning a comparison, and has no `assert`."""
    last = function.body[-1]
    if not isinstance(last, ast.Return) or not isinstance(last.value, ast.Compare):
        return False
    return not any(isinstance(node, ast.Assert) for node in ast.walk(function))


def _is_constant(expression: ast.expr) -> bool:
    return not any(isinstance(node, ast.Name) for node in ast.walk(expression))
