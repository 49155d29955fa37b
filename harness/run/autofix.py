"""Applies ruff's fixes to a file, as long as they leave other people's lines as they were."""

import re
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, NamedTuple

from pathspec import GitIgnoreSpec

from proofmill.evaluators.checks.lint.linter import ScanRequest
from proofmill.evaluators.checks.lint.ruff import Ruff
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.text import join_truncated
from proofmill.harness.record.events import Emit, LogMessage
from proofmill.harness.roles.generator_attempt import AttemptContext, Generator
from proofmill.sandbox.env.python.install_plan import InstallPlanError
from proofmill.sandbox.env.python.installer import InstallError
from proofmill.sandbox.exec.collect_changes import CollectedChanges
from proofmill.sandbox.exec.protocol import SandboxError
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.tree import LINK, Entry, Tree
from proofmill.sandbox.git.worktree import write_tree

Row = dict[str, Any]
"""One entry of ruff's JSON report. Its rows and columns count characters, from 1."""


class Line(NamedTuple):
    text: str
    is_own: bool


@dataclass(frozen=True)
class FixableFile:
    mark: bytes
    lines: Sequence[Line]
    fixed: tuple[str, ...] = ()
    """The rule of each fix that was applied."""

    @staticmethod
    def of(data: bytes, own: Collection[int]) -> "FixableFile | None":
        """None where ruff and git would not count the lines alike."""
        mark = BOM_UTF8 if data.startswith(BOM_UTF8) else b""
        try:
            text = data.removeprefix(mark).decode()
        except UnicodeDecodeError:
            return None
        if re.search(r"\r(?!\n)", text):
            return None
        return FixableFile(mark, [Line(line, n in own) for n, line in enumerate(_split(text), 1)])

    @property
    def data(self) -> bytes:
        return self.mark + "".join(line.text for line in self.lines).encode()

    def with_fixes(self, rows: Sequence[Row]) -> "FixableFile":
        """Of fixes that share a line only one is applied. The next report has the other again."""
        lines, fixed, untouched = list(self.lines), list(self.fixed), len(self.lines) + 2
        has_removed = False
        safe = [row for row in rows if self._is_ours_to_fix(row)]
        for row in sorted(safe, key=_span, reverse=True):
            first, last = _span(row)
            old = self.lines[first - 1 : last]
            # Two removals could empty a block. ruff leaves `pass` only for the last that it sees.
            removes = last > first and old[0].text[0] in " \t" and not _inserts(row)
            if last >= untouched or (removes and has_removed):
                continue
            if (new := _keeping_others(old, _edited(old, first, row["fix"]["edits"]))) is not None:
                lines[first - 1 : first - 1 + len(old)] = new
                fixed.append(row["code"])
                untouched, has_removed = first, has_removed or removes
        return FixableFile(self.mark, lines, tuple(fixed))

    def _is_ours_to_fix(self, row: Row) -> bool:
        fix, first, end = row["fix"], row["location"]["row"], row["end_location"]
        if not fix or not fix["edits"] or fix.get("applicability") != "safe":
            return False
        last = max(first, end["row"] - (end["column"] == 1))
        return any(line.is_own for line in self.lines[first - 1 : last])


def _split(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _inserts(row: Row) -> bool:
    return any(edit["content"] for edit in row["fix"]["edits"])


def _span(row: Row) -> tuple[int, int]:
    edits = row["fix"]["edits"]
    return min(e["location"]["row"] for e in edits), max(e["end_location"]["row"] for e in edits)


def _edited(old: Sequence[Line], first: int, edits: Sequence[Row]) -> list[str]:
    starts = [0, *accumulate(len(line.text) for line in old)]

    def offset(place: Row) -> int:
        return int(starts[place["row"] - first] + place["column"] - 1)

    text, pieces, done = "".join(line.text for line in old), [], 0
    for edit in sorted(edits, key=lambda e: (offset(e["location"]), offset(e["end_location"]))):
        pieces += [text[done : offset(edit["location"])], edit["content"]]
        done = offset(edit["end_location"])
    return _split("".join([*pieces, text[done:]]))


def _keeping_others(old: Sequence[Line], new: Sequence[str]) -> list[Line] | None:
    """None unless every line that is not the generator's is still there, in its order."""
    awaited, lines = [line.text for line in reversed(old) if not line.is_own], []
    for text in new:
        is_awaited = bool(awaited) and awaited[-1] == text
        lines.append(Line(awaited.pop() if is_awaited else text, not is_awaited))
    return None if awaited else lines


# Applies ruff's safe fixes to the generator's own lines, so that no iteration goes on them.

_PASSES = 25
_SYNTAX_ERRORS = (None, "invalid-syntax", "E999")
_NAMED_FILES = 200  # More might not fit on a command line.


@dataclass
class AutofixGenerator:
    generator: Generator
    runtime: EvaluationRuntime
    base: str | None
    emit: Emit

    def attempt(self, brief: AttemptContext) -> CollectedChanges:
        harvest = self.generator.attempt(brief)
        try:
            drafts = self._tidy(brief, harvest.tree)
        except (InstallError, InstallPlanError):
            return harvest  # The verdict will say so.
        except (SandboxError, KeyboardInterrupt):
            brief.save_unfinished(brief, harvest)
            raise
        if not drafts:
            return harvest
        rules = sorted({rule for draft in drafts.values() for rule in draft.fixed})
        self.emit(
            LogMessage(
                text=f"Applied ruff's safe fixes ({join_truncated(rules)}) in {join_truncated(list(drafts))}."
            )
        )
        return replace(harvest, tree=_with(harvest.tree, drafts))

    def _tidy(self, brief: AttemptContext, tree: Tree) -> dict[str, FixableFile]:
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

    def _open_paths(self, brief: AttemptContext, tree: Tree) -> list[str]:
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

    def _report(self, brief: AttemptContext, tree: Tree, paths: list[str]) -> dict[str, list[Row]]:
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


def _drafts(brief: AttemptContext, tree: Tree, paths: list[str]) -> dict[str, FixableFile]:
    """Git says which lines are new, since it follows a file that was moved."""
    repository, start = brief.progress.repository, brief.progress.base_id
    change = Change(repository, start, write_tree(repository, start, tree))
    drafts = {path: FixableFile.of(tree[path].fetch(), change.added_lines(path)) for path in paths}
    return {path: draft for path, draft in drafts.items() if draft}


def _with(tree: Tree, drafts: dict[str, FixableFile]) -> Tree:
    return tree.overlay({p: Entry.of(draft.data, tree[p].mode) for p, draft in drafts.items()})
