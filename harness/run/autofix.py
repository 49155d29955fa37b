"""Applies ruff's safe fixes to the generator's own lines, so that no iteration is spent on them."""

import logging
import re
from codecs import BOM_UTF8
from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

from proofmill.evaluators.checks.lint.linter import (
    LintSettings,
    ScanFailure,
    ScanRequest,
    with_settings,
)
from proofmill.evaluators.checks.lint.ruff import Ruff
from proofmill.evaluators.formatting import join_truncated
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.harness.record.events import Emit, LogMessage
from proofmill.harness.roles.generator_attempt import AttemptContext, Generator
from proofmill.sandbox.env.python.install_plan import InstallPlanError
from proofmill.sandbox.env.python.installer import InstallError
from proofmill.sandbox.exec.collect_changes import CollectedChanges
from proofmill.sandbox.exec.protocol import SandboxError
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.tree import LINK, Entry, Tree
from proofmill.tasks.globs import compile_globs

logger = logging.getLogger(__name__)

RuffDiagnostic = dict[str, Any]
"""One entry of ruff's JSON report. Its rows and columns count characters, from 1."""

_MAX_PASSES = 25
_MAX_PATH_ARGUMENTS = 200  # More might not fit on a command line.
_SYNTAX_ERROR_CODES = (None, "invalid-syntax", "E999")


@dataclass
class AutofixGenerator:
    """Wraps a `Generator`, and applies ruff's safe fixes to each of its attempts."""

    generator: Generator
    runtime: EvaluationRuntime
    base: str | None
    emit: Emit

    def attempt(self, attempt: AttemptContext) -> CollectedChanges:
        changes = self.generator.attempt(attempt)
        try:
            fixed = self._fix_files(attempt, changes.tree)
        except (InstallError, InstallPlanError):
            return changes  # The evaluation will report it.
        except (SandboxError, KeyboardInterrupt):
            attempt.save_unfinished(attempt, changes)
            raise
        if not fixed:
            return changes
        rules = sorted({rule for file in fixed.values() for rule in file.applied_rules})
        text = f"Applied ruff's safe fixes ({join_truncated(rules)}) in {join_truncated(fixed)}."
        self.emit(LogMessage(text=text))
        return replace(changes, tree=_overlay(changes.tree, fixed))

    def _fix_files(self, attempt: AttemptContext, tree: Tree) -> dict[str, "FixableFile"]:
        """Run ruff and apply its fixes until none is left. Return the files that changed."""
        paths = self._editable_paths(attempt, tree)
        if not paths or not self.runtime.settings.checks.ruff.enabled:
            return {}
        report = self._run_ruff(attempt, tree, paths)
        pending = [path for path in report if any(entry["fix"] for entry in report[path])]
        if not pending:
            return {}
        files = _load_files(attempt, tree, pending)
        pending = list(files)
        for number in range(1, _MAX_PASSES + 1):
            edited = {}
            for path in pending:
                file = files[path].with_fixes(report[path])
                if file != files[path]:
                    edited[path] = file
            if not edited:
                break
            logger.debug("Autofix pass %d edits %s", number, list(edited))
            report = self._run_ruff(attempt, _overlay(tree, files | edited), list(edited))
            # A file that is missing from the report no longer parses, so its edit is dropped.
            pending = list(report)
            for path in pending:
                files[path] = edited[path]
        return {path: file for path, file in files.items() if file.applied_rules}

    def _editable_paths(self, attempt: AttemptContext, tree: Tree) -> list[str]:
        """Return the Python files that the generator changed in this task, and was allowed to."""
        locked = attempt.plan.files_for(list(attempt.due))
        scope = compile_globs(attempt.task.scope or ["*"])
        protected = compile_globs(self.runtime.settings.protected)
        paths = []
        for path in attempt.progress.base.differences(tree):
            if not path.endswith((".py", ".pyi")) or path not in tree or tree[path].mode == LINK:
                continue
            if path in locked or protected.match_file(path) or not scope.match_file(path):
                continue
            paths.append(path)
        return paths

    def _run_ruff(
        self, attempt: AttemptContext, tree: Tree, paths: list[str]
    ) -> dict[str, list[RuffDiagnostic]]:
        """Return the diagnostics for each of the paths that ruff could parse."""
        ruff = Ruff()
        base = attempt.progress.repository.tree(self.base)
        environment = self.runtime.environments.provide(attempt.progress.base)
        options = self.runtime.settings.checks.ruff
        calls = ruff.calls(environment.statements, options.args, base)
        if ruff.settings(base, calls):
            tree = with_settings(ruff, tree, LintSettings(base, calls))
        sandbox = self.runtime.lint_sandbox(environment)
        sandbox.load(tree, content_times=True)
        request = ScanRequest(
            sandbox=sandbox,
            environment=environment.key,
            tree=tree,
            calls=calls,
            seconds=self.runtime.seconds_for(options),
            is_auxiliary=lambda path: True,
            as_written=tree,
            base=base,
        )
        call = calls[0]
        if "--force-exclude" not in call.options:
            call = replace(call, options=(*call.options, "--force-exclude"))
        arguments = paths
        if len(paths) > _MAX_PATH_ARGUMENTS:
            arguments = ["."]
        diagnostics = ruff.report(request, call, arguments)
        if isinstance(diagnostics, ScanFailure):
            logger.info("No autofix, since ruff %s", diagnostics.ending)
            return {}

        by_path = defaultdict(list)
        for diagnostic in diagnostics:
            path = diagnostic["filename"].removeprefix(f"{sandbox.layout.work}/")
            by_path[path].append(diagnostic)
        report = {}
        for path in paths:
            if not any(entry["code"] in _SYNTAX_ERROR_CODES for entry in by_path[path]):
                report[path] = by_path[path]
        return report


def _load_files(attempt: AttemptContext, tree: Tree, paths: list[str]) -> dict[str, "FixableFile"]:
    """Return the files that can be fixed. Git says which lines are new, since it follows moves."""
    repository = attempt.progress.repository
    task_start = attempt.progress.base_id
    change = Change(repository, task_start, repository.write_tree(task_start, tree))
    files = {}
    for path in paths:
        file = FixableFile.parse(tree[path].fetch(), change.added_lines(path))
        if file is not None:
            files[path] = file
    return files


def _overlay(tree: Tree, files: dict[str, "FixableFile"]) -> Tree:
    entries = {path: Entry.of(file.data, tree[path].mode) for path, file in files.items()}
    return tree.overlay(entries)


@dataclass(frozen=True)
class SourceLine:
    text: str
    is_new: bool
    """True if the generator wrote the line in this task."""


@dataclass(frozen=True)
class FixableFile:
    """A Python file whose new lines may be fixed, and whose other lines must stay as they are."""

    byte_order_mark: bytes
    lines: Sequence[SourceLine]
    applied_rules: tuple[str, ...] = ()

    @staticmethod
    def parse(data: bytes, new_lines: Collection[int]) -> "FixableFile | None":
        """Return the file, or None if ruff and git would number its lines differently."""
        mark = b""
        if data.startswith(BOM_UTF8):
            mark = BOM_UTF8
        try:
            text = data.removeprefix(mark).decode()
        except UnicodeDecodeError:
            return None
        if re.search(r"\r(?!\n)", text):
            return None
        numbered = enumerate(_split_lines(text), 1)
        return FixableFile(mark, [SourceLine(line, n in new_lines) for n, line in numbered])

    @property
    def data(self) -> bytes:
        return self.byte_order_mark + "".join(line.text for line in self.lines).encode()

    def with_fixes(self, diagnostics: Sequence[RuffDiagnostic]) -> "FixableFile":
        """Return the file with the safe fixes applied, from the bottom up.

        Of fixes that share a line only one is applied. The next report has the others again.
        """
        lines = list(self.lines)
        applied_rules = list(self.applied_rules)
        first_edited_row = len(self.lines) + 2
        has_removed = False
        fixable = [diagnostic for diagnostic in diagnostics if self._may_fix(diagnostic)]
        for diagnostic in sorted(fixable, key=_edited_rows, reverse=True):
            first, last = _edited_rows(diagnostic)
            if last >= first_edited_row:
                continue
            edits = diagnostic["fix"]["edits"]
            old = self.lines[first - 1 : last]
            # Two removals could empty a block, and neither fix would add `pass`.
            only_deletes = not any(edit["content"] for edit in edits)
            is_removal = only_deletes and last > first and old[0].text[0] in " \t"
            if is_removal and has_removed:
                continue
            new = _match_old_lines(old, _apply_edits(old, first, edits))
            if new is None:
                continue
            lines[first - 1 : first - 1 + len(old)] = new
            applied_rules.append(diagnostic["code"])
            first_edited_row = first
            has_removed = has_removed or is_removal
        return FixableFile(self.byte_order_mark, lines, tuple(applied_rules))

    def _may_fix(self, diagnostic: RuffDiagnostic) -> bool:
        """Return whether the diagnostic has a safe fix, and is about a new line."""
        fix = diagnostic["fix"]
        if not fix or not fix["edits"] or fix.get("applicability") != "safe":
            return False
        first = diagnostic["location"]["row"]
        last = diagnostic["end_location"]["row"]
        if last > first and diagnostic["end_location"]["column"] == 1:
            last -= 1  # The range ends where that row begins.
        return any(line.is_new for line in self.lines[first - 1 : last])


def _split_lines(text: str) -> list[str]:
    """Split at line feeds only, and keep them. `str.splitlines` splits at form feeds too."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _edited_rows(diagnostic: RuffDiagnostic) -> tuple[int, int]:
    """Return the first and the last row that the diagnostic's fix edits."""
    edits = diagnostic["fix"]["edits"]
    first = min(edit["location"]["row"] for edit in edits)
    last = max(edit["end_location"]["row"] for edit in edits)
    return first, last


def _apply_edits(
    old: Sequence[SourceLine], first_row: int, edits: Sequence[dict[str, Any]]
) -> list[str]:
    """Return the lines that result from ruff's edits to `old`, which begins at `first_row`."""
    line_offsets = [0, *accumulate(len(line.text) for line in old)]

    def offset(location: dict[str, int]) -> int:
        return line_offsets[location["row"] - first_row] + location["column"] - 1

    def span(edit: dict[str, Any]) -> tuple[int, int]:
        return offset(edit["location"]), offset(edit["end_location"])

    text = "".join(line.text for line in old)
    result = ""
    position = 0
    for edit in sorted(edits, key=span):
        start, end = span(edit)
        result += text[position:start] + edit["content"]
        position = end
    return _split_lines(result + text[position:])


def _match_old_lines(old: Sequence[SourceLine], edited: Sequence[str]) -> list[SourceLine] | None:
    """Mark which edited lines are new. Return None if an existing line was changed or moved."""
    must_remain = deque(line.text for line in old if not line.is_new)
    lines = []
    for text in edited:
        if must_remain and must_remain[0] == text:
            must_remain.popleft()
            lines.append(SourceLine(text, is_new=False))
        else:
            lines.append(SourceLine(text, is_new=True))
    if must_remain:
        return None
    return lines
