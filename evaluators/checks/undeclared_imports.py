"""The `undeclared imports` check: new source imports only what the project declares.

Tests cannot show that. They may fake a module, and run beside packages that users will not have.
The check is listed in the verdict only if it finds something.
"""

import ast
import posixpath
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from proofmill.evaluators.check_context import CheckContext, CheckResult
from proofmill.evaluators.checks.declared_and_installed_packages import (
    DeclaredPackages,
    Distribution,
    may_provide,
    read_distributions,
    requirement_names,
    with_dependencies,
)
from proofmill.evaluators.checks.python_syntax import name_of
from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import join_truncated
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.verdict import Finding, Note
from proofmill.sandbox.env.environments import Environment
from proofmill.sandbox.git.parse_project_files import read_toml, table
from proofmill.sandbox.git.tree import LINK, Tree, folders_of
from proofmill.tasks.parse_python import parse_python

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

KEY = "undeclared imports"
"""No item or custom tool can have a key with a space."""

# The standard library's modules that only some of the supported versions of Python have.
_OTHER_STANDARD_MODULES = (
    "aifc annotationlib asynchat asyncore audioop binhex cgi cgitb chunk compression crypt "
    "distutils dummy_threading formatter imghdr imp lib2to3 macpath mailcap msilib nis nntplib "
    "ossaudiodev parser pipes profiling smtpd sndhdr spwd sunau symbol telnetlib test uu xdrlib"
)
# A plugin need not declare the program that loads it, and installers long came with Python.
_TAKEN_FOR_GRANTED = "pytest mypy pip setuptools pkg_resources"
_ALWAYS_THERE = {
    *sys.stdlib_module_names,
    *_OTHER_STANDARD_MODULES.split(),
    *_TAKEN_FOR_GRANTED.split(),
}
_TEST_TOOL = re.compile(r"pytest(-.*)?|mypy|ruff|coverage|tox|nox|black|flake8|pylint|pre-commit")
_GENERATED = re.compile(r"_.*|.*_(pb2|pb2_grpc|grpc|rc|ui)|ui_.*")
_BUILD_FILE = re.compile(
    r"setup\.py|Cargo\.toml|CMakeLists\.txt|meson\.build|Makefile|\.gitignore|\w*build\w*\.py"
)
_MODULE_SOURCE = re.compile(r"\.(py|pyx|c|cc|cpp|cxx|cu|rs|go|zig|i|f|f90|proto|so|pyd)(\.in)?$")
_BUILD_TOOLS = ("maturin", "setuptools", "setuptools-rust", "setuptools_scm", "scikit-build")

_AUXILIARY_FOLDER = re.compile(
    r"\..*|_?(docs?(_src)?|examples?|samples?|demos?|tutorials?|notebooks?|scripts?|tools|bench\w*"
    r"|build|ci|dev|misc|contrib|bin)"
)
_TASK_FILE = re.compile(r"(setup|noxfile|toxfile|tasks|fabfile|dodo|duties|\w*build\w*)\.py")
_FOR_ONE_PLATFORM = re.compile(r"(?<![a-z])(win(32|dows)?|darwin|macos|osx|android|ios)(?![a-z])")
_SCRIPT_METADATA = re.compile(r"(?m)^# /// script$")
_MAX_FILE_SIZE = 2**21


@dataclass
class Imports:
    """What one module imports."""

    required: list[tuple[str, range]] = field(default_factory=list)
    """The top-level name and the lines of each absolute import that nothing guards."""
    optional: set[str] = field(default_factory=set)
    """Every part of every name that is imported under a guard, or that is looked for first."""


def _find_imports(text: str) -> Imports:
    """Return a module's imports. Text that cannot be parsed has none."""
    imports = Imports()
    module = parse_python(text) or ast.Module([], [])
    pending: list[tuple[ast.AST, bool]] = [(module, False)]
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


def _imported_names(text: str) -> frozenset[str]:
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
    elif isinstance(node, ast.Call) and name_of(node.func) in _IMPORT_FUNCTIONS:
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
    return is_false or name_of(test) in _TYPE_CHECKING_NAMES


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
    return any(_CATCHES_IMPORT_ERROR.fullmatch(name_of(part)) for part in ast.walk(node))


def _tests_environment(test: ast.expr) -> bool:
    for part in ast.walk(test):
        name = name_of(part)
        if _ENVIRONMENT_NAME.fullmatch(name) or name in _TYPE_CHECKING_NAMES:
            return True
        if isinstance(part, ast.Attribute) and (name_of(part.value), name) == ("os", "name"):
            return True
    return False


def _looks_for_module(call: ast.Call) -> bool:
    name = name_of(call.func)
    return name not in _IMPORT_FUNCTIONS and _LOOKS_FOR_MODULE.search(name) is not None


def _first_text(call: ast.Call) -> str:
    if call.args and isinstance(call.args[0], ast.Constant) and isinstance(call.args[0].value, str):
        return call.args[0].value
    return ""


@dataclass(frozen=True)
class NewImport:
    """An import that the change adds to its source, and that nothing guards."""

    module: str
    """The top-level name."""
    file: str
    line: int


def check_undeclared_imports(context: CheckContext) -> Iterator[CheckResult]:
    """Yield a result if new source imports a package that nothing declares."""

    def installed() -> Mapping[str, Distribution]:
        return read_distributions(context.runtime.lint_sandbox(context.environment))

    findings, notes = find_undeclared_imports(context.input, context.environment, installed)
    if findings:
        yield CheckResult.from_findings(KEY, findings[0].message, findings, notes=notes)
    elif notes:
        yield CheckResult.only_notes(KEY, notes)


def find_undeclared_imports(
    inputs: EvaluationInput,
    environment: Environment,
    read_installed: Callable[[], Mapping[str, Distribution]],
) -> tuple[list[Finding], list[Note]]:
    """Return a finding for each undeclared module, and a note on those that cannot be told."""
    source = _Source(inputs)
    candidates = source.new_third_party_imports()
    if not candidates:
        return [], []
    declared = DeclaredPackages(inputs.tree, inputs.settings, environment)
    installed = read_installed()
    available = _available_packages(declared, environment, installed)
    findings = []
    uncertain = []
    for new in candidates:
        providers = {name for name in installed if new.module in installed[name].modules}
        if providers & available or declared.is_left_uninstalled(new.module):
            continue
        if source.may_come_with(new, declared.uninstalled_for_use, is_installed=bool(providers)):
            uncertain.append(new.module)
        else:
            findings.append(_finding(new, providers))
    notes = []
    if uncertain:
        text = f"Whether a package that is not installed here provides {join_truncated(uncertain)}"
        notes.append(Note(code=Code.IMPORT_UNCONFIRMED, text=text, not_checked=True))
    return findings, notes


def _available_packages(
    declared: DeclaredPackages, environment: Environment, installed: Mapping[str, Distribution]
) -> set[str]:
    """Return the packages that are declared, or that come with one which the project runs with."""
    lines = [*declared.for_use, *declared.for_development, *declared.names]
    tools = {name for name in installed if _TEST_TOOL.fullmatch(name)}
    # An application may have one list for everything, under any name. A package cannot.
    if environment.name and environment.install_plan.local:
        tools |= requirement_names(declared.for_development)
        tools -= requirement_names(declared.for_use)
    lines = [line for line in lines if tools.isdisjoint(requirement_names([line]))]
    return declared.names | with_dependencies(lines, installed)


def _finding(new: NewImport, providers: set[str]) -> Finding:
    observed = "no installed package provides it"
    if providers:
        observed = f"{join_truncated(sorted(providers))} is here only for the tests' tools"
    return Finding(
        check=KEY,
        code=Code.IMPORT_UNDECLARED,
        message=f"{new.file} imports {new.module}, which the project does not declare",
        expected="its package among the project's dependencies, or a guard around the import",
        observed=observed,
        file=new.file,
        line=new.line,
    )


class _Source:
    """The Python files of a change that users run: no tests, documentation, examples or scripts."""

    def __init__(self, inputs: EvaluationInput) -> None:
        self._inputs = inputs
        self._tree = inputs.tree

    def new_third_party_imports(self) -> list[NewImport]:
        """Return the first new import of each module that is neither standard nor the project's."""
        tree = self._tree
        imports = {
            path: tree.derive(path, _find_imports)
            for path in self._inputs.changed_source
            if path in tree and len(tree.read(path) or b"") < _MAX_FILE_SIZE
        }
        optional = {name for found in imports.values() for name in found.optional}
        new: dict[str, NewImport] = {}
        for path, found in imports.items():
            added_lines = set(self._inputs.changed_source[path])
            for module, lines in sorted(found.required, key=lambda entry: entry[1].start):
                if module in _ALWAYS_THERE or module in optional or module in new:
                    continue
                if added_lines.isdisjoint(lines) or self._is_own_module(module, path):
                    continue
                if self._is_checked(path, optional) and not self._base_imports(module):
                    new[module] = NewImport(module, path, lines.start)
        return list(new.values())

    def may_come_with(self, new: NewImport, packages: set[str], *, is_installed: bool) -> bool:
        """Return whether a module may come from one of these packages, which are not installed.

        That is so beside an import of one of them, and while one matches no import by its name.
        """
        neighbours = self._tree.derive(new.file, _imported_names)
        for package in packages:
            if any(may_provide(package, name) for name in neighbours - _ALWAYS_THERE):
                return True
            if not is_installed and not any(may_provide(package, it) for it in self._all_imports):
                return True
        return False

    def _is_checked(self, path: str, optional: set[str]) -> bool:
        """Return whether a file is source that runs wherever the project does."""
        tree = self._tree
        if path in self._inputs.locked_files or not self._is_source(path, tree):
            return False
        if _FOR_ONE_PLATFORM.search(path) or _SCRIPT_METADATA.search(tree.text(path)):
            return False
        module = posixpath.basename(path.removesuffix(".py").removesuffix("/__init__"))
        if module in optional:
            return False
        folders = list(folders_of(path))
        if not folders or any(f"{each}/__init__.py" in tree for each in folders):
            return True
        # A file outside any package is a script, unless something imports it.
        names = {module, *map(posixpath.basename, folders)}
        return "src" in names or not names.isdisjoint(self._all_imports)

    def _is_source(self, path: str, tree: Tree) -> bool:
        if not path.endswith(".py") or self._inputs.test_files.is_test_file(path):
            return False
        for part in (*reversed(list(folders_of(path))), path):
            if f"{posixpath.dirname(part)}/__init__.py" in tree:
                return True  # Within a package, `tools` and `tasks.py` are source like any other.
            name = posixpath.basename(part)
            if _AUXILIARY_FOLDER.fullmatch(name) or _TASK_FILE.fullmatch(name):
                return False
        return True

    def _is_own_module(self, module: str, importer: str) -> bool:
        """Return whether the project has, or builds, a module of this name.

        A fake among the tests does not count, nor does a stub or a data file.
        """
        tree = self._tree
        if f"{module}.py" in tree or _GENERATED.fullmatch(module):
            return True
        is_test_file = self._inputs.test_files.is_test_file
        for path in self._paths_by_name.get(module, ()):
            if path.startswith(f"{module}/") or (path != importer and not is_test_file(path)):
                return True
        return module in self._words_of_the_build

    def _base_imports(self, module: str) -> bool:
        base = self._inputs.base
        return any(
            module in base.derive(path, _imported_names) and self._is_source(path, base)
            for path in base
            if path.endswith(".py")
        )

    @cached_property
    def _paths_by_name(self) -> dict[str, list[str]]:
        """The files that could be, or be part of, a module of each name."""
        paths: dict[str, list[str]] = {}
        for path in self._tree:
            if _MODULE_SOURCE.search(path) or self._tree[path].mode == LINK:
                for part in path.split("/"):
                    paths.setdefault(part.partition(".")[0], []).append(path)
        return paths

    @cached_property
    def _words_of_the_build(self) -> set[str]:
        tree = self._tree
        settings = self._inputs.settings
        texts = [str(settings.build), str(settings.setup)]
        for path in tree:
            name = posixpath.basename(path)
            if name == "pyproject.toml":
                pyproject = read_toml(tree, path)
                texts += [str(table(pyproject, "tool", tool)) for tool in _BUILD_TOOLS]
                texts.append(str(table(pyproject, "tool", "hatch", "build")))
                texts.append(str(table(pyproject, "project").get("name")).replace("-", "_"))
            elif (
                _BUILD_FILE.fullmatch(name) and f"{posixpath.dirname(path)}/__init__.py" not in tree
            ):
                texts.append(tree.text(path))
        return {word for text in texts for word in re.findall(r"\w+", text)}

    @cached_property
    def _all_imports(self) -> set[str]:
        tree = self._tree
        paths = [path for path in tree if path.endswith(".py")]
        return {name for path in paths for name in tree.derive(path, _imported_names)}
