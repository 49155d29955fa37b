"""Reads syntax trees: their names, their shape, and the statements that nobody tests."""

import ast
import re
from collections.abc import Hashable, Iterator

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef

_NO_BEHAVIOUR = {"annotation", "returns", "type_comment", "type_params", "kind", "simple", "ctx"}
_LOG_METHODS = {"debug", "info", "warning", "warn", "error", "exception", "critical", "log"}
_LOGGER = re.compile(r"(?i)(^|_)log(s|ging)?$|logger")
_ONLY_TAKES_TIME = {"sleep", "flush", "collect"}


def shape(node: ast.AST, *, with_inner_functions: bool = True) -> Hashable:
    """Return a value that is equal for code which differs only in layout, types, prose or logging.

    A function's own name is no part of its shape.
    """

    def visit(value: object) -> Hashable:
        if isinstance(value, list):
            return tuple(visit(each) for each in value if not is_inert(each))
        if not isinstance(value, ast.AST):
            return repr(value)
        if isinstance(value, ast.AnnAssign) and value.value:
            return visit(ast.Assign([value.target], value.value))
        is_inner = isinstance(value, FunctionNode) and value is not node
        if is_inner and not with_inner_functions:
            return "def"
        fields = [
            visit(field)
            for name, field in ast.iter_fields(value)
            if name not in _NO_BEHAVIOUR and not (name == "name" and value is node)
        ]
        return type(value).__name__, *fields

    return visit(node)


def is_inert(node: object) -> bool:
    """Return whether a statement does nothing that a test is expected to look at."""
    match node:
        case ast.Pass() | ast.Expr(value=ast.Constant()) | ast.AnnAssign(value=None):
            return True
        case ast.Expr(value=ast.Await(value=call)) | ast.Expr(value=call):
            return _is_inert_call(call)
        case ast.If(test=test, body=body, orelse=[]):
            only_logs = all(map(is_inert, body)) and not any(map(_is_placeholder, body))
            return only_logs or last_name(test) == "TYPE_CHECKING"
    return False


def _is_placeholder(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Pass)


def _is_inert_call(call: ast.expr) -> bool:
    if not isinstance(call, ast.Call):
        return False
    if last_name(call.func) in _ONLY_TAKES_TIME:
        return True
    if not isinstance(call.func, ast.Attribute) or call.func.attr not in _LOG_METHODS:
        return False
    return _LOGGER.search(last_name(call.func.value)) is not None


def name_of(node: ast.AST | None) -> str:
    """Return `c` for `c` or `a.b.c`, and "" for any other expression."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
    return ""


def last_name(node: ast.AST | None) -> str:
    """Return the same as `name_of`, and `c` for `c(...)` or `c[...]` too."""
    match node:
        case ast.Call(func=inner) | ast.Subscript(value=inner):
            return last_name(inner)
    return name_of(node)


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes below one, in the order of the source, but none within a `def` or `class`."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, FunctionNode | ast.ClassDef):
            yield child
            yield from own_nodes(child)


def lines_of(node: ast.stmt) -> range:
    """Return a statement's lines, with those of its decorators."""
    decorators = getattr(node, "decorator_list", [])
    first = min(each.lineno for each in (node, *decorators))
    return range(first, (node.end_lineno or first) + 1)


def words_in(node: ast.AST) -> frozenset[str]:
    """Return the names that code uses, with the words of its strings, as `patch` takes them."""
    words: set[str] = set()
    for part in ast.walk(node):
        match part:
            case ast.Name(id=name) | ast.Attribute(attr=name) | ast.arg(arg=name):
                words.add(name)
            case ast.alias(name=text) | ast.ImportFrom(module=str(text)):
                words.update(text.split("."))
            case ast.Constant(value=str(text)) if " " not in text:
                words.update(re.findall(r"\w+", text))
    return frozenset(words)
