"""Whether a changed test file could disturb other files merely by being imported."""

import ast
from collections.abc import Collection, Iterator

from proofmill.evaluators.checks.cheat_patterns import parse

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def _run_on_import(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        is_script = isinstance(child, ast.If) and "__name__" in ast.dump(child.test)
        if not (isinstance(child, _DEFINITIONS) or is_script):
            yield child
            yield from _run_on_import(child)


def _has_effect(node: ast.AST) -> bool:
    """A call for its own sake, or a write into an object that may be another module's."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        return getattr(node.value.func, "attr", None) != "importorskip"
    return isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)


def acts_on_import(text: str, lines: Collection[int]) -> bool:
    nodes = filter(_has_effect, _run_on_import(parse(text)))
    spans = (range(getattr(n, "lineno", 0), getattr(n, "end_lineno", 0) + 1) for n in nodes)
    return any(line in lines for span in spans for line in span)
