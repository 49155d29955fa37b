"""Runs ruff as the project does or, where it does not, for real errors alone."""

import json
import posixpath
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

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
    ScanFailure,
    ScanRequest,
    has_python_files,
    merge_scans,
)
from proofmill.evaluators.checks.lint.linter_usage import LinterUsage
from proofmill.evaluators.checks.lint.stated_lint_calls import (
    LintCall,
    OptionSyntax,
    command_showing,
    lint_calls,
    paths_to_check,
    run_call,
)
from proofmill.evaluators.formatting import clip
from proofmill.sandbox.env.discovery.model import ProjectStatements
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.parse_project_files import read_toml, table
from proofmill.sandbox.git.tree import Tree, follow_links

_PYTHON_SUFFIXES = (".py", ".pyi", ".ipynb")
_SETTINGS_FILES = ("ruff.toml", ".ruff.toml", "pyproject.toml")
_IGNORE_FILES = (".gitignore", ".ignore")
_SUPPRESSION = re.compile(r"#\s*(noqa|(ruff|flake8|isort)\s*:)", re.IGNORECASE)
_FIXED_ARGS = ("--no-fix", "--no-fix-only", "--no-cache", "--exit-zero")
# A package's __init__.py imports names in order to export them.
_DEFAULT_RULES = ("--select=E9,F", "--per-file-ignores=__init__.py:F401,__init__.py:F403")

_DROPPED_WITH_VALUE = "--output-format --format -o --output-file --cache-dir --color"
_KEPT_WITH_VALUE = (
    "--config --target-version --extension --select --ignore --extend-select --extend-ignore "
    "--per-file-ignores --extend-per-file-ignores --fixable --unfixable --extend-fixable "
    "--exclude --extend-exclude --line-length --dummy-variable-rgx"
)
_DROPPED_FLAGS = (
    "--fix --fix-only --diff --show-fixes --add-noqa --add-ignore --exit-non-zero-on-fix -e -n "
    "-w --watch --statistics --show-files --show-settings --show-source -s --silent -v --verbose"
)
_SYNTAX = OptionSyntax(
    with_value=f"{_DROPPED_WITH_VALUE} {_KEPT_WITH_VALUE}".split(),
    dropped=[*f"{_DROPPED_WITH_VALUE} {_DROPPED_FLAGS}".split(), *_FIXED_ARGS],
)

_UNREADABLE = ("invalid-syntax", "E999", "E902")
_NEEDS_NEWER_PYTHON = re.compile(r"on Python 3\.\d+")
# The code raises when it gets there, or does not do what it says.
_FAULT = re.compile(r"invalid-syntax|E9\d+|F(50[1-35-9]|52[145]|63\d|70\d|82[123]|901)")


class Ruff:
    """The `ruff` linter."""

    name = "ruff"

    def applies_to(self, tree: Tree) -> bool:
        return has_python_files(tree)

    def calls(
        self, statements: ProjectStatements, args: Sequence[str], tree: Tree
    ) -> tuple[LintCall, ...]:
        return lint_calls(statements.ruff, args, _SYNTAX, tree)

    def options_for_python(self, version: str) -> tuple[str, ...]:
        return ("--target-version", f"py{version.replace('.', '')}")

    def runs_project_code(self, tree: Tree, calls: Sequence[LintCall]) -> bool:
        return False

    def reproduce(self, file: str, calls: Sequence[LintCall]) -> str:
        return command_showing("ruff check", file, calls)

    def settings(self, tree: Tree, calls: Sequence[LintCall]) -> dict[str, object]:
        settings: dict[str, object] = {}
        paths = tree.named(*_SETTINGS_FILES)
        paths += [call.from_top(value) for call in calls for value in call.values("--config")]
        for path in paths:  # The list grows by the files that these extend.
            real_path = follow_links(tree, path)[-1]
            if real_path not in tree:
                continue
            values = read_toml(tree, real_path)
            if posixpath.basename(path) != "pyproject.toml":
                settings[path] = values or tree.text(real_path)
            elif "ruff" in table(values, "tool"):  # Even an empty table displaces those above it.
                values = table(values, "tool", "ruff")
                settings[path] = values
            if "extend" in values:
                parent = posixpath.normpath(posixpath.join(path, "..", str(values["extend"])))
                if parent not in paths:
                    paths.append(parent)
        return settings

    def referenced_files(self, base: Tree, tree: Tree, calls: Sequence[LintCall]) -> set[str]:
        if not any(call.is_stated for call in calls):
            return set()
        ignore_files = {*base.named(*_IGNORE_FILES), *tree.named(*_IGNORE_FILES)}
        paths = {path for file in ignore_files for path in follow_links(base, file)}
        return paths.intersection(base.differences(tree))

    def report(
        self, request: ScanRequest, call: LintCall, paths: Sequence[str]
    ) -> list[dict[str, Any]] | ScanFailure:
        """Return the entries of ruff's JSON report on these files and folders."""
        sandbox = request.sandbox
        report_file = f"{sandbox.layout.own}/ruff.json"
        argv = [f"{sandbox.layout.env}/venv/bin/ruff", "check", *_FIXED_ARGS]
        if call.is_stated:
            sandbox.run(["mkdir", "-p", ".git"], timeout=60)  # Or ruff would not read .gitignore.
        else:
            argv += ["--no-respect-gitignore", *self._default_args(request.tree)]
        argv += call.options
        targets = ["--", *map(call.from_folder, paths)]
        output = ["--output-format=json", f"--output-file={report_file}"]
        sandbox.write(report_file, b"")  # An earlier scan's report must not pass for this one's.
        run = partial(run_call, call, sandbox, seconds=request.seconds, variables=call.variables)
        result = run([*argv, *output, *targets])
        report: str | bytes = sandbox.read(report_file) or b""
        if not result.ok and "'--output-format'" in result.stderr:  # It came with ruff 0.0.291.
            result = run([*argv, "--format=json", *targets])
            report = result.stdout
        try:
            entries = json.loads(report)
        except ValueError:
            entries = None
        if entries is None or not result.ok:
            return ScanFailure(
                tool=self.name, ending=result.ending, output=clip(result.stderr, 600)
            )
        return list(entries)

    def _default_args(self, tree: Tree) -> list[str]:
        settings = self.settings(tree, ())
        if any(path in settings for path in _SETTINGS_FILES):
            return []
        if settings:  # Only subfolders have settings, and ruff has to find them.
            return list(_DEFAULT_RULES)
        return ["--isolated", *_DEFAULT_RULES]

    def scan(self, request: ScanRequest) -> Scan:
        return merge_scans(self._scan_call(request, call) for call in request.calls)

    def _scan_call(self, request: ScanRequest, call: LintCall) -> Scan:
        paths = [call.from_top(".")]
        if call.names_files:
            paths = paths_to_check(call, request.tree, request.sandbox, _PYTHON_SUFFIXES)
        if not paths:
            return request.nothing_to_check(self.name, call)
        report = self.report(request, call, paths)
        if isinstance(report, ScanFailure):
            return Scan(failure=report)
        issues = [
            LintIssue(
                file=entry["filename"].removeprefix(f"{request.sandbox.layout.work}/"),
                line=table(entry, "location").get("row", 1),
                code=entry["code"] or "invalid-syntax",
                message=entry["message"],
            )
            for entry in report
            # Settings that nothing is known to run may include prose.
            if call.is_stated or entry["filename"].endswith((*_PYTHON_SUFFIXES, ".toml"))
        ]
        blockers = [
            issue
            for issue in issues
            if issue.code in _UNREADABLE and not _NEEDS_NEWER_PYTHON.search(issue.message)
        ]
        return Scan(
            issues=issues,
            left_out=sorted({issue.file for issue in blockers}),
            why_left_out="\n".join(f"{it.file}:{it.line}: {it.message}" for it in blockers[:5]),
        )

    def without_suppression_comments(self, change: Change, tree: Tree, keep: Keep) -> Overlays:
        return remove_changed_comments(change, tree, _SUPPRESSION, keep)

    def without_any_suppression_comment(self, text: str) -> str:
        return remove_all_comments(text, _SUPPRESSION)

    def without_other_suppressions(self, base: Tree, tree: Tree) -> dict[str, str | None]:
        return {}

    def excuses(self, issue: LintIssue, context: IssueContext) -> bool:
        if context.usage is LinterUsage.USED:
            return False
        if context.usage is LinterUsage.UNUSED and not context.is_auxiliary:
            return False
        if _FAULT.fullmatch(issue.code):
            # A name that the base uses undefined too is put there at run time, as gettext's `_` is.
            messages = (known.message for known in context.old_alike)
            return issue.code == "F821" and issue.message in messages
        # Of the rules that nothing enforces, those count which the base keeps.
        return context.usage is LinterUsage.NOT_IN_CI or bool(context.old_alike)
