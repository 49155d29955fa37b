"""From a spec or a person's plan to the locked plan, with all that is asked of a person."""

from dataclasses import dataclass

from proofmill.evaluators.checks.environment import require_environment
from proofmill.harness.config import SettingsLayers
from proofmill.harness.record.budget import BudgetSpent
from proofmill.harness.record.context import RunContext
from proofmill.harness.record.events import Answered
from proofmill.harness.review.plan_review import PlanReviewer
from proofmill.harness.roles.planner import NoPlan, Planner
from proofmill.harness.run import preflight
from proofmill.harness.run.assign_roles import RoleAssignment
from proofmill.harness.run.estimate import estimate, over_budget
from proofmill.harness.run.spec import RunSpec
from proofmill.sandbox.exec.protocol import SandboxError
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.io import dump_plan
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.spec.load import Spec


@dataclass(frozen=True)
class PlanningPhase:
    session: RunContext
    order: RunSpec
    sources: SettingsLayers
    cast: RoleAssignment

    def lock_plan(self) -> Plan:
        session, source = self.session, self.order.source
        if isinstance(source, Spec):
            plan = self.ask_planner(source)
            session.lock(plan, approved=self._approve(plan))
            if shortfall := self._shortfall(plan):  # The plan is paid for, so `resume` keeps it.
                raise BudgetSpent(shortfall)
            return plan
        if not self.order.proven:
            if shortfall := self._shortfall(source):
                raise InputError(shortfall)
            if problems := session.try_plan(source, self.sources.settings(source)):
                raise InputError("\n- ".join(["The plan is not valid:", *problems]))
        self._approve(source)
        session.lock(source)
        return source

    def ask_planner(self, spec: Spec) -> Plan:
        session, ask = self.session, self._ask if self.order.person else None
        session.record.keep("spec.md", spec.text)
        for question in spec.unknowns.values() if ask else ():
            self._ask(question)
        planner = self.cast.structured_agent("planner", session)
        assert planner is not None
        reviewer = self.cast.structured_agent("reviewer", session)
        review = PlanReviewer(session, reviewer) if reviewer else None
        planning = Planner(session, self.sources, spec, self._has_browser(), review, ask)
        return planning.make_plan(planner)

    def _has_browser(self) -> bool:
        session, runtime = self.session, self.session.runtime(self.sources.settings())
        require_environment(runtime, session.repository.tree(session.base))
        try:
            preflight.check_browser(runtime)
        except SandboxError as error:
            if self.order.replayed:  # Replayed replies cannot plan around it.
                raise
            session.record.say(f"The plan will have no browser items. {error}")
            return False
        return True

    def _ask(self, question: str) -> str:
        record, person = self.session.record, self.order.person
        if person and question not in record.history.answers:
            with self.session.budget.paused():
                answer = person.answer(question).strip()
            record.emit(Answered(question=question, answer=answer))
        return record.history.answers.get(question, "")

    @property
    def _builds(self) -> bool:
        started = self.session.record.history.started
        return started is not None and started.command == "run"

    def _shortfall(self, plan: Plan) -> str | None:
        if not self._builds or self.order.replayed:
            return None
        settings, spent = self.sources.settings(plan), self.session.budget.known_usd
        return over_budget(plan, settings, agent_generates=bool(self.cast.agent), spent=spent)

    def _approve(self, plan: Plan) -> bool:
        """False if nobody was asked."""
        record, person = self.session.record, self.order.person
        if person is None or not self._builds:
            return False
        cost = estimate(plan, self.sources.settings(plan), agent_generates=bool(self.cast.agent))
        saved = record.folder / record.keep("proposed-plan.yaml", dump_plan(plan))
        with self.session.budget.paused():
            if not person.approve(plan, str(cost)):
                raise NoPlan(f"You declined the plan. Edit {saved}, and pass it to --plan.")
        return True
