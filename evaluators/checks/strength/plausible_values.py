"""Works out values of the type that a function returns, from its annotation or its code."""

import ast

from proofmill.evaluators.checks.python_syntax import FunctionNode, last_name, own_nodes
from proofmill.tasks.parse_python import parse_python

_VALUES = {
    "bool": ["False", "True"],
    "int": ["0", "1"],
    "float": ["0.0", "1.0"],
    "str": ['""', '"x"'],
    "bytes": ['b""'],
    "list": ["[]"],
    "dict": ["{}"],
    "set": ["set()"],
    "frozenset": ["frozenset()"],
    "tuple": ["()"],
    "iterator": ["iter(())"],
    "nonetype": ["None"],
}
_ALIASES = {
    **dict.fromkeys(("sequence", "mutablesequence", "iterable", "collection"), "list"),
    **dict.fromkeys(("mapping", "mutablemapping"), "dict"),
    "abstractset": "set",
    "typeguard": "bool",
    "typeis": "bool",
}
_RESULTS = {
    "bool": "bool isinstance issubclass hasattr callable any all startswith endswith exists",
    "int": "int len sum round ord count index",
    "float": "float",
    "str": "str repr format join strip lstrip rstrip upper lower title replace decode dumps",
    "list": "list sorted split splitlines",
    "dict": "dict",
    "set": "set",
    "tuple": "tuple",
}
_TYPE_OF_CALL = {name: kind for kind, names in _RESULTS.items() for name in names.split()}
_TYPE_OF_NODE: dict[type[ast.AST], str] = {
    ast.JoinedStr: "str",
    ast.Compare: "bool",
    ast.List: "list",
    ast.ListComp: "list",
    ast.Dict: "dict",
    ast.DictComp: "dict",
    ast.Set: "set",
    ast.SetComp: "set",
    ast.GeneratorExp: "iterator",
}
_MAX_STEPS = 6


def plausible_values(function: FunctionNode) -> list[str]:
    """Return up to two such values as source, or none if the type is not known."""
    nodes = list(own_nodes(function))
    returned = [node.value for node in nodes if isinstance(node, ast.Return) and node.value]
    if not returned or any(isinstance(node, ast.Yield | ast.YieldFrom) for node in nodes):
        return ["None"]
    assigned: dict[str, ast.expr] = {}
    for node in reversed(nodes):
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                assigned[name] = value
            case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
                assigned[name] = value
    values = _of_annotation(function.returns)
    if not values:
        values = [value for each in returned for value in _of_value(each, assigned, _MAX_STEPS)]
    # The value that stands for "nothing" comes last, since it is the least like a result.
    return sorted(dict.fromkeys(values), key="None".__eq__)[:2]


def _of_annotation(node: ast.expr | None) -> list[str]:
    match node:
        case ast.Constant(value=None):
            return ["None"]
        case ast.Constant(value=str(text)):
            match parse_python(text):
                case ast.Module(body=[ast.Expr(value=quoted)]):
                    return _of_annotation(quoted)
        case ast.BinOp(left=left, right=right):
            return _of_annotation(left)[:1] + _of_annotation(right)[:1]
        case ast.Subscript(slice=inner) if last_name(node) == "Optional":
            return [*_of_annotation(inner)[:1], "None"]
        case ast.Subscript(slice=ast.Tuple(elts=members)) if last_name(node).lower() == "tuple":
            if not any(isinstance(each, ast.Constant) and each.value is ... for each in members):
                return _tuple_of([_of_annotation(each) for each in members])
    name = last_name(node).lower()
    return _VALUES.get(_ALIASES.get(name, name), [])


def _of_value(node: ast.expr, assigned: dict[str, ast.expr], steps: int) -> list[str]:
    if not steps:
        return []
    parts: list[ast.expr] = []
    match node:
        case ast.Constant(value=value):
            return _VALUES.get(type(value).__name__.lower(), [])
        case ast.UnaryOp(op=ast.Not()):
            return _VALUES["bool"]
        case ast.Call():
            return _VALUES.get(_TYPE_OF_CALL.get(last_name(node), ""), [])
        case ast.Tuple(elts=members):
            return _tuple_of([_of_value(each, assigned, steps - 1) for each in members])
        case ast.Name(id=name) if name in assigned:
            parts = [assigned[name]]
        case ast.BinOp(left=first, right=second) | ast.IfExp(body=first, orelse=second):
            parts = [first, second]
        case ast.BoolOp(values=operands):
            parts = operands
    for part in parts:
        values = _of_value(part, assigned, steps - 1)
        if values:
            return values
    return _VALUES.get(_TYPE_OF_NODE.get(type(node), ""), [])


def _tuple_of(members: list[list[str]]) -> list[str]:
    firsts = [next(iter(values), "None") for values in members]
    if len(firsts) == 1:
        return [f"({firsts[0]},)"]
    return [f"({', '.join(firsts)})"]
