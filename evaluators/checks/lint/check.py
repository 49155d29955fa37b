"""Judges a change by a tool that reads code: only new issues count, by the base's settings."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

from pydantic import ValidationError

from proofmill.evaluators.checks.lint.baseline import new_issues
from proofmill.evaluators.checks.lint.custom_tool import CustomTool
from proofmill.evaluators.checks.lint.linter import Linter, LintIssue, Scan, ScanRequest
from proofmill.evaluators.checks.lint.mypy import Mypy
from proofmill.evaluators.checks.lint.ruff import Ruff
from proofmill.evaluators.checks.lint.suppressions import without_added_directives
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.ledger import Ledger
from proofmill.evaluators.runners.results import selects
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.text import clip, join_truncated, pluralize
from proofmill.evaluators.verdict import Finding
from proofmill.sandbox import cache
from proofmill.sandbox.env.environments import Environment
from proofmill.sandbox.exec.protocol import Sandbox
from proofmill.sandbox.git.tree import Tree

_FORMAT = 2
_AUXILIARY = re.compile(
    r"(_?(docs?|examples?|samples?|demos?|scripts?|tools|bench\w*|build|ci)/.*)|setup\.py|noxfile\.py"
)


class LintCheck:
    def __init__(
        self,
        runtime: EvaluationRuntime,
        subject: EvaluationInput,
        environments: tuple[Environment, Environment],
        tool: Linter,
        ledger: Ledger,
    ) -> None:
        self.runtime, self.subject, self.tool, self.ledger = runtime, subject, tool, ledger
        self.base_environment, self.environment = environments
        self.change = subject.change
        self.excused: set[str] = set()
        self._failures: dict[str, Scan] = {}
        self.base = self.change.base if subject.has_baseline else Tree()
        old, new = tool.settings(self.base), tool.settings(self.change.tree)
        # The change's settings are never used if they would make the tool run the change's code.
        self.brings_plugin = subject.has_baseline and any(
            path.endswith(".py") and old.get(path) != plugin for path, plugin in new.items()
        )
        # The tree whose settings judge.
        self.rules = self.base if old or self.brings_plugin else self.change.tree

    def _is_auxiliary(self, path: str) -> bool:
        return self.subject.sides.is_test_file(path) or bool(_AUXILIARY.fullmatch(path))

    def _request(
        self, sandbox: Sandbox, tree: Tree, as_written: Tree, environment: Environment
    ) -> ScanRequest:
        options = self.subject.settings.checks.options(self.tool.name)
        seconds = self.runtime.seconds_for(options)
        return ScanRequest(
            sandbox, environment.key, tree, options.args, seconds, self._is_auxiliary, as_written
        )

    @contextmanager
    def _sandbox(
        self, ruled: Tree, as_written: Tree, environment: Environment
    ) -> Iterator[Sandbox]:
        sandbox = self.runtime.reader(environment)
        sandbox.load(ruled, content_times=True)
        yield sandbox

    def _scan(self, tree: Tree, rules: Tree, environment: Environment | None = None) -> Scan:
        if not (tree and self.tool.applies_to(tree)):
            return Scan()
        environment = environment or self.environment
        has, wanted = self.tool.settings(tree), self.tool.settings(rules)
        differing = [path for path in {*has, *wanted} if has.get(path) != wanted.get(path)]
        ruled = tree.overlay({path: rules.get(path) for path in differing})
        settings = self.subject.settings.model_dump(include={"checks", "env", "test_paths"})
        digests = [ruled.digest(), tree.digest()]
        key = cache.key_of(_FORMAT, self.tool.name, environment.key, digests, settings)
        with suppress(ValidationError):
            return self._failures.get(key) or Scan.model_validate(cache.load_json("scans", key))
        with self._sandbox(ruled, tree, environment) as sandbox:
            scan = self.tool.scan(self._request(sandbox, ruled, tree, environment))
        if scan.failure:
            self._failures[key] = scan
        else:
            cache.store_json("scans", key, scan.model_dump())
        return scan

    def _is_excused(self, issue: LintIssue, old: Scan) -> bool:
        sandbox = self.runtime.reader(self.environment)
        request = self._request(sandbox, self.rules, self.change.tree, self.environment)
        return self.tool.excuses(issue, old, request)

    def _revealed(self, old: Scan, new: Scan) -> list[LintIssue]:
        """What a scan shows that the change had hidden."""
        return self._new(old, new)

    def _doubts(self, old: Scan, new: Scan, issues: list[LintIssue]) -> Iterator[Finding]:
        lost = [p for p in new.left_out if p in self.base and p not in old.left_out]
        if not issues and (lost := [path for path in lost if not self._is_auxiliary(path)]):
            message = f"{self.tool.name} read {join_truncated(lost)} in the base, and no longer can"
            yield Finding(check=self.tool.name, message=message, status="unresolved")

    def _new(self, old: Scan, new: Scan) -> list[LintIssue]:
        def counts(issue: LintIssue) -> bool:
            unseen = old.failure or any(selects(place, issue.file) for place in old.left_out)
            if unseen and issue.line not in self.change.added_lines(issue.file):
                return False
            if issue.file in self.subject.locked_files:
                return False
            if self._is_excused(issue, old):
                self.excused.add(issue.file)
                return False
            return True

        return list(filter(counts, new_issues(self.change, old.issues, new.issues)))

    def judge(self) -> None:
        old, new = self._scan(self.base, self.rules), self._scan(self.change.tree, self.rules)
        issues = self._new(old, new)
        if new.failure and not issues:
            self._report_failure(old, new.failure)
            return
        exempt = set(self._hidden_by_settings(issues))
        issues = [issue for issue in issues if issue not in exempt]
        hidden = dict.fromkeys(self._not_just_renamed(exempt, new), "changed settings hide")
        if not new.failure:
            counted = {*issues, *exempt}
            hidden |= {i: how for i, how in self._hidden_otherwise() if i not in counted}
        self._report_hidden(hidden)
        self._conclude(old, new, issues)

    def _report_hidden(self, hidden: dict[LintIssue, str]) -> None:
        groups = defaultdict(list)
        for issue, how in hidden.items():
            groups[issue.file, how].append(issue)
        for (file, how), issues in groups.items():
            first, more = issues[0], f" (and {len(issues) - 1} more)" if issues[1:] else ""
            error = f"{self.tool.name} error: {first.message} [{first.code}]{more}"
            detail = (
                clip("\n".join(f"{i.line}: {self._code(i)}" for i in issues[:50] if i.line)) or None
            )
            message = f"{how.capitalize()} a new {error}"
            self.ledger.concern(message, file=file or None, line=first.line or None, detail=detail)

    def _not_just_renamed(self, exempt: set[LintIssue], new: Scan) -> list[LintIssue]:
        """An exemption may follow its file. Renamed alike, the base shows what it had hidden."""
        renames = self.change.renames
        if not any(issue.file in renames for issue in exempt):
            return [issue for issue in new.issues if issue in exempt]
        moved = self.base.overlay(dict.fromkeys(renames.values()))
        moved = moved.overlay({path: self.base[old_path] for path, old_path in renames.items()})
        old = [
            issue.model_copy(update={"file": self.change.old_path(issue.file)})
            for issue in self._scan(moved, self.rules).issues
        ]
        return [issue for issue in new_issues(self.change, old, new.issues) if issue in exempt]

    def _hidden_by_settings(self, issues: list[LintIssue]) -> list[LintIssue]:
        tree = self.change.tree
        is_same = self.tool.settings(self.rules) == self.tool.settings(tree)
        if not issues or is_same or self.brings_plugin:
            return []
        own = self._scan(tree, tree)
        shown = set(issues if own.failure else own.issues)
        return [issue for issue in issues if issue not in shown]

    def _hidden_otherwise(self) -> Iterator[tuple[LintIssue, str]]:
        if not self.subject.has_baseline:
            return
        base, tree = self.base, self.change.tree
        undone = self.tool.other_suppressions(base, tree)
        plain = tree.overlay(undone)
        old, new = self.tool.without_suppressions(self.change, plain)
        if undone or new:
            scans = (
                self._scan(base.overlay(old), self.rules),
                self._scan(plain.overlay(new), self.rules),
            )
            yield from ((issue, "a new suppression hides") for issue in self._revealed(*scans))
        is_first = self.rules is tree and self.tool.settings(tree)
        if is_first and base and self.tool.applies_to(base):
            scans = self._scan(base, base), self._scan(tree, base)
            yield from ((issue, "new settings hide") for issue in self._revealed(*scans))

    def _report_failure(self, old: Scan, failure: str) -> None:
        name = self.tool.name
        if old.failure and self.environment.key != self.base_environment.key:
            old = self._scan(self.base, self.rules, self.base_environment)
        advice = f"Set checks.{name}.args, or checks.{name}.enabled = false."
        if old.failure:
            self.ledger.record(name, "cannot run on the base either", status="not_applicable")
            self.ledger.not_checked.append(f"{failure} {advice}")
            return
        finding = Finding(
            check=name,
            message=f"{name} cannot read the change",
            observed=failure,
            status="failed" if self.subject.has_baseline else "unresolved",
            detail=None if self.subject.has_baseline else advice,
        )
        self.ledger.record(name, "did not run to its end", [finding])

    def _code(self, issue: LintIssue) -> str | None:
        lines = self.change.tree.text(issue.file).split("\n")
        return "".join(lines[issue.line - 1 : issue.line]).strip()[:300] or None

    def _conclude(self, old: Scan, new: Scan, issues: list[LintIssue]) -> None:
        name = self.tool.name
        listing = "".join(f"{i.file}:{i.line}: {i.message} [{i.code}]\n" for i in new.issues)
        evidence = self.ledger.keep(f"{name}.log", listing) if listing else None
        findings = [
            Finding(
                check=name,
                message=f"{issue.message} [{issue.code}]",
                file=issue.file or None,
                line=issue.line or None,
                detail=self._code(issue),
                evidence=evidence,
                reproduce=self.tool.reproduce(issue.file),
            )
            for issue in issues
        ]
        if files := sorted(self.excused):
            self.ledger.not_checked.append(
                f"New {name} errors that do not count, in {join_truncated(files)}"
            )
        if new.left_out:
            self.ledger.not_checked.append(
                f"{name} had to leave out {join_truncated(new.left_out)}"
            )
        findings += self._doubts(old, new, issues)
        summary = pluralize(len(issues), "new error") if issues else "no new errors"
        if others := len(new.issues) - len(issues):
            known = min(others, len(old.issues))
            parts = {"already in the base": known, "not counted": others - known}
            summary += f" ({', '.join(f'{n} {what}' for what, n in parts.items() if n)})"
        self.ledger.record(name, summary, findings)


# Judges a change by a further tool. Such a tool may run project code, and a crash is no pass.

_CHAINED = re.compile(r"(^|&&)(?!\s*cd\s)[^&]+&&")


class FurtherJudge(LintCheck):
    tool: CustomTool

    @contextmanager
    def _sandbox(
        self, ruled: Tree, as_written: Tree, environment: Environment
    ) -> Iterator[Sandbox]:
        """A new one for each scan, with the project installed so that its imports resolve."""
        both = {*environment.install_plan.local, *self.base_environment.install_plan.local}
        local = {
            place
            for place in both
            if place in as_written
            or (place == "." and place in environment.install_plan.local)
            or any(f"{place}/{name}" in as_written for name in ("pyproject.toml", "setup.py"))
        }
        environment = replace(
            environment, install_plan=replace(environment.install_plan, local=local)
        )
        with closing(self.runtime.workspace(environment, as_written, bare=True)) as workspace:
            sandbox = workspace.fresh()
            sandbox.load(ruled)
            yield sandbox

    def _is_excused(self, issue: LintIssue, old: Scan) -> bool:
        return False

    def _revealed(self, old: Scan, new: Scan) -> list[LintIssue]:
        if new.failure and not old.failure:
            message = clip(" ".join(new.failure.split()), 600)
            return [LintIssue(file="", line=0, code="exit-code", message=message)]
        return self._new(old, new)

    def _hidden_otherwise(self) -> Iterator[tuple[LintIssue, str]]:
        yield from (found := list(super()._hidden_otherwise()))
        if self._failures and self.subject.has_baseline and not found:
            # Without all their suppressions both sides may fail, which says nothing of the new.
            tree = self.change.tree
            plain = tree.overlay(self.tool.other_suppressions(self.base, tree))
            plain = plain.overlay(without_added_directives(self.change, plain, self.tool.directive))
            if (scan := self._scan(plain, self.rules)).failure:
                yield from ((i, "a new suppression hides") for i in self._revealed(Scan(), scan))

    def _report_dependencies(self, new: Scan, issues: list[LintIssue]) -> None:
        """Errors that the base has only once it is given the change's dependencies."""
        if self.environment.key == self.base_environment.key or not new.issues:
            return
        before = self._scan(self.base, self.rules, self.base_environment)
        if not before.failure:
            known = {*issues, *self._new(self._scan(self.base, self.rules), new)}
            caused = [issue for issue in self._new(before, new) if issue not in known]
            self._report_hidden(dict.fromkeys(caused, "changed dependencies cause"))

    def _conclude(self, old: Scan, new: Scan, issues: list[LintIssue]) -> None:
        self._report_dependencies(new, issues)
        if new.issues and not issues and _CHAINED.search(self.tool.command):
            self.ledger.not_checked.append(
                f"{self.tool.name} has old errors, so its steps after && may not have run. "
                "Give each step a check of its own."
            )
        super()._conclude(old, new, issues)

    def _report_failure(self, old: Scan, failure: str) -> None:
        name, tree = self.tool.name, self.change.tree
        is_same = self.tool.settings(self.rules) == self.tool.settings(tree)
        if not is_same and not self._scan(tree, tree).failure:
            message = f"{name} accepts the change only with the change's own settings"
            self.ledger.concern(message, observed=failure)
            self.rules = tree
            self.judge()
            return
        if old.failure and self.environment.key != self.base_environment.key:
            old = self._scan(self.base, self.rules, self.base_environment)
        is_brought = self.tool.settings(tree) and not self.tool.settings(self.base)
        is_missing = "status 127" in failure.partition(":")[0]
        is_old = bool(old.failure) and (is_missing or not is_brought)
        advice = "Declare it as a dependency, or mend" if is_missing else "Mend"
        ending, _, output = failure.partition(": ")
        finding = Finding(
            check=name,
            message=f"{name} fails{' on the base as well, so it shows nothing' * is_old}",
            observed=ending,
            detail=f"{output}\n{advice} [checks.{name}] in the settings." if is_old else output,
            status="unresolved" if is_old or (is_missing and not self.base) else "failed",
            evidence=self.ledger.keep(f"{name}.log", failure),
            reproduce=self.tool.reproduce(""),
        )
        self.ledger.record(name, ending.removeprefix(f"{name} "), [finding])

    def _doubts(self, old: Scan, new: Scan, issues: list[LintIssue]) -> Iterator[Finding]:
        counted = [i for i in new.issues if i.file not in self.subject.locked_files]
        if old.failure and counted and not issues:
            name, first = self.tool.name, counted[0]
            yield Finding(
                check=name,
                message=f"{name} fails on the base, so {pluralize(len(counted), 'error')} may be new",
                observed=first.message,
                file=first.file or None,
                line=first.line or None,
                detail=old.failure,
                status="unresolved",
            )


# Runs each tool that reads code: ruff, mypy, and those that the settings add.

TOOLS: tuple[Linter, ...] = (Ruff(), Mypy())


def check_static(
    runtime: EvaluationRuntime,
    subject: EvaluationInput,
    environments: tuple[Environment, Environment],
    ledger: Ledger,
) -> None:
    checks = subject.settings.checks
    further = [CustomTool(name, options) for name, options in checks.further.items()]
    for tool in (*TOOLS, *further):
        judge = FurtherJudge if isinstance(tool, CustomTool) else LintCheck
        if not checks.options(tool.name).enabled:
            ledger.record(tool.name, "turned off in the settings", status="not_applicable")
        elif not tool.applies_to(subject.change.tree):
            ledger.record(tool.name, "no Python files", status="not_applicable")
        else:
            judge(runtime, subject, environments, tool, ledger).judge()
