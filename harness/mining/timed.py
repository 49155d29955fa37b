"""Tests that time themselves pass on an idle machine, and fail beside other trials."""

import ast
import re
import warnings
from collections.abc import Iterable

from proofmill.evaluators.suite.results import file_of, function_of
from proofmill.sandbox.git.tree import Tree

_CLOCK = re.compile(
    r"\b(perf_counter|monotonic|process_time|default_timer|(?<=\btime\.)time)(_ns)?\(\)"
)


def timed_tests(tree: Tree, tests: Iterable[str]) -> set[str]:
    """Those that read a clock twice, and subtract."""
    tests = list(tests)
    timed = {file: _timed_functions(tree.text(file)) for file in set(map(file_of, tests))}
    return {test for test in tests if function_of(test).split("::")[-1] in timed[file_of(test)]}


def _timed_functions(code: str) -> set[str]:
    if not _CLOCK.search(code):
        return set()
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(code)))
        return {
            node.name
            for node in nodes
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
            and len(_CLOCK.findall(ast.unparse(node))) > 1
            and any(isinstance(part, ast.Sub) for part in ast.walk(node))
        }
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return set()
