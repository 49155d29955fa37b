"""Reads which tests a change brings, and which old ones it may have weakened."""

import ast
import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, partial

from proofmill.evaluators.checks.python_syntax import (
    FunctionNode,
    is_inert,
    last_name,
    lines_of,
    shape,
    words_in,
)
from proofmill.evaluators.checks.strength.assertions import checks_a_value
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.parse_python import parse_python

_MAX_FILES = 200
# These act on the tests around them, which need not name them.
_IMPLICIT = re.compile(r"(?i)(async)?(set_?up|tear_?down)\w*|pytest\w+|__test__|collect_ignore\w*")


@dataclass(frozen=True)
class Definition:
    """A function, a class's header or any other statement, at the top of a file or of a class."""

    file: str
    scope: str
    """The selector of its file or class."""
    name: str
    """What it defines, or "" for a statement that defines nothing."""
    node: ast.stmt

    @property
    def selector(self) -> str:
        return f"{self.scope}::{self.name}"

    @property
    def is_test(self) -> bool:
        if not isinstance(self.node, FunctionNode) or not self.name.startswith("test"):
            return False
        return "fixture" not in map(last_name, self.node.decorator_list)

    @property
    def is_implicit(self) -> bool:
        """True if it may sway every test in its scope."""
        if isinstance(self.node, ast.ClassDef):
            return False
        decorators = getattr(self.node, "decorator_list", [])
        is_autouse = any("autouse" in ast.dump(each) for each in decorators)
        return not self.name or is_autouse or _IMPLICIT.fullmatch(self.name) is not None

    @cached_property
    def shape(self) -> Hashable:
        if isinstance(self.node, ast.ClassDef):
            return tuple(map(shape, [*self.node.bases, *self.node.decorator_list]))
        if isinstance(self.node, ast.Import | ast.ImportFrom):
            return getattr(self.node, "module", None)
        return shape(self.node)

    @cached_property
    def words(self) -> frozenset[str]:
        if isinstance(self.node, ast.ClassDef):
            return frozenset(map(last_name, self.node.bases))
        return words_in(self.node)


def definitions_in(tree: Tree, path: str) -> list[Definition]:
    module = parse_python(tree.text(path))
    if module is None:
        return []
    return list(_definitions(path, path, module.body))


def _definitions(file: str, scope: str, body: list[ast.stmt]) -> Iterator[Definition]:
    for node in body:
        match node:
            case ast.ClassDef(name=name):
                yield Definition(file, scope, name, node)
                yield from _definitions(file, f"{scope}::{name}", node.body)
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                yield Definition(file, scope, name, node)
            case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
                for alias in aliases:
                    yield Definition(file, scope, alias.asname or alias.name, node)
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                yield Definition(file, scope, name, node)
            case ast.If(test=ast.Compare(left=ast.Name(id="__name__"))):
                continue
            case _ if not is_inert(node):
                yield Definition(file, scope, "", node)


@dataclass(frozen=True)
class BroughtTest:
    """A test function that the change adds or edits."""

    selector: str
    file: str
    line: int
    is_new: bool
    has_grown: bool
    """False for an old test that gains neither a statement nor a case before its last check."""
    names: frozenset[str]
    """The words in the lines that the change adds to it, unless it only rewrites statements."""
    names_in_file: frozenset[str]
    """The words in the imports of its file."""
    owners: Mapping[str, set[str]]
    """For each name that it uses only as an attribute, the names that stand before the dot."""
    makes_a_call: bool
    checks_a_value: bool
    """False if it asserts nothing, or only what holds for nearly any result."""


@dataclass
class ChangedTests:
    """What a change does to the Python tests. Tests are given as selectors."""

    brought: list[BroughtTest] = field(default_factory=list)
    affected: list[str] = field(default_factory=list)
    """The brought tests, and those whose helpers or data in the same file changed."""
    has_other_edits: bool = False
    """True if fixtures, data or doctests changed, so that any test may hold new cases."""
    altered: list[str] = field(default_factory=list)
    """The base's tests that were removed, or may now check less."""
    altered_names: set[str] = field(default_factory=set)
    """The words in those tests."""


def find_changed_tests(inputs: EvaluationInput) -> ChangedTests:
    """Compare the two versions of each changed test file. A plan's own files are left out."""
    changed = [path for path in inputs.test_files.changed if path not in inputs.locked_files]
    paths = [path for path in changed if path.endswith(".py")][:_MAX_FILES]
    found = ChangedTests(has_other_edits=len(paths) < len(changed) or _edits_doctests(inputs))
    try:
        old = [each for path in paths for each in definitions_in(inputs.base, path)]
        new = [each for path in paths for each in definitions_in(inputs.tree, path)]
        _find_brought(found, inputs, old, new)
        _find_altered(found, inputs, old, new)
    except RecursionError:
        return ChangedTests()
    return found


def _edits_doctests(inputs: EvaluationInput) -> bool:
    for path, added in inputs.changed_source.items():
        lines = dict(enumerate(inputs.tree.text(path).split("\n"), start=1))
        if any(lines.get(number, "").lstrip().startswith(">>>") for number in added):
            return True
    return False


def _find_brought(
    found: ChangedTests, inputs: EvaluationInput, old: list[Definition], new: list[Definition]
) -> None:
    old_tests = {each.shape for each in old if each.is_test}
    old_helpers = {(each.name, each.shape) for each in old}
    earlier = {each.selector: each for each in old}
    helpers = [each for each in new if not each.is_test]
    edited = [each for each in helpers if (each.name, each.shape) not in old_helpers]
    checking = cache(partial(checking_helpers, inputs))
    for test in new:
        if test.is_test and test.shape not in old_tests:
            before = earlier.get(test.selector)
            has_grown = not before or _size(test.node, checking) > _size(before.node, checking)
            found.brought.append(_describe(test, before, helpers, inputs, has_grown=has_grown))
    found.affected = [test.selector for test in found.brought]
    found.affected += _tests_that_use(edited, new)


def _describe(
    test: Definition,
    earlier: Definition | None,
    helpers: list[Definition],
    inputs: EvaluationInput,
    *,
    has_grown: bool,
) -> BroughtTest:
    names = test.words | {test.name.removeprefix("test").lstrip("_")}
    if earlier and _count_statements(test.node) <= _count_statements(earlier.node):
        names = frozenset()  # It only follows the code, as when a signature changes.
    elif earlier:
        lines = inputs.tree.text(test.file).split("\n")
        added = inputs.change.added_lines(test.file).intersection(lines_of(test.node))
        names &= set(re.findall(r"\w+", " ".join(lines[number - 1] for number in added)))
    imports = [each for each in helpers if isinstance(each.node, ast.Import | ast.ImportFrom)]
    used = [each.node for each in _used_by(test, helpers) if isinstance(each.node, FunctionNode)]
    return BroughtTest(
        selector=test.selector,
        file=test.file,
        line=test.node.lineno,
        is_new=earlier is None,
        has_grown=has_grown,
        names=names,
        names_in_file=frozenset().union(*(it.words for it in imports if it.file == test.file)),
        owners=_owners_of_attributes(test.node),
        makes_a_call=any(isinstance(each, ast.Call) for each in ast.walk(test.node)),
        checks_a_value=any(map(checks_a_value, [test.node, *used])),
    )


def _owners_of_attributes(test: ast.stmt) -> dict[str, set[str]]:
    bare = {each.id for each in ast.walk(test) if isinstance(each, ast.Name)}
    owners: dict[str, set[str]] = {}
    for each in ast.walk(test):
        if isinstance(each, ast.Attribute) and each.attr not in bare:
            owners.setdefault(each.attr, set()).add(last_name(each.value))
    return owners


def _size(test: ast.stmt, checking: Callable[[], set[str]]) -> int:
    """Count a test's nodes, less those after its last check, whose results nothing looks at."""
    size = _count_nodes(test)
    for statement in reversed(getattr(test, "body", [])):
        if checks_a_value(statement) or checking() & words_in(statement):
            return size
        size -= _count_nodes(statement)
    return _count_nodes(test)


def _count_nodes(node: ast.stmt) -> int:
    return sum(1 for _ in ast.walk(node))


def _count_statements(node: ast.stmt) -> int:
    return sum(isinstance(each, ast.stmt) for each in ast.walk(node))


def _used_by(test: Definition, helpers: list[Definition]) -> list[Definition]:
    """Return the helpers that a test names, directly or through other helpers."""
    words = set(test.words)
    used: list[Definition] = []
    while True:
        more = [each for each in helpers if each.name in words]
        if len(more) == len(used):
            return used
        used = more
        words.update(*(each.words for each in used))


def _tests_that_use(edited: list[Definition], definitions: list[Definition]) -> list[str]:
    """Return the selectors of the tests among `definitions` that the edited ones may sway."""
    selectors = [each.scope for each in edited if each.is_implicit]
    selectors += [each.selector for each in edited if isinstance(each.node, ast.ClassDef)]
    names = {each.name for each in edited}
    # The names that one statement imports do not depend on each other.
    definitions = [it for it in definitions if not isinstance(it.node, ast.Import | ast.ImportFrom)]
    while True:
        users = [each for each in definitions if not names.isdisjoint(each.words)]
        more = {each.name for each in users if not each.is_test} - names
        if not more:
            return selectors + [each.selector for each in users if each.is_test]
        names |= more


def _find_altered(
    found: ChangedTests, inputs: EvaluationInput, old: list[Definition], new: list[Definition]
) -> None:
    kept_tests = {each.shape for each in new if each.is_test}
    kept = {(each.name, each.shape) for each in new}
    known = {(each.name, each.shape) for each in old}
    successors = {each.selector: each.node for each in new}
    edited = [each for each in new if each.is_implicit and (each.name, each.shape) not in known]
    for each in old:
        if (each.is_test and each.shape in kept_tests) or (each.name, each.shape) in kept:
            continue
        if each.selector in successors and only_grows(each.node, successors[each.selector]):
            continue
        if each.is_test:
            found.altered.append(each.selector)
        else:
            edited.append(each)

    shared = [each for each in edited if not inputs.test_files.is_test_module(each.file)]
    if shared:
        found.has_other_edits = True
        modules = filter(inputs.test_files.is_test_module, inputs.base)
        unchanged = sorted(set(modules) - set(inputs.test_files.changed))[:_MAX_FILES]
        old = old + [each for path in unchanged for each in definitions_in(inputs.base, path)]
        # A conftest.py acts on the folder that holds it.
        folders = {each.file.rpartition("/")[0] for each in shared if each.is_implicit}
        found.altered += [it.file for it in old if it.file.startswith(tuple(folders))]
    found.altered = list(dict.fromkeys(found.altered + _tests_that_use(edited, old)))
    selectors = set(found.altered)
    for each in old:
        if each.is_test and selectors & {each.selector, each.scope, each.file}:
            found.altered_names |= each.words


def only_grows(old: object, new: object) -> bool:
    """Return whether code only gains statements at the end of its body, or cases in its lists."""
    if isinstance(old, FunctionNode) and isinstance(new, FunctionNode):
        before = [shape(each) for each in old.body if not is_inert(each)]
        after = [shape(each) for each in new.body if not is_inert(each)]
        if after[: len(before)] != before or shape(old.args) != shape(new.args):
            return False
        return only_grows(old.decorator_list, new.decorator_list)
    if isinstance(old, ast.List | ast.Tuple) and isinstance(new, ast.List | ast.Tuple):
        return set(map(shape, old.elts)) <= set(map(shape, new.elts))
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(only_grows, old, new))
    if isinstance(old, ast.AST) and isinstance(new, ast.AST) and type(old) is type(new):
        return all(only_grows(value, getattr(new, name)) for name, value in ast.iter_fields(old))
    return old == new


def checking_helpers(inputs: EvaluationInput) -> set[str]:
    """Return the names of the functions that check a value, in all files of the tests."""
    paths = [path for path in inputs.tree if path.endswith(".py")]
    paths = sorted(
        filter(inputs.test_files.is_test_file, paths), key=inputs.test_files.is_test_module
    )
    return {
        each.name
        for path in paths[:_MAX_FILES]
        for each in definitions_in(inputs.tree, path)
        if isinstance(each.node, FunctionNode) and not each.is_test and checks_a_value(each.node)
    }
