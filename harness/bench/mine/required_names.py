"""Finds the new names and strings that a commit's tests require, which no agent could guess."""

import ast
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from proofmill.sandbox.git.change import Change
from proofmill.tasks.parse_python import parse_python

_MIN_STRING_LENGTH = 4
# Python's and mock's own errors for a name that does not exist.
_MISSING_NAME_ERROR = re.compile(
    r"(?:cannot import name|has no attribute|unexpected keyword argument|No module named"
    r"|does not have the attribute) '(?:[\w.]+\.)?(\w+)'"
)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass(frozen=True)
class RequiredNames:
    """What a commit adds to the source and also uses in its tests."""

    shared_names: set[str]
    """Names that the added source defines and the added tests use."""
    new_names: set[str]
    """Those of the shared names that appear nowhere in the code before the commit."""
    new_strings: set[str]
    """New string literals, such as error messages, that are in both the source and the tests."""

    def missing_from(self, spec: str, failures: Iterable[str] = ()) -> list[str]:
        """Return the required names, and then the quoted strings, that the spec does not mention.

        `failures` are the tests' messages before the commit. They reveal a word that the code
        already contained, but that the commit uses as a new name.
        """
        names = set(self.new_names)
        for message in failures:
            names |= self.shared_names.intersection(_MISSING_NAME_ERROR.findall(message))
        names -= _words_in_spec(spec)
        names = {name for name in names if not re.fullmatch(r"__\w+__", name)}
        strings = [text for text in self.new_strings - names if text.lower() not in spec.lower()]
        return sorted(names) + sorted(map(repr, strings))


def find_required_names(
    change: Change, source_paths: Collection[str], test_paths: Collection[str]
) -> RequiredNames:
    """Compare the code that a change adds to its source with the code that it adds to its tests."""
    source_nodes = list(_added_nodes(change, source_paths))
    test_nodes = list(_added_nodes(change, test_paths))
    old_paths = [path for path in change.base if path.endswith((".py", ".pyi"))]
    old_code = "\n".join(change.base.text(path) for path in old_paths)

    defined = _module_names(path for path in source_paths if path not in change.base)
    for node in source_nodes:
        defined.update(_names_defined_by(node))
    used: set[str] = set()
    for node in test_nodes:
        used.update(_names_used_by(node))
    shared = defined & used

    defined_by_tests = {node.name for node in test_nodes if isinstance(node, _DEFINITIONS)}
    already_known = set(re.findall(r"\w+", old_code)) | _module_names(change.base)
    strings = _shared_strings(_string_literals(source_nodes), _string_literals(test_nodes))
    return RequiredNames(
        shared_names=shared,
        new_names=shared - already_known - defined_by_tests,
        new_strings={text for text in strings if text not in old_code},
    )


def syntax_nodes(code: str) -> list[ast.AST]:
    """Return all the nodes of a Python file, or none if it cannot be parsed."""
    module = parse_python(code)
    if module is None:
        return []
    return list(ast.walk(module))


def _words_in_spec(spec: str) -> set[str]:
    """Return the names that a reader can take from the spec.

    `--dry-run` gives dry_run, and a capitalized word gives its lower-case form. Any other
    difference in case cannot be guessed.
    """
    words = set(re.findall(r"\w+", spec))
    words |= set(re.findall(r"\w+", re.sub(r"\b-\b", "_", spec)))
    return words | {word.lower() for word in words if word.istitle()}


def _added_nodes(change: Change, paths: Collection[str]) -> Iterator[ast.AST]:
    """Yield the syntax nodes that start on an added line, apart from docstrings."""
    for path in paths:
        if not path.endswith(".py") or path not in change.tree:
            continue
        added_lines = change.added_lines(path)
        nodes = syntax_nodes(change.tree.text(path))
        bare_expressions = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            is_docstring = isinstance(node, ast.Constant) and id(node) in bare_expressions
            if getattr(node, "lineno", None) in added_lines and not is_docstring:
                yield node


def _module_names(paths: Iterable[str]) -> set[str]:
    """Return the names of the packages and modules in these paths."""
    names = set()
    for path in paths:
        names.update(path.removesuffix(".py").split("/"))
    return names


def _names_defined_by(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            yield name
        case ast.Name(name, ast.Store()) | ast.Attribute(_, name, ast.Store()) | ast.arg(name):
            yield name
        case ast.alias(name, alias):
            yield alias or name


def _names_used_by(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Attribute(_, name) | ast.keyword(str(name)):
            yield name
        case ast.alias(name) | ast.ImportFrom(str(name)):
            yield from name.split(".")
        case ast.Constant(str(name)) if re.fullmatch(r"\w+(\.\w+)+", name):  # As in mock.patch.
            yield from name.split(".")


def _string_literals(nodes: Iterable[ast.AST]) -> list[str]:
    strings = []
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            text = node.value.strip()
            if len(text) >= _MIN_STRING_LENGTH and any(char.isalpha() for char in text):
                strings.append(text)
    return strings


def _shared_strings(in_source: list[str], in_tests: list[str]) -> set[str]:
    """Return the strings of each side that appear within a string of the other.

    A test may match a part of a message, or all of a message that the source builds from parts.
    """
    all_source = "\0".join(in_source)
    all_tests = "\0".join(in_tests)
    shared = {text for text in in_tests if _contains_phrase(all_source, text)}
    shared |= {text for text in in_source if " " in text and _contains_phrase(all_tests, text)}
    return shared


def _contains_phrase(text: str, phrase: str) -> bool:
    """Return True if the phrase is in the text, and not as part of a longer word."""
    if phrase not in text:
        return False
    return re.search(rf"(?<!\w){re.escape(phrase)}(?!\w)", text) is not None
