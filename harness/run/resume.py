"""`resume`: continues a run from its record."""

from dataclasses import dataclass, replace

from proofmill.evaluators.codes import Code
from proofmill.harness.config import Options, SettingsLayers
from proofmill.harness.record.events import Emit, FindingsAccepted, Hinted, RevisionAccepted
from proofmill.harness.record.list_runs import result_so_far
from proofmill.harness.record.note_inbox import MAX_NOTE_LENGTH, waiting_notes
from proofmill.harness.record.result import Result
from proofmill.harness.record.state_from_events import RunState, TaskState
from proofmill.harness.record.store import find_run, reopen_record
from proofmill.harness.run.branch import branch_obstacle
from proofmill.harness.run.finish_hook import FinishHook
from proofmill.harness.run.proposal import Prompter
from proofmill.harness.run.request_and_manifest import RunManifest, RunSpec
from proofmill.harness.run.runner import open_run
from proofmill.harness.run.withhold_plan import withhold_plan
from proofmill.sandbox.git.read_repository import open_repository
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.model import Plan


@dataclass(frozen=True)
class ResumeSpec:
    """Which run to continue, and what the user adds to it."""

    run: str
    note: str | None = None
    """A hint for the generator."""
    accept_revisions: bool = False
    """Accept the revisions that weakened the plan."""
    prompter: Prompter | None = None


def resume(
    options: Options, request: ResumeSpec, listener: Emit, on_finish: FinishHook | None = None
) -> Result:
    """Continue a run. Options that are not given stay as the run had them."""
    with (
        open_repository(options.repo) as repository,
        reopen_record(find_run(repository.common_dir, request.run), listener) as record,
    ):
        so_far = result_so_far(record.folder, record.state)
        has_note = bool(request.note or waiting_notes(record.folder, record.state))
        accepts = _lifts_a_finding(options, record.state)
        _check_resumable(so_far, request, has_note=has_note, accepts=accepts)
        obstacle = branch_obstacle(repository, record.name, record.state)
        if obstacle:
            raise InputError(obstacle)

        manifest = RunManifest.load(record.folder)
        record.restore_plan()
        repository = repository.with_view(manifest.view)
        options = replace(options, accept=options.accept | manifest.approvals)
        spec = RunSpec(
            manifest.read_source(),
            manifest.agent,
            plan_file=manifest.plan_file,
            spec_file=manifest.spec_file,
            amendment=manifest.amendment,
            prompter=request.prompter,
        )
        if isinstance(spec.source, Plan):  # An older version may have overlooked a copy.
            repository = withhold_plan(repository, spec.source, None, so_far.base, so_far.base)
        layers = SettingsLayers.read(options, repository.tree(so_far.base))
        layers = layers.with_saved(manifest.callers)
        if on_finish:
            on_finish.arm(layers, record)

        with open_run("run", options, spec, layers, repository, so_far.base, record) as runner:
            if request.note:
                record.emit(Hinted(text=request.note.strip()))
            if request.accept_revisions:
                for revision in _waiting_revisions(so_far):
                    record.emit(RevisionAccepted(revision=revision))
            if accepts:
                record.emit(FindingsAccepted())
            return runner.build()


def _lifts_a_finding(options: Options, state: RunState) -> bool:
    """Return whether `--accept` changes the verdict on an attempt that an ended run has kept."""
    if state.result is None or state.result.command != "run" or state.result.replayed:
        return False
    set_aside = [key for key, task in state.tasks.items() if task.set_aside]
    keys = [*state.on_branch[-1:], *set_aside]
    return any(_lifts_a_finding_of(state.task(key), options) for key in keys)


def _lifts_a_finding_of(task: TaskState, options: Options) -> bool:
    if task.best is not task.attempts[-1]:  # Only the last attempt can be evaluated again.
        return False
    verdict = task.best.verdict
    needed = {finding.accept or "all" for finding in verdict.findings if finding.can_be_accepted}
    if any(check.code == Code.RETIREMENT_UNCONFIRMED for check in verdict.checks):
        needed.add("tests")
    return any(scope in options.accept or "all" in options.accept for scope in needed)


def _waiting_revisions(result: Result) -> list[int]:
    return [revision.revision for revision in result.revisions if revision.waits]


def _check_resumable(result: Result, request: ResumeSpec, *, has_note: bool, accepts: bool) -> None:
    """Raise InputError unless the run can go on as requested."""
    if request.note is not None and not 0 < len(request.note.strip()) <= MAX_NOTE_LENGTH:
        raise InputError(f"--note takes 1 to {MAX_NOTE_LENGTH:,} characters.")
    if request.accept_revisions and not _waiting_revisions(result):
        raise InputError(f"No revision of {result.run} waits. Leave out --accept-revision.")
    if result.can_resume or accepts:
        return
    if result.replayed:
        raise InputError(f"{result.run} replayed its replies. Run `proofmill demo` again.")
    if result.command != "run":
        raise InputError(f"Only a run can be resumed. Run `proofmill {result.command}` again.")
    if result.stop != "cycle":
        raise InputError(
            f"{result.run} has ended ({result.outcome}, {result.stop}). Start a new run."
        )
    if not has_note:
        raise InputError(f"{result.run} has ended in a cycle. To go on, give a hint with --note.")
