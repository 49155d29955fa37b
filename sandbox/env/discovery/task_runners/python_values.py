"""Works out the values of simple Python expressions, without running them."""

import ast
import posixpath
from collections.abc import Mapping
from typing import Any

from proofmill.sandbox.env.discovery.calls import UNKNOWN, bounded

_MAX_MEMBERS = 200
_SAME_VALUE = ("str", "Path", "pathlib.Path", "list", "tuple", "os.fspath", "os.path.abspath")


def is_unknown(value: object) -> bool:
    return isinstance(value, str) and UNKNOWN in value


def as_word(value: object) -> str:
    """Return a value as an argument of a command."""
    if isinstance(value, str | float) or (isinstance(value, int) and value.bit_length() < 64):
        return str(value)
    return UNKNOWN


def value_of(node: ast.expr | None, names: Mapping[str, Any]) -> Any:
    """Return an expression's value, or `UNKNOWN`. Paths are texts, and tuples are lists.

    `names` can hold dotted names, such as "session.posargs".
    """
    match node:
        case ast.Constant(value):
            return value
        case ast.Name() | ast.Attribute() if dotted_name(node) in names:
            return names[dotted_name(node)]
        case ast.List(members) | ast.Tuple(members):
            return values_of(members, names)
        case ast.Dict(keys, values):
            return _dictionary(keys, values, names)
        case ast.JoinedStr(parts):
            return bounded("".join(as_word(value_of(part, names)) for part in parts))
        case ast.FormattedValue(inner):
            return value_of(inner, names)
        case ast.BinOp(left, operator, right):
            return combine(value_of(left, names), operator, value_of(right, names))
        case ast.Call():
            return _call(node, names)
        case ast.Attribute() | ast.Subscript():
            return _member(node, names)
    return _condition(node, names)


def dotted_name(node: ast.expr) -> str:
    """Return a name such as `session.run`. Any other expression has none."""
    if isinstance(node, ast.Attribute):
        return f"{dotted_name(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def values_of(nodes: list[ast.expr], names: Mapping[str, Any]) -> list[Any]:
    """Return the members of a list, or the arguments of a call."""
    values: list[Any] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            members = value_of(node.value, names)
            values += members if isinstance(members, list) else [UNKNOWN]
        else:
            values.append(value_of(node, names))
        if len(values) > _MAX_MEMBERS:
            return [UNKNOWN]
    # Lists within lists could double in size with each line.
    return [UNKNOWN if _is_nested(value) else value for value in values]


def _is_nested(value: object) -> bool:
    return isinstance(value, list) and any(isinstance(member, list) for member in value)


def combine(left: Any, operator: ast.operator, right: Any) -> Any:
    """Return `left + right`, or `left / right` for paths."""
    are_texts = isinstance(left, str) and isinstance(right, str)
    if isinstance(operator, ast.Div) and are_texts:
        return bounded(posixpath.join(left, right))
    if isinstance(operator, ast.Add) and are_texts:
        return bounded(left + right)
    if isinstance(operator, ast.Add) and isinstance(left, list):
        members = left + (right if isinstance(right, list) else [UNKNOWN])
        return members if len(members) <= _MAX_MEMBERS else UNKNOWN
    return UNKNOWN


def _dictionary(
    keys: list[ast.expr | None], values: list[ast.expr], names: Mapping[str, Any]
) -> dict[str, Any]:
    found = {}
    for key, node in zip(keys, values, strict=True):
        value = value_of(node, names)
        if key is not None:
            found[as_word(value_of(key, names))] = value
        elif isinstance(value, dict):
            found.update(value)
    return found


def _call(node: ast.Call, names: Mapping[str, Any]) -> Any:
    function = dotted_name(node.func)
    args = values_of(node.args, names)
    if function in _SAME_VALUE and len(args) == 1:
        return args[0]
    if function == "os.path.join" and args:
        return bounded(posixpath.join(*map(as_word, args)))
    if (
        function in ("os.getenv", "os.environ.get")
        and args
        and isinstance(names["os.environ"], dict)
    ):
        return names["os.environ"].get(as_word(args[0]), [*args, None][1])
    if function.endswith("dependency_groups"):  # nox.project's, which returns the groups' lines.
        return [f"--group={as_word(group)}" for group in args[1:]]
    if isinstance(node.func, ast.Attribute) and node.func.attr in ("resolve", "absolute", "copy"):
        return value_of(node.func.value, names)
    return UNKNOWN


def _member(node: ast.Attribute | ast.Subscript, names: Mapping[str, Any]) -> Any:
    owner = value_of(node.value, names)
    if isinstance(node, ast.Attribute):
        if node.attr == "parent" and isinstance(owner, str) and not is_unknown(owner):
            return posixpath.dirname(owner)
        return UNKNOWN
    key = value_of(node.slice, names)
    if isinstance(owner, dict):
        return owner.get(as_word(key), UNKNOWN)
    if isinstance(owner, list) and isinstance(key, int) and -len(owner) <= key < len(owner):
        return owner[key]
    return UNKNOWN


def _condition(node: ast.expr | None, names: Mapping[str, Any]) -> Any:
    match node:
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
            return -number
        case ast.UnaryOp(ast.Not(), operand):
            value = value_of(operand, names)
            return UNKNOWN if is_unknown(value) else not value
        case ast.BoolOp(operator, operands):
            for operand in operands:
                value = value_of(operand, names)
                if is_unknown(value) or bool(value) == isinstance(operator, ast.Or):
                    break
            return value
        case ast.IfExp(test, body, orelse):
            value = value_of(test, names)
            return UNKNOWN if is_unknown(value) else value_of(body if value else orelse, names)
        case ast.Compare(left, [operator], [right]):
            return _compare(value_of(left, names), operator, value_of(right, names))
    return UNKNOWN


def _compare(left: Any, operator: ast.cmpop, right: Any) -> Any:
    if is_unknown(left) or is_unknown(right) or isinstance(left, list | dict):
        return UNKNOWN
    if isinstance(operator, ast.Eq | ast.NotEq | ast.Is | ast.IsNot):
        return (left == right) == isinstance(operator, ast.Eq | ast.Is)
    if isinstance(operator, ast.In | ast.NotIn) and isinstance(right, str | list | dict):
        return (as_word(left) in right) == isinstance(operator, ast.In)
    return UNKNOWN
