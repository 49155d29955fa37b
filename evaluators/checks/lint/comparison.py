"""A linter's scans of the base and of the change, and which issues the change is to blame for."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from functools import cache, cached_property

from proofmill.evaluators.check_context import CheckContext
from proofmill.evaluators.checks.declared_and_installed_packages import DeclaredPackages
from proofmill.evaluators.checks.lint.linter import (
    IssueContext,
    Linter,
    LintIssue,
    LintSettings,
    Scan,
    Scanner,
)
from proofmill.evaluators.checks.lint.linter_usage import LinterUsage, usage_of
from proofmill.evaluators.checks.lint.mypy_rules import Mypy
from proofmill.evaluators.checks.lint.stated_lint_calls import (
    follow_moved_targets,
    with_added_packages,
)
from proofmill.evaluators.runners.results import any_selects
from proofmill.sandbox.env.python.choose_python import lowest_allowed
from proofmill.sandbox.git.change import Change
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
        followed = follow_moved_targets(base_calls, own_calls, self.change)
        self.base_settings = LintSettings(self.base, with_added_packages(followed, own_calls))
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
            has_no_baseline = old.failure or any_selects(old.left_out, issue.file)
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

    def confirmed_on_supported_python(self, issues: list[LintIssue]) -> list[LintIssue]:
        """Drop the errors that only arise on a Python which the change no longer supports."""
        lowest = lowest_allowed(self.context.environment.supported_pythons)
        was_lowest = lowest_allowed(self.context.base_environment.supported_pythons)
        if not issues or lowest is None or lowest == was_lowest:
            return issues
        options = self.linter.options_for_python(lowest)
        calls = tuple(
            replace(call, options=(*call.options, *options)) for call in self.settings.calls
        )
        other = self.scanner.scan(self.tree, replace(self.settings, calls=calls), self.environment)
        if other.failure or set(other.left_out) - set(self.scan(self.tree).left_out):
            return issues
        places = {(issue.file, issue.line) for issue in other.issues}
        return [issue for issue in issues if (issue.file, issue.line) in places]

    def source_line(self, issue: LintIssue) -> str:
        lines = self.tree.text(issue.file).split("\n")
        return "".join(lines[issue.line - 1 : issue.line]).strip()[:300]


def new_issues(change: Change, old: list[LintIssue], new: list[LintIssue]) -> list[LintIssue]:
    """Return the issues of `new` that match none of `old`.

    Each old issue excuses at most one new issue, so a fix cannot pay for a fault elsewhere.
    """

    @cache
    def lines(path: str, in_base: bool) -> list[str]:
        tree = change.base if in_base else change.tree
        return tree.text(path).split("\n")

    def source_at(issue: LintIssue, in_base: bool) -> str:
        """Return the issue's line without its comment and its white space."""
        line = "".join(lines(issue.file, in_base)[issue.line - 1 : issue.line])
        return "".join(line.partition("#")[0].split())

    def old_places(issue: LintIssue) -> list[tuple[str, int]]:
        file = change.old_path(issue.file)
        return [(file, line) for line in change.old_lines(issue.file, issue.line)]

    def is_on_edited_line(issue: LintIssue) -> bool:
        return any(issue.line in hunk.new for hunk in change.hunks(issue.file))

    def same_complaint_same_place(issue: LintIssue) -> list[Hashable]:
        return [(place, _complaint(issue)) for place in old_places(issue)]

    def same_complaint_moved_code(issue: LintIssue) -> list[Hashable]:
        if not is_on_edited_line(issue):
            return []
        return [(source_at(issue, in_base=False), _complaint(issue))]

    def same_rule_untouched_line(issue: LintIssue) -> list[Hashable]:
        """The message may differ, because it names something that was renamed."""
        if is_on_edited_line(issue):
            return []
        return [(place, issue.code) for place in old_places(issue)]

    old, new = _remove_matches(
        old, new, lambda issue: (_place(issue), _complaint(issue)), same_complaint_same_place
    )
    old, new = _remove_matches(
        old,
        new,
        lambda issue: (source_at(issue, in_base=True), _complaint(issue)),
        same_complaint_moved_code,
    )
    old, new = _remove_matches(
        old, new, lambda issue: (_place(issue), issue.code), same_rule_untouched_line
    )
    return new


def _place(issue: LintIssue) -> tuple[str, int]:
    return issue.file, issue.line


def _complaint(issue: LintIssue) -> tuple[str, str]:
    """Return the rule and the message, without the numbers that shift when lines move."""
    return issue.code, re.sub(r"\d+", "0", issue.message)


def _remove_matches(
    old: list[LintIssue],
    new: list[LintIssue],
    old_key: Callable[[LintIssue], Hashable],
    new_keys: Callable[[LintIssue], Iterable[Hashable]],
) -> tuple[list[LintIssue], list[LintIssue]]:
    """Pair old and new issues that share a key, and return what is left of both lists."""
    old_by_key: dict[Hashable, list[LintIssue]] = defaultdict(list)
    for issue in old:
        old_by_key[old_key(issue)].append(issue)
    unmatched = []
    for issue in new:
        for key in new_keys(issue):
            if old_by_key.get(key):
                old_by_key[key].pop()
                break
        else:
            unmatched.append(issue)
    return [issue for issues in old_by_key.values() for issue in issues], unmatched
