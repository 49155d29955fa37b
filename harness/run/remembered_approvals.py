"""Remembers what a person approved in a run, so that `check` accepts that exact change.

Approvals are kept in git's own folder, where no commit can write. Only `check` reads them.
"""

import hashlib
import json
import logging
from collections import deque
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Literal, get_args

from pydantic import BaseModel

from proofmill.evaluators.inputs import ApprovalScope, EvaluationInput, RememberedApproval
from proofmill.evaluators.runners.results import file_of
from proofmill.harness.record.run_context import RunContext
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.command import OWN_FOLDER
from proofmill.sandbox.git.read_repository import Repository
from proofmill.sandbox.git.tree import Entry
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.plan.standing import is_standing_file
from proofmill.tasks.settings.model import ApprovalKind, Settings
from proofmill.tasks.text_files import write_atomically

logger = logging.getLogger(__name__)

_MAX_RUNS = 200
_MAX_FILE_BYTES = 10 * 2**20


class _StoredApproval(BaseModel):
    scope: ApprovalScope
    how: str
    files: dict[str, tuple[str, str]]
    """The files that it is about, each with its versions before and after the change."""


class _ApprovalsFile(BaseModel):
    version: Literal[1]
    run: str
    person: str
    prefix: str
    whole: str
    """The digest of all that the run changed."""
    shared: str
    """The digest of its changes to fixtures and test settings, which bear on every test."""
    approvals: list[_StoredApproval]


@dataclass(frozen=True)
class _Step:
    """One approved change of one file."""

    before: str
    after: str
    source: str
    has_fixtures: bool
    """True if its run changed the fixtures just as the change that is checked does."""


def remember_approvals(
    context: RunContext, settings: Settings, accepted: Collection[ApprovalScope]
) -> None:
    """Store the approvals under which the run's branch has passed, if there were any."""
    tip = context.state.tip
    if tip is None:
        return
    change = Change(context.repository, context.base, tip)
    about: list[tuple[ApprovalScope, str, Iterable[str]]] = []
    for scope in sorted(accepted):
        flag = "--accept-test-changes" if scope == "all" else f"--accept {scope}"
        about.append((scope, f"with {flag}", change.paths))
    locked = context.state.locked
    is_approved = locked is not None and locked.approved
    by_plan = _replaced_by_plan(context.plan, change)
    # With no approval, an amending run passes only if it changes what the person asked it to.
    if by_plan and (is_approved or context.state.amendment):
        about.append(("tests", "with its plan" if is_approved else "by amending", by_plan))
    if not about:
        return

    stored = _ApprovalsFile(
        version=1,
        run=context.record.name,
        person=context.repository.git.maybe("config", "user.name") or "a person",
        prefix=context.repository.prefix,
        whole=_digest(change, change.paths),
        shared=_shared_digest(EvaluationInput(change, settings)),
        approvals=[
            _StoredApproval(scope=scope, how=how, files={p: _versions(change, p) for p in paths})
            for scope, how, paths in about
        ],
    )
    folder = _folder(context.repository)
    try:
        folder.mkdir(exist_ok=True)
        # `json` escapes a file name that is not UTF-8, which pydantic would refuse.
        write_atomically(folder / f"{stored.run}.json", json.dumps(stored.model_dump(), indent=2))
        for old in _newest_first(folder)[_MAX_RUNS:]:
            old.unlink(missing_ok=True)
    except OSError as error:
        logger.warning("Your approval could not be kept for `proofmill check`: %s", error)


def _replaced_by_plan(plan: Plan | None, change: Change) -> list[str]:
    """Return the base's files whose tests or standing checks the plan retires or rewrites."""
    if plan is None:
        return []
    files = {file_of(test) for test in plan.all_retired}
    for path in change.paths:
        if path in change.base and (is_standing_file(path) or path in plan.files):
            files.add(path)
    return sorted(files)


def recall_approvals(inputs: EvaluationInput) -> list[RememberedApproval]:
    """Return the stored approvals, each for as much of this change as is what was approved."""
    change = inputs.change
    runs = _read_all(change.repository)
    if not runs or not change.paths:
        return []
    whole = _digest(change, change.paths)
    shared = _shared_digest(inputs)
    # A run that changed no fixture may have come before or after the one that did.
    fitting = (shared, _digest(change, []))

    recalled = []
    steps: dict[tuple[str, ApprovalScope], list[_Step]] = {}
    for run in runs:
        for approval in run.approvals:
            source = f"approved by {run.person} in the run {run.run}, {approval.how}"
            if run.whole == whole:
                files = frozenset(approval.files).intersection(change.paths)
                recalled.append(RememberedApproval(approval.scope, source, files, is_whole=True))
            if run.shared not in fitting:
                continue
            scopes = get_args(ApprovalKind) if approval.scope == "all" else [approval.scope]
            for (path, (before, after)), scope in product(approval.files.items(), scopes):
                step = _Step(before, after, source, has_fixtures=run.shared == shared)
                steps.setdefault((path, scope), []).append(step)

    changed = set(change.paths)
    for (path, scope), of_file in steps.items():
        sources = _find_steps(of_file, *_versions(change, path)) if path in changed else []
        if sources:
            source = ", and then ".join(sources)
            recalled.append(RememberedApproval(scope, source, frozenset([path]), is_whole=False))
    return recalled


def _find_steps(steps: list[_Step], start: str, end: str) -> list[str]:
    """Return who approved each step from one version of a file to another, or nothing.

    A branch that was built in rounds has several. One must have the fixtures as they are now.
    """
    routes: dict[tuple[str, bool], list[str]] = {(start, False): []}
    waiting = deque(routes)
    while waiting:
        version, has_fixtures = waiting.popleft()
        for step in steps:
            reached = (step.after, has_fixtures or step.has_fixtures)
            if step.before == version and step.after != version and reached not in routes:
                routes[reached] = [*routes[version, has_fixtures], step.source]
                waiting.append(reached)
    return routes.get((end, True), [])


def _read_all(repository: Repository) -> list[_ApprovalsFile]:
    """Return the approvals for this project. A file that cannot be read approves nothing."""
    found = []
    for path in _newest_first(_folder(repository))[:_MAX_RUNS]:
        try:
            with path.open("rb") as file:
                stored = _ApprovalsFile.model_validate(json.loads(file.read(_MAX_FILE_BYTES)))
        except (OSError, ValueError, RecursionError):
            logger.warning("%s cannot be read, so it approves nothing. Remove it.", path)
            continue
        if stored.prefix == repository.prefix:
            found.append(stored)
    return found


def _folder(repository: Repository) -> Path:
    return repository.common_dir / OWN_FOLDER / "approvals"


def _newest_first(folder: Path) -> list[Path]:
    times = {}
    for path in folder.glob("*.json"):
        with suppress(OSError):
            if path.is_file():
                times[path] = path.stat().st_mtime_ns
    return sorted(times, key=lambda path: times[path], reverse=True)


def _shared_digest(inputs: EvaluationInput) -> str:
    shared = [path for path in inputs.test_files.shared_changes if not is_standing_file(path)]
    return _digest(inputs.change, shared)


def _digest(change: Change, paths: Iterable[str]) -> str:
    """Return a hash of these files' names, and of what each held before and after the change."""
    rows = [[path, *_versions(change, path)] for path in sorted(set(paths))]
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()


def _versions(change: Change, path: str) -> tuple[str, str]:
    return _version(change.base.get(path)), _version(change.tree.get(path))


def _version(entry: Entry | None) -> str:
    if entry is None:
        return "absent"
    return f"{entry.mode} {entry.sha}"
