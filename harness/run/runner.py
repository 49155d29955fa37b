"""`run` and `plan`: sets up a run, takes it through planning and the loop, and ends it."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from proofmill.evaluators.check_context import ItemReview
from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import join_truncated
from proofmill.evaluators.inputs import EvaluationInput, Policy, approvals_for
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.verdict import Note, Verdict
from proofmill.harness.agents.agent_command import CliAgent
from proofmill.harness.config import Options, SettingsLayers
from proofmill.harness.errors import INFRASTRUCTURE_ERRORS, classify_error, describe_error
from proofmill.harness.record.budget import BudgetSpent
from proofmill.harness.record.build_result import RunStop, run_result
from proofmill.harness.record.events import Emit
from proofmill.harness.record.result import Result, StopReason
from proofmill.harness.record.run_context import RunContext, open_context
from proofmill.harness.record.store import RunRecord, new_record
from proofmill.harness.review.disputes import DisputeResolver
from proofmill.harness.review.final_review import (
    is_ready_for_review,
    is_review_due,
    run_final_review,
)
from proofmill.harness.review.harden_checklist import try_mutants
from proofmill.harness.review.item_review import ItemReviewer
from proofmill.harness.review.plan_revisions import may_revise
from proofmill.harness.review.replanner import Replanner
from proofmill.harness.roles.generator_attempt import Generator
from proofmill.harness.roles.planner import NoPlan, NoValidPlan
from proofmill.harness.roles.prompt_templates import spec_text
from proofmill.harness.roles.structured_agent import StructuredAgent
from proofmill.harness.run.amend_planning import AmendmentPlanning
from proofmill.harness.run.amendment import UnlessNothingToBuild, describe_change
from proofmill.harness.run.assign_roles import RoleAssignment, assign_roles
from proofmill.harness.run.autofix import AutofixGenerator
from proofmill.harness.run.branch import Candidate, RunBranch, check_branch_folder
from proofmill.harness.run.describe_run import save_description
from proofmill.harness.run.finish_hook import FinishHook
from proofmill.harness.run.keep_checks import keep_checks
from proofmill.harness.run.loop import Loop
from proofmill.harness.run.planning import PlanningPhase
from proofmill.harness.run.remembered_approvals import remember_approvals
from proofmill.harness.run.request_and_manifest import RunManifest, RunSpec
from proofmill.harness.run.save_result import save_result
from proofmill.harness.run.withhold_plan import check_hidden_files, path_in, withhold_plan
from proofmill.harness.run.workers import AttemptWorkers, SingleWorker, WorkerPool
from proofmill.harness.run.working_tree_base import commit_working_tree, keep_base
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.read_repository import Repository, open_repository
from proofmill.tasks.plan.io import dump_plan
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.settings.model import Settings
from proofmill.tasks.spec.model import Spec

logger = logging.getLogger(__name__)


def run(
    options: Options, spec: RunSpec, listener: Emit, on_finish: FinishHook | None = None
) -> Result:
    """Plan and build a spec, or build a plan, on a new branch."""
    with _new_run("run", options, spec, listener, on_finish) as runner:
        return runner.build()


def plan(options: Options, spec: RunSpec, listener: Emit) -> tuple[Plan | None, Result]:
    """Write the plan for a spec, and build nothing. The plan is None if none was made."""
    with _new_run("plan", options, spec, listener, None) as runner:
        result = runner.plan_only()
        return runner.context.plan, result


def build_from(
    context: RunContext,
    plan: Plan,
    settings: Settings,
    generator: Generator,
    evaluate: Callable[[Candidate], Verdict],
    *,
    start: str | None,
) -> Result:
    """Run the loop on top of the commit `start`, with no planner and no reviewer.

    This is `pr --fix`. It writes the result and the report.
    """
    runtime = context.runtime.with_settings(settings)
    with_autofix = AutofixGenerator(generator, runtime, context.base, context.record.emit)
    with closing(RunBranch(context, plan, evaluate, start)) as branch:
        loop = Loop(context, runtime, SingleWorker(with_autofix, branch), branch)
        stop = _run_until_stopped(loop.run)
    result = run_result(context.record.folder, context.state, plan, stop)
    save_result(context.record, result)
    return result


@dataclass(frozen=True)
class Runner:
    """A run that has been set up, whether it is new or resumed."""

    context: RunContext
    options: Options
    spec: RunSpec
    layers: SettingsLayers
    roles: RoleAssignment

    def build(self) -> Result:
        """Lock a plan if there is none yet, build its tasks, and write the result."""
        return self._finish(_run_until_stopped(self._build))

    def plan_only(self) -> Result:
        """Lock a plan, and write the result."""

        def lock() -> StopReason:
            self._locked_plan()
            return "done"

        return self._finish(_run_until_stopped(lock))

    def _locked_plan(self) -> Plan:
        """Return the latest revision of the plan, after planning if that is still to do."""
        if self.context.plan:
            return self.context.plan
        parts = (self.context, self.spec, self.layers, self.roles)
        if self.spec.amendment:
            return AmendmentPlanning(*parts, self.spec.amendment.earlier_plan).lock_plan()
        return PlanningPhase(*parts).lock_plan()

    def _build(self) -> StopReason:
        context = self.context
        plan = self._locked_plan()
        settings = self.layers.settings(plan)
        context.budget.set_caps(settings)
        runtime = context.runtime.with_settings(settings)

        reviewer = self.roles.structured_agent("reviewer", context)
        item_review = None
        resolve_disputes = None
        if reviewer:
            item_review = ItemReviewer(context, reviewer)
            resolve_disputes = self._dispute_resolver(reviewer, settings).resolve

        evaluate = partial(self._evaluate, settings, item_review)
        start = self.spec.amendment.start if self.spec.amendment else context.base
        with (
            closing(RunBranch(context, plan, evaluate, start)) as branch,
            self._open_workers(branch, settings) as workers,
        ):
            branch.publish()  # A killed run may have recorded a commit without moving the branch.
            loop = Loop(context, runtime, workers, branch, resolve_disputes)
            stop = self._build_and_review(loop, runtime, reviewer)
            # Those of a benchmark would become part of its answer.
            is_benchmark = self.spec.policy.benchmark_settings is not None
            if self._result(RunStop(stop)).outcome == "passed" and not is_benchmark:
                keep_checks(context, branch, self._locked_plan(), settings)
            return stop

    def _build_and_review(
        self, loop: Loop, runtime: EvaluationRuntime, reviewer: StructuredAgent | None
    ) -> StopReason:
        """Build the tasks, and then those that the final review adds, until it adds none."""
        context = self.context
        settings = runtime.settings
        while True:
            stop = loop.run()
            kept = context.state.kept
            if stop != "done" or kept is None or not is_ready_for_review(kept):
                return stop
            has_passed = kept.outcome == "passed"
            if has_passed and self._wants_mutants(settings, has_reviewer=reviewer is not None):
                try_mutants(context, runtime)
            if reviewer is None or not self._has_requirements():
                return stop
            is_users_plan = isinstance(self.spec.source, Plan)
            is_revised = run_final_review(
                context, runtime, reviewer, self._spec_to_review(), is_users_plan=is_users_plan
            )
            if not is_revised:
                return stop

    @contextmanager
    def _open_workers(self, branch: RunBranch, settings: Settings) -> Iterator[AttemptWorkers]:
        generator = self.spec.generator
        if generator or settings.jobs == 1:
            yield SingleWorker(generator or self._generator(settings, self.context), branch)
            return
        make_generator = partial(self._generator, settings)
        with closing(WorkerPool(self.context, branch, settings.jobs, make_generator)) as pool:
            yield pool

    def _generator(
        self, settings: Settings, context: RunContext, interrupted: threading.Event | None = None
    ) -> Generator:
        runtime = context.runtime.with_settings(settings)
        generator = self.roles.generator(context, runtime, interrupted)
        generator = AutofixGenerator(generator, runtime, context.base, context.record.emit)
        return UnlessNothingToBuild(generator) if self.spec.amendment else generator

    def _dispute_resolver(self, reviewer: StructuredAgent, settings: Settings) -> DisputeResolver:
        replanner = None
        if isinstance(self.spec.source, Spec):  # A user's own plan is never rewritten.
            planner = self.roles.structured_agent("planner", self.context)
            if planner:
                replanner = Replanner(self.context, planner, settings)
        return DisputeResolver(self.context, reviewer, self._spec_text(), settings, replanner)

    def _spec_text(self) -> str:
        state = self.context.state
        return spec_text(self.spec.source, state.answers, state.corrections)

    def _spec_to_review(self) -> str:
        """Return what the final review goes by: of an amendment to passed work, only the change."""
        state = self.context.state
        if self.spec.amendment and state.amendment and state.amendment.settled:
            return describe_change(self.spec.amendment, state)
        return self._spec_text()

    def _wants_mutants(self, settings: Settings, *, has_reviewer: bool) -> bool:
        """Return whether a reviewer can use the survivors, or the user has asked for them."""
        state = self.context.state
        strength = settings.checks.strength
        if not self.spec.policy.try_mutants or not strength.enabled:
            return False
        if strength.always or settings.min_test_strength:
            return True
        if state.mutants_tried:  # They have yet to meet any items that the review added.
            return True
        will_be_reviewed = has_reviewer and self._has_requirements() and is_review_due(state)
        return will_be_reviewed and may_revise(state, settings, "survivor")

    def _has_requirements(self) -> bool:
        """Return whether there are requirements to review the work by."""
        source = self.spec.source
        return isinstance(source, Spec) or bool(source.requirements)

    def _evaluate(
        self, settings: Settings, review: ItemReview | None, candidate: Candidate
    ) -> Verdict:
        """Evaluate a tree of the generator's against the run's base."""
        attempt = candidate.attempt
        inputs = EvaluationInput(
            Change(self.context.repository, self.context.base, candidate.tree),
            settings,
            attempt.plan,
            attempt.due,
            task_start=attempt.progress.base,
            ignored_files=candidate.ignored,
            replaced_checks=self.context.state.replaced_checks,
            deferred_items=attempt.deferred_items - {attempt.only_check},
        )
        enabled = self.spec.policy.evaluate
        awaiting_confirmation = None
        if candidate.with_hidden:
            # The generator's own checks leave this out, since it can do nothing about it.
            awaiting_confirmation = self._unconfirmed_retirement()
        elif not self.spec.policy.self_check:
            enabled = False
        policy = Policy(
            enabled=enabled,
            include_hidden=candidate.with_hidden,
            only_check=attempt.only_check,
            # The setting `accept` is left out: it is no approval of an agent's work.
            approvals=approvals_for(self.options.accept),
            settings_fit_base=True,
            blocked_items=self.context.state.blocked,
            disputed_findings=self.context.state.disputed_findings,
            awaiting_confirmation=awaiting_confirmation,
        )
        return candidate.context.evaluate(inputs, policy, candidate.artifacts, review)

    def _unconfirmed_retirement(self) -> Note | None:
        """Return a note if the planner retires existing tests, and no person has agreed."""
        plan = self.context.plan
        locked = self.context.state.locked
        if plan is None or locked is None or not plan.all_retired:
            return None
        if locked.approved or self.options.accept & {"tests", "all"}:
            return None
        amendment = self.context.state.amendment
        unconfirmed = [
            t for t in plan.all_retired if amendment is None or t not in amendment.retires
        ]
        if not unconfirmed:
            return None
        retired = join_truncated(unconfirmed)
        text = f"The planner retires {retired}, and no person has confirmed that"
        return Note(code=Code.RETIREMENT_UNCONFIRMED, text=text)

    def _result(self, stop: RunStop) -> Result:
        record = self.context.record
        unconfirmed = self._unconfirmed_retirement()
        return run_result(record.folder, record.state, self.context.plan, stop, unconfirmed)

    def _finish(self, stop: RunStop) -> Result:
        context = self.context
        result = self._result(stop)
        save_result(context.record, result)
        if result.branch and self.spec.policy.benchmark_settings is None:
            save_description(context.repository, context.record.folder)
            if result.outcome == "passed":
                settings = self.layers.settings(context.plan)
                remember_approvals(context, settings, self.options.accept)
        return result


def _run_until_stopped(work: Callable[[], StopReason]) -> RunStop:
    """Call `work`, and return why it stopped. Bad input and our own bugs are raised."""
    try:
        stop = RunStop(work())
    except BudgetSpent as error:
        note = Note(code=Code.BUDGET_SPENT, text=str(error))
        stop = RunStop("budget", note, reached_cap=error.cap)
    except NoValidPlan as error:
        stop = RunStop("no_plan", Note(code=Code.NO_VALID_PLAN, text=str(error)))
    except NoPlan as error:
        stop = RunStop("no_plan", Note(code=Code.RUN_STOPPED, text=str(error)))
    except KeyboardInterrupt:
        stop = RunStop("interrupted")
    except INFRASTRUCTURE_ERRORS as error:
        stop = RunStop("error", error=describe_error(error), error_kind=classify_error(error))
    logger.info("The run stopped: %s", stop.reason)
    return stop


@contextmanager
def _new_run(
    command: str, options: Options, spec: RunSpec, listener: Emit, on_finish: FinishHook | None
) -> Iterator[Runner]:
    """Set up a run on the repository's HEAD, with a new record."""
    with open_repository(options.repo, init=spec.init) as repository:
        base = repository.commit("HEAD")
        remarks: list[str] = []
        if spec.from_working_tree:
            base = commit_working_tree(repository, spec.source, remarks.append)
        if isinstance(spec.source, Plan):
            own_path = path_in(repository, spec.plan_file)
            repository = withhold_plan(repository, spec.source, own_path, base, base)
            check_hidden_files(spec.source, repository.tree(base))
        benchmark = spec.policy.benchmark_settings
        layers = SettingsLayers.read(options, repository.tree(base), benchmark=benchmark)
        with new_record(repository.common_dir, _title(command, spec), listener) as record:
            if on_finish:
                on_finish.arm(layers, record)
            with open_run(command, options, spec, layers, repository, base, record) as runner:
                if spec.from_working_tree and command == "run":
                    keep_base(repository, base, record.name)
                for remark in remarks:
                    record.say(remark)
                yield runner


def _title(command: str, spec: RunSpec) -> str:
    if spec.source.title:
        return spec.source.title
    if spec.plan_file:
        return spec.plan_file.stem
    return command


@contextmanager
def open_run(
    command: str,
    options: Options,
    spec: RunSpec,
    layers: SettingsLayers,
    repository: Repository,
    base: str | None,
    record: RunRecord,
) -> Iterator[Runner]:
    """Set up a new or a resumed run. All that it will need is tried before anything is spent."""
    source_spec = None
    plan_text = None
    if isinstance(spec.source, Spec):
        source_spec = spec.source
        settings = layers.settings()
    else:
        plan_text = dump_plan(spec.source)
        settings = layers.settings(spec.source)
    if command == "run":
        check_branch_folder(repository)
    roles = assign_roles(command, spec, settings)

    manifest = RunManifest(
        spec=source_spec,
        plan=plan_text,
        agent=roles.agent or spec.agent,
        callers=layers.to_saved(),
        accept_test_changes="all" in options.accept,
        accept=[scope for scope in sorted(options.accept) if scope != "all"],
        prefix=repository.prefix,
        withheld=sorted(repository.withheld),
        spec_file=_absolute(spec.spec_file),
        plan_file=_absolute(spec.plan_file),
        amendment=spec.amendment,
    )
    # A new run saves it first, so that every run which has started can be resumed. A resumed run
    # saves it once it has started, so that flags which do not work are not kept.
    is_resumed = record.state.started is not None
    if not is_resumed:
        manifest.save(record.folder)
    with open_context(
        command,
        record,
        repository,
        base,
        settings,
        replayed=spec.policy.replayed,
        pin_environment=spec.policy.pin_environment,
        partial_environment=spec.policy.partial_environment,
        amends=spec.amendment.earlier.run if spec.amendment else None,
    ) as opened:
        trusts_app = source_spec is None or not source_spec.is_untrusted
        context = replace(opened, runtime=replace(opened.runtime, trusts_app=trusts_app))
        if is_resumed:
            manifest.save(record.folder)
        is_from_head = base == repository.commit("HEAD") and not spec.from_working_tree
        if record.state.locked is None and is_from_head and repository.is_dirty():
            start = f"commit {base[:10]}" if base else "an empty tree"
            advice = "" if spec.amendment else " --from-working-tree would take it along."
            record.say(f"Starting from {start}. Your uncommitted work is not in it.{advice}")
        if not spec.policy.replayed:
            _announce_caps(context, roles.agent_programs(settings))
        yield Runner(context, options, spec, layers, roles)


def _absolute(file: Path | None) -> Path | None:
    """Return a path that names the same file from any folder. A pipe has none."""
    if file is None or str(file) == "-" or not (file.is_file() or file.is_dir()):
        return None
    path = file.resolve()
    return path if str(path).isprintable() else None  # JSON cannot hold every name.


def _announce_caps(context: RunContext, programs: list[CliAgent]) -> None:
    """Say what the run may spend, and what bypasses the proxy."""
    is_unmetered = not all(program.is_metered for program in programs)
    context.record.say(context.budget.describe_caps(with_unmetered_agent=is_unmetered))
    warnings = [warning for program in programs for warning in program.exposure_warnings()]
    for warning in dict.fromkeys(warnings):
        context.record.say(warning)
