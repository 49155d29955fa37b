"""Find the statements that a change touches in one file, counted as coverage.py counts them.

A statement is known by its first line. Decorators, `except` and `case` count as statements.
"""

from __future__ import annotations

import ast
import dis
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType
from typing import Any

_DEFINITIONS = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
_BLOCKS = ("body", "cases", "handlers", "orelse", "finalbody")


class ChangedStatements:
    """The changed statements of a file that can run. Raises if the file does not compile."""

    def __init__(self, path: str, changed_lines: Iterable[int]) -> None:
        self.source = Path(path).read_bytes()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(self.source, path)
            code = compile(self.source, path, "exec", dont_inherit=True)
        self._text = self.source.splitlines()
        self._first_lines: dict[int, int] = {}
        self._add_block(tree.body, tree)

        with_code: set[int | None] = set()
        for each in code_objects(code):
            with_code.update(line for _, line in dis.findlinestarts(each))
        self.lines = self.starts_of(changed_lines) & self.starts_of(with_code)

    def starts_of(self, lines: Iterable[int | None]) -> set[int]:
        """Return the first lines of the statements that these lines belong to."""
        return {self._first_lines[line] for line in lines if line in self._first_lines}

    def _add_block(self, block: list[Any], owner: Any) -> None:
        for node in block:
            if is_docstring(node, owner) or _is_ellipsis(node):
                continue
            blocks = blocks_of(node)
            if not blocks:
                self._add_statement(node.lineno, node.end_lineno)
                continue
            first = blocks[0][0]
            is_stub = _is_ellipsis(first) and self._follows_a_colon(first)
            if _is_for_type_checkers(node):
                blocks = blocks[1:]
            elif not is_stub:
                for decorator in getattr(node, "decorator_list", ()):
                    self._add_statement(decorator.lineno, decorator.end_lineno)
                self._add_statement(own_line(node), self._end_of_header(first))
            for inner in blocks:
                self._add_block(inner, node)

    def _add_statement(self, first: int, last: int) -> None:
        """Note a statement's lines. One that starts on the line of another is a part of that."""
        start = self._first_lines.get(first, first)
        for line in range(first, last + 1):
            self._first_lines.setdefault(line, start)

    def _end_of_header(self, first_in_block: Any) -> int:
        line = top_line(first_in_block)
        if self._follows_a_colon(first_in_block):
            return line
        line -= 1
        while line > 1 and self._text[line - 1].strip()[:1] in (b"", b"#"):
            line -= 1
        return line

    def _follows_a_colon(self, node: Any) -> bool:
        """Return True if the first statement of a block stands on the line of its header."""
        if not isinstance(node, ast.stmt):
            return False
        return bool(self._text[node.lineno - 1][: node.col_offset].strip())


def code_objects(code: CodeType) -> Iterator[CodeType]:
    """Yield this code, and that of all functions and classes in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_objects(constant)


def blocks_of(node: Any) -> list[list[Any]]:
    """Return the lists of statements, `case` clauses and `except` clauses directly in a node."""
    return [getattr(node, name) for name in _BLOCKS if getattr(node, name, None)]


def own_line(node: Any) -> int:
    """Return the line of a statement's or a clause's keyword."""
    return int(getattr(node, "pattern", node).lineno)


def top_line(node: Any) -> int:
    """Return the line of a statement's first decorator, or else its own."""
    decorators = getattr(node, "decorator_list", None)
    if decorators:
        return own_line(decorators[0])
    return own_line(node)


def is_docstring(node: Any, owner: Any) -> bool:
    is_first = isinstance(owner, _DEFINITIONS) and node is owner.body[0]
    return is_first and isinstance(_constant_of(node), str)


def _is_ellipsis(node: Any) -> bool:
    return _constant_of(node) is Ellipsis


def _constant_of(node: Any) -> object:
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return node.value.value
    return None


def _is_for_type_checkers(node: Any) -> bool:
    if not isinstance(node, ast.If):
        return False
    return "TYPE_CHECKING" in (getattr(node.test, "id", ""), getattr(node.test, "attr", ""))
