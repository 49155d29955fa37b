"""Writes many mutants into one tree, each behind a switch, so that one process can try them all."""

import ast
from collections import defaultdict
from collections.abc import Sequence

from proofmill.evaluators.checks.python_syntax import lines_of
from proofmill.evaluators.checks.strength.mutants import Mutant, as_python_file, indent_at
from proofmill.evaluators.runners.python.run_process import MUTANT_SWITCH
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.parse_python import parse_python

# The switch is missing while the project is built, which may import it.
_IMPORT = f"""\
try: from {MUTANT_SWITCH} import is_on as _mutant_is_on
except ImportError: _mutant_is_on = lambda number: False
"""
_OUTERMOST_FIRST = ("nothing", "statement", "expression")


def instrument(tree: Tree, mutants: Sequence[Mutant]) -> Tree:
    """Return the tree in which each mutant is turned on by its place in `mutants`."""
    by_file: dict[str, dict[int, Mutant]] = defaultdict(dict)
    for number, mutant in enumerate(mutants):
        by_file[mutant.file][number] = mutant
    files = {}
    for path, numbered in by_file.items():
        source = _with_switches(tree.text(path), numbered)
        files[path] = as_python_file(source, tree[path])
    return tree.overlay(files)


def _with_switches(text: str, mutants: dict[int, Mutant]) -> bytes:
    source = text.encode()
    # Each has its offset, then what orders those at one offset: ends first, then outer starts.
    insertions: list[tuple[int, tuple[int, int], str]] = [(_place_of_import(text), (0, 0), _IMPORT)]
    for number, mutant in mutants.items():
        switch = f"_mutant_is_on({number})"
        order = (1 + _OUTERMOST_FIRST.index(mutant.replaces), -mutant.end)
        if mutant.replaces == "expression":
            insertions.append((mutant.start, order, f"(({mutant.replacement}) if {switch} else ("))
            insertions.append((mutant.end, (0, 0), "))"))
        elif mutant.replaces == "statement":
            insertions.append((mutant.start, order, f"if not {switch}: "))
        else:
            indent = indent_at(source, mutant.start)
            insertions.append((mutant.start, order, f"if {switch}: {mutant.replacement}\n{indent}"))
    parts = []
    done = 0
    for offset, _, insertion in sorted(insertions):
        parts += [source[done:offset], insertion.encode()]
        done = offset
    return b"".join([*parts, source[done:]])


def _place_of_import(text: str) -> int:
    """Return the offset of the first statement after the docstring and `__future__`."""
    module = parse_python(text)
    assert module is not None, "a file that has mutants has been parsed"
    line = next(lines_of(each).start for each in module.body if not _must_come_first(each))
    return sum(len(each) + 1 for each in text.encode().split(b"\n")[: line - 1])


def _must_come_first(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.ImportFrom):
        return statement.module == "__future__"
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
