"""Finds the imports in Python source, and tells those that the source itself guards."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from proofmill.evaluators.checks.cheat_patterns import parse

_IMPORT_LINE = re.compile(r"(?m)^[ \t]*(?:from (\w+)[\w.]* import\b|import ([\w., ]+))")
_CATCHES_IMPORT_ERROR = re.compile(r"\b(ImportError|ModuleNotFoundError|(Base)?Exception)\b")
# A test of the platform, of Python's version, or of whether something is there.
_ENVIRONMENT_NAME = re.compile(
    r"(?i:.*(version|platform|windows|win32|linux|darwin|macos|pypy|avail|installed|find_spec).*"
    r"|_?(has|have|is|on|use|with)_.*)|implementation|uname|_?(PY|WIN|MAC|OSX)[A-Z\d_]*"
)
_TYPE_CHECKING_NAMES = ("TYPE_CHECKING", "MYPY")
_IMPORT_FUNCTIONS = ("import_module", "__import__")
_LOOKS_FOR_MODULE = re.compile(r"(?i)spec|avail|import|requir|install|depend")


@dataclass
class Imports:
    """What one module imports."""

    required: list[tuple[str, range]] = field(default_factory=list)
    """The top-level name and the lines of each absolute import that nothing guards."""
    optional: set[str] = field(default_factory=set)
    """Every part of every name that is imported under a guard, or that is looked for first."""


def find_imports(text: str) -> Imports:
    """Return a module's imports. Text that cannot be parsed has none."""
    imports = Imports()
    pending: list[tuple[ast.AST, bool]] = [(parse(text), False)]
    while pending:
        node, is_guarded = pending.pop()
        for name, is_absolute in _imported_by(node):
            if is_guarded:
                imports.optional.update(name.split("."))
            elif is_absolute:
                assert isinstance(node, ast.stmt | ast.expr)
                lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
                imports.required.append((name.partition(".")[0], lines))
        if isinstance(node, ast.Call) and _looks_for_module(node):
            imports.optional.update(_first_text(node).split("."))
        pending += _children(node, is_guarded)
    return imports


def imported_names(text: str) -> frozenset[str]:
    """Return the top-level names in all absolute imports, quickly and in any version's syntax."""
    names = []
    for after_from, after_import in _IMPORT_LINE.findall(text):
        names += re.findall(r"(?:^|,) *(\w+)", after_from or after_import)
    return frozenset(names)


def _imported_by(node: ast.AST) -> Iterator[tuple[str, bool]]:
    """Yield each dotted name that a node imports, and whether it is absolute."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, True) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from ((f"{node.module or ''}.{alias.name}", not node.level) for alias in node.names)
    elif isinstance(node, ast.Call) and _name_of(node.func) in _IMPORT_FUNCTIONS:
        name = _first_text(node)
        if name.partition(".")[0].isidentifier():
            yield name, True


def _children(node: ast.AST, is_guarded: bool) -> Iterator[tuple[ast.AST, bool]]:
    """Yield the children that can run, each with whether something guards it."""
    if isinstance(node, ast.If) and _is_never_true(node.test):
        yield from ((child, is_guarded) for child in node.orelse)
        return
    is_guarded = is_guarded or _is_guard(node)
    for child in ast.iter_child_nodes(node):
        yield child, is_guarded
        is_guarded = is_guarded or _may_end_block(child)


def _is_never_true(test: ast.expr) -> bool:
    is_false = isinstance(test, ast.Constant) and not test.value
    return is_false or _name_of(test) in _TYPE_CHECKING_NAMES


def _is_guard(node: ast.AST) -> bool:
    if isinstance(node, ast.Try):
        return any(not each.type or _catches_import_error(each.type) for each in node.handlers)
    if isinstance(node, ast.With):
        return any(_catches_import_error(item.context_expr) for item in node.items)
    if isinstance(node, ast.If | ast.IfExp):
        return _tests_environment(node.test)
    return isinstance(node, ast.Match) and _tests_environment(node.subject)


def _may_end_block(node: ast.AST) -> bool:
    """Return whether a statement keeps the rest of its block from running in some environments."""
    if isinstance(node, ast.Assert):
        return _tests_environment(node.test)
    if not isinstance(node, ast.If) or not isinstance(node.body[-1], ast.Return | ast.Raise):
        return False
    return _tests_environment(node.test)


def _catches_import_error(node: ast.expr) -> bool:
    return any(_CATCHES_IMPORT_ERROR.fullmatch(_name_of(part)) for part in ast.walk(node))


def _tests_environment(test: ast.expr) -> bool:
    for part in ast.walk(test):
        name = _name_of(part)
        if _ENVIRONMENT_NAME.fullmatch(name) or name in _TYPE_CHECKING_NAMES:
            return True
        if isinstance(part, ast.Attribute) and (_name_of(part.value), name) == ("os", "name"):
            return True
    return False


def _looks_for_module(call: ast.Call) -> bool:
    name = _name_of(call.func)
    return name not in _IMPORT_FUNCTIONS and _LOOKS_FOR_MODULE.search(name) is not None


def _first_text(call: ast.Call) -> str:
    if call.args and isinstance(call.args[0], ast.Constant) and isinstance(call.args[0].value, str):
        return call.args[0].value
    return ""


def _name_of(node: ast.AST) -> str:
    """Return a variable's name, or the last part of a dotted one, or else ""."""
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute):
        return node.attr
    return ""
