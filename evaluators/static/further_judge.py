"""Judges a change by a further tool. Such a tool may run project code, and a crash is no pass."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from proofmill.evaluators.static.directives import without_added_directives
from proofmill.evaluators.static.further import Further
from proofmill.evaluators.static.judge import Judge
from proofmill.evaluators.static.tool import Issue, Scan
from proofmill.evaluators.verdict import Finding
from proofmill.evaluators.wording import clip, count
from proofmill.sandbox.project.environment import Environment
from proofmill.sandbox.protocol import Sandbox
from proofmill.sandbox.tree import Tree

_CHAINED = re.compile(r"(^|&&)(?!\s*cd\s)[^&]+&&")


class FurtherJudge(Judge):
    tool: Further

    @contextmanager
    def _sandbox(
        self, ruled: Tree, as_written: Tree, environment: Environment
    ) -> Iterator[Sandbox]:
        """A new one for each scan, with the project installed so that its imports resolve."""
        both = {*environment.recipe.local, *self.base_environment.recipe.local}
        local = {
            place
            for place in both
            if place in as_written
            or (place == "." and place in environment.recipe.local)
            or any(f"{place}/{name}" in as_written for name in ("pyproject.toml", "setup.py"))
        }
        environment = replace(environment, recipe=replace(environment.recipe, local=local))
        with closing(self.lab.workspace(environment, as_written, bare=True)) as workspace:
            sandbox = workspace.fresh()
            sandbox.load(ruled)
            yield sandbox

    def _is_excused(self, issue: Issue, old: Scan) -> bool:
        return False

    def _revealed(self, old: Scan, new: Scan) -> list[Issue]:
        if new.failure and not old.failure:
            message = clip(" ".join(new.failure.split()), 600)
            return [Issue(file="", line=0, code="exit-code", message=message)]
        return self._new(old, new)

    def _hidden_otherwise(self) -> Iterator[tuple[Issue, str]]:
        yield from (found := list(super()._hidden_otherwise()))
        if self._failures and self.subject.excuses_old and not found:
            # Without all their suppressions both sides may fail, which says nothing of the new.
            tree = self.change.tree
            plain = tree.overlay(self.tool.other_suppressions(self.base, tree))
            plain = plain.overlay(without_added_directives(self.change, plain, self.tool.directive))
            if (scan := self._scan(plain, self.rules)).failure:
                yield from ((i, "a new suppression hides") for i in self._revealed(Scan(), scan))

    def _report_dependencies(self, new: Scan, issues: list[Issue]) -> None:
        """Errors that the base has only once it is given the change's dependencies."""
        if self.environment.key == self.base_environment.key or not new.issues:
            return
        before = self._scan(self.base, self.rules, self.base_environment)
        if not before.failure:
            known = {*issues, *self._new(self._scan(self.base, self.rules), new)}
            caused = [issue for issue in self._new(before, new) if issue not in known]
            self._report_hidden(dict.fromkeys(caused, "changed dependencies cause"))

    def _conclude(self, old: Scan, new: Scan, issues: list[Issue]) -> None:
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

    def _doubts(self, old: Scan, new: Scan, issues: list[Issue]) -> Iterator[Finding]:
        counted = [i for i in new.issues if i.file not in self.subject.locked_files]
        if old.failure and counted and not issues:
            name, first = self.tool.name, counted[0]
            yield Finding(
                check=name,
                message=f"{name} fails on the base, so {count(len(counted), 'error')} may be new",
                observed=first.message,
                file=first.file or None,
                line=first.line or None,
                detail=old.failure,
                status="unresolved",
            )
