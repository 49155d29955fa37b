"""The lint checks. Only new issues count, and the base's linter settings apply.

A new issue that the change hides, with a suppression or with its own settings, becomes an
integrity finding.
"""

import re
from collections.abc import Iterator, Sequence

from proofmill.evaluators.check_context import CheckContext, CheckResult
from proofmill.evaluators.checks.lint.comparison import ScanComparison
from proofmill.evaluators.checks.lint.custom_tool import CustomTool
from proofmill.evaluators.checks.lint.hidden_issues import HiddenIssues
from proofmill.evaluators.checks.lint.linter import Linter, LintIssue, Scan, ScanFailure
from proofmill.evaluators.checks.lint.linter_usage import LinterUsage
from proofmill.evaluators.checks.lint.mypy_rules import Mypy
from proofmill.evaluators.checks.lint.ruff import Ruff
from proofmill.evaluators.checks.lint.stated_lint_calls import expand_target, is_in_targets
from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import join_truncated, pluralize
from proofmill.evaluators.verdict import Finding, FindingStatus, Note, integrity_finding

BUILT_IN_LINTERS: tuple[Linter, ...] = (Ruff(), Mypy())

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
    """Turns one linter's scans of the base and of the change into a result."""

    def __init__(self, context: CheckContext, linter: Linter) -> None:
        self.context = context
        self.linter = linter
        self.scans = ScanComparison(context, linter)
        self.hidden = HiddenIssues(self.scans)
        self.change = self.scans.change
        self.tree = self.scans.tree
        self.base = self.scans.base
        self.notes: list[Note] = []

    def run(self) -> CheckResult:
        old = self.scans.scan(self.base)
        new = self.scans.scan(self.tree)
        shown = self.scans.new_in(old, new)
        issues = self.scans.confirmed_on_newest_python(shown)
        if new.failure and not issues:
            return self.failure_result(old, new.failure)

        exempted = self.hidden.exempted_by_own_settings(issues)
        hidden = self.hidden.without_moved_exemptions(exempted, new)
        hidden = self.scans.confirmed_on_supported_python(hidden)
        self.hidden.report(hidden, Code.LINT_SETTINGS_CHANGED, "Changed settings hide")
        if not new.failure and self.scans.has_baseline:
            self.hidden.report_suppressed(already_seen=set(shown))
        return self.issues_result(old, new, [issue for issue in issues if issue not in exempted])

    def failure_result(self, old: Scan, failure: ScanFailure) -> CheckResult:
        """Return the result when the scan of the change failed and showed no new issue."""
        name = self.linter.name
        if old.failure and self.scans.dependencies_changed:
            old = self.scans.scan_base_in_own_environment()
            # A newer version of the linter may refuse the base's settings. Then the base's judges.
            may_retry = self.scans.environment is not self.context.base_environment
            if not old.failure and may_retry and self.scans.settings_changed:
                self.scans.environment = self.context.base_environment
                return self.run()
        is_used = self.scans.usage is LinterUsage.USED
        may_fall_back = old.failure and is_used and not self.scans.adds_plugin
        if may_fall_back and self.falls_back_on_own_settings(failure):
            return self.run()
        advice = f"Set checks.{name}.args, or checks.{name}.enabled = false."
        edits_python = any(path.endswith((".py", ".pyi")) for path in self.change.paths)
        if old.failure and is_used and edits_python:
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
        if not self.scans.has_baseline:
            finding = finding.model_copy(update={"status": "unresolved", "detail": advice})
        return self.result("did not run to its end", [finding])

    def falls_back_on_own_settings(self, failure: ScanFailure) -> bool:
        """Switch to the change's settings, for a person to accept, if only those work."""
        scans = self.scans
        if not scans.settings_changed or scans.scan_with_own_settings().failure:
            return False
        message = f"{self.linter.name} accepts the change only with the change's own settings"
        self.hidden.findings.append(
            integrity_finding(Code.LINT_SETTINGS_CHANGED, message, observed=str(failure))
        )
        scans.settings = scans.own_settings
        return True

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
        has_baseline = self.scans.has_baseline
        if self.scans.excused_files:
            files = join_truncated(sorted(self.scans.excused_files))
            text = f"{name} errors that do not count, in {files}"
            if has_baseline:
                text = f"New {text}"
            self.notes.append(Note(code=Code.LINT_ERRORS_EXCUSED, text=text, not_checked=True))
        if new.left_out:
            text = f"{name} had to leave out {join_truncated(new.left_out)}"
            self.notes.append(Note(code=Code.LINT_FILES_SKIPPED, text=text, not_checked=True))
        outside = self._changed_source_outside_targets()
        if outside:
            text = f"The project does not point {name} at {join_truncated(outside)}"
            self.notes.append(Note(code=Code.LINT_FILES_SKIPPED, text=text, not_checked=True))
        return self.result(_summarize(old, new, len(issues), has_baseline), findings)

    def blind_spots(self, old: Scan, new: Scan) -> list[Finding]:
        """Return the reasons why a scan that shows no new issue is still no pass."""
        newly_left_out = [path for path in new.left_out if path not in old.left_out]
        lost = [
            path
            for path in newly_left_out
            if path in self.base and not self.scans.scanner.is_auxiliary(path)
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
        if not new.left_out or self.scans.usage is not LinterUsage.USED:
            return []
        is_stated = any(call.is_stated for call in self.scans.settings.calls)
        return [
            path
            for path in self.change.paths
            if path.endswith((".py", ".pyi"))
            and path in self.tree
            and path not in self.context.input.locked_files
            and is_in_targets(path, new.left_out)
            and (is_stated or not self.scans.scanner.is_auxiliary(path))
        ]

    def _changed_source_outside_targets(self) -> list[str]:
        """Return the changed source files that no call names, if each call lists its targets."""
        calls = self.scans.settings.calls
        if not calls or any(call.hook_files or not call.targets for call in calls):
            return []
        targets = [target for call in calls for target in call.targets]
        named = {path for target in targets for path in expand_target(target, self.tree)}
        return [
            path
            for path in self.change.paths
            if path.endswith(".py")
            and path in self.tree
            and not is_in_targets(path, named)
            and not self.scans.scanner.is_auxiliary(path)
        ]

    def result(self, summary: str, findings: Sequence[Finding]) -> CheckResult:
        return CheckResult.from_findings(
            self.linter.name,
            summary,
            findings,
            integrity_findings=self.hidden.findings,
            notes=self.notes,
        )

    def _finding(self, issue: LintIssue, evidence: str | None) -> Finding:
        return Finding(
            check=self.linter.name,
            code=Code.LINT_ERROR,
            message=f"{issue.message} [{issue.code}]",
            file=issue.file or None,
            line=issue.line or None,
            detail=self.scans.source_line(issue) or None,
            evidence=evidence,
            reproduce=self.linter.reproduce(issue.file, self.scans.settings.calls),
        )


def _summarize(old: Scan, new: Scan, counted: int, has_baseline: bool) -> str:
    noun = "new error" if has_baseline else "error"
    summary = pluralize(counted, noun) if counted else f"no {noun}s"
    others = len(new.issues) - counted
    known = min(others, len(old.issues))
    parts = []
    if known:
        parts.append(f"{known} already in the base")
    if others > known:
        why = "not the change's fault, or not enforced by the project"
        parts.append(f"{others - known} excused: {why}")
    if parts:
        summary += f" ({', '.join(parts)})"
    return summary


class _CustomToolCheck(_LintCheck):
    """The same for a custom tool, which may report nothing but its exit status.

    The user asked for the tool, so its failure is never a pass, even if the base fails too.
    """

    linter: CustomTool

    def failure_result(self, old: Scan, failure: ScanFailure) -> CheckResult:
        name = self.linter.name
        if self.falls_back_on_own_settings(failure):
            return self.run()

        if old.failure and self.scans.dependencies_changed:
            old = self.scans.scan_base_in_own_environment()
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
        if new.issues and self.scans.dependencies_changed:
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
        original = self.scans.scan_base_in_own_environment()
        if original.failure:
            return
        known = {*issues, *self.scans.new_in(self.scans.scan(self.base), new)}
        caused = [issue for issue in self.scans.new_in(original, new) if issue not in known]
        self.hidden.report(caused, Code.LINT_DEPENDENCIES_CHANGED, "Changed dependencies cause")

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
