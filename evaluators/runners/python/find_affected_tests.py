"""Find the tests that lead to each changed function, without running any.

A test leads to a function if its file imports the function's module, in any number of steps, and
a chain of names goes from one to the other. Names are not resolved, so this finds too many tests.
"""

import ast
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.runners.protocol import TracedChange
from proofmill.evaluators.runners.results import file_of
from proofmill.evaluators.testfiles import is_code, words_in_imports
from proofmill.sandbox.git.tree import Tree, folders_of
from proofmill.tasks.parse_python import parse_python

_LARGEST_PARSED_FILE = 2**20
_LONGEST_NAME = 200
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_TYPE_MODULES = ("typing", "typing_extensions", "collections.abc")
_DEFINED_NAME = re.compile(r"(?m)^[ \t]{0,80}(?:async def|def|class) (\w+)")

# Past these limits, a changed file counts as a whole, and so does a test file.
_MOST_CHARACTERS_PARSED = 20 * 2**20
_MOST_DEFINITIONS_TRACED = 400
_FEW_FILES = 5
_DATA_FILE = re.compile(r"\.(json|ya?ml|toml|ini|csv|tsv|xml|po)$")
_DEPENDENCY_FILE = re.compile(
    r"pyproject\.toml|setup\.(py|cfg)|(uv|poetry|pdm|Pipfile)\.lock|requirements.*\.txt"
)
# Code that the tests of a Python project do not run.
_OTHER_CODE = re.compile(
    r"\.([cm]?[jt]sx?|vue|svelte|astro|css|s[ac]ss|less|ipynb|tf|sh|bash|ps1|bat)$"
    r"|(^|/)(Dockerfile|Containerfile|Makefile)$|^docs?/"
)


@dataclass(frozen=True)
class SourcePart:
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


def _read_definitions(text: str) -> tuple[SourcePart, ...]:
    """Return a module's definitions. One that cannot be parsed is a single definition."""
    module = None
    if len(text) <= _LARGEST_PARSED_FILE:
        module = parse_python(text)
    if module is not None:
        with suppress(ValueError, RecursionError, MemoryError):  # A huge number, or deep nesting.
            imports = _imports(module)
            return tuple(_with_imports(each, imports) for each in _definitions(module.body, ""))
    names = frozenset(_DEFINED_NAME.findall(text))
    return (SourcePart("", names, frozenset(re.findall(r"\w+", text)), range(0), text),)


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


def _with_imports(definition: SourcePart, imports: Mapping[str, str]) -> SourcePart:
    """Note where the names in a definition are imported from, and follow their aliases."""
    origins = sorted(imports[name] for name in definition.uses if name in imports)
    uses = definition.uses.union(origin.rpartition(".")[2] for origin in origins)
    return replace(definition, uses=uses, origins=tuple(origins))


def _definitions(body: Sequence[ast.stmt], owner: str) -> Iterator[SourcePart]:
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
            yield SourcePart(path, names, _used_names(node), _lines(node, node), ast.dump(node))


def _function(node: ast.FunctionDef | ast.AsyncFunctionDef, owner: str) -> SourcePart:
    names = {node.name}
    class_name = owner.removesuffix("::").rpartition("::")[2]
    # Nothing calls these by name: they run wherever their class is used.
    if class_name and node.name.lower().startswith(("__", "setup")):
        names = {class_name}
    if len(node.body) > 1 and _is_string(node.body[0]):
        del node.body[0]
    lines = _lines(node.body[0], node)
    uses = _used_names(node)
    return SourcePart(owner + node.name, frozenset(names), uses, lines, ast.dump(node), True)


def _class(node: ast.ClassDef, owner: str) -> Iterator[SourcePart]:
    kinds = (*_FUNCTIONS, ast.ClassDef)
    members = [each for each in node.body if isinstance(each, kinds)]
    yield from _definitions(members, f"{owner}{node.name}::")
    node.body = [each for each in node.body if not isinstance(each, kinds) and not _is_string(each)]
    lines = _lines(node, (node.body or [node])[-1])
    names = frozenset([node.name])
    yield SourcePart(owner + node.name, names, _used_names(node), lines, ast.dump(node))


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


def trace_changes(evaluation: EvaluationInput, tree: Tree) -> list[TracedChange]:
    """Return each changed definition and file, with the tests in `tree` that lead to it."""
    project = _Project(evaluation, tree)
    changes: list[TracedChange] = []
    for path in evaluation.change.paths:
        if path in evaluation.locked_files:
            continue
        if _DEPENDENCY_FILE.fullmatch(path):
            changes.append(TracedChange(path, tests=project.all_tests))
            continue
        if not path.endswith(".py"):
            changes += _trace_other_file(project, evaluation, path)
            continue
        for definition, is_new in _changed_definitions(evaluation, path):
            # A new definition may be a test under another name, or a class that inherits some.
            if evaluation.test_files.is_test_module(path) and (is_new or _is_test(definition)):
                tests = [_test_id(path, definition)]
                changes.append(TracedChange(path, definition.path, closest=tests))
            elif len(changes) < _MOST_DEFINITIONS_TRACED:
                changes.append(_trace_definition(project, path, definition, is_new))
            else:
                changes.append(TracedChange(path, tests=project.tests_that_import(path)))
                break
    return changes


def _changed_definitions(
    evaluation: EvaluationInput, path: str
) -> Iterator[tuple[SourcePart, bool]]:
    """Yield the definitions that are added, edited or removed, and whether each is added."""
    change = evaluation.change
    if path not in evaluation.tree and path in change.renames.values():
        return
    old = _definitions_in(evaluation.base, change.old_path(path))
    new = _definitions_in(evaluation.tree, path)
    old_versions = {(each.path, each.source) for each in old}
    old_origins = {(each.path, each.origins) for each in old}
    is_source = not evaluation.test_files.is_test_file(path)
    old_paths = {each.path for each in old}
    for definition in new:
        has_other_imports = is_source and (definition.path, definition.origins) not in old_origins
        if has_other_imports or (definition.path, definition.source) not in old_versions:
            yield definition, definition.path not in old_paths
    if is_source:
        new_paths = {each.path for each in new}
        yield from ((each, False) for each in old if each.path not in new_paths)


def _trace_definition(
    project: "_Project", path: str, definition: SourcePart, is_new: bool
) -> TracedChange:
    importers = project.importers_of(path)
    steps = project.tests_by_distance(definition.names, importers)
    if not any(steps) and definition.class_name:
        # A framework may call the method, for whoever uses its class.
        steps = project.tests_by_distance([definition.class_name], importers)
    if any(steps):
        tests = [test for step in steps for test in step]
        return TracedChange(path, definition.path, definition.lines, tests, _closest(steps))
    if is_new or _OTHER_CODE.search(path):
        return TracedChange(path, definition.path, definition.lines)
    # It may be reached in a way that no name shows, such as a URL.
    tests = project.tests_that_import(path)
    closest = project.namesakes_of(path)
    return TracedChange(path, definition.path, definition.lines, tests, closest, is_guess=True)


def _trace_other_file(
    project: "_Project", evaluation: EvaluationInput, path: str
) -> Iterator[TracedChange]:
    """Trace a template, data or compiled code, which Python names by its file if at all."""
    if evaluation.test_files.is_test_file(path) or path.startswith("."):
        return
    if not is_code(path) and not _DATA_FILE.search(path):
        return
    steps = project.tests_by_distance([posixpath.basename(path)], project.modules)
    if any(steps):
        tests = [test for step in steps for test in step]
        yield TracedChange(path, tests=tests, closest=_closest(steps))
    elif is_code(path) and not _OTHER_CODE.search(path):
        yield TracedChange(path, tests=project.all_tests)


def _closest(steps: list[list[str]]) -> list[str]:
    """Return the closest tests, or none for code that much of the suite uses, and none names."""
    calls, tests = next((calls, tests) for calls, tests in enumerate(steps) if tests)
    if calls and len({test.partition("::")[0] for test in tests}) > _FEW_FILES:
        return []
    return tests


def _definitions_in(tree: Tree, path: str) -> tuple[SourcePart, ...]:
    if path not in tree:
        return ()
    return tree.derive(path, _read_definitions)


def _is_test(definition: SourcePart) -> bool:
    """Return True for a test function, or for a test module that could not be parsed."""
    if not definition.lines:
        return True
    return definition.is_function and definition.path.rpartition("::")[2].startswith("test")


def _as_one_test(definitions: Collection[SourcePart]) -> SourcePart:
    """Join the parts of a test module whose tests are inherited, generated or named otherwise."""
    names = frozenset(name for each in definitions for name in each.names)
    uses = frozenset(name for each in definitions for name in each.uses)
    return SourcePart("", names, uses, range(0), "")


def _test_id(file: str, definition: SourcePart) -> str:
    return f"{file}::{definition.path}".removesuffix("::")


class _Project:
    """The imports and the uses of names in the changed tree."""

    def __init__(self, evaluation: EvaluationInput, tree: Tree) -> None:
        self._tree = tree
        self.modules = frozenset(path for path in self._tree if path.endswith(".py"))
        self._test_modules = set(filter(evaluation.test_files.is_test_module, self.modules))
        self._test_files = set(filter(evaluation.test_files.is_test_file, self.modules))
        self._importers: dict[str, set[str]] = {}

    def importers_of(self, path: str) -> set[str]:
        """Return the modules that import this one, in any number of steps, and itself."""
        if path not in self._importers:
            found = {path}
            pending = [path]
            while pending:
                new = self._direct_importers(pending.pop()) - found
                found |= new
                pending += new
            self._importers[path] = found
        return self._importers[path]

    def tests_that_import(self, path: str) -> list[str]:
        """Return the tests whose files import a module, or all tests if none is seen to."""
        importers = self.importers_of(path)
        tests = [test for test in self.all_tests if test.partition("::")[0] in importers]
        return tests or self.all_tests

    def namesakes_of(self, path: str) -> list[str]:
        """Return the tests in the files that are named after a module."""
        name = posixpath.basename(path).removesuffix(".py").lstrip("_")
        files = (f"test_{name}.py", f"{name}_test.py")
        return [test for test in self.all_tests if posixpath.basename(file_of(test)) in files]

    def tests_by_distance(self, names: Iterable[str], files: Collection[str]) -> list[list[str]]:
        """Return the tests in these files that lead to one of the names, by the calls between.

        A fixture or a helper is a part of the tests that use it, so it adds no distance.
        """
        steps = []
        seen: set[str] = set()
        found: set[str] = set()
        following = set(names)
        while following:
            pending = following
            following = set()
            tests = set()
            while pending:
                name = pending.pop()
                if name in seen:
                    continue
                seen.add(name)
                for file, definition in self._users.get(name, ()):
                    if file not in files:
                        continue
                    if file in self._test_modules and _is_test(definition):
                        tests.add(_test_id(file, definition))
                    elif file in self._test_files:
                        pending |= definition.names
                    else:
                        following |= definition.names
            steps.append(sorted(tests - found))
            found |= tests
        return steps

    @cached_property
    def all_tests(self) -> list[str]:
        tests = []
        for file in sorted(self._test_modules):
            if file not in self._definitions:
                tests.append(file)
            tests += [_test_id(file, d) for d in self._definitions.get(file, ()) if _is_test(d)]
        return tests

    def _direct_importers(self, path: str) -> set[str]:
        folder, name = posixpath.split(path.removesuffix(".py"))
        if name == "conftest":
            return {file for file in self._test_modules if folder in ("", *folders_of(file))}
        if name == "__init__":
            name = posixpath.basename(folder)
        return self._files_by_imported_word.get(name, set())

    @cached_property
    def _files_by_imported_word(self) -> dict[str, set[str]]:
        files = defaultdict(set)
        for path in self.modules:
            for word in self._tree.derive(path, words_in_imports):
                files[word].add(path)
        return files

    @cached_property
    def _definitions(self) -> dict[str, tuple[SourcePart, ...]]:
        definitions = {}
        characters = 0
        for path in sorted(self.modules):
            characters += self._tree.derive(path, len)
            if characters > _MOST_CHARACTERS_PARSED:
                break
            definitions[path] = _definitions_in(self._tree, path)
            if path in self._test_modules and not any(map(_is_test, definitions[path])):
                definitions[path] += (_as_one_test(definitions[path]),)
        return definitions

    @cached_property
    def _users(self) -> dict[str, list[tuple[str, SourcePart]]]:
        """The definitions that use each name. A test uses its class, and so that class's set-up."""
        users = defaultdict(list)
        for file, definitions in self._definitions.items():
            for definition in definitions:
                uses = definition.uses
                if file in self._test_modules and definition.class_name:
                    uses = uses | {definition.class_name}
                for name in uses:
                    users[name].append((file, definition))
        return users
