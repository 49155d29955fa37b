"""Split Python source into its definitions, each with the names that it uses."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from proofmill.sandbox.git.parse_files import parse_python

_LARGEST_PARSED_FILE = 2**20
_LONGEST_NAME = 200
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_TYPE_MODULES = ("typing", "typing_extensions", "collections.abc")
_DEFINED_NAME = re.compile(r"(?m)^[ \t]{0,80}(?:async def|def|class) (\w+)")


@dataclass(frozen=True)
class Definition:
    """A function, a method, the rest of a class, or another statement at the top of a module."""

    path: str
    """Its name after those of its classes, as in `Shelf::label`. Empty if it has none."""
    names: frozenset[str]
    """The names by which other code comes to it."""
    uses: frozenset[str]
    lines: range
    """The lines that run when it is used. Empty for a whole file."""
    source: str
    """Equal for two definitions that differ only in comments, layout and plain docstrings."""
    is_function: bool = False
    origins: tuple[str, ...] = ()
    """What the imported names that it uses stand for."""

    @property
    def class_name(self) -> str:
        return self.path.rpartition("::")[0].rpartition("::")[2]


def read_definitions(text: str) -> tuple[Definition, ...]:
    """Return a module's definitions. One that cannot be parsed is a single definition."""
    module = None
    if len(text) <= _LARGEST_PARSED_FILE:
        module = parse_python(text)
    if module is not None:
        with suppress(ValueError, RecursionError, MemoryError):  # A huge number, or deep nesting.
            imports = _imports(module)
            return tuple(_with_imports(each, imports) for each in _definitions(module.body, ""))
    names = frozenset(_DEFINED_NAME.findall(text))
    return (Definition("", names, frozenset(re.findall(r"\w+", text)), range(0), text),)


def _imports(module: ast.Module) -> dict[str, str]:
    """Return what each name that a module imports at its top stands for, types aside."""
    imports: dict[str, str] = {}
    for node in module.body:
        if isinstance(node, ast.Import):
            imports |= {alias.asname: alias.name for alias in node.names if alias.asname}
        elif isinstance(node, ast.ImportFrom) and node.module not in _TYPE_MODULES:
            for alias in node.names:
                imports[alias.asname or alias.name] = f"{node.module or ''}.{alias.name}"
    return imports


def _with_imports(definition: Definition, imports: Mapping[str, str]) -> Definition:
    """Note where the names in a definition are imported from, and follow their aliases."""
    origins = sorted(imports[name] for name in definition.uses if name in imports)
    uses = definition.uses.union(origin.rpartition(".")[2] for origin in origins)
    return replace(definition, uses=uses, origins=tuple(origins))


def _definitions(body: Sequence[ast.stmt], owner: str) -> Iterator[Definition]:
    for node in body:
        if isinstance(node, _FUNCTIONS):
            yield _function(node, owner)
        elif isinstance(node, ast.ClassDef):
            yield from _class(node, owner)
        elif isinstance(node, ast.If | ast.Try) and _holds_definitions(node):
            yield from _definitions(_statements_in(node), owner)
        elif not isinstance(node, ast.Import | ast.ImportFrom) and not _is_string(node):
            names = _assigned_names(node)
            path = ", ".join(sorted(names))
            yield Definition(path, names, _used_names(node), _lines(node, node), ast.dump(node))


def _function(node: ast.FunctionDef | ast.AsyncFunctionDef, owner: str) -> Definition:
    names = {node.name}
    class_name = owner.removesuffix("::").rpartition("::")[2]
    # Nothing calls these by name: they run wherever their class is used.
    if class_name and node.name.lower().startswith(("__", "setup")):
        names = {class_name}
    if len(node.body) > 1 and _is_string(node.body[0]):
        del node.body[0]
    lines = _lines(node.body[0], node)
    uses = _used_names(node)
    return Definition(owner + node.name, frozenset(names), uses, lines, ast.dump(node), True)


def _class(node: ast.ClassDef, owner: str) -> Iterator[Definition]:
    kinds = (*_FUNCTIONS, ast.ClassDef)
    members = [each for each in node.body if isinstance(each, kinds)]
    yield from _definitions(members, f"{owner}{node.name}::")
    node.body = [each for each in node.body if not isinstance(each, kinds) and not _is_string(each)]
    lines = _lines(node, (node.body or [node])[-1])
    names = frozenset([node.name])
    yield Definition(owner + node.name, names, _used_names(node), lines, ast.dump(node))


def _statements_in(node: ast.If | ast.Try) -> list[ast.stmt]:
    statements = [*node.body, *node.orelse]
    if isinstance(node, ast.Try):
        for handler in node.handlers:
            statements += handler.body
        return statements + node.finalbody
    return [ast.copy_location(ast.Expr(node.test), node.test), *statements]


def _holds_definitions(node: ast.If | ast.Try) -> bool:
    kinds = (*_FUNCTIONS, ast.ClassDef, ast.Import, ast.ImportFrom)
    return any(isinstance(statement, kinds) for statement in _statements_in(node))


def _is_string(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _lines(first: ast.stmt, last: ast.stmt) -> range:
    return range(first.lineno, (last.end_lineno or last.lineno) + 1)


def _assigned_names(node: ast.stmt) -> frozenset[str]:
    names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    return frozenset(name.id for name in names if isinstance(name.ctx, ast.Store))


def _used_names(node: ast.AST) -> frozenset[str]:
    """Return the names in some code. A parameter can name a fixture, and a string a file."""
    names = set()
    for each in ast.walk(node):
        if isinstance(each, ast.Name):
            names.add(each.id)
        elif isinstance(each, ast.Attribute):
            names.add(each.attr)
        elif isinstance(each, ast.arg):
            names.add(each.arg)
        elif isinstance(each, ast.Constant) and isinstance(each.value, str):
            names.add(each.value.rpartition("/")[2][:_LONGEST_NAME])
    return frozenset(names)
