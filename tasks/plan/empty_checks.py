"""Finds criteria that cannot show whether the work was done."""

import ast
import warnings

from proofmill.tasks.plan.model import Item, Plan
from proofmill.tasks.plan.steps import AnyStep, RequestStep

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def find_empty_checks(plan: Plan) -> list[str]:
    """A message for each item that asserts nothing, and for each task of guards alone."""
    messages = []
    files = plan.files | plan.hidden_files
    for task in plan.tasks:
        if all(item.guard for item in task.checklist):
            messages.append(
                f"Task {task.key} has only guards, so it is done before it starts. "
                "Add an item that fails until the task is done."
            )
        for item in task.checklist:
            messages += [f"Item {item.key} asserts nothing: {why}" for why in _gaps(item, files)]
    return messages


def _gaps(item: Item, files: dict[str, str]) -> list[str]:
    if item.http is not None and not any(map(_asserts, item.http)):
        return ["no request checks its answer. Add status, body_contains or expect_json."]
    if item.browser is not None and not any(map(_asserts, item.browser)):
        return ["no step checks the page. Add an `expect` step."]
    return [
        f"{test} calls nothing and asserts only constants, if anything. Make it test the code."
        for test in item.pytest or ()
        if (function := _named_function(test, files)) and not _can_fail(function)
    ]


def _asserts(step: AnyStep) -> bool:
    if isinstance(step, RequestStep):
        return bool(step.status or step.body_contains or step.expect_json)
    return step.expect is not None


def _named_function(test: str, files: dict[str, str]) -> _Function | None:
    """None where the plan's own files do not show what the id names."""
    path, _, selector = test.partition("::")
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(files.get(path, "")).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None  # The project's Python may be newer than ours; running the file will tell.
    found = None
    for name in selector.partition("[")[0].split("::"):
        defined = {node.name: node for node in body if isinstance(node, _Function | ast.ClassDef)}
        if (found := defined.get(name)) is None:
            return None
        body = found.body
    return found if isinstance(found, _Function) else None


def _can_fail(function: _Function) -> bool:
    for node in (inner for statement in function.body for inner in ast.walk(statement)):
        if isinstance(node, ast.Call | ast.Raise):
            return True
        if isinstance(node, ast.Assert) and not _is_constant(node.test):
            return True
    return False


def _is_constant(expression: ast.expr) -> bool:
    return not any(isinstance(node, ast.Name) for node in ast.walk(expression))
