"""`run` and `plan`: from a spec or a plan to a checked branch."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.text import join_truncated
from proofmill.harness.config import Options, SettingsLayers
from proofmill.harness.errors import INFRASTRUCTURE_ERRORS, describe_error
from proofmill.harness.judge import Judge
from proofmill.harness.record.budget import BudgetSpent
from proofmill.harness.record.context import RunContext, open_context
from proofmill.harness.record.events import Emit
from proofmill.harness.record.outcome import conclude, standing
from proofmill.harness.record.result import Result, StopReason
from proofmill.harness.record.store import RunRecord, new_record
from proofmill.harness.review.disputes import DisputeResolver, Replanner
from proofmill.harness.review.final_review import run_final_review
from proofmill.harness.review.item_review import ItemReviewer
from proofmill.harness.roles.planner import NoPlan
from proofmill.harness.roles.prompt_templates import spec_text
from proofmill.harness.roles.structured_agent import StructuredAgent
from proofmill.harness.run import preflight
from proofmill.harness.run.assign_roles import RoleAssignment, assign_roles
from proofmill.harness.run.autofix import AutofixGenerator
from proofmill.harness.run.branch import RunBranch
from proofmill.harness.run.loop import Loop
from proofmill.harness.run.planning import PlanningPhase
from proofmill.harness.run.spec import RunManifest, RunSpec
from proofmill.sandbox.git.repository import Repository, open_repository
from proofmill.tasks.plan.io import dump_plan
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.plan.validate import ordered_tasks
from proofmill.tasks.spec.load import Spec

__all__ = ["RunSpec", "Runner", "attempt", "open_run", "plan", "run"]

_STOPS: dict[type[BaseException], StopReason] = {
    BudgetSpent: "budget",
    NoPlan: "no_plan",
    KeyboardInterrupt: "interrupted",
    **dict.fromkeys(INFRASTRUCTURE_ERRORS, "error"),
}


def run(request: Options, order: RunSpec, listener: Emit) -> Result:
    with _new_run("run", request, order, listener) as work:
        return work.finish(work.build)


def plan(request: Options, order: RunSpec, listener: Emit) -> tuple[Plan | None, Result]:
    def settle() -> StopReason:
        work.settle_plan()
        return "done"

    with _new_run("plan", request, order, listener) as work:
        result = work.finish(settle)
        return work.session.plan, result


def attempt(work: Callable[[], StopReason]) -> tuple[StopReason, str]:
    """How the work stopped and, if it was cut short, why."""
    try:
        return work(), ""
    except tuple(_STOPS) as error:
        stop = next(stop for kind, stop in _STOPS.items() if isinstance(error, kind))
        return stop, describe_error(error)


@contextmanager
def _new_run(command: str, request: Options, order: RunSpec, listener: Emit) -> Iterator["Runner"]:
    with open_repository(request.repo, init=order.init) as repository:
        base = repository.commit("HEAD")
        if order.plan_file:
            repository.withheld.update(repository.copies_of(order.plan_file, base))
        title = order.source.title or (order.plan_file.stem if order.plan_file else command)
        with (
            new_record(repository.common_dir, title, listener) as record,
            open_run(command, request, order, repository, base, record) as work,
        ):
            yield work


@contextmanager
def open_run(
    command: str,
    request: Options,
    order: RunSpec,
    repository: Repository,
    base: str | None,
    record: RunRecord,
) -> Iterator["Runner"]:
    """Tries all that the run will need, before anything is spent."""
    source = order.source
    sources = SettingsLayers.read(request, repository.tree(base))
    if request.notice:
        request.notice.expect(sources.callers, sources.base, record)
    settings = sources.settings(source if isinstance(source, Plan) else None)
    if command == "run":
        preflight.check_branch_folder(repository)
    cast = assign_roles(command, order, settings)
    terms = RunManifest(
        spec=source if isinstance(source, Spec) else None,
        plan=dump_plan(source) if isinstance(source, Plan) else None,
        agent=cast.agent or order.agent,
        callers=sources.to_record,
        accept_test_changes=request.accept_test_changes,
        prefix=repository.prefix,
        withheld=sorted(repository.withheld),
    )
    if record.history.started is None:  # So that a run which has started can always be resumed.
        terms.save(record.folder)
    with open_context(
        command, record, repository, base, settings, replayed=order.replayed
    ) as session:
        terms.save(record.folder)
        if not record.history.locked and repository.is_dirty():
            start = f"commit {base[:10]}" if base else "an empty tree"
            record.say(f"Starting from {start}. Your uncommitted work is not in it.")
        if not order.replayed:
            record.say(session.budget.terms(with_agent=cast.agent is not None))
        yield Runner(session, request, order, sources, cast)


@dataclass
class Runner:
    session: RunContext
    request: Options
    order: RunSpec
    sources: SettingsLayers
    cast: RoleAssignment

    def settle_plan(self) -> Plan:
        preparation = PlanningPhase(self.session, self.order, self.sources, self.cast)
        return self.session.plan or preparation.lock_plan()

    def build(self) -> StopReason:
        plan = self.settle_plan()
        session, settings = self.session, self.sources.settings(plan)
        runtime, budget, record = session.runtime(settings), session.budget, session.record
        budget.set_caps(settings)
        tidied = AutofixGenerator(
            self.cast.generator(session, runtime), runtime, session.base, record.emit
        )
        reviewer = self.cast.structured_agent("reviewer", session)
        judge = Judge(
            runtime,
            session.base,
            self.request.accept_test_changes,
            self._doubt(),
            is_on=self.order.judged,
            blocked=record.history.blocked,
            review=ItemReviewer(session, reviewer) if reviewer else None,
        )
        with closing(RunBranch(session, plan, judge)) as branch:
            branch.publish()
            generator, cap = self.order.recast(tidied), settings.max_iterations
            loop = Loop(generator, branch, record.history, budget, cap, record.emit)
            if reviewer is None:
                return loop.run(ordered_tasks(plan))
            return self._build_reviewed(loop, runtime, reviewer)

    def _build_reviewed(
        self, loop: Loop, runtime: EvaluationRuntime, reviewer: StructuredAgent
    ) -> StopReason:
        session, source, history = self.session, self.order.source, self.session.record.history
        spec = spec_text(source, history.answers)
        planner = (
            self.cast.structured_agent("planner", session) if isinstance(source, Spec) else None
        )
        replanner = Replanner(session, planner, runtime.settings) if planner else None
        loop.settle_doubts = DisputeResolver(session, reviewer, spec, replanner).settle
        has_spec = isinstance(source, Spec) or bool(source.requirements)
        while True:
            stop = loop.run(ordered_tasks(self.settle_plan()))
            has_passed = stop == "done" and history.kept and history.kept.outcome == "passed"
            if not (has_passed and has_spec and run_final_review(session, runtime, reviewer, spec)):
                return stop

    def _doubt(self) -> str | None:
        plan, locked = self.session.plan, self.session.record.history.locked
        if plan and plan.retires and locked:
            if locked.approved or self.request.accept_test_changes:
                return None
            return f"The planner retires {join_truncated(plan.retires)}, and no person has confirmed that"
        return None

    def finish(self, work: Callable[[], StopReason]) -> Result:
        stop, reason = attempt(work)
        history, plan = self.session.record.history, self.session.plan
        verdict, fields = standing(history, plan, stop, reason, self._doubt())
        return conclude(self.session, verdict, **fields)
