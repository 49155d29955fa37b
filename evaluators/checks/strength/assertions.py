"""Reads whether the code of a test checks a value, or would hold for nearly any result."""

import ast
import builtins
import re

from proofmill.evaluators.checks.python_syntax import FunctionNode, last_name, lines_of, shape
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.parse_python import parse_python

_CHECKING_CALL = re.compile(r"(?i)^_?(assert|expect|verify|check_)|^(raises|warns|fail\w*)$|_call$")
# These hold for nearly any result.
_SHALLOW_CALLS = {"isinstance", "issubclass", "callable", "hasattr", "type"}
_SHALLOW_ASSERTIONS = {"assertIsInstance", "assertIsNotNone", "assertHasAttr"}
_CLASS_TESTS = {"isinstance", "issubclass", "assertIsInstance"}
_SWALLOWS = {"", "Exception", "BaseException", "AssertionError"}


def checks_a_value(node: ast.AST) -> bool:
    """Return whether code holds an assertion that a wrong result could fail."""
    match node:
        case ast.Assert(test=test):
            return not _is_shallow(test)
        case ast.Raise():
            return True
        case ast.FunctionDef(name=name, body=[ast.Raise(exc=error)]) if not name.startswith("test"):
            # A stand-in that always fails is the input of a test, and checks nothing.
            return last_name(error) == "AssertionError"
        case ast.Try(body=[ast.Raise()], handlers=[_, *_] as handlers):
            return any(map(checks_a_value, [*handlers, *node.orelse, *node.finalbody]))
        case ast.Try(handlers=handlers) if any(map(_swallows_failures, handlers)):
            return any(map(checks_a_value, [*node.orelse, *node.finalbody]))
        case ast.Call(args=args) if _CHECKING_CALL.search(last_name(node)):
            if last_name(node) == "assertTrue" and args:
                return not _is_shallow(args[0])
            return last_name(node) not in _SHALLOW_ASSERTIONS
        case ast.With(items=items) if any(map(_suppresses_failures, items)):
            return False
    for child in ast.iter_child_nodes(node):
        if checks_a_value(child):
            return True
        if isinstance(node, FunctionNode) and isinstance(child, ast.Return):
            break  # What follows never runs.
    return False


def statement_at(tree: Tree, path: str, line: int) -> ast.stmt | None:
    """Return the innermost statement that holds a line of a file."""
    module = parse_python(tree.text(path))
    if module is None:
        return None
    statements = [node for node in ast.walk(module) if isinstance(node, ast.stmt)]
    return next((node for node in reversed(statements) if line in lines_of(node)), None)


def is_shallow_assertion(statement: ast.stmt) -> bool:
    """Return whether a statement is an assertion that holds for nearly any result."""
    is_call = isinstance(statement, ast.Expr) and _CHECKING_CALL.search(last_name(statement.value))
    return bool(is_call or isinstance(statement, ast.Assert)) and not checks_a_value(statement)


def classes_expected_by(assertion: ast.AST) -> set[str]:
    """Return the names of the classes, other than built-in ones, that an assertion asks for."""
    names: set[str] = set()
    for node in ast.walk(assertion):
        match node:
            case ast.Call(args=[_, expected, *_]) if last_name(node) in _CLASS_TESTS:
                names.add(last_name(expected))
            case ast.Compare(left=left, comparators=[expected]) if last_name(left) == "type":
                names.add(last_name(expected))
    return names.difference([""], dir(builtins))


def _suppresses_failures(item: ast.withitem) -> bool:
    call = item.context_expr
    if not isinstance(call, ast.Call) or last_name(call) != "suppress":
        return False
    return not _SWALLOWS.isdisjoint(map(last_name, call.args))


def _swallows_failures(handler: ast.ExceptHandler) -> bool:
    errors = getattr(handler.type, "elts", [handler.type])
    is_wide = not _SWALLOWS.isdisjoint(map(last_name, errors))
    return is_wide and not any(map(checks_a_value, handler.body))


def _is_shallow(test: ast.expr) -> bool:
    match test:
        case ast.Constant(value=value):
            return bool(value)
        case ast.Tuple(elts=members):
            return bool(members)
        case ast.BoolOp(op=ast.Or(), values=operands):
            return any(map(_is_shallow, operands))
        case ast.BoolOp(values=operands):
            return all(map(_is_shallow, operands))
        case ast.Compare(ops=[ast.IsNot() | ast.NotEq()], comparators=[ast.Constant(value=None)]):
            return True
        case ast.Compare(left=left, ops=[ast.GtE()], comparators=[ast.Constant(value=0)]):
            return last_name(left) == "len"
        case ast.Compare(left=left, ops=[ast.NotEq() | ast.IsNot()]):
            return _is_shallow_call(left)
        case ast.Compare(left=left, comparators=[right]):
            return shape(left) == shape(right) or _is_shallow_call(left)
    return _is_shallow_call(test)


def _is_shallow_call(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and last_name(node) in _SHALLOW_CALLS
