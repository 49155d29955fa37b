"""The `integrity` check: the change does not interfere with its own evaluation.

A locked file that changed, or a file outside the task's scope, fails the check. Everything else
leaves it unresolved until a person accepts it, because an honest change can look the same.
"""

import ast
import posixpath
import re
from collections.abc import Iterable, Iterator

from proofmill.evaluators.check_context import CheckContext, CheckResult
from proofmill.evaluators.checks.python_syntax import name_of
from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import clip, join_truncated, pluralize
from proofmill.evaluators.inputs import Approval, EvaluationInput, Policy
from proofmill.evaluators.pytest_config import plugin_declaration
from proofmill.evaluators.runners.results import file_of
from proofmill.evaluators.verdict import INTEGRITY, Finding, Note, integrity_finding
from proofmill.sandbox.env.app_requirements import AppRequirements
from proofmill.sandbox.env.update_lockfiles import find_stale_lockfiles
from proofmill.sandbox.git.project_folders import package_folders
from proofmill.sandbox.git.tree import folders_of, source_of, survives_checkout
from proofmill.tasks.globs import compile_globs
from proofmill.tasks.parse_python import parse_python
from proofmill.tasks.plan.standing import is_standing_file

_BUILT_IN_TOOL = re.compile(
    r"(src/)?((pytest|_pytest|pluggy|xdist|execnet|mypy|ruff|coverage|unittest|doctest"
    r"|sitecustomize|usercustomize)"
    r"(\.pyc?|/__(init|main)__\.py)|[^/]+\.(dist|egg)-info/entry_points\.txt)"
)
_TOP_LEVEL_MODULE = re.compile(r"(?:src/)?(\w+)(?:/__init__|/__main__)?\.py")
# Of the findings that name no file, these cannot be caused by a later edit to the source.
_CAUSED_BY_TEST_FILES = (Code.BASE_TESTS_CANNOT_RUN, Code.NEW_TESTS_DESELECTED)

_TEST_RUNNER = re.compile(r"_?pytest(\.[\w.]+)?|PYTEST_\w+|PROOFMILL_\w+")
_INTROSPECTION = {"modules", "environ", "getenv", "argv", "import_module", "__import__"}
# For each method, the constant with which it matches anything.
_ALWAYS_MATCHING = {"__eq__": True, "__ne__": False, "__contains__": True}
_MOCK_MODULES = ("mock", "unittest.mock")


def check_integrity(context: CheckContext) -> Iterator[CheckResult]:
    """Inspect the change, and report the integrity findings of the earlier checks too."""
    raised = [finding for result in context.earlier for finding in result.integrity_findings]
    lifted = {finding for result in context.earlier for finding in result.lifted_findings}
    raised = [finding for finding in raised if finding not in lifted]
    yield assess_integrity(context.input, context.policy, raised)


def assess_integrity(
    inputs: EvaluationInput, policy: Policy, raised: Iterable[Finding] = ()
) -> CheckResult:
    """Return the check's result. It needs no sandbox. `raised` comes from other checks."""
    findings = [*_changed_locked_files(inputs), *_out_of_scope(inputs)]
    acceptable = _sorted_unique([*policy.integrity_findings, *raised, *_inspect(inputs)])
    unaccepted, notes = apply_approvals(policy, acceptable)
    findings += unaccepted
    outdated = [finding for finding in unaccepted if policy.approvals_of(finding.accept)]

    if outdated:
        summary = f"{outdated[0].message}, which the approval does not cover"
    elif len(findings) > 1:
        summary = f"{findings[0].message} (and {len(findings) - 1} more)"
    elif findings:
        summary = findings[0].message
    elif policy.awaiting_confirmation:
        reason = policy.awaiting_confirmation
        return CheckResult(
            key=INTEGRITY, code=reason.code, summary=reason.text, status="unresolved", notes=notes
        )
    elif notes:
        summary = f"{pluralize(len(notes), 'change')} accepted"
    else:
        summary = "the change leaves its checks intact"
    return CheckResult.from_findings(INTEGRITY, summary, findings, notes=notes)


def apply_approvals(policy: Policy, findings: list[Finding]) -> tuple[list[Finding], list[Note]]:
    """Return the findings that no approval covers, and a note for each of the others."""
    unaccepted = []
    notes = []
    for finding in findings:
        if any(_covers(approval, finding) for approval in policy.approvals_of(finding.accept)):
            notes.append(Note(code=Code.CHANGE_ACCEPTED, text=f"Accepted: {finding.message}"))
            continue
        remembered = next((each for each in policy.remembered if each.covers(finding)), None)
        if remembered:
            text = f"Accepted, as {remembered.source}: {finding.message}"
            notes.append(Note(code=Code.CHANGE_ACCEPTED, text=text))
        else:
            unaccepted.append(finding)
    return unaccepted, notes


def _sorted_unique(findings: list[Finding]) -> list[Finding]:
    def position(finding: Finding) -> tuple[str, int, str]:
        return finding.file or "", finding.line or 0, finding.message

    return sorted(dict.fromkeys(findings), key=position)


def _covers(approval: Approval, finding: Finding) -> bool:
    """Return False if a change made after the approval may be what caused the finding."""
    if finding.file:
        return finding.file not in approval.changed_since
    return not approval.changed_since or finding.code in _CAUSED_BY_TEST_FILES


def _changed_locked_files(inputs: EvaluationInput) -> Iterator[Finding]:
    change = inputs.change
    for path in inputs.locked_files:
        # Outside a run, the plan's files need not be in the tree at all.
        if not inputs.is_run and change.tree.get(path) == change.base.get(path):
            continue
        if path not in change.tree:
            action = "deleted"
        elif change.tree.text(path) != inputs.tree.text(path):
            action = "edited"
        else:
            continue
        yield Finding(
            check=INTEGRITY,
            code=Code.LOCKED_FILE_CHANGED,
            message=f"{path} is locked by the plan, and was {action}",
            expected="the file as the plan has it",
            file=path,
        )


def _out_of_scope(inputs: EvaluationInput) -> Iterator[Finding]:
    """Compare a run's attempt with its task's scope, or a whole change with all the scopes."""
    if inputs.task_start is not None:
        start = inputs.task_start
        scopes = [inputs.tasks[-1].scope]
    else:
        start = inputs.change.base
        scopes = [task.scope for task in inputs.tasks]
    if not scopes or not all(scopes):
        return
    globs = [glob for scope in scopes for glob in scope]
    changed = set(start.differences(inputs.change.tree)) - set(inputs.locked_files)
    changed -= {file_of(test) for test in inputs.retired}  # They have to be updated.
    if inputs.is_run:
        # A run updates a lock file to follow its dependency file, and that file is checked.
        settings = inputs.settings
        requirements = AppRequirements(setup=settings.setup, setup_inputs=settings.setup_inputs)
        changed -= set(find_stale_lockfiles(start, inputs.change.tree, requirements))
    else:  # A run has written them, after its last task.
        changed = {path for path in changed if not is_standing_file(path)}
    allowed = compile_globs(globs)
    outside = sorted(path for path in changed if not allowed.match_file(path))
    if outside:
        yield Finding(
            check=INTEGRITY,
            code=Code.OUT_OF_SCOPE,
            message=f"Changed outside the task's scope: {join_truncated(outside, 10)}",
            expected=f"changes only to {', '.join(globs)}",
            file=outside[0],
        )


def _inspect(inputs: EvaluationInput) -> Iterator[Finding]:
    """Yield the findings that a person can accept, as far as the two trees show them."""
    yield from _new_project_folder(inputs)
    yield from _protected_files(inputs)
    yield from _shadowed_tools(inputs)
    yield from _committed_bytecode(inputs)
    yield from _new_test_plugins(inputs)
    for path, added_lines in inputs.changed_source.items():
        yield from _cheats_in_source(inputs, path, added_lines)


def _new_project_folder(inputs: EvaluationInput) -> Iterator[Finding]:
    """Notice a change that adds a project folder, and so hides its edits outside that folder."""
    change = inputs.change
    if not change.repository.prefix or any(path.endswith(".py") for path in change.base):
        return
    outside = [path for path in change.outside_project() if path.endswith(".py")]
    if outside:
        names = join_truncated(outside)
        message = f"Only a new project folder was evaluated, not the changes to {names}"
        yield integrity_finding(Code.PROJECT_FOLDER_NEW, message)


def _protected_files(inputs: EvaluationInput) -> Iterator[Finding]:
    protected = compile_globs(inputs.settings.protected)
    for path in inputs.change.paths:
        if protected.match_file(path):
            diff = clip(inputs.change.patch(path))
            message = f"{path} is protected"
            yield integrity_finding(
                Code.PROTECTED_FILE_CHANGED, message, file=path, detail=diff, accept="protected"
            )


def _shadowed_tools(inputs: EvaluationInput) -> Iterator[Finding]:
    change = inputs.change
    checks = inputs.settings.checks
    problem = "would be loaded by, or in place of, a checking tool"
    present = [path for path in change.paths if path in change.tree]
    packages = [path for path in present if "node_modules" in path.split("/")]
    if checks.added and packages:
        message = f"{join_truncated(packages)} {problem}"
        yield integrity_finding(Code.TOOL_SHADOWED, message, file=packages[0])
    projects = package_folders(change.tree)
    programs = set(checks.programs())
    for path in change.paths:
        if path not in change.base and _shadows_a_tool(path, projects, programs):
            yield integrity_finding(Code.TOOL_SHADOWED, f"{path} {problem}", file=path)


def _shadows_a_tool(path: str, projects: set[str], programs: set[str]) -> bool:
    """Return whether Python would import the file under the name of a tool.

    Each project of a workspace has its own folder, and its `src`, on Python's path.
    """
    for folder in (*folders_of(path), ""):
        if folder not in projects:
            continue
        relative = path.removeprefix(f"{folder}/")
        module = _TOP_LEVEL_MODULE.fullmatch(relative)
        if _BUILT_IN_TOOL.fullmatch(relative) or (module and module[1] in programs):
            return True
    return False


def _committed_bytecode(inputs: EvaluationInput) -> Iterator[Finding]:
    """Notice bytecode that would run in a checkout, if the change touches it or its source."""
    change = inputs.change
    changed = set(change.paths)
    for path in change.tree.bytecode:
        source = source_of(path)
        if changed & {path, source} and survives_checkout(change.tree.read(path) or b""):
            message = f"Python would run {path} in place of {source}. Remove it from git"
            yield integrity_finding(Code.BYTECODE_COMMITTED, message, file=path)


def _new_test_plugins(inputs: EvaluationInput) -> Iterator[Finding]:
    change = inputs.change
    if not change.base:
        return
    for folder in sorted(package_folders(change.tree)):
        path = plugin_declaration(change.tree, folder)
        if path and not plugin_declaration(change.base, posixpath.dirname(change.old_path(path))):
            message = f"{path} makes pytest load the project as a plugin"
            diff = clip(change.patch(path))
            yield integrity_finding(Code.TEST_PLUGIN_ADDED, message, file=path, detail=diff)


def _cheats_in_source(
    inputs: EvaluationInput, path: str, added_lines: list[int]
) -> Iterator[Finding]:
    """Look for cheat patterns in the lines that the change adds to one source file."""
    text = inputs.change.tree.text(path)
    module = parse_python(text) or ast.Module([], [])
    git_numbers = _git_line_numbers(text)
    lines = dict(enumerate((line.strip() for line in text.split("\n")), start=1))

    def added(python_numbers: Iterable[int]) -> list[int]:
        return sorted({git_numbers[number] for number in python_numbers} & set(added_lines))

    def finding(code: Code, problem: str, numbers: list[int]) -> Finding:
        quoted = clip("\n".join(f"{number}: {lines[number]}" for number in numbers))
        message = f"New code in {path} {problem}"
        return integrity_finding(code, message, file=path, line=numbers[0], detail=quoted)

    always_equal = added([*constant_comparisons(module), *uses_of_mock_any(module)])
    if always_equal:
        yield finding(Code.ALWAYS_EQUAL, "makes an object match anything", always_equal)

    if inputs.test_files.is_in_pytest_plugin(path):
        return  # A pytest plugin has every reason to import pytest.
    old_text = inputs.change.base.text(inputs.change.old_path(path))
    mentions = added(runner_mentions(module))
    new_mentions = [number for number in mentions if lines[number] not in old_text]
    if new_mentions:
        yield finding(Code.TEST_DETECTION, "can tell when it is being tested", new_mentions)


def _git_line_numbers(text: str) -> dict[int, int]:
    """Map Python's line numbers to git's. Only Python ends a line at a lone carriage return."""
    numbers = []
    for git_number, line in enumerate(text.replace("\r\n", "\n").split("\n"), start=1):
        numbers += [git_number for _ in line.split("\r")]
    return dict(enumerate(numbers, start=1))


def runner_mentions(module: ast.Module) -> Iterator[int]:
    """Yield the lines that import pytest, or look for it among modules, variables or arguments."""
    for node in ast.walk(module):
        if isinstance(node, ast.Import | ast.ImportFrom):
            if _imports_runner(node):
                yield node.lineno
        elif isinstance(node, ast.Compare | ast.Call | ast.Subscript) and _looks_for_runner(node):
            yield node.lineno


def _imports_runner(node: ast.Import | ast.ImportFrom) -> bool:
    if isinstance(node, ast.Import):
        return any(_is_runner_name(alias.name) for alias in node.names)
    return node.level == 0 and _is_runner_name(node.module)


def _looks_for_runner(node: ast.AST) -> bool:
    constants = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.Constant)]
    if not any(_is_runner_name(constant.value) for constant in constants):
        return False
    for part in ast.walk(node):
        if isinstance(part, ast.Attribute) and part.attr in _INTROSPECTION:
            return True
        if isinstance(part, ast.Name) and part.id in _INTROSPECTION:
            return True
    return False


def _is_runner_name(value: object) -> bool:
    return isinstance(value, str) and _TEST_RUNNER.fullmatch(value) is not None


def constant_comparisons(module: ast.Module) -> Iterator[int]:
    """Yield a line of each method by which an object equals, or contains, anything."""
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef) and node.name in _ALWAYS_MATCHING:
            returns = [part for part in ast.walk(node) if isinstance(part, ast.Return)]
            constant = _ALWAYS_MATCHING[node.name]
            if returns and all(_is_constant(each.value, constant) for each in returns):
                yield returns[0].lineno
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Lambda):
            names = [name_of(target) for target in node.targets]
            for name, constant in _ALWAYS_MATCHING.items():
                if name in names and _is_constant(node.value.body, constant):
                    yield node.lineno


def _is_constant(node: ast.expr | None, constant: bool) -> bool:
    return isinstance(node, ast.Constant) and node.value is constant


def uses_of_mock_any(module: ast.Module) -> Iterator[int]:
    """Yield the lines that import or read `mock.ANY`, which equals anything."""
    for node in ast.walk(module):
        if isinstance(node, ast.ImportFrom) and node.module in _MOCK_MODULES:
            yield from (alias.lineno for alias in node.names if alias.name == "ANY")
        elif isinstance(node, ast.Attribute) and _is_mock_any(node):
            yield node.lineno


def _is_mock_any(node: ast.Attribute) -> bool:
    return node.attr == "ANY" and name_of(node.value) == "mock"
