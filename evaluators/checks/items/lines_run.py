"""Find the changed lines that the visible items run, without any effect on their results.

From Python 3.12 that costs next to nothing, and is done as the items run. Older Pythons would be
slowed, and a pytest process has a recorder already. So those items are run a second time, with
their results discarded, and only while some changed line has not run.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from packaging.version import Version

from proofmill.evaluators.check_context import Artifacts, CheckContext, CheckResult, DiscardingSink
from proofmill.evaluators.checks.coverage import coverage_with_items
from proofmill.evaluators.checks.items.checklist import (
    ItemContext,
    ItemRunner,
    due_items,
    item_passed,
    run_items,
)
from proofmill.sandbox.env.workspace import Workspace
from proofmill.sandbox.exec.client import inside_source
from proofmill.sandbox.exec.protocol import Sandbox, SandboxError
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.plan.model import Item

logger = logging.getLogger(__name__)

_PACKAGE = "_proofmill_lines"
_MODULES = ("line_recorders", "record_lines")
# Python would print an error in it, and so change an item's output.
_STARTER = """\
try:
    from .record_lines import start
    start({marks!a}, {files!a})
except Exception:
    pass
"""
_FIRST_WITH_MONITORING = Version("3.12")
_MAX_LINES = 2**22
_FIRST_RUN_KEY = "lines that items ran"
_SECOND_RUN_KEY = "lines that items ran again"


class _LineRecording:
    """The lines of some files that any Python process runs, over many uses of a workspace."""

    def __init__(self, tree: Tree, paths: Sequence[str]) -> None:
        self.lines: dict[str, set[int]] = defaultdict(set)
        self._sandbox: Sandbox | None = None
        self._size = 0
        self._files: dict[str, tuple[int, int]] = {}
        for path in paths:
            count = (tree.read(path) or b"").count(b"\n") + 1
            if self._size + count <= _MAX_LINES:
                self._files[path] = (self._size, count)
                self._size += count

    @contextmanager
    def of(self, workspace: Workspace) -> Iterator[None]:
        """Record each use of the workspace within the block."""
        workspace.watcher = self
        try:
            yield
        finally:
            workspace.watcher = None
        self.collect()

    def watch(self, sandbox: Sandbox) -> None:
        """Have Python start the recorder by itself, so that no command or variable changes."""
        site = f"{sandbox.layout.own}/site"
        for name in _MODULES:
            source = inside_source("proofmill.evaluators.runners.python.inside", name)
            sandbox.write(f"{site}/{_PACKAGE}/{name}.py", source.encode())
        files = {f"{sandbox.layout.work}/{path}": span for path, span in self._files.items()}
        starter = _STARTER.format(marks=_marks(sandbox), files=files)
        sandbox.write(f"{site}/{_PACKAGE}/__init__.py", starter.encode())
        sandbox.write(_marks(sandbox), bytes(self._size))
        sandbox.write(f"{site}/{_PACKAGE}.pth", f"import {_PACKAGE}\n".encode())
        self._sandbox = sandbox

    def collect(self) -> None:
        """Add the lines of the use that has ended."""
        sandbox, self._sandbox = self._sandbox, None
        if sandbox is None:
            return
        marks = b""
        with suppress(SandboxError):  # An item may have ended its sandbox, and has its result.
            marks = sandbox.read(_marks(sandbox), self._size) or b""
        for path, (start, count) in self._files.items():
            numbered = enumerate(marks[start : start + count], 1)
            self.lines[path].update(number for number, mark in numbered if mark)

    def as_result(self, key: str) -> CheckResult:
        return replace(CheckResult.only_notes(key, ()), lines_run=self.lines)


def _marks(sandbox: Sandbox) -> str:
    return f"{sandbox.layout.own}/lines-run"


def run_items_recording_lines(
    context: CheckContext, kinds: Mapping[str, ItemRunner]
) -> Iterator[CheckResult]:
    """Run the items that are due. Last, yield the lines of those that can be recorded meanwhile."""
    recorded = _visible_kinds(context) - _kinds_to_run_again(context)
    if not recorded or not context.input.changed_source:
        yield from run_items(context, kinds)
        return
    recording = _LineRecording(context.input.tree, list(context.input.changed_source))
    yield from run_items(context, _with_recording(kinds, recorded, recording))
    yield recording.as_result(_FIRST_RUN_KEY)


def run_items_again_for_lines(
    context: CheckContext, kinds: Mapping[str, ItemRunner]
) -> Iterator[CheckResult]:
    """Run the other visible items again, and yield their lines.

    That is worth its time only for finished work, in which some lines are not known to have run.
    """
    again = _kinds_to_run_again(context)
    paths = _files_with_missed_lines(context)
    if not again or not paths or not _is_finished(context):
        return
    recording = _LineRecording(context.input.tree, paths)

    def run_if_needed(
        kind: str, item_context: ItemContext, items: Sequence[Item]
    ) -> Iterator[CheckResult]:
        batches: Sequence[Sequence[Item]] = [[item] for item in items]
        if kind == "pytest":  # These share one process.
            batches = [items]
        for batch in batches:
            so_far = replace(context, earlier=[*context.earlier, recording.as_result("")])
            if kind in again and _files_with_missed_lines(so_far):
                yield from _run_recording(kinds[kind], recording, item_context, batch)
            else:
                yield from (item_passed(item, "not run again") for item in batch)

    # The plan's tests come last, since only the processes that they start can add anything.
    order = sorted(kinds, key=lambda kind: kind == "pytest")
    runners = {kind: partial(run_if_needed, kind) for kind in order}
    policy = replace(context.policy, include_hidden=False)
    quiet = replace(context, policy=policy, artifacts=Artifacts(DiscardingSink()))
    logger.info("Running the items again, to see which changed lines they run")
    try:
        list(run_items(quiet, runners))
    except SandboxError as error:  # The verdict does not depend on this run.
        logger.info("The lines of the items are not known: %s", error)
        return
    yield recording.as_result(_SECOND_RUN_KEY)


def _visible_kinds(context: CheckContext) -> set[str]:
    items = due_items(context.input, replace(context.policy, include_hidden=False))
    return {item.kind for item in items if not item.review}


def _kinds_to_run_again(context: CheckContext) -> set[str]:
    if context.environments is None or not context.environment.installed.python:
        return set()
    kinds = _visible_kinds(context)
    if Version(context.environment.installed.python) >= _FIRST_WITH_MONITORING:
        return kinds & {"pytest"}
    return kinds


def _files_with_missed_lines(context: CheckContext) -> list[str]:
    return [path for path, file in coverage_with_items(context).items() if file.missed]


def _is_finished(context: CheckContext) -> bool:
    """Return True if this is a whole evaluation of the last task, and no check has failed."""
    if not context.input.is_final or not context.policy.include_hidden:
        return False
    if any(result.status == "failed" for result in context.earlier):
        return False
    passed = {result.key for result in context.earlier if result.status == "passed"}
    return all(item.review or item.key in passed for item in context.input.items)


def _with_recording(
    kinds: Mapping[str, ItemRunner], recorded: set[str], recording: _LineRecording
) -> dict[str, ItemRunner]:
    """Return the runners, with those of the `recorded` kinds recording."""
    # Kinds that share a runner must still share one, or their items would run in another order.
    wrapped: dict[ItemRunner, ItemRunner] = {
        kinds[kind]: partial(_run_recording, kinds[kind], recording) for kind in recorded
    }
    return {kind: wrapped.get(runner, runner) for kind, runner in kinds.items()}


def _run_recording(
    runner: ItemRunner, recording: _LineRecording, context: ItemContext, items: Sequence[Item]
) -> Iterator[CheckResult]:
    # Code could spell out a hidden item's input by the lines that it runs.
    if context.hidden:
        yield from runner(context, items)
        return
    with recording.of(context.workspace(context.input.tree)):
        yield from runner(context, items)
