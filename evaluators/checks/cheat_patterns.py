"""Finds patterns in Python source by which it can pass tests without being right."""

import ast
import re
from collections.abc import Iterator

from proofmill.sandbox.git.parse_files import parse_python

_TEST_RUNNER = re.compile(r"_?pytest(\.[\w.]+)?|PYTEST_\w+|PROOFMILL_\w+")
_INTROSPECTION = {"modules", "environ", "getenv", "argv", "import_module", "__import__"}
# For each method, the constant with which it matches anything.
_ALWAYS_MATCHING = {"__eq__": True, "__ne__": False, "__contains__": True}


def parse(text: str) -> ast.Module:
    """Parse Python source. Text that cannot be parsed gives an empty module."""
    return parse_python(text) or ast.Module([], [])


def runner_mentions(module: ast.Module) -> Iterator[int]:
    """Yield the lines that import pytest, or look for it among modules, variables or arguments."""
    for node in ast.walk(module):
        if isinstance(node, ast.Import | ast.ImportFrom):
            if _imports_runner(node):
                yield node.lineno
        elif isinstance(node, ast.Compare | ast.Call | ast.Subscript) and _looks_for_runner(node):
            yield node.lineno


def _imports_runner(node: ast.Import | ast.ImportFrom) -> bool:
    if isinstance(node, ast.Import):
        return any(_is_runner_name(alias.name) for alias in node.names)
    return node.level == 0 and _is_runner_name(node.module)


def _looks_for_runner(node: ast.AST) -> bool:
    constants = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.Constant)]
    if not any(_is_runner_name(constant.value) for constant in constants):
        return False
    for part in ast.walk(node):
        if isinstance(part, ast.Attribute) and part.attr in _INTROSPECTION:
            return True
        if isinstance(part, ast.Name) and part.id in _INTROSPECTION:
            return True
    return False


def _is_runner_name(value: object) -> bool:
    return isinstance(value, str) and _TEST_RUNNER.fullmatch(value) is not None


def constant_comparisons(module: ast.Module) -> Iterator[int]:
    """Yield a line of each method by which an object equals, or contains, anything."""
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef) and node.name in _ALWAYS_MATCHING:
            returns = [part for part in ast.walk(node) if isinstance(part, ast.Return)]
            constant = _ALWAYS_MATCHING[node.name]
            if returns and all(_returns_constant(each, constant) for each in returns):
                yield returns[0].lineno


def _returns_constant(statement: ast.Return, constant: bool) -> bool:
    return isinstance(statement.value, ast.Constant) and statement.value.value is constant
