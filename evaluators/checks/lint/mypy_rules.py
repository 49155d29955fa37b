"""mypy as a linter: its settings, what silences it, and which of its errors count."""

import posixpath
import re
from collections.abc import Sequence

from proofmill.evaluators.checks.lint.disable_suppressions import (
    Keep,
    Overlays,
    remove_all_comments,
    remove_changed_comments,
)
from proofmill.evaluators.checks.lint.linter import (
    IssueContext,
    LintIssue,
    Scan,
    ScanRequest,
    has_python_files,
    merge_scans,
)
from proofmill.evaluators.checks.lint.linter_usage import LinterUsage, is_named_in_tasks
from proofmill.evaluators.checks.lint.mypy_config import MypyConfig, find_config
from proofmill.evaluators.checks.lint.run_mypy import MypyCache, MypyScan
from proofmill.evaluators.checks.lint.stated_lint_calls import (
    LintCall,
    OptionSyntax,
    command_showing,
    is_in_targets,
    lint_calls,
)
from proofmill.sandbox import cache
from proofmill.sandbox.env.discovery.model import ProjectStatements
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.tree import Tree, follow_links, top_folder

_REPORTS = "any-exprs cobertura-xml html linecount linecoverage lineprecision txt xml xslt-html"
_DROPPED_WITH_VALUE = (
    "-O --output --cache-dir --python-executable --junit-xml --junit-format --xslt-txt-report "
    + " ".join(f"--{kind}-report" for kind in _REPORTS.split())
)
_KEPT_WITH_VALUE = (
    "--config-file --follow-imports --python-version --platform --always-true --always-false "
    "--untyped-calls-exclude --deprecated-calls-exclude --disable-error-code --enable-error-code "
    "--enable-incomplete-feature --custom-typing-module --custom-typeshed-dir --exclude "
    "-n --num-workers -m --module -p --package -c --command"
)
_DROPPED_FLAGS = (
    "--install-types --non-interactive --pretty --color-output --no-error-summary -v --verbose "
    "--hide-error-codes --no-show-error-codes --show-error-context --skip-cache-mtime-checks --pdb"
)
_SYNTAX = OptionSyntax(
    with_value=f"{_DROPPED_WITH_VALUE} {_KEPT_WITH_VALUE}".split(),
    dropped=f"{_DROPPED_WITH_VALUE} {_DROPPED_FLAGS}".split(),
)

_SUPPRESSION = re.compile(r"#\s*(type:\s*ignore|mypy:)")
_NO_TYPE_CHECK = re.compile(r"(?m)^[ \t]*@(\w+\.)?no_type_check\b.*")
_OTHER_CHECKERS_COMMENT = re.compile(r"#\s*(pyright|ty|pyrefly|pytype)\s*:\s*(ignore|disable)")
_MISSING_MODULE = re.compile(r"""module named ["']([\w.]+)""")
_ASKS_FOR_ANNOTATIONS = {"no-untyped-def", "no-untyped-call", "var-annotated", "type-arg"}
# These contradict a signature. Most other kinds also arise where working code is merely dynamic.
_PLAIN_ERRORS = {"syntax", "settings", "return-value", "call-arg", "arg-type", "operator"}
# On a line that the change left alone, these say that it broke a caller.
_BROKEN_CALLER = {*_PLAIN_ERRORS, "attr-defined", "union-attr"}
_MISSING_FROM_MODULE = re.compile(r"Module .*has no attribute")
_DOTTED_NAME = re.compile(r'Name "\w+\.')
_CACHE_FORMAT = 2


class Mypy:
    """The `mypy` linter."""

    name = "mypy"

    def applies_to(self, tree: Tree) -> bool:
        return has_python_files(tree)

    def calls(
        self, statements: ProjectStatements, args: Sequence[str], tree: Tree
    ) -> tuple[LintCall, ...]:
        return lint_calls(statements.mypy, args, _SYNTAX, tree)

    def options_for_python(self, version: str) -> tuple[str, ...]:
        return ("--python-version", version)

    def runs_project_code(self, tree: Tree, calls: Sequence[LintCall]) -> bool:
        # This plugin imports the project's Django settings and models.
        plugins = [plugin for call in calls for plugin in find_config(tree, call).plugins]
        return any(plugin.startswith("mypy_django_plugin") for plugin in plugins)

    def leaves_python_open(self, tree: Tree, call: LintCall) -> bool:
        """Return whether the project makes this call without saying for which Python."""
        is_pinned = call.python or call.values("--python-version")
        return (
            call.is_stated
            and not is_pinned
            and "python_version" not in find_config(tree, call).values
        )

    def reproduce(self, file: str, calls: Sequence[LintCall]) -> str:
        return command_showing("mypy", file, calls)

    def settings(self, tree: Tree, calls: Sequence[LintCall]) -> dict[str, object]:
        settings: dict[str, object] = {}
        for call in calls:
            config = find_config(tree, call)
            if config.path:
                settings[config.path] = config.values
            # A plugin is code that mypy runs, so it too must be the base's.
            settings.update({path: tree[path] for path in config.plugins if path in tree})
        return settings

    def referenced_files(self, base: Tree, tree: Tree, calls: Sequence[LintCall]) -> set[str]:
        changed = base.differences(tree)
        files: set[str] = set()
        for call in calls:
            config = find_config(base, call)
            files.update(_stubs_among(changed, config, base, tree))
            if "exclude_gitignore" in config.values or "--exclude-gitignore" in call.options:
                files.update(path for path in changed if posixpath.basename(path) == ".gitignore")
        return files

    def scan(self, request: ScanRequest) -> Scan:
        configs = [find_config(request.tree, call) for call in request.calls]
        described = [(str(config.values), config.call.options) for config in configs]
        key = cache.key_of(_CACHE_FORMAT, request.environment, described)
        mypy_cache = MypyCache(request.sandbox, key)
        scan = merge_scans(MypyScan(request, call, mypy_cache).run() for call in request.calls)
        if not scan.failure and not any(config.plugins for config in configs):
            mypy_cache.save()
        return scan

    def without_suppression_comments(self, change: Change, tree: Tree, keep: Keep) -> Overlays:
        return remove_changed_comments(change, tree, _SUPPRESSION, keep)

    def without_any_suppression_comment(self, text: str) -> str:
        return remove_all_comments(text, _SUPPRESSION)

    def without_other_suppressions(self, base: Tree, tree: Tree) -> dict[str, str | None]:
        return undo_typing_escapes(base, tree)

    def excuses(self, issue: LintIssue, context: IssueContext) -> bool:
        if issue.code == "import-untyped":
            return True
        if issue.code in ("import-not-found", "import"):
            return _excuses_missing_module(issue, context)
        if context.usage is LinterUsage.USED:
            return context.is_auxiliary and _excuses_in_auxiliary_file(issue, context)
        if context.is_auxiliary:
            if context.usage is not LinterUsage.UNUSED or _is_old_kind(issue, context):
                return True
            return _excuses_in_auxiliary_file(issue, context)
        if _is_waived_for_other_checker(context) or _is_base_made_at_run_time(issue, context):
            return True
        if context.is_on_untouched_line and issue.code in _BROKEN_CALLER:
            return False
        if _is_old_kind(issue, context):
            return True
        return context.usage is LinterUsage.NOT_IN_CI and not _is_plain_error(issue)


def _is_old_kind(issue: LintIssue, context: IssueContext) -> bool:
    """Return whether the base has such an error. A name missing from a module is its own kind."""
    if _MISSING_FROM_MODULE.match(issue.message):
        return any(_MISSING_FROM_MODULE.match(known.message) for known in context.old_alike)
    return bool(context.old_alike) and issue.code != "syntax"


def _is_base_made_at_run_time(issue: LintIssue, context: IssueContext) -> bool:
    """Return whether mypy misses a base class that is an attribute, as in `class A(db.Model)`."""
    is_dotted = issue.code == "name-defined" and _DOTTED_NAME.match(issue.message)
    return bool(is_dotted) and context.line.startswith("class ")


def _excuses_missing_module(issue: LintIssue, context: IssueContext) -> bool:
    is_unchecked = context.usage is LinterUsage.SETTINGS_ONLY and context.is_auxiliary
    if is_unchecked or context.usage is LinterUsage.NOT_IN_CI:
        return True
    module = _MISSING_MODULE.search(issue.message)
    if module and context.is_left_uninstalled(module[1].partition(".")[0]):
        return True
    return any(known.message == issue.message for known in context.old.issues)


def _is_waived_for_other_checker(context: IssueContext) -> bool:
    """Return whether the line silences a type checker that the project runs in place of mypy."""
    comment = _OTHER_CHECKERS_COMMENT.search(context.line)
    if comment is None or context.usage is LinterUsage.UNUSED:
        return False
    return is_named_in_tasks(comment[1], context.settings.tree)


def _is_plain_error(issue: LintIssue) -> bool:
    """Return whether an error is likely a fault, even in code that was not written for mypy."""
    return issue.code in _PLAIN_ERRORS or _MISSING_FROM_MODULE.match(issue.message) is not None


def _excuses_in_auxiliary_file(issue: LintIssue, context: IssueContext) -> bool:
    """Few projects type-check their tests or examples. The base shows what this one tolerates."""
    call = context.settings.calls[0]
    config = find_config(context.settings.tree, call)
    if call.is_stated or config.names_targets:
        return False
    folder = top_folder(issue.file)
    tolerated = {known.code for known in context.old.issues if top_folder(known.file) == folder}
    if issue.code in _ASKS_FOR_ANNOTATIONS:
        return bool(tolerated & _ASKS_FOR_ANNOTATIONS)
    if issue.code in tolerated and "test" in folder:
        return True
    is_annotated = "->" in context.text
    return not is_annotated and not config.path


def _stubs_among(paths: list[str], config: MypyConfig, base: Tree, tree: Tree) -> list[str]:
    """Return those of the changed paths that tell mypy about code which is elsewhere.

    That is all in a searched folder which holds no source, and a stub with no package around it.
    """
    call = config.call
    typesheds = [*config.entries("custom_typeshed_dir"), *call.values("--custom-typeshed-dir")]
    searched = [*config.search_path, *map(call.from_top, typesheds), call.from_top(".")]
    source = [path for path in base if path.endswith(".py")]
    stubs = []
    for folder in searched:
        *links, folder = follow_links(base, folder)
        stubs += [path for path in paths if path in links]
        inside = [path for path in paths if is_in_targets(path, [folder])]
        if folder != "." and not any(is_in_targets(path, [folder]) for path in source):
            stubs += inside
            continue
        for path in inside:
            if path.endswith(".pyi") and path not in base and _stands_alone(path, folder, tree):
                stubs.append(path)
    return stubs


def _stands_alone(stub: str, root: str, tree: Tree) -> bool:
    """Return whether a stub is for a top-level module of which the folder has no source."""
    name = top_folder(stub.removeprefix(f"{root}/")).removesuffix(".pyi")
    top = posixpath.normpath(posixpath.join(root, name))
    if f"{top}.py" in tree:
        return False
    return not any(path.endswith(".py") and is_in_targets(path, [top]) for path in tree)


def undo_typing_escapes(base: Tree, tree: Tree) -> dict[str, str | None]:
    """Return an overlay without the stubs and `@no_type_check` decorators that `tree` adds."""
    overlay: dict[str, str | None] = {}
    for path in base.differences(tree):
        if path.endswith(".pyi") and path not in base:
            module = path.removesuffix(".pyi")
            if f"{module}.py" in tree or f"{module.removesuffix('/__init__')}.py" in tree:
                overlay[path] = None  # A type checker reads a stub in place of its module.
        elif path.endswith(".py"):
            text, decorators = _NO_TYPE_CHECK.subn("", tree.text(path))
            if decorators > len(_NO_TYPE_CHECK.findall(base.text(path))):
                overlay[path] = text
    return overlay
