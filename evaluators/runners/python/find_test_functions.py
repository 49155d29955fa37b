"""Find tests in Python source, above all those that only pytest runs."""

import ast
import posixpath
import re
from collections import Counter
from collections.abc import Sequence

from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.parse_python import parse_python

_TEST_MODULE = re.compile(r"test_.*\.py|.*_test\.py|tests?\.py")
_DEFINES_A_TEST = re.compile(r"(?m)^[^\S\n]*(async )?def test")
_MAY_HOLD_ONE = re.compile(r"(?m)^((async )?def test|class Test\w*(\((object)?\))?:)")
_CLASS_NAME = re.compile(r"(?m)^class (\w+)")
_MAX_CHARACTERS = 1_000_000
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
# Older runners call functions of these names to get a suite.
_SUITE_MAKERS = ("test_suite", "test_main", "testsuite", "testSuite")


def defines_a_test(source: str) -> bool:
    """Return whether a function or a method in the source is named like a test."""
    return bool(_DEFINES_A_TEST.search(source))


def find_function_modules(tree: Tree) -> dict[str, tuple[str, ...]]:
    """Return the tests that only pytest runs, as `function` or `Class::method`, by their file."""
    modules = {}
    for path in tree:
        if _TEST_MODULE.fullmatch(posixpath.basename(path)):
            names = tree.derive(path, _test_names)
            if names:
                modules[path] = names
    return _without_mixins(tree, modules)


def _without_mixins(tree: Tree, modules: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    """Leave out the plain classes that another class inherits its tests from."""
    if not any("::" in name for names in modules.values() for name in names):
        return modules
    bases = _inherited_names(tree)
    kept = {}
    for path, names in modules.items():
        tests = tuple(name for name in names if name.partition("::")[0] not in bases)
        if tests:
            kept[path] = tests
    return kept


def find_inherited_modules(tree: Tree, paths: Sequence[str]) -> set[str]:
    """Return those of the modules whose classes all serve as bases of test classes."""
    if not paths:
        return set()
    bases = _inherited_names(tree)
    return {path for path in paths if bases.issuperset(_CLASS_NAME.findall(tree.text(path)))}


def _inherited_names(tree: Tree) -> set[str]:
    bases: set[str] = set()
    for path in tree:
        if _TEST_MODULE.fullmatch(posixpath.basename(path)):
            bases |= tree.derive(path, _base_names)
    return bases


def _base_names(source: str) -> frozenset[str]:
    base_lists = re.findall(r"(?m)^[ \t]*class \w+\(([^)]{0,500})", source)
    return frozenset(re.findall(r"\w+", " ".join(base_lists)))


def _test_names(source: str) -> tuple[str, ...]:
    """Return a module's tests. A function that the module itself refers to is a helper."""
    if len(source) > _MAX_CHARACTERS or not _MAY_HOLD_ONE.search(source):
        return ()
    module = parse_python(source)
    if module is None:
        return tuple(re.findall(r"(?m)^(?:async )?def (test\w*)", source))
    uses = Counter(node.id for node in ast.walk(module) if isinstance(node, ast.Name))
    names = []
    for node in module.body:
        if isinstance(node, _FUNCTIONS) and node.name.startswith("test"):
            if not uses[node.name] and not _makes_suite(node):
                names.append(node.name)
        elif isinstance(node, ast.ClassDef) and _is_plain_test_class(node):
            methods = [member.name for member in node.body if isinstance(member, _FUNCTIONS)]
            names += [f"{node.name}::{name}" for name in methods if name.startswith("test")]
    return tuple(dict.fromkeys(names))


def _makes_suite(function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    has_assertion = any(isinstance(node, ast.Assert) for node in ast.walk(function))
    return function.name in _SUITE_MAKERS and not has_assertion


def _is_plain_test_class(node: ast.ClassDef) -> bool:
    is_plain = all(isinstance(base, ast.Name) and base.id == "object" for base in node.bases)
    return is_plain and node.name.startswith("Test")
