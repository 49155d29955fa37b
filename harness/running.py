"""`run` and `plan`: from a spec or a plan to a checked branch."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from proofmill.evaluators.dependencies import insist
from proofmill.evaluators.evaluator import requirements
from proofmill.evaluators.verdict import Check, Finding, Verdict
from proofmill.evaluators.wording import some
from proofmill.harness import preflight
from proofmill.harness.branch import Branch
from proofmill.harness.budget import BudgetSpent
from proofmill.harness.configuration import Request, Sources
from proofmill.harness.errors import BREAKDOWNS
from proofmill.harness.loop import Loop
from proofmill.harness.models.protocol import Model
from proofmill.harness.models.providers import open_model
from proofmill.harness.record.events import Emit
from proofmill.harness.record.result import Result, Stop, TaskResult
from proofmill.harness.roles.agent import ProgramGenerator, passed_variables
from proofmill.harness.roles.brief import Generator
from proofmill.harness.roles.generator import ModelGenerator
from proofmill.harness.roles.planner import NoPlan, make_plan
from proofmill.harness.session import Session, open_session
from proofmill.sandbox.protocol import SandboxError
from proofmill.sandbox.repository import open_repository
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan import Plan
from proofmill.tasks.settings import Agent, Settings
from proofmill.tasks.spec import Spec
from proofmill.tasks.validation import ordered_tasks

BUILTIN = "builtin"
_STOPS: dict[type[BaseException], Stop] = {
    BudgetSpent: "budget",
    NoPlan: "no_plan",
    KeyboardInterrupt: "interrupted",
    **dict.fromkeys(BREAKDOWNS, "error"),
}


@dataclass(frozen=True)
class Order:
    source: Spec | Plan
    agent: str | Agent = BUILTIN
    init: bool = False
    approve: Callable[[Plan], bool] | None = None
    """Asks a person about a planner's plan. None where nobody is asked."""
    open_model: Callable[[str], Model] = open_model
    replayed: bool = False


def run(request: Request, order: Order, listener: Emit) -> Result:
    with _opened("run", request, order, listener) as work:
        return work.conclude(lambda: work.build(work.settle_plan()))


def plan(request: Request, order: Order, listener: Emit) -> tuple[Plan | None, Result]:
    def settle() -> Stop:
        work.settle_plan()
        return "done"

    with _opened("plan", request, order, listener) as work:
        result = work.conclude(settle)
        return work.session.plan, result


@contextmanager
def _opened(command: str, request: Request, order: Order, listener: Emit) -> Iterator["_Run"]:
    source = order.source
    with open_repository(request.repo, init=order.init) as repository:
        base = repository.commit("HEAD")
        sources = Sources.read(request, repository.tree(base))
        settings = sources.settings(source if isinstance(source, Plan) else None)
        agent = _choose_agent(order.agent, settings)
        roles = {"planner": isinstance(source, Spec), "generator": command == "run" and not agent}
        names = {role: getattr(settings.roles, role).model for role in roles if roles[role]}
        models = {role: order.open_model(name) for role, name in names.items()}
        for model in models.values():
            preflight.check_model(model, settings)
        title = source.title or command
        with open_session(
            command, title, repository, base, settings, listener, replayed=order.replayed
        ) as session:
            session.budget.set_caps(settings)
            if repository.is_dirty():
                start = f"commit {base[:10]}" if base else "an empty tree"
                session.record.say(f"Starting from {start}. Your uncommitted work is not in it.")
            yield _Run(session, request, order, sources, models, agent)


def _choose_agent(choice: str | Agent, settings: Settings) -> Agent | None:
    if choice == BUILTIN:
        return None
    agent = choice if isinstance(choice, Agent) else settings.agents.get(choice)
    if agent is None:
        raise InputError(
            f"There is no agent named {choice!r}. Use {' or '.join([BUILTIN, *settings.agents])}, "
            "add a table [agents.NAME] to the settings, or pass --agent-command."
        )
    passed_variables(agent)
    return agent


@dataclass
class _Run:
    session: Session
    request: Request
    order: Order
    sources: Sources
    models: dict[str, Model]
    agent: Agent | None
    loop: Loop | None = None
    branch: Branch | None = None
    retires_confirmed: bool = True

    def settle_plan(self) -> Plan:
        session, source = self.session, self.order.source
        if isinstance(source, Spec):
            source = self._ask_planner(source)
        elif problems := session.try_plan(source, self.sources.settings(source)):
            raise InputError("\n- ".join(["The plan is not valid:", *problems]))
        session.lock(source)
        return source

    def _ask_planner(self, spec: Spec) -> Plan:
        session, lab = self.session, self.session.lab(self.sources.settings())
        session.record.keep("spec.md", spec.text)
        insist(lab, session.repository.tree(session.base))
        try:
            preflight.check_browser(lab)
            has_browser = True
        except SandboxError as error:
            session.record.say(f"The plan will have no browser items. {error}")
            has_browser = False
        made = make_plan(
            session, self.sources, self.models["planner"], spec, has_browser=has_browser
        )
        if self.order.approve and not self.order.approve(made):
            session.lock(made)
            saved = session.record.folder / "plan-1.yaml"
            raise NoPlan(f"The plan was declined. Edit a copy of {saved}, and pass it to --plan.")
        self.retires_confirmed = bool(self.order.approve) or self.request.accept_test_changes
        return made

    def build(self, plan: Plan) -> Stop:
        session, settings = self.session, self.sources.settings(plan)
        lab, budget, emit = session.lab(settings), session.budget, session.record.emit
        budget.set_caps(settings)
        generator: Generator = (
            ProgramGenerator(self.agent, lab, budget, emit)
            if self.agent
            else ModelGenerator(self.models["generator"], lab, budget, emit)
        )
        with closing(Branch(session, lab, plan, self.request.accept_test_changes)) as self.branch:
            self.loop = Loop(generator, self.branch, budget, settings.max_iterations, emit)
            return self.loop.run(ordered_tasks(plan))

    def conclude(self, work: Callable[[], Stop]) -> Result:
        """The closing report needs no model and no sandbox, so it is always written."""
        try:
            stop, reason = work(), ""
        except tuple(_STOPS) as error:
            stop = next(stop for kind, stop in _STOPS.items() if isinstance(error, kind))
            reason = str(error)
        done = self.loop.results if self.loop else {}
        tasks = ordered_tasks(self.session.plan) if self.session.plan else []
        tip = self.branch.tip if self.branch else None
        return self.session.conclude(
            self._verdict(stop, reason),
            stop=stop,
            commit=tip,
            branch=self.branch.name if self.branch and tip else None,
            iterations=sum(task.iterations for task in done.values()),
            tasks=[done.get(task.key, TaskResult(key=task.key)) for task in tasks],
        )

    def _verdict(self, stop: Stop, reason: str) -> Verdict:
        """That of the commit which was kept, held to the whole plan."""
        kept, plan = self.loop.kept if self.loop else None, self.session.plan
        verdict = kept.verdict if kept else Verdict(outcome="unresolved")
        changes: dict[str, Any] = {"notes": [*verdict.notes, reason] if reason else verdict.notes}
        if plan and self.loop:
            judged = {check.key for check in verdict.checks}
            left = [item.key for item in plan.items if item.key not in judged]
            checks = [
                *verdict.checks,
                *(Check(key=k, status="not_run", summary="not reached") for k in left),
            ]
            changes |= {"checks": checks, "requirements": requirements(plan, checks)}
        if plan and plan.retires and kept and not self.retires_confirmed:
            message = f"The planner retires {some(plan.retires)}, and no person has confirmed that"
            doubt = Finding(check="integrity", status="unresolved", message=message)
            changes |= {"findings": [*verdict.findings, doubt], "outcome": "unresolved"}
        if stop != "done":
            changes["outcome"] = "unresolved"
        if stop == "error":
            changes |= {"outcome": "error", "error": reason, "notes": verdict.notes}
        if verdict.outcome == "failed":
            changes["outcome"] = "failed"
        return Verdict(**dict(verdict) | changes)
