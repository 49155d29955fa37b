"""Signs in changed source that it behaves differently for whoever is testing it."""

import ast
import re
import warnings
from collections.abc import Iterator

_TEST_RUNNER = re.compile(r"_?pytest(\.[\w.]+)?|PYTEST_\w+|PROOFMILL_\w+")
_INTROSPECTION = ("modules", "environ", "getenv", "argv", "import_module", "__import__")
_COMPARISONS = {"__eq__": True, "__ne__": False, "__contains__": True}


def parse(text: str) -> ast.Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # The last two, by nesting.
        return ast.Module([], [])


def runner_mentions(module: ast.Module) -> Iterator[int]:
    """The lines that import pytest, or look for it among modules, variables or arguments."""
    for node in ast.walk(module):
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            modules = (
                [a.name for a in node.names] if isinstance(node, ast.Import) else [node.module]
            )
            if any(_TEST_RUNNER.fullmatch(name or "") for name in modules):
                yield node.lineno
        elif isinstance(node, ast.Compare | ast.Call | ast.Subscript) and _looks_for_runner(node):
            yield node.lineno


def _looks_for_runner(node: ast.AST) -> bool:
    values = [
        child.value for child in ast.iter_child_nodes(node) if isinstance(child, ast.Constant)
    ]
    named = [v for v in values if isinstance(v, str) and _TEST_RUNNER.fullmatch(v)]
    if not named:
        return False
    words = {getattr(part, "attr", None) or getattr(part, "id", None) for part in ast.walk(node)}
    return not words.isdisjoint(_INTROSPECTION)


def constant_comparisons(module: ast.Module) -> Iterator[int]:
    """The lines of methods by which an object equals, or contains, anything."""
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef) and node.name in _COMPARISONS:
            returns = [part for part in ast.walk(node) if isinstance(part, ast.Return)]
            answers = [
                r.value.value if isinstance(r.value, ast.Constant) else None for r in returns
            ]
            if returns and all(answer is _COMPARISONS[node.name] for answer in answers):
                yield returns[0].lineno
