"""Applies ruff's safe fixes to the generator's own lines, so that no iteration goes on them."""

from collections import defaultdict
from dataclasses import dataclass, replace

from pathspec import GitIgnoreSpec

from proofmill.evaluators.checks.lint.linter import ScanRequest
from proofmill.evaluators.checks.lint.ruff import Ruff
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.text import join_truncated
from proofmill.harness.record.events import Emit, Said
from proofmill.harness.roles.brief import Brief, Generator
from proofmill.harness.ruff_fixes import Draft, Row
from proofmill.sandbox.env.python.install_plan import InstallPlanError
from proofmill.sandbox.env.python.installer import InstallError
from proofmill.sandbox.exec.collect_changes import CollectedChanges
from proofmill.sandbox.exec.protocol import SandboxError
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.tree import LINK, Entry, Tree
from proofmill.sandbox.git.worktree import write_tree

_PASSES = 25
_SYNTAX_ERRORS = (None, "invalid-syntax", "E999")
_NAMED_FILES = 200  # More might not fit on a command line.


@dataclass
class Tidied:
    generator: Generator
    runtime: EvaluationRuntime
    base: str | None
    emit: Emit

    def attempt(self, brief: Brief) -> CollectedChanges:
        harvest = self.generator.attempt(brief)
        try:
            drafts = self._tidy(brief, harvest.tree)
        except (InstallError, InstallPlanError):
            return harvest  # The verdict will say so.
        except (SandboxError, KeyboardInterrupt):
            brief.set_aside(brief, harvest)
            raise
        if not drafts:
            return harvest
        rules = sorted({rule for draft in drafts.values() for rule in draft.fixed})
        self.emit(
            Said(
                text=f"Applied ruff's safe fixes ({join_truncated(rules)}) in {join_truncated(list(drafts))}."
            )
        )
        return replace(harvest, tree=_with(harvest.tree, drafts))

    def _tidy(self, brief: Brief, tree: Tree) -> dict[str, Draft]:
        paths = self._open_paths(brief, tree)
        if not paths or not self.runtime.settings.checks.ruff.enabled:
            return {}
        report = self._report(brief, tree, paths)
        fixable = [path for path in paths if any(row["fix"] for row in report.get(path, ()))]
        drafts = settled = _drafts(brief, tree, fixable) if fixable else {}
        for _ in range(_PASSES):
            drafts = {path: draft.with_fixes(report[path]) for path, draft in drafts.items()}
            drafts = {path: draft for path, draft in drafts.items() if draft != settled[path]}
            if not drafts:
                break
            report = self._report(brief, _with(tree, settled | drafts), list(drafts))
            drafts = {path: draft for path, draft in drafts.items() if path in report}
            settled = settled | drafts
        return {path: draft for path, draft in settled.items() if draft.fixed}

    def _open_paths(self, brief: Brief, tree: Tree) -> list[str]:
        """The Python files that the generator changed in this task, and was free to."""
        locked = brief.plan.files_for(list(brief.due))
        scope = GitIgnoreSpec.from_lines(brief.task.scope or ["*"])
        protected = GitIgnoreSpec.from_lines(self.runtime.settings.protected)
        return [
            path
            for path in brief.progress.base.differences(tree)
            if path.endswith((".py", ".pyi")) and path in tree and tree[path].mode != LINK
            if path not in locked and scope.match_file(path) and not protected.match_file(path)
        ]

    def _report(self, brief: Brief, tree: Tree, paths: list[str]) -> dict[str, list[Row]]:
        """For each of the files that ruff could parse."""
        ruff, base = Ruff(), brief.progress.repository.tree(self.base)
        # As for the verdict: the base's settings, or the change's where the base has none.
        if wanted := ruff.settings(base):
            has = ruff.settings(tree)
            differing = [path for path in {*has, *wanted} if has.get(path) != wanted.get(path)]
            tree = tree.overlay({path: base.get(path) for path in differing})
        environment = self.runtime.environments.provide(brief.progress.base)
        sandbox, options = self.runtime.reader(environment), self.runtime.settings.checks.ruff
        sandbox.load(tree, content_times=True)
        seconds = self.runtime.seconds_for(options)
        request = ScanRequest(sandbox, environment.key, tree, options.args, seconds, bool, tree)
        rows = ruff.rows(request, paths if len(paths) <= _NAMED_FILES else ["."])
        if isinstance(rows, str):
            return {}
        found: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            found[row["filename"].removeprefix(f"{sandbox.layout.work}/")].append(row)
        broken = {p for p in found if any(row["code"] in _SYNTAX_ERRORS for row in found[p])}
        return {path: found[path] for path in paths if path not in broken}


def _drafts(brief: Brief, tree: Tree, paths: list[str]) -> dict[str, Draft]:
    """Git says which lines are new, since it follows a file that was moved."""
    repository, start = brief.progress.repository, brief.progress.base_id
    change = Change(repository, start, write_tree(repository, start, tree))
    drafts = {path: Draft.of(tree[path].fetch(), change.added_lines(path)) for path in paths}
    return {path: draft for path, draft in drafts.items() if draft}


def _with(tree: Tree, drafts: dict[str, Draft]) -> Tree:
    return tree.overlay({p: Entry.of(draft.data, tree[p].mode) for p, draft in drafts.items()})
