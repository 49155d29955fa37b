"""Finds what a commit's tests need by name, which no agent could guess unless it is told."""

import ast
import re
import warnings
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from proofmill.sandbox.git.change import Change

_SHORTEST_TEXT = 4
_MISSED = re.compile(
    r"(?:cannot import name|has no attribute|unexpected keyword argument|No module named"
    r"|does not have the attribute) '(?:[\w.]+\.)?(\w+)'"
)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass(frozen=True)
class Wording:
    """The words of a change: what its source brings, and what its tests ask for."""

    offered: set[str]
    asked: set[str]
    new_names: set[str]
    new_texts: set[str]

    @staticmethod
    def of(change: Change, source: Collection[str], tests: Collection[str], old: str) -> "Wording":
        """`old` is the text of all the source before the change."""
        in_source, in_tests = list(_added(change, source)), list(_added(change, tests))
        modules = {part for path in source if path not in change.base for part in _parts(path)}
        offered = {name for node in in_source for name in _defined(node)} | modules
        asked = {name for node in in_tests for name in _used(node)}
        own = {node.name for node in in_tests if isinstance(node, _DEFINITIONS)}
        known = {*re.findall(r"\w+", old), *(part for p in change.base for part in _parts(p))}
        written = "\0".join(_texts(in_source))
        quoted = "\0".join(_texts(in_tests))
        # A test may match a part of a message, or all of one that the source makes from parts.
        texts = {text for text in _texts(in_tests) if _stands_in(text, written)}
        texts |= {text for text in _texts(in_source) if " " in text and _stands_in(text, quoted)}
        texts = {text for text in texts if text not in old}
        return Wording(offered, asked, (offered & asked) - known - own, texts)

    def unnamed(self, spec: str, failures: Iterable[str] = ()) -> list[str]:
        """`failures` are the tests' messages before the change. They show an old word's new use."""
        missed = {name for message in failures for name in _MISSED.findall(message)}
        names = self.new_names | (missed & self.offered & self.asked)
        # A spec may write `--dry-run` for dry_run, but the case of a name cannot be guessed.
        said = {*re.findall(r"\w+", spec), *re.findall(r"\w+", re.sub(r"\b-\b", "_", spec))}
        said |= {word.lower() for word in said if word.istitle()}
        names = {name for name in names - said if not re.fullmatch(r"__\w+__", name)}
        texts = {text for text in self.new_texts - names if text.lower() not in spec.lower()}
        return [*sorted(names), *sorted(map(repr, texts))]


def _added(change: Change, paths: Collection[str]) -> Iterator[ast.AST]:
    for path in paths:
        if not path.endswith(".py") or (code := change.tree.read(path)) is None:
            continue
        lines = change.added_lines(path)
        try:
            with warnings.catch_warnings(action="ignore"):
                nodes = list(ast.walk(ast.parse(code)))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue
        remarks = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            is_docstring = isinstance(node, ast.Constant) and id(node) in remarks
            if getattr(node, "lineno", None) in lines and not is_docstring:
                yield node


def _parts(path: str) -> list[str]:
    return path.removesuffix(".py").split("/")


def _defined(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            yield name
        case ast.Name(name, ast.Store()) | ast.Attribute(_, name, ast.Store()) | ast.arg(name):
            yield name
        case ast.alias(name, other):
            yield other or name


def _used(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Attribute(_, name) | ast.keyword(str(name)):
            yield name
        case ast.alias(name) | ast.ImportFrom(str(name)):
            yield from name.split(".")
        case ast.Constant(str(name)) if re.fullmatch(r"\w+(\.\w+)+", name):  # As in mock.patch.
            yield from name.split(".")


def _texts(nodes: Iterable[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            text = node.value.strip()
            if len(text) >= _SHORTEST_TEXT and any(map(str.isalpha, text)):
                yield text


def _stands_in(text: str, written: str) -> bool:
    return text in written and bool(re.search(rf"(?<!\w){re.escape(text)}(?!\w)", written))
