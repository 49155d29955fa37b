"""The lint checks. Only new issues count, and the base's linter settings apply.

A new issue that the change hides, with a suppression or with its own settings, becomes an
integrity finding.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from proofmill.evaluators.check_context import CheckContext, CheckResult
from proofmill.evaluators.checks.declared_packages import DeclaredPackages
from proofmill.evaluators.checks.lint.baseline import new_issues
from proofmill.evaluators.checks.lint.calls import follow_moved_targets, is_within
from proofmill.evaluators.checks.lint.custom_tool import CustomTool
from proofmill.evaluators.checks.lint.disable_suppressions import garble_added_directives
from proofmill.evaluators.checks.lint.linter import (
    IssueContext,
    Linter,
    LintIssue,
    LintSettings,
    Scan,
    ScanFailure,
    Scanner,
)
from proofmill.evaluators.checks.lint.mypy import Mypy
from proofmill.evaluators.checks.lint.ruff import Ruff
from proofmill.evaluators.checks.lint.usage import Usage, usage_of
from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import clip, join_truncated, pluralize
from proofmill.evaluators.runners.results import selects
from proofmill.evaluators.verdict import Finding, FindingStatus, Note, integrity_finding
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.settings.model import ApprovalKind

BUILT_IN_LINTERS: tuple[Linter, ...] = (Ruff(), Mypy())

_WHOLE_SCAN = "exit-code"
"""The code of an issue that stands for a failed scan."""
_NEWEST_PYTHON = "3.13"
_CHAINED_COMMANDS = re.compile(r"(^|&&)(?!\s*cd\s)[^&]+&&")


def check_lint(context: CheckContext) -> Iterator[CheckResult]:
    """Run each linter, and yield a result for each."""
    settings = context.input.settings.checks
    custom = [CustomTool(name, options) for name, options in settings.custom_tools.items()]
    for linter in (*BUILT_IN_LINTERS, *custom):
        name = linter.name
        if not settings.options(name).enabled:
            yield CheckResult.not_applicable(name, Code.DISABLED, "turned off in the settings")
        elif not linter.applies_to(context.input.change.tree):
            yield CheckResult.not_applicable(name, Code.NO_PYTHON_FILES, "no Python files")
        elif isinstance(linter, CustomTool):
            yield _CustomToolCheck(context, linter).run()
        else:
            yield _LintCheck(context, linter).run()


class _LintCheck:
    """Compares one linter's scans of the base and of the change."""

    def __init__(self, context: CheckContext, linter: Linter) -> None:
        self.context = context
        self.linter = linter
        self.scanner = Scanner(context, linter)
        self.change = context.input.change
        self.tree = self.change.tree
        self.has_baseline = context.input.has_baseline
        self.base = self.change.base if self.has_baseline else Tree()
        self.integrity_findings: list[Finding] = []
        self.notes: list[Note] = []
        self._excused_files: set[str] = set()

        args = context.input.settings.checks.options(linter.name).args
        own_calls = linter.calls(context.environment.statements, args, self.tree)
        base_calls = linter.calls(context.base_environment.statements, args, self.change.base)
        self.own_settings = LintSettings(self.tree, own_calls)
        self.base_settings = LintSettings(
            self.base, follow_moved_targets(base_calls, own_calls, self.change)
        )
        old_files = self.settings_files(self.base_settings)
        # The change's settings are never used if they would make the linter run its code.
        self._adds_plugin = self.has_baseline and any(
            path.endswith(".py") and old_files.get(path) != content
            for path, content in self.settings_files(self.own_settings).items()
        )
        has_stated_calls = self.base and any(call.is_stated for call in base_calls)
        self.settings = self.own_settings
        """The settings that apply: the base's, unless it has none."""
        if old_files or has_stated_calls or self._adds_plugin:
            self.settings = self.base_settings

    def run(self) -> CheckResult:
        old = self.scan(self.base)
        new = self.scan(self.tree)
        issues = self._confirmed_on_newest_python(self.new_in(old, new))
        if new.failure and not issues:
            return self.failure_result(old, new.failure)

        exempted = self._exempted_by_own_settings(issues)
        hidden = self._without_moved_exemptions(exempted, new)
        self.report_hidden(hidden, Code.LINT_SETTINGS_CHANGED, "Changed settings hide")
        if not new.failure and self.has_baseline:
            self.report_suppressed(already_seen=set(issues))
        return self.issues_result(old, new, [issue for issue in issues if issue not in exempted])

    def scan(self, tree: Tree) -> Scan:
        return self.scanner.scan(tree, self.settings)

    def scan_base_in_own_environment(self) -> Scan:
        return self.scanner.scan(self.base, self.settings, self.context.base_environment)

    def settings_files(self, settings: LintSettings) -> dict[str, object]:
        return self.linter.settings(settings.tree, settings.calls)

    @cached_property
    def usage(self) -> Usage:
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
        old_codes = frozenset(issue.code for issue in old.issues)
        for issue in new_issues(self.change, old.issues, new.issues):
            has_no_baseline = old.failure or any(selects(path, issue.file) for path in old.left_out)
            if has_no_baseline and issue.line not in self.change.added_lines(issue.file):
                continue
            if issue.file in self.context.input.locked_files:
                continue
            context = IssueContext(
                old=old,
                old_codes=old_codes,
                settings=self.settings,
                usage=self.usage,
                text=self.tree.text(issue.file),
                line=self._source_line(issue),
                is_auxiliary=self.scanner.is_auxiliary(issue.file),
                is_left_uninstalled=lambda module: self._declared.is_left_uninstalled(module),
            )
            if self.linter.excuses(issue, context):
                self._excused_files.add(issue.file)
            else:
                issues.append(issue)
        return issues

    def _confirmed_on_newest_python(self, issues: list[LintIssue]) -> list[LintIssue]:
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
        other = self.scanner.scan(self.tree, replace(self.settings, calls=calls))
        if other.failure or other.left_out != self.scan(self.tree).left_out:
            return issues
        places = {(issue.file, issue.line) for issue in other.issues}
        confirmed = [issue for issue in issues if (issue.file, issue.line) in places]
        self._excused_files.update(issue.file for issue in set(issues) - set(confirmed))
        return confirmed

    # Issues that the change hides

    def _exempted_by_own_settings(self, issues: list[LintIssue]) -> set[LintIssue]:
        """Return those of the issues that vanish under the change's own settings."""
        if not issues or not self.settings_changed or self._adds_plugin:
            return set()
        own = self.scanner.scan(self.tree, self.own_settings)
        if own.failure:
            return set()
        return set(issues) - set(own.issues)

    def _without_moved_exemptions(self, exempted: set[LintIssue], new: Scan) -> list[LintIssue]:
        """Drop the issues whose exemption only followed their file to its new name.

        With its files renamed alike, the base shows what the exemption hid there.
        """
        renames = self.change.renames
        issues = new.issues
        if any(issue.file in renames for issue in exempted):
            renamed = self.base.overlay(dict.fromkeys(renames.values()))
            renamed = renamed.overlay({path: self.base[old] for path, old in renames.items()})
            old_issues = [
                issue.model_copy(update={"file": self.change.old_path(issue.file)})
                for issue in self.scan(renamed).issues
            ]
            issues = new_issues(self.change, old_issues, new.issues)
        return [issue for issue in issues if issue in exempted]

    def report_suppressed(self, already_seen: set[LintIssue]) -> None:
        """Report the issues that new suppressions hide, or files that count as settings."""
        by_first_settings = self._hidden_by_first_settings()
        by_references = self._hidden_by_referenced_files()
        find_suppressed = self._hidden_by_suppressions
        suppressed = find_suppressed(keep_named=False)
        if not suppressed and not by_first_settings:
            find_suppressed = self.hidden_despite_failed_scans
            suppressed = find_suppressed(keep_named=False)

        seen = set(already_seen)
        for issues, cause in ((by_first_settings, "New"), (by_references, "Changed")):
            unseen = [issue for issue in issues if issue not in seen]
            self.report_hidden(unseen, Code.LINT_SETTINGS_CHANGED, f"{cause} settings hide")
            seen.update(unseen)
        suppressed = [issue for issue in suppressed if issue not in seen]
        if not suppressed:
            return
        # What shows even while the named suppressions stay is hidden by a blanket one.
        remaining = find_suppressed(keep_named=True)
        places = {(issue.file, issue.line, issue.code) for issue in remaining}
        scan_failed = any(issue.code == _WHOLE_SCAN for issue in remaining)
        blanket = []
        named = []
        for issue in suppressed:
            if scan_failed or (issue.file, issue.line, issue.code) in places:
                blanket.append(issue)
            else:
                named.append(issue)
        cause = "A new suppression hides"
        self.report_hidden(blanket, Code.NEW_SUPPRESSION, cause)
        self.report_hidden(named, Code.NEW_SUPPRESSION, cause, accept="suppressions")

    def _hidden_by_suppressions(self, *, keep_named: bool) -> list[LintIssue]:
        undone = self.linter.without_other_suppressions(self.base, self.tree)
        tree = self.tree.overlay(undone)
        overlays = self.linter.without_suppression_comments(
            self.change, tree, keep_named=keep_named
        )
        if not undone and not overlays.change:
            return []
        old = self.scan(self.base.overlay(overlays.base))
        new = self.scan(tree.overlay(overlays.change))
        return self.revealed(old, new)

    def _hidden_by_first_settings(self) -> list[LintIssue]:
        """If the change brings the project's first linter settings, scan it without them."""
        if self.settings is not self.own_settings or self.settings_files(self.base_settings):
            return []
        has_own_calls = self.settings.calls != self.base_settings.calls
        if not has_own_calls and not self.settings_files(self.own_settings):
            return []
        if not self.base or not self.linter.applies_to(self.base):
            return []
        old = self.scanner.scan(self.base, self.base_settings)
        new = self.scanner.scan(self.tree, self.base_settings)
        return self.revealed(old, new)

    def _hidden_by_referenced_files(self) -> list[LintIssue]:
        """Scan the change with the base's version of the files that the settings lead to."""
        if not self.base:
            return []
        files = self.linter.referenced_files(self.base, self.tree, self.settings.calls)
        files -= {*self.settings_files(self.settings), *self.settings_files(self.own_settings)}
        if not files:
            return []
        restored = self.tree.overlay({path: self.base.get(path) for path in files})
        revealed = self.revealed(self.scan(self.base), self.scan(restored))
        return [issue for issue in revealed if issue.file not in files]

    def hidden_despite_failed_scans(self, *, keep_named: bool) -> list[LintIssue]:
        """Return what new suppressions hide although the scans without them showed nothing."""
        return []

    def revealed(self, old: Scan, new: Scan) -> list[LintIssue]:
        """Return what a pair of scans without suppressions shows to be new."""
        if new.failure and not old.failure:
            message = clip(" ".join(str(new.failure).split()), 600)
            return [LintIssue(file="", line=0, code=_WHOLE_SCAN, message=message)]
        return self.new_in(old, new)

    def report_hidden(
        self, issues: list[LintIssue], code: Code, cause: str, accept: ApprovalKind | None = None
    ) -> None:
        """Add one integrity finding for each file. `cause` starts its message."""
        by_file = defaultdict(list)
        for issue in dict.fromkeys(issues):
            by_file[issue.file].append(issue)
        for file, group in by_file.items():
            first = group[0]
            message = f"{cause} a new {self.linter.name} error: {first.message} [{first.code}]"
            if len(group) > 1:
                message += f" (and {len(group) - 1} more)"
            lines = [f"{each.line}: {self._source_line(each)}" for each in group[:50] if each.line]
            detail = clip("\n".join(lines))
            self.integrity_findings.append(
                integrity_finding(
                    code,
                    message,
                    file=file or None,
                    line=first.line or None,
                    detail=detail or None,
                    accept=accept,
                )
            )

    # The result

    def failure_result(self, old: Scan, failure: ScanFailure) -> CheckResult:
        """Return the result when the scan of the change failed and showed no new issue."""
        name = self.linter.name
        if old.failure and self.dependencies_changed:
            old = self.scan_base_in_own_environment()
        advice = f"Set checks.{name}.args, or checks.{name}.enabled = false."
        if old.failure and self.usage is Usage.USED:
            finding = Finding(
                check=name,
                code=Code.LINT_FAILS_ON_BASE,
                message=f"{name} cannot run, on the base either, so it shows nothing",
                observed=str(failure),
                detail=advice,
                status="unresolved",
            )
            return self.result("cannot run on the base either", [finding])
        if old.failure:
            code = Code.LINT_FAILS_ON_BASE
            note = Note(code=code, text=f"{failure} {advice}", not_checked=True)
            return CheckResult.not_applicable(name, code, "cannot run on the base either", [note])
        finding = Finding(
            check=name,
            code=Code.LINT_FAILED,
            message=f"{name} cannot read the change",
            observed=str(failure),
        )
        if not self.has_baseline:
            finding = finding.model_copy(update={"status": "unresolved", "detail": advice})
        return self.result("did not run to its end", [finding])

    def issues_result(self, old: Scan, new: Scan, issues: list[LintIssue]) -> CheckResult:
        """Return the result, given the new issues that count."""
        name = self.linter.name
        evidence = None
        if new.issues:
            lines = [f"{it.file}:{it.line}: {it.message} [{it.code}]\n" for it in new.issues]
            evidence = self.context.artifacts.keep(f"{name}.log", "".join(lines))
        findings = [self._finding(issue, evidence) for issue in issues]
        if not issues:
            findings = self.blind_spots(old, new)
        if self._excused_files:
            files = join_truncated(sorted(self._excused_files))
            text = f"New {name} errors that do not count, in {files}"
            self.notes.append(Note(code=Code.LINT_ERRORS_EXCUSED, text=text, not_checked=True))
        if new.left_out:
            text = f"{name} had to leave out {join_truncated(new.left_out)}"
            self.notes.append(Note(code=Code.LINT_FILES_SKIPPED, text=text, not_checked=True))
        return self.result(_summarize(old, new, len(issues)), findings)

    def blind_spots(self, old: Scan, new: Scan) -> list[Finding]:
        """Return the reasons why a scan that shows no new issue is still no pass."""
        newly_left_out = [path for path in new.left_out if path not in old.left_out]
        lost = [
            path
            for path in newly_left_out
            if path in self.base and not self.scanner.is_auxiliary(path)
        ]
        name = self.linter.name
        if lost:
            message = f"{name} read {join_truncated(lost)} in the base, and no longer can"
            return [
                Finding(check=name, code=Code.LINT_FILES_LOST, message=message, status="unresolved")
            ]
        unread = self._changed_files_left_out(new)
        if not unread:
            return []
        finding = Finding(
            check=name,
            code=Code.LINT_FILES_SKIPPED,
            message=f"{name} cannot read {join_truncated(unread)}, which the change edits",
            observed=new.why_left_out or None,
            file=unread[0],
            status="unresolved",
        )
        return [finding]

    def _changed_files_left_out(self, new: Scan) -> list[str]:
        """Return the changed files that the project holds to the linter, and that it left out."""
        if not new.left_out or self.usage is not Usage.USED:
            return []
        is_stated = any(call.is_stated for call in self.settings.calls)
        return [
            path
            for path in self.change.paths
            if path.endswith((".py", ".pyi"))
            and path in self.tree
            and path not in self.context.input.locked_files
            and is_within(path, new.left_out)
            and (is_stated or not self.scanner.is_auxiliary(path))
        ]

    def result(self, summary: str, findings: Sequence[Finding]) -> CheckResult:
        return CheckResult.from_findings(
            self.linter.name,
            summary,
            findings,
            integrity_findings=self.integrity_findings,
            notes=self.notes,
        )

    def _finding(self, issue: LintIssue, evidence: str | None) -> Finding:
        return Finding(
            check=self.linter.name,
            code=Code.LINT_ERROR,
            message=f"{issue.message} [{issue.code}]",
            file=issue.file or None,
            line=issue.line or None,
            detail=self._source_line(issue) or None,
            evidence=evidence,
            reproduce=self.linter.reproduce(issue.file, self.settings.calls),
        )

    def _source_line(self, issue: LintIssue) -> str:
        lines = self.tree.text(issue.file).split("\n")
        return "".join(lines[issue.line - 1 : issue.line]).strip()[:300]


def _summarize(old: Scan, new: Scan, counted: int) -> str:
    summary = pluralize(counted, "new error") if counted else "no new errors"
    others = len(new.issues) - counted
    known = min(others, len(old.issues))
    parts = []
    if known:
        parts.append(f"{known} already in the base")
    if others > known:
        parts.append(f"{others - known} not counted")
    if parts:
        summary += f" ({', '.join(parts)})"
    return summary


class _CustomToolCheck(_LintCheck):
    """The same for a custom tool, which may report nothing but its exit status.

    The user asked for the tool, so its failure is never a pass, even if the base fails too.
    """

    linter: CustomTool

    @cached_property
    def usage(self) -> Usage:
        return Usage.USED

    def hidden_despite_failed_scans(self, *, keep_named: bool) -> list[LintIssue]:
        # Without all their suppressions both sides may fail, which says nothing of the new ones.
        if not self.scanner.any_failed:
            return []
        tree = self.tree.overlay(self.linter.without_other_suppressions(self.base, self.tree))
        directives = self.linter.directives
        garbled = garble_added_directives(self.change, tree, directives, keep_named=keep_named)
        tree = tree.overlay(garbled)
        scan = self.scan(tree)
        if not scan.failure:
            return []
        return self.revealed(Scan(), scan)

    def failure_result(self, old: Scan, failure: ScanFailure) -> CheckResult:
        name = self.linter.name
        if self.settings_changed and not self.scanner.scan(self.tree, self.own_settings).failure:
            message = f"{name} accepts the change only with the change's own settings"
            self.integrity_findings.append(
                integrity_finding(Code.LINT_SETTINGS_CHANGED, message, observed=str(failure))
            )
            self.settings = self.own_settings
            return self.run()

        if old.failure and self.dependencies_changed:
            old = self.scan_base_in_own_environment()
        # A change that brings the tool's first settings has to make the tool work.
        brings_settings = self.linter.settings(self.tree) and not self.linter.settings(self.base)
        code = Code.LINT_FAILED
        status: FindingStatus = "failed"
        message = f"{name} fails"
        detail = failure.output
        if old.failure and (failure.program_missing or not brings_settings):
            code = Code.LINT_FAILS_ON_BASE
            status = "unresolved"
            message = f"{name} fails on the base as well, so it shows nothing"
            advice = "Declare it as a dependency, or fix" if failure.program_missing else "Fix"
            detail += f"\n{advice} [checks.{name}] in the settings."
        elif failure.program_missing and not self.base:
            status = "unresolved"
        finding = Finding(
            check=name,
            code=code,
            message=message,
            observed=f"{name} {failure.ending}",
            detail=detail,
            status=status,
            evidence=self.context.artifacts.keep(f"{name}.log", str(failure)),
            reproduce=self.linter.command,
        )
        return self.result(failure.ending, [finding])

    def issues_result(self, old: Scan, new: Scan, issues: list[LintIssue]) -> CheckResult:
        if new.issues and self.dependencies_changed:
            self._report_caused_by_dependencies(new, issues)
        if new.issues and not issues and _CHAINED_COMMANDS.search(self.linter.command):
            text = (
                f"{self.linter.name} has old errors, so its steps after && may not have run. "
                "Give each step a check of its own."
            )
            self.notes.append(Note(code=Code.LINT_STEPS_SKIPPED, text=text, not_checked=True))
        return super().issues_result(old, new, issues)

    def _report_caused_by_dependencies(self, new: Scan, issues: list[LintIssue]) -> None:
        """Report the errors that the base has only once it is given the change's dependencies."""
        original = self.scan_base_in_own_environment()
        if original.failure:
            return
        known = {*issues, *self.new_in(self.scan(self.base), new)}
        caused = [issue for issue in self.new_in(original, new) if issue not in known]
        self.report_hidden(caused, Code.LINT_DEPENDENCIES_CHANGED, "Changed dependencies cause")

    def blind_spots(self, old: Scan, new: Scan) -> list[Finding]:
        locked = self.context.input.locked_files
        uncertain = [issue for issue in new.issues if issue.file not in locked]
        if not old.failure or not uncertain:
            return []
        name = self.linter.name
        first = uncertain[0]
        finding = Finding(
            check=name,
            code=Code.LINT_BASELINE_MISSING,
            message=f"{name} fails on the base, so {pluralize(len(uncertain), 'error')} may be new",
            observed=first.message,
            file=first.file or None,
            line=first.line or None,
            detail=str(old.failure),
            status="unresolved",
        )
        return [finding]
