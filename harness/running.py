"""`run` and `plan`: from a spec or a plan to a checked branch."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from proofmill.evaluators.dependencies import insist
from proofmill.evaluators.wording import some
from proofmill.harness import preflight
from proofmill.harness.branch import Branch
from proofmill.harness.budget import BudgetSpent
from proofmill.harness.casting import Cast, choose_cast
from proofmill.harness.closing import conclude, standing
from proofmill.harness.configuration import Request, Sources
from proofmill.harness.errors import BREAKDOWNS, explain
from proofmill.harness.judge import Judge
from proofmill.harness.loop import Loop
from proofmill.harness.order import Order, Terms
from proofmill.harness.record.events import Emit
from proofmill.harness.record.result import Result, Stop
from proofmill.harness.record.store import Record, new_record
from proofmill.harness.roles.planner import NoPlan, make_plan
from proofmill.harness.session import Session, open_session
from proofmill.harness.tidying import Tidied
from proofmill.sandbox.protocol import SandboxError
from proofmill.sandbox.repository import Repository, open_repository
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan import Plan
from proofmill.tasks.plan_file import dump_plan
from proofmill.tasks.spec import Spec
from proofmill.tasks.validation import ordered_tasks

__all__ = ["Order", "Run", "attempt", "open_run", "plan", "run"]

_STOPS: dict[type[BaseException], Stop] = {
    BudgetSpent: "budget",
    NoPlan: "no_plan",
    KeyboardInterrupt: "interrupted",
    **dict.fromkeys(BREAKDOWNS, "error"),
}


def run(request: Request, order: Order, listener: Emit) -> Result:
    with _new_run("run", request, order, listener) as work:
        return work.finish(work.build)


def plan(request: Request, order: Order, listener: Emit) -> tuple[Plan | None, Result]:
    def settle() -> Stop:
        work.settle_plan()
        return "done"

    with _new_run("plan", request, order, listener) as work:
        result = work.finish(settle)
        return work.session.plan, result


def attempt(work: Callable[[], Stop]) -> tuple[Stop, str]:
    """How the work stopped and, if it was cut short, why."""
    try:
        return work(), ""
    except tuple(_STOPS) as error:
        stop = next(stop for kind, stop in _STOPS.items() if isinstance(error, kind))
        return stop, explain(error)


@contextmanager
def _new_run(command: str, request: Request, order: Order, listener: Emit) -> Iterator["Run"]:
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
    request: Request,
    order: Order,
    repository: Repository,
    base: str | None,
    record: Record,
) -> Iterator["Run"]:
    """Tries all that the run will need, before anything is spent."""
    source = order.source
    sources = Sources.read(request, repository.tree(base))
    if request.notice:
        request.notice.expect(sources.callers, sources.base, record)
    settings = sources.settings(source if isinstance(source, Plan) else None)
    if command == "run":
        preflight.check_branch_folder(repository)
    cast = choose_cast(command, order, settings)
    terms = Terms(
        spec=source if isinstance(source, Spec) else None,
        plan=dump_plan(source) if isinstance(source, Plan) else None,
        agent=cast.agent or order.agent,
        callers=sources.callers,
        accept_test_changes=request.accept_test_changes,
        prefix=repository.prefix,
        withheld=sorted(repository.withheld),
    )
    if record.history.started is None:  # So that a run which has started can always be resumed.
        terms.save(record.folder)
    with open_session(
        command, record, repository, base, settings, replayed=order.replayed
    ) as session:
        terms.save(record.folder)
        if not record.history.locked and repository.is_dirty():
            start = f"commit {base[:10]}" if base else "an empty tree"
            record.say(f"Starting from {start}. Your uncommitted work is not in it.")
        if not order.replayed:
            record.say(session.budget.terms(with_agent=cast.agent is not None))
        yield Run(session, request, order, sources, cast)


@dataclass
class Run:
    session: Session
    request: Request
    order: Order
    sources: Sources
    cast: Cast

    def settle_plan(self) -> Plan:
        session, source = self.session, self.order.source
        if isinstance(source, Spec):
            source = self.ask_planner(source)
            session.lock(source, approved=self.order.approve is not None)
        elif session.record.history.locked:
            session.plan = source
        elif self.order.proven:
            session.lock(source)
        elif problems := session.try_plan(source, self.sources.settings(source)):
            raise InputError("\n- ".join(["The plan is not valid:", *problems]))
        else:
            session.lock(source)
        return source

    def ask_planner(self, spec: Spec) -> Plan:
        session, lab = self.session, self.session.lab(self.sources.settings())
        record = session.record
        record.keep("spec.md", spec.text)
        insist(lab, session.repository.tree(session.base))
        try:
            preflight.check_browser(lab)
            has_browser = True
        except SandboxError as error:
            if self.order.replayed:  # Replayed replies cannot plan around it.
                raise
            record.say(f"The plan will have no browser items. {error}")
            has_browser = False
        planner = self.cast.consultant("planner", session)
        assert planner is not None
        made = make_plan(session, self.sources, planner, spec, has_browser=has_browser)
        if self.order.approve:
            saved = record.folder / record.keep("proposed-plan.yaml", dump_plan(made))
            with session.budget.paused():
                approved = self.order.approve(made)
            if not approved:
                raise NoPlan(f"You declined the plan. Edit {saved}, and pass it to --plan.")
        return made

    def build(self) -> Stop:
        plan = self.settle_plan()
        session, settings = self.session, self.sources.settings(plan)
        lab, budget, record = session.lab(settings), session.budget, session.record
        budget.set_caps(settings)
        tidied = Tidied(self.cast.generator(session, lab), lab, session.base, record.emit)
        generator = self.order.recast(tidied)
        accepted = self.request.accept_test_changes
        judge = Judge(lab, session.base, accepted, self._doubt(), is_on=self.order.judged)
        with closing(Branch(session, plan, judge)) as branch:
            branch.publish()
            cap = settings.max_iterations
            loop = Loop(generator, branch, record.history, budget, cap, record.emit)
            return loop.run(ordered_tasks(plan))

    def _doubt(self) -> str | None:
        plan, locked = self.session.plan, self.session.record.history.locked
        if plan and plan.retires and locked:
            if locked.approved or self.request.accept_test_changes:
                return None
            return f"The planner retires {some(plan.retires)}, and no person has confirmed that"
        return None

    def finish(self, work: Callable[[], Stop]) -> Result:
        stop, reason = attempt(work)
        history, plan = self.session.record.history, self.session.plan
        verdict, fields = standing(history, plan, stop, reason, self._doubt())
        return conclude(self.session, verdict, **fields)
