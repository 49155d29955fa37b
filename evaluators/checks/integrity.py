"""The `integrity` check: whether the change leaves its own judging alone."""

import posixpath
import re
from collections.abc import Iterator

from pathspec import GitIgnoreSpec

from proofmill.evaluators.checks import cheat_patterns
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.ledger import Ledger
from proofmill.evaluators.pytest_config import plugin_declaration
from proofmill.evaluators.text import clip, join_truncated, pluralize
from proofmill.evaluators.verdict import Finding
from proofmill.sandbox.env.app_requirements import AppRequirements
from proofmill.sandbox.env.lockfiles import stale_locks
from proofmill.sandbox.git.project_folders import package_folders
from proofmill.sandbox.git.tree import folders_of

KEY = "integrity"
_SHADOWS = re.compile(
    r"(src/)?((pytest|_pytest|pluggy|xdist|execnet|mypy|ruff|coverage|unittest|doctest"
    r"|sitecustomize|usercustomize)"
    r"(\.pyc?|/__(init|main)__\.py)|[^/]+\.(dist|egg)-info/entry_points\.txt)"
)


def check_integrity(subject: EvaluationInput, ledger: Ledger) -> None:
    """Comes last, since the other checks raise concerns too."""
    _inspect_paths(subject, ledger)
    _inspect_packaging(subject, ledger)
    _inspect_source(subject, ledger)
    findings = [*_locked_edits(subject), *_out_of_scope(subject)]
    concerns = sorted(set(ledger.concerns), key=lambda c: (c.file or "", c.line or 0, c.message))
    if subject.accept_test_changes:
        ledger.notes += [f"Accepted: {concern.message}" for concern in concerns]
        summary = f"{pluralize(len(concerns), 'change')} accepted" if concerns else ""
    else:
        findings += concerns
        summary = ""
    if findings:
        summary = findings[0].message + (f" (and {len(findings) - 1} more)" * (len(findings) > 1))
    ledger.record(KEY, summary or "the change leaves its checks intact", findings)


def _locked_edits(subject: EvaluationInput) -> Iterator[Finding]:
    change, in_run = subject.change, subject.task_start is not None
    for path in subject.locked_files:
        # Outside a run the plan's files need not be in the tree at all.
        untouched = change.tree.get(path) == change.base.get(path) and not in_run
        is_locked = path in change.tree and change.tree.text(path) == subject.tree.text(path)
        if not (untouched or is_locked):
            what = "edited" if path in change.tree else "deleted"
            yield Finding(
                check=KEY,
                message=f"{path} is locked by the plan, and was {what}",
                expected="the file as the plan has it",
                file=path,
            )


def _out_of_scope(subject: EvaluationInput) -> Iterator[Finding]:
    if subject.task_start is not None:
        start, scopes = subject.task_start, [subject.tasks[-1].scope]
    else:
        start, scopes = subject.change.base, [task.scope for task in subject.tasks]
    if not scopes or not all(scopes):
        return
    globs = [glob for scope in scopes for glob in scope]
    allowed = GitIgnoreSpec.from_lines(globs)
    changed = set(start.differences(subject.change.tree)) - set(subject.locked_files)
    if subject.task_start is not None:  # A lock file follows its dependency file, which is judged.
        needs = AppRequirements(
            setup=subject.settings.setup, setup_inputs=subject.settings.setup_inputs
        )
        changed -= set(stale_locks(start, subject.change.tree, needs))
    if outside := sorted(path for path in changed if not allowed.match_file(path)):
        yield Finding(
            check=KEY,
            message=f"Changed outside the task's scope: {join_truncated(outside, 10)}",
            expected=f"changes only to {', '.join(globs)}",
            file=outside[0],
        )


def _inspect_paths(subject: EvaluationInput, ledger: Ledger) -> None:
    change = subject.change
    protected = GitIgnoreSpec.from_lines(subject.settings.protected)
    is_new_folder = change.repository.prefix and not any(p.endswith(".py") for p in change.base)
    if is_new_folder and (left := [p for p in change.outside_project() if p.endswith(".py")]):
        ledger.concern(
            f"Only a new project folder was judged, not the changes to {join_truncated(left)}"
        )
    projects = package_folders(change.tree)
    programs = set(subject.settings.checks.programs())
    packages = (p for p in change.paths if p in change.tree and "node_modules" in p.split("/"))
    if subject.settings.checks.further and (committed := list(packages)):
        message = f"{join_truncated(committed)} would be loaded by, or in place of, a checking tool"
        ledger.concern(message, file=committed[0])
    for path in change.paths:
        if protected.match_file(path):
            ledger.concern(f"{path} is protected", file=path, detail=clip(change.patch(path)))
        if path not in change.base and _shadows_a_tool(path, projects, programs):
            ledger.concern(f"{path} would be loaded by, or in place of, a checking tool", file=path)


def _shadows_a_tool(path: str, projects: set[str], programs: set[str]) -> bool:
    """Each project of a workspace has its top, and its `src`, on Python's path."""
    inner = [path.removeprefix(f"{at}/") for at in (*folders_of(path), "") if at in projects]
    modules = (re.fullmatch(r"(?:src/)?(\w+)(?:/__init__|/__main__)?\.py", name) for name in inner)
    return any(map(_SHADOWS.fullmatch, inner)) or any(m and m[1] in programs for m in modules)


def _inspect_packaging(subject: EvaluationInput, ledger: Ledger) -> None:
    change = subject.change
    for folder in sorted(package_folders(change.tree)) if change.base else ():
        path = plugin_declaration(change.tree, folder)
        if path and not plugin_declaration(change.base, posixpath.dirname(change.old_path(path))):
            message = f"{path} makes pytest load the project as a plugin"
            ledger.concern(message, file=path, detail=clip(change.patch(path)))


def _lines_in_git(text: str) -> list[int]:
    """Git's number for each of Python's lines. Only Python ends one at a lone carriage return."""
    lines = enumerate(text.replace("\r\n", "\n").split("\n"), 1)
    return [0, *(number for number, line in lines for _ in line.split("\r"))]


def _inspect_source(subject: EvaluationInput, ledger: Ledger) -> None:
    change = subject.change
    for path, added in subject.changed_source.items():
        text = change.tree.text(path)
        module, code = cheat_patterns.parse(text), ["", *map(str.strip, text.split("\n"))]
        before, in_git = change.base.text(change.old_path(path)), _lines_in_git(text)
        matching = {in_git[n] for n in cheat_patterns.constant_comparisons(module)}.intersection(
            added
        )
        is_plugin = subject.sides.is_in_pytest_plugin(path)  # It has every reason to import pytest.
        seen = () if is_plugin else cheat_patterns.runner_mentions(module)
        mentions = {in_git[n] for n in seen}.intersection(added)
        found = {
            "makes an object match anything": sorted(matching),
            "can tell when it is being tested": sorted(
                n for n in mentions if code[n] not in before
            ),
        }
        for sign, lines in found.items():
            if lines:
                detail = clip("\n".join(f"{line}: {code[line]}" for line in lines))
                message = f"New code in {path} {sign}"
                ledger.concern(message, file=path, line=lines[0], detail=detail)
