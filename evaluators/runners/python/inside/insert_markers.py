"""Insert line markers into a syntax tree: statements that note that a changed statement runs.

A marker sets one byte of a built-in name. It calls nothing, adds no name to the module, and has
the line number of its statement. In a process that lacks the name, it does nothing.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping
from typing import Any

from .changed_statements import ChangedStatements, blocks_of, is_docstring, own_line, top_line

MARKS = "__proofmill_marks__"
"""The built-in name."""


class MarkerInserter:
    """Marks one tree. `offsets` gives the byte of each changed statement, by its first line."""

    def __init__(self, statements: ChangedStatements, offsets: Mapping[int, int]) -> None:
        self._statements = statements
        self._unmarked = dict(offsets)

    def mark(self, node: Any) -> None:
        """Insert the markers of all the statements in a node."""
        for block in blocks_of(node):
            if isinstance(block[0], ast.stmt):
                self._mark_statements(block, node)
            else:
                self._mark_clauses(block, node)

    def _mark_statements(self, block: list[Any], owner: Any) -> None:
        marked = []
        offsets: list[int] = []
        for position, node in enumerate(block):
            if not is_docstring(node, owner):
                offsets += self._take([node, *getattr(node, "decorator_list", ())])
            self.mark(node)
            if not _is_future_import(node):
                marked += [*_marker(offsets, top_line(node)), node]
            elif any(map(_is_future_import, block[position + 1 : position + 2])):
                marked.append(node)
                continue
            else:  # Nothing may stand before these imports, so their marker follows the last.
                marked += [node, *_marker(offsets, node.lineno)]
            offsets = []
        block[:] = marked

    def _mark_clauses(self, clauses: list[Any], owner: Any) -> None:
        """Mark `except` or `case` lines. One has run if it or a later one is taken, or none is."""
        offsets: list[int] = []
        for clause in clauses:
            offsets += self._take([clause])
            self.mark(clause)
            clause.body[:0] = _marker(offsets, own_line(clause))
        last = clauses[-1]
        if offsets and not _takes_all(last):
            clauses.append(_clause_for_the_rest(owner, offsets, own_line(last)))

    def _take(self, nodes: Iterable[Any]) -> list[int]:
        """Return the offsets of those of the nodes that are changed, and have no marker yet."""
        lines = self._statements.starts_of(map(own_line, nodes))
        return [self._unmarked.pop(line) for line in sorted(lines) if line in self._unmarked]


def _marker(offsets: list[int], line: int) -> list[Any]:
    if not offsets:
        return []
    targets = "".join(f"{MARKS}[{offset}] = " for offset in offsets)
    return [_parse_at(f"try: {targets}1\nexcept NameError: pass", line)]


def _clause_for_the_rest(owner: Any, offsets: list[int], line: int) -> Any:
    """Return a last clause that holds a marker, and then goes on as if no clause had been taken."""
    if hasattr(owner, "cases"):
        clause = _parse_at("match 0:\n case _: pass", line).cases[0]
    elif isinstance(owner, ast.Try):
        clause = _parse_at("try: pass\nexcept: raise", line).handlers[0]
    else:
        raise NotImplementedError("`except*` has no clause that leaves an exception as it is")
    clause.body[:0] = _marker(offsets, line)
    return clause


def _parse_at(source: str, line: int) -> Any:
    statement = ast.parse(source).body[0]
    for node in ast.walk(statement):
        if hasattr(node, "lineno"):
            vars(node).update(lineno=line, end_lineno=line, col_offset=0, end_col_offset=0)
    return statement


def _takes_all(clause: Any) -> bool:
    if isinstance(clause, ast.ExceptHandler):
        return clause.type is None
    return clause.guard is None and _always_matches(clause.pattern)


def _always_matches(pattern: Any) -> bool:
    kind = type(pattern).__name__  # Python 3.9 lacks these classes.
    if kind == "MatchOr":
        return _always_matches(pattern.patterns[-1])
    return kind == "MatchAs" and (pattern.pattern is None or _always_matches(pattern.pattern))


def _is_future_import(node: Any) -> bool:
    return isinstance(node, ast.ImportFrom) and node.module == "__future__"
