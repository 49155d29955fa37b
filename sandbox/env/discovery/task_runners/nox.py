"""Follows a call of nox into the sessions of a noxfile, by its syntax tree."""

import ast
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from proofmill.sandbox.env.discovery.traced_calls import (
    ROOT,
    UNKNOWN,
    Context,
    bounded,
    cpython_version,
    split_options,
)
from proofmill.sandbox.env.discovery.tracer import Tracer
from proofmill.sandbox.git.parse_project_files import texts
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.parse_python import parse_python

_SESSION_OPTIONS = ("-s", "-e", "--session", "--sessions")
_PYTHON_OPTIONS = ("-p", "--python", "--pythons", "-P", "--force-python", "--force-pythons")
_OPTIONS = " ".join([*_SESSION_OPTIONS, *_PYTHON_OPTIONS, "-f --noxfile -t --tags -k -db -fb"])

_MAX_MEMBERS = 200
_SAME_VALUE = ("str", "Path", "pathlib.Path", "list", "tuple", "os.fspath", "os.path.abspath")


@dataclass(frozen=True)
class _NoxSession:
    name: str
    function: ast.FunctionDef
    options: dict[str, Any]
    parameters: dict[str, Any]


class _Return(Exception):
    """The function ends here."""


def _parse(tree: Tree, path: str) -> list[ast.stmt]:
    module = parse_python(tree.text(path))
    if module is None:
        return []
    return module.body


def follow_nox(tracer: Tracer, args: Sequence[str], context: Context) -> None:
    options = split_options(args, _OPTIONS)
    if options.has("-l", "--list", "--list-sessions", "--version", "--install-only"):
        return
    path = context.path(options.last("-f", "--noxfile") or "noxfile.py")
    context = context.in_folder(f"{ROOT}/{path}/..")
    statements = tracer.parsed(path, _parse)
    functions = {node.name: node for node in statements if isinstance(node, ast.FunctionDef)}
    names = {"__file__": f"{ROOT}/{path}", "sys.platform": "linux", "sys.executable": "python"}
    module = _Body(tracer, context, functions, {**names, "os.environ": {"CI": "true"}})
    module.names["os.environ"].update(context.variables)
    module.follow(statements)

    wanted = options.values(*_SESSION_OPTIONS) + options.operands
    wanted = wanted or texts(context.variables.get("NOXSESSION"))
    if not options.has("-t", "--tags"):
        wanted = wanted or texts(module.names.get("nox.options.sessions"))
    for function in functions.values():
        session = _as_session(function, module.names)
        if session is None or not _is_selected(session, wanted, options.values("-t", "--tags")):
            continue
        for python in _pythons(session, options.last(*_PYTHON_OPTIONS) or context.session.python):
            inner = tracer.enter(context, path, session.name, python)
            own = {
                "session": _Body,
                "session.posargs": options.after_dashes,
                "session.python": inner.session.python or tracer.python,
                "session.name": session.name,
                "session.env": {},
            }
            body = _Body(tracer, inner, functions, {**module.names, **own})
            body.call(function, [_Body], session.parameters)


def _as_session(function: ast.FunctionDef, names: dict[str, Any]) -> _NoxSession | None:
    """Return the session that a function defines. Each parameter gets its last value."""
    options = None
    parameters = {}
    for decorator in function.decorator_list:
        call = decorator if isinstance(decorator, ast.Call) else ast.Call(decorator, [], [])
        name = _dotted_name(call.func)
        if name.endswith("session"):
            options = {each.arg or "": _value_of(each.value, names) for each in call.keywords}
        elif name.endswith("parametrize"):
            match _values_of(call.args, names):
                case [str(parameter), [*_, last]] if "," not in parameter:
                    parameters[parameter] = last
    if options is None:
        return None
    return _NoxSession(_as_word(options.get("name", function.name)), function, options, parameters)


def _is_selected(session: _NoxSession, wanted: list[str], tags: list[str]) -> bool:
    if tags:
        return bool(set(tags) & set(texts(session.options.get("tags"))))
    if not wanted:
        return session.options.get("default") is not False
    # A name can be followed by a Python and parameters, as in `tests-3.12(django='5.2')`.
    pattern = rf"{UNKNOWN}.*|{re.escape(session.name)}(-(\d|pypy|{UNKNOWN}).*|\(.*)?"
    return any(re.fullmatch(pattern, name) for name in wanted)


def _pythons(session: _NoxSession, of_job: str | None) -> Sequence[str | None]:
    """Return the Pythons on which a session runs, where None is that of the job."""
    listed = [python for python in texts(session.options.get("python")) if not _is_unknown(python)]
    if of_job and (len(listed) != 1 or not cpython_version(of_job)):
        return [of_job]
    return listed or [None]


class _Body:
    """Follows the statements of a function or module. The class itself stands for the session."""

    def __init__(
        self,
        tracer: Tracer,
        context: Context,
        functions: dict[str, ast.FunctionDef],
        names: dict[str, Any],
    ) -> None:
        self.names = names
        self._tracer = tracer
        self._context = context
        self._functions = functions
        self._is_certain = True

    def call(self, function: ast.FunctionDef, args: list[Any], keywords: dict[str, Any]) -> None:
        """Follow a function of the noxfile."""
        self._tracer.spend(1 + (len(self.names) + len(function.args.args)) // 20)
        outer_names = self.names
        self.names = names = dict(outer_names)
        signature = function.args
        positional = [parameter.arg for parameter in signature.args]
        names.update(dict.fromkeys(positional, UNKNOWN))
        for name, default in zip(positional[::-1], signature.defaults[::-1], strict=False):
            names[name] = _value_of(default, outer_names)
        for parameter, value in zip(signature.kwonlyargs, signature.kw_defaults, strict=True):
            names[parameter.arg] = _value_of(value, outer_names)
        names.update(zip(positional, args, strict=False), **keywords)
        if signature.vararg:
            names[signature.vararg.arg] = args[len(positional) :]
        for name in positional:
            if names[name] is _Body:
                for member in ("posargs", "python", "name", "env"):
                    names[f"{name}.{member}"] = names[f"session.{member}"]
        self.follow(function.body)
        self.names = outer_names

    def follow(self, statements: list[ast.stmt]) -> None:
        try:
            self._block(statements)
        except _Return:
            return

    def _block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self._tracer.spend(1 + sum(1 for _ in ast.walk(statement)) // 10)
            self._statement(statement)

    def _statement(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign([target], value) | ast.AnnAssign(target, _, value):
                self._assign(target, _value_of(value, self.names))
            case ast.AugAssign(target, operator, value):
                old, new = _value_of(target, self.names), _value_of(value, self.names)
                self._assign(target, _combine(old, operator, new))
            case ast.Expr(ast.Call() as call) | ast.Return(ast.Call() as call):
                self._call(call)
            case ast.If(test, body, orelse):
                self._if(_value_of(test, self.names), body, orelse)
            case ast.For(target, iterable, body):
                for member in texts(_value_of(iterable, self.names)) or [UNKNOWN]:
                    self._assign(target, member)
                    self._block(body)
            case ast.With(items, body):
                outer = self._context
                self._block([*(ast.Expr(item.context_expr) for item in items), *body])
                self._context = outer
            case ast.Try(body, _, orelse, finalbody):
                self._block([*body, *orelse, *finalbody])
            case ast.Return() if self._is_certain:
                raise _Return

    def _if(self, condition: Any, body: list[ast.stmt], orelse: list[ast.stmt]) -> None:
        if not _is_unknown(condition):
            self._block(body if condition else orelse)
            return
        was_certain, self._is_certain = self._is_certain, False
        self._block([*body, *orelse])
        self._is_certain = was_certain

    def _assign(self, target: ast.expr, value: Any) -> None:
        self._tracer.spend(len(_as_word(value)) // 100)
        if isinstance(target, ast.Subscript):
            owner = _value_of(target.value, self.names)
            if isinstance(owner, dict):
                key = _as_word(_value_of(target.slice, self.names))
                owner[key] = value if self._is_certain else UNKNOWN
        else:
            self.names[_dotted_name(target)] = value if self._is_certain else UNKNOWN
            self.names.pop("", None)

    def _call(self, call: ast.Call) -> None:
        args = _values_of(call.args, self.names)
        keywords = {each.arg or "": _value_of(each.value, self.names) for each in call.keywords}
        if _dotted_name(call.func) in self._functions and "session.env" in self.names:
            self.call(self._functions[_dotted_name(call.func)], args, keywords)
        elif isinstance(call.func, ast.Attribute):
            owner = _value_of(call.func.value, self.names)
            if owner is _Body:
                self._session_method(call.func.attr, [_as_word(arg) for arg in args], keywords)
            elif isinstance(owner, list) and args:
                added = {"append": args, "extend": args[0]}.get(call.func.attr, UNKNOWN)
                self._assign(call.func.value, _combine(owner, ast.Add(), added))
            elif isinstance(owner, dict) and call.func.attr == "update":
                for values in [*args, keywords]:
                    owner.update(values if isinstance(values, dict) and self._is_certain else {})

    def _session_method(self, method: str, words: list[str], keywords: dict[str, Any]) -> None:
        if method == "install":
            self._tracer.note("pip", ["install", *words], self._context)
        elif method in ("chdir", "cd") and words:
            self._context = self._context.in_folder(words[0])
        elif method in ("run", "run_install", "run_always"):
            variables = dict(self._context.variables)
            for values in (self.names["session.env"], keywords.get("env")):
                if isinstance(values, dict):
                    variables.update({name: _as_word(value) for name, value in values.items()})
            self._tracer.run(words, replace(self._context, variables=variables))


def _is_unknown(value: object) -> bool:
    return isinstance(value, str) and UNKNOWN in value


def _as_word(value: object) -> str:
    """Return a value as an argument of a command."""
    if isinstance(value, str | float) or (isinstance(value, int) and value.bit_length() < 64):
        return str(value)
    return UNKNOWN


def _value_of(node: ast.expr | None, names: Mapping[str, Any]) -> Any:
    """Return an expression's value, or `UNKNOWN`. Paths are texts, and tuples are lists.

    `names` can hold dotted names, such as "session.posargs".
    """
    match node:
        case ast.Constant(value):
            return value
        case ast.Name() | ast.Attribute() if _dotted_name(node) in names:
            return names[_dotted_name(node)]
        case ast.List(members) | ast.Tuple(members):
            return _values_of(members, names)
        case ast.Dict(keys, values):
            return _dictionary(keys, values, names)
        case ast.JoinedStr(parts):
            return bounded("".join(_as_word(_value_of(part, names)) for part in parts))
        case ast.FormattedValue(inner):
            return _value_of(inner, names)
        case ast.BinOp(left, operator, right):
            return _combine(_value_of(left, names), operator, _value_of(right, names))
        case ast.Call():
            return _call(node, names)
        case ast.Attribute() | ast.Subscript():
            return _member(node, names)
    return _condition(node, names)


def _dotted_name(node: ast.expr) -> str:
    """Return a name such as `session.run`. Any other expression has none."""
    if isinstance(node, ast.Attribute):
        return f"{_dotted_name(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _values_of(nodes: list[ast.expr], names: Mapping[str, Any]) -> list[Any]:
    """Return the members of a list, or the arguments of a call."""
    values: list[Any] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            members = _value_of(node.value, names)
            values += members if isinstance(members, list) else [UNKNOWN]
        else:
            values.append(_value_of(node, names))
        if len(values) > _MAX_MEMBERS:
            return [UNKNOWN]
    # Lists within lists could double in size with each line.
    return [UNKNOWN if _is_nested(value) else value for value in values]


def _is_nested(value: object) -> bool:
    return isinstance(value, list) and any(isinstance(member, list) for member in value)


def _combine(left: Any, operator: ast.operator, right: Any) -> Any:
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
        value = _value_of(node, names)
        if key is not None:
            found[_as_word(_value_of(key, names))] = value
        elif isinstance(value, dict):
            found.update(value)
    return found


def _call(node: ast.Call, names: Mapping[str, Any]) -> Any:
    function = _dotted_name(node.func)
    args = _values_of(node.args, names)
    if function in _SAME_VALUE and len(args) == 1:
        return args[0]
    if function == "os.path.join" and args:
        return bounded(posixpath.join(*map(_as_word, args)))
    if (
        function in ("os.getenv", "os.environ.get")
        and args
        and isinstance(names["os.environ"], dict)
    ):
        return names["os.environ"].get(_as_word(args[0]), [*args, None][1])
    if function.endswith("dependency_groups"):  # nox.project's, which returns the groups' lines.
        return [f"--group={_as_word(group)}" for group in args[1:]]
    if isinstance(node.func, ast.Attribute) and node.func.attr in ("resolve", "absolute", "copy"):
        return _value_of(node.func.value, names)
    return UNKNOWN


def _member(node: ast.Attribute | ast.Subscript, names: Mapping[str, Any]) -> Any:
    owner = _value_of(node.value, names)
    if isinstance(node, ast.Attribute):
        if node.attr == "parent" and isinstance(owner, str) and not _is_unknown(owner):
            return posixpath.dirname(owner)
        return UNKNOWN
    key = _value_of(node.slice, names)
    if isinstance(owner, dict):
        return owner.get(_as_word(key), UNKNOWN)
    if isinstance(owner, list) and isinstance(key, int) and -len(owner) <= key < len(owner):
        return owner[key]
    return UNKNOWN


def _condition(node: ast.expr | None, names: Mapping[str, Any]) -> Any:
    match node:
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
            return -number
        case ast.UnaryOp(ast.Not(), operand):
            value = _value_of(operand, names)
            return UNKNOWN if _is_unknown(value) else not value
        case ast.BoolOp(operator, operands):
            for operand in operands:
                value = _value_of(operand, names)
                if _is_unknown(value) or bool(value) == isinstance(operator, ast.Or):
                    break
            return value
        case ast.IfExp(test, body, orelse):
            value = _value_of(test, names)
            return UNKNOWN if _is_unknown(value) else _value_of(body if value else orelse, names)
        case ast.Compare(left, [operator], [right]):
            return _compare(_value_of(left, names), operator, _value_of(right, names))
    return UNKNOWN


def _compare(left: Any, operator: ast.cmpop, right: Any) -> Any:
    if _is_unknown(left) or _is_unknown(right) or isinstance(left, list | dict):
        return UNKNOWN
    if isinstance(operator, ast.Eq | ast.NotEq | ast.Is | ast.IsNot):
        return (left == right) == isinstance(operator, ast.Eq | ast.Is)
    if isinstance(operator, ast.In | ast.NotIn) and isinstance(right, str | list | dict):
        return (_as_word(left) in right) == isinstance(operator, ast.In)
    return UNKNOWN
