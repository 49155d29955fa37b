"""Chooses the functions to mutate: those that a change alters, or those that some tests may use."""

import ast
import logging
from collections.abc import Collection, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from proofmill.evaluators.checks.python_syntax import FunctionNode, is_inert, last_name, shape
from proofmill.evaluators.checks.strength.mutants import (
    Fault,
    Function,
    Mutant,
    functions_in,
    in_order_of_trial,
)
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.testfiles import is_auxiliary_path, is_migration
from proofmill.sandbox.git.tree import LINK, Tree
from proofmill.tasks.parse_python import parse_python

logger = logging.getLogger(__name__)

MAX_MUTANTS = 24
"""So many mutants of a change are tried and counted."""
_MAX_FILES = 200
_MAX_CANDIDATES = 1500
_METADATA = {"__all__", "__version__", "VERSION", "__author__", "__copyright__"}
_UNTESTED_FACTORIES = {"TypeVar", "ParamSpec", "NewType", "getLogger", "get_logger"}


@dataclass(frozen=True)
class ChangedCode:
    """The functions whose behaviour a change may alter, and the mutants of their changed lines."""

    functions: list[Function]
    all_mutants: list[Mutant]
    """In the order of trial."""

    @cached_property
    def mutants(self) -> list[Mutant]:
        """Those that are counted."""
        return self.all_mutants[:MAX_MUTANTS]


def find_changed_code(inputs: EvaluationInput) -> ChangedCode:
    """Return the changed functions, without those that were only moved, renamed or annotated."""
    change = inputs.change
    paths = [path for path in change.paths if _is_source(inputs, path)][:_MAX_FILES]
    functions = []
    mutants = []
    try:
        old: list[Function] = []
        for path in paths:
            edits = [hunk.old for hunk in change.hunks(path)]
            old += _edited(inputs.base, change.old_path(path), edits)
        old_shapes = {function.shape for function in old}
        for path in paths:
            edits = [hunk.new for hunk in change.hunks(path)]
            for function in _edited(inputs.tree, path, edits):
                if function.shape not in old_shapes:
                    functions.append(function)
                    mutants += _on_changed_lines(function, old, change.added_lines(path))
    except RecursionError:
        logger.debug("The changed code is nested too deeply to be mutated")
    return ChangedCode(functions, in_order_of_trial(mutants)[:_MAX_CANDIDATES])


def files_with_changed_declarations(inputs: EvaluationInput) -> list[str]:
    """Return the source files whose code outside functions changes, such as a table's entries."""
    change = inputs.change
    paths = [path for path in change.paths if _is_source(inputs, path)][:_MAX_FILES]
    changed = []
    for path in paths:
        old = parse_python(inputs.base.text(change.old_path(path)))
        new = parse_python(inputs.tree.text(path))
        with suppress(RecursionError):
            if old and new and list(_declarations(old.body)) != list(_declarations(new.body)):
                changed.append(path)
    return changed


def _declarations(body: list[ast.stmt]) -> Iterator[Hashable]:
    for node in body:
        match node:
            case ast.ClassDef():
                yield from map(shape, node.bases)
                yield from _declarations(node.body)
            case ast.Import() | ast.ImportFrom():
                continue
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target) if (
                last_name(target) in _METADATA
            ):
                continue
            case ast.Assign(value=value) | ast.AnnAssign(value=value) if (
                last_name(value) in _UNTESTED_FACTORIES
            ):
                continue
            case _ if not (is_inert(node) or isinstance(node, FunctionNode)):
                yield shape(node, with_inner_functions=False)


def _is_source(inputs: EvaluationInput, path: str) -> bool:
    if not path.endswith(".py") or inputs.test_files.is_test_file(path):
        return False
    is_link = path in inputs.tree and inputs.tree[path].mode == LINK
    return not (is_link or is_auxiliary_path(path) or is_migration(path))


def _edited(tree: Tree, path: str, edits: list[range]) -> Iterator[Function]:
    """Yield the functions that hold one of the edits, or end where lines were taken out."""
    if path not in tree:
        return
    for function in functions_in(tree, path):
        lines = function.lines
        if any(edit.start <= lines.stop and lines.start < edit.stop for edit in edits):
            yield function


def _on_changed_lines(function: Function, old: list[Function], lines: set[int]) -> list[Mutant]:
    known = {shape for each in old if each.name == function.name for shape in each.statements}
    return [
        mutant
        for mutant in function.mutants()
        if mutant.fault == Fault.EMPTIED or (mutant.line in lines and mutant.statement not in known)
    ]


def mutants_near(inputs: EvaluationInput, names: Collection[str]) -> list[Mutant]:
    """Return mutants of all the source, first of the files and functions that have these names."""

    def is_named(path: str) -> bool:
        module = path.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2]
        text = inputs.tree.text(path)
        return module in names or any(f"def {name}(" in text for name in names)

    paths = sorted(path for path in inputs.tree if _is_source(inputs, path))
    named: list[Mutant] = []
    others: list[Mutant] = []
    try:
        for path in sorted(paths, key=is_named, reverse=True):
            for function in functions_in(inputs.tree, path):
                if function.name.rpartition(".")[2] in names:
                    named += function.mutants()
                    if "raises" in names or "assertRaises" in names:
                        named += function.with_other_errors()
                elif len(others) < _MAX_CANDIDATES:
                    others += function.mutants()
            if len(others) >= _MAX_CANDIDATES and not is_named(path):
                break
    except RecursionError:
        logger.debug("The source is nested too deeply to be mutated")
    return in_order_of_trial(named)[:_MAX_CANDIDATES] + in_order_of_trial(others)
