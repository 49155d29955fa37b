"""A linter's scans of the base and of the change, and which issues the change is to blame for."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property

from proofmill.evaluators.check_context import CheckContext
from proofmill.evaluators.checks.declared_packages import DeclaredPackages
from proofmill.evaluators.checks.lint.baseline import new_issues
from proofmill.evaluators.checks.lint.calls import follow_moved_targets
from proofmill.evaluators.checks.lint.linter import (
    IssueContext,
    Linter,
    LintIssue,
    LintSettings,
    Scan,
    Scanner,
)
from proofmill.evaluators.checks.lint.mypy import Mypy
from proofmill.evaluators.checks.lint.usage import LinterUsage, usage_of
from proofmill.evaluators.runners.results import selects
from proofmill.sandbox.git.tree import Tree

_NEWEST_PYTHON = "3.13"


class ScanComparison:
    """Scans trees under the settings that apply to one change, and tells new issues from old."""

    def __init__(self, context: CheckContext, linter: Linter) -> None:
        self.context = context
        self.linter = linter
        self.scanner = Scanner(context, linter)
        self.change = context.input.change
        self.tree = self.change.tree
        self.has_baseline = context.input.has_baseline
        self.base = self.change.base if self.has_baseline else Tree()
        self.environment = context.environment
        """Where the scans run."""
        self.excused_files: set[str] = set()

        args = context.input.settings.checks.options(linter.name).args
        own_calls = linter.calls(context.environment.statements, args, self.tree)
        base_calls = linter.calls(context.base_environment.statements, args, self.change.base)
        self.own_settings = LintSettings(self.tree, own_calls)
        self.base_settings = LintSettings(
            self.base, follow_moved_targets(base_calls, own_calls, self.change)
        )
        old_files = self.settings_files(self.base_settings)
        # The change's settings are never used if they would make the linter run its code.
        self.adds_plugin = self.has_baseline and any(
            path.endswith(".py") and old_files.get(path) != content
            for path, content in self.settings_files(self.own_settings).items()
        )
        has_stated_calls = self.base and any(call.is_stated for call in base_calls)
        self.settings = self.own_settings
        """The settings that apply: the base's, unless it has none."""
        if old_files or has_stated_calls or self.adds_plugin:
            self.settings = self.base_settings

    def scan(self, tree: Tree) -> Scan:
        return self.scanner.scan(tree, self.settings, self.environment)

    def scan_with_own_settings(self) -> Scan:
        return self.scanner.scan(self.tree, self.own_settings)

    def scan_base_in_own_environment(self) -> Scan:
        return self.scanner.scan(self.base, self.settings, self.context.base_environment)

    def settings_files(self, settings: LintSettings) -> dict[str, object]:
        return self.linter.settings(settings.tree, settings.calls)

    @cached_property
    def usage(self) -> LinterUsage:
        """How the project uses the linter. A change that adds CI without it cannot lower that."""
        is_configured = bool(self.settings_files(self.settings))
        return usage_of(self.linter.name, self.change.base, self.settings.calls, is_configured)

    @cached_property
    def _declared(self) -> DeclaredPackages:
        return DeclaredPackages(self.tree, self.context.input.settings, self.context.environment)

    @property
    def dependencies_changed(self) -> bool:
        return self.context.environment.key != self.context.base_environment.key

    @property
    def settings_changed(self) -> bool:
        """True if the change's own linter settings are not those that apply."""
        if self.settings.calls != self.own_settings.calls:
            return True
        return self.settings_files(self.settings) != self.settings_files(self.own_settings)

    def new_in(self, old: Scan, new: Scan) -> list[LintIssue]:
        """Return the issues of `new` that the change is to blame for."""
        issues = []
        old_by_code = defaultdict(list)
        old_in_source = defaultdict(list)
        for issue in old.issues:
            old_by_code[issue.code].append(issue)
            if not self.scanner.is_auxiliary(issue.file):
                old_in_source[issue.code].append(issue)
        for issue in new_issues(self.change, old.issues, new.issues):
            has_no_baseline = old.failure or any(selects(path, issue.file) for path in old.left_out)
            is_untouched = issue.line not in self.change.added_lines(issue.file)
            if has_no_baseline and is_untouched:
                continue
            if issue.file in self.context.input.locked_files:
                continue
            is_auxiliary = self.scanner.is_auxiliary(issue.file)
            comparable = old_by_code if is_auxiliary else old_in_source
            context = IssueContext(
                old=old,
                old_alike=comparable[issue.code],
                settings=self.settings,
                usage=self.usage,
                text=self.tree.text(issue.file),
                line=self.source_line(issue),
                is_auxiliary=is_auxiliary,
                is_on_untouched_line=is_untouched and self.has_baseline,
                is_left_uninstalled=lambda module: self._declared.is_left_uninstalled(module),
            )
            if self.linter.excuses(issue, context):
                self.excused_files.add(issue.file)
            else:
                issues.append(issue)
        return issues

    def confirmed_on_newest_python(self, issues: list[LintIssue]) -> list[LintIssue]:
        """Drop mypy's errors that only our Python has, if the project does not say which it uses.

        Ours is the lowest that it supports, and type checks mostly run on a newer one.
        """
        calls = self.settings.calls
        if not issues or not isinstance(self.linter, Mypy):
            return issues
        if not any(self.linter.leaves_python_open(self.settings.tree, call) for call in calls):
            return issues
        stated = self.context.base_environment.statements.pythons
        newest = stated.value[-1] if stated and stated.value else _NEWEST_PYTHON
        if newest == self.context.environment.choices.python.value:
            return issues
        calls = tuple(replace(call, python=call.python or newest) for call in calls)
        other = self.scanner.scan(self.tree, replace(self.settings, calls=calls), self.environment)
        if other.failure or other.left_out != self.scan(self.tree).left_out:
            return issues
        places = {(issue.file, issue.line) for issue in other.issues}
        confirmed = [issue for issue in issues if (issue.file, issue.line) in places]
        self.excused_files.update(issue.file for issue in set(issues) - set(confirmed))
        return confirmed

    def source_line(self, issue: LintIssue) -> str:
        lines = self.tree.text(issue.file).split("\n")
        return "".join(lines[issue.line - 1 : issue.line]).strip()[:300]
