"""`runs` and `resume`: the records of a repository, and going on from one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from proofmill.harness.config import Options
from proofmill.harness.record.events import Emit, Hinted, RevisionAccepted
from proofmill.harness.record.outcome import killed_result
from proofmill.harness.record.result import Result
from proofmill.harness.record.state import RunState
from proofmill.harness.record.store import (
    find_run,
    is_live,
    read_state,
    record_folders,
    reopen_record,
)
from proofmill.harness.run.branch import branch_obstacle
from proofmill.harness.run.runner import open_run
from proofmill.harness.run.spec import Prompter, RunManifest, RunSpec
from proofmill.sandbox.git.repository import open_repository
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.io import load_plan, parse_plan
from proofmill.tasks.plan.model import Plan

_NOTE_LIMIT = 20_000


@dataclass(frozen=True)
class Listed:
    result: Result
    started: datetime
    running: bool


def list_runs(repo: Path, warn: Callable[[str], None]) -> list[Listed]:
    """Newest first. A record that cannot be read is passed over, with a warning."""
    found = []
    with open_repository(repo) as repository:
        for folder in record_folders(repository.common_dir):
            try:
                running, history = is_live(folder), read_state(folder)
                if history.started:
                    found.append(Listed(_result(folder, history), history.started.time, running))
            except InputError as error:
                warn(str(error))
    return sorted(found, key=lambda listed: listed.started, reverse=True)


@dataclass(frozen=True)
class Resumption:
    """What a person brings to a run that is to go on."""

    note: str | None = None
    accepts_revisions: bool = False
    person: Prompter | None = None


def resume(request: Options, name: str, given: Resumption, listener: Emit) -> Result:
    with (
        open_repository(request.repo) as repository,
        reopen_record(find_run(repository.common_dir, name), listener) as record,
    ):
        so_far = _result(record.folder, record.history)
        _check_resumable(so_far, given)
        if obstacle := branch_obstacle(repository, record.name, record.history):
            raise InputError(obstacle)
        terms = RunManifest.load(record.folder)
        repository.prefix, repository.withheld = terms.prefix, set(terms.withheld)
        accepted = request.accept_test_changes or terms.accept_test_changes
        request = replace(request, earlier=terms.callers, accept_test_changes=accepted)
        locked = _locked_plan(record.folder, record.history)
        order = RunSpec(terms.spec or parse_plan(terms.plan or "", "plan"), terms.agent)
        order = replace(order, person=given.person)
        with open_run("run", request, order, repository, so_far.base, record) as work:
            work.session.plan = locked
            if given.note:
                record.emit(Hinted(text=given.note.strip()))
            for revision in _waiting(so_far) if given.accepts_revisions else ():
                record.emit(RevisionAccepted(revision=revision))
            return work.finish(work.build)


def _waiting(result: Result) -> list[int]:
    return [made.revision for made in result.revisions if made.waits]


def _result(folder: Path, history: RunState) -> Result:
    """A run that was killed never wrote one."""
    if history.result:
        return history.result
    if history.started is None:
        raise InputError(f"{folder.name} never started. Start a new run.")
    return killed_result(folder, history, _locked_plan(folder, history))


def _locked_plan(folder: Path, history: RunState) -> Plan | None:
    if history.locked is None:
        return None
    plan = load_plan(file := folder / history.locked.file)
    if plan.digest != history.locked.digest:
        raise InputError(
            f"{file} is not the plan that was locked. Restore it, or start a new run with --plan."
        )
    return plan


def _check_resumable(result: Result, given: Resumption) -> None:
    if given.note is not None and not 0 < len(given.note.strip()) <= _NOTE_LIMIT:
        raise InputError(f"--note takes 1 to {_NOTE_LIMIT:,} characters.")
    if given.accepts_revisions and not _waiting(result):
        raise InputError(f"No revision of {result.run} waits. Leave out --accept-revision.")
    is_stuck = result.stop == "cycle" and result.command == "run" and not result.replayed
    if result.can_resume or (is_stuck and given.note):
        return
    if is_stuck:
        raise InputError(f"{result.run} has ended in a cycle. To go on, give a hint with --note.")
    if result.replayed:
        raise InputError(f"{result.run} replayed its replies. Run `proofmill demo` again.")
    if result.command != "run":
        raise InputError(f"Only a run can be resumed. Run `proofmill {result.command}` again.")
    raise InputError(f"{result.run} has ended ({result.outcome}, {result.stop}). Start a new run.")
