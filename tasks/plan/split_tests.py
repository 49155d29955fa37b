"""Compares two versions of a Python test file, test by test."""

import ast
from dataclasses import dataclass, field

from proofmill.tasks.parse_python import parse_python


@dataclass(frozen=True)
class SplitFile:
    """The statements of a test file, without its comments and layout."""

    tests: dict[str, str] = field(default_factory=dict)
    """Each test function, by the part of its id that follows the path."""
    shared: list[str] = field(default_factory=list)
    """All else, such as fixtures and constants. A file that does not parse is one such part."""


def split_tests(text: str) -> SplitFile:
    """Return a file's tests, apart from what they share."""
    module = parse_python(text)
    if module is None:
        return SplitFile(shared=[text])
    split = SplitFile()
    try:
        _collect(module.body, "", split)
    except (ValueError, RecursionError):  # `ast.dump` refuses a huge number, and deep nesting.
        return SplitFile(shared=[text])
    return split


def is_test_altered(test_id: str, old_text: str, new_text: str) -> bool:
    """Return whether a test that the id selects, or anything that it may use, is altered or gone.

    New imports, helpers and tests alter nothing.
    """
    old = split_tests(old_text)
    new = split_tests(new_text)
    if not set(old.shared) <= set(new.shared):
        return True
    selector = test_id.partition("::")[2].partition("[")[0]
    selected = [name for name in old.tests if f"{name}::".startswith(f"{selector}::")]
    return any(new.tests.get(name) != old.tests[name] for name in selected or old.tests)


def _collect(body: list[ast.stmt], scope: str, split: SplitFile) -> None:
    for node in body:
        is_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        name = getattr(node, "name", "")
        if is_function and name.startswith("test"):
            split.tests[scope + name] = ast.dump(node)
        elif isinstance(node, ast.ClassDef):
            header = [*node.decorator_list, *node.bases]
            split.shared.append(scope + name + "".join(map(ast.dump, header)))
            _collect(node.body, f"{scope}{name}::", split)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            module = getattr(node, "module", "")
            split.shared.extend(f"{module} {ast.dump(alias)}" for alias in node.names)
        else:
            split.shared.append(scope + ast.dump(node))
