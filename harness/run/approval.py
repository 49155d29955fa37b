"""The approval of a plan: a person approves it, declines it, corrects it in words, or edits it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from proofmill.evaluators.formatting import clip
from proofmill.harness.errors import INPUT_ERRORS
from proofmill.harness.record.events import (
    CorrectionAsked,
    PlanProposed,
    Replied,
    Reviewed,
    accepted_claims,
)
from proofmill.harness.record.run_context import RunContext
from proofmill.harness.record.store import read_events
from proofmill.harness.roles.planner import NoPlan
from proofmill.harness.run.proposal import Objection, Prompter, Proposal
from proofmill.harness.run.working_tree_base import release_base
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.plan.difference import compare_plans
from proofmill.tasks.plan.io import dump_plan, load_plan, parse_plan
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.plan.standing import is_among, item_id, read_standing

_ANSWER_LIMIT = 2000
_EDIT_LIMIT = 20_000


@dataclass
class PlanApproval:
    """Puts plans to a person until one is approved. A resumed run goes on from the last."""

    context: RunContext
    revise: Callable[[Plan, str], Plan]
    """Has the planner mend a plan by a person's words. Raises `NoPlan` if that fails."""
    validate: Callable[[Plan, Plan], None]
    """Raises an input error unless an edit of a valid plan is valid too."""
    estimate: Callable[[Plan], str]
    left_to_planner: Sequence[str] = ()
    previous: Plan | None = None
    _problem: str | None = field(default=None, init=False)
    _seen: bytes | None = field(default=None, init=False)
    """What the plan's file held when it was written, or when an edit was last refused."""

    @property
    def plan(self) -> Plan:
        """The plan that was proposed last."""
        return parse_plan(self._proposed.plan, "plan")

    def propose(self, plan: Plan, correction: str | None = None) -> None:
        """Store a valid plan as the one to decide on, with the person's words that led to it."""
        if correction:
            self.previous = self.plan
        text = dump_plan(plan)
        file = self.context.record.keep("proposed-plan.yaml", text)
        self.context.record.emit(PlanProposed(plan=text, file=file, correction=correction))
        self._seen = None

    def finish_correction(self) -> None:
        """Have the planner make the correction that was asked for, if one waits."""
        request = self.context.state.waiting_correction
        if request is None:
            return
        results = self.context.results_on_base(self.plan)
        try:
            self.context.budget.check()
            revised = self.revise(self.plan, request)
        except NoPlan as error:
            # Proposed again without the words, so that no reviewer holds the work to them.
            same = self._proposed
            self.context.record.emit(PlanProposed(plan=same.plan, file=same.file))
            self.context.restore_results_on_base(self.plan, results)
            self._problem = f"{error}\nThe plan is unchanged."
            return
        self.propose(revised, request)

    def ask(self, prompter: Prompter) -> Plan:
        """Return the plan that the person approves. Raise `NoPlan` if they decline."""
        if self._problem:  # From a correction that was resumed: they have yet to see the plan.
            self.context.record.say(self._problem)
            self._problem = None
        while True:
            proposal = self._proposal()
            self._problem = None
            with self.context.budget.paused():
                decision = prompter.approve(proposal)
            if decision.action == "decline":
                release_base(self.context.repository, self.context.record.name)
                raise NoPlan(f"You declined the plan. Edit {self._path}, and pass it to --plan.")
            if decision.action == "correct":
                self.context.record.emit(CorrectionAsked(text=decision.correction))
                self.finish_correction()
            elif decision.action == "edit" or self._has_unseen_edit():
                self._take_edit()
            else:
                return proposal.plan

    @property
    def _proposed(self) -> PlanProposed:
        proposed = self.context.state.proposed
        assert proposed is not None
        return proposed

    @property
    def _path(self) -> Path:
        return self.context.record.folder / self._proposed.file

    def _proposal(self) -> Proposal:
        if not self._path.exists():
            self._path.write_bytes(self._proposed.plan.encode())
        plan = self.plan
        base = self.context.repository.tree(self.context.base)
        objections, answer = _read_plan_review(self.context.record.folder)
        return Proposal(
            plan,
            self._path,
            self.estimate(plan),
            previous=self.previous,
            objections=objections,
            planners_answer=answer,
            left_to_planner=self.left_to_planner,
            retired_claims=find_retired_claims(plan, base),
            problem=self._problem,
        )

    def _read_file(self) -> bytes | None:
        try:
            return self._path.read_bytes()
        except OSError:
            return None

    def _has_unseen_edit(self) -> bool:
        return self._read_file() not in (None, self._seen, self._proposed.plan.encode())

    def _take_edit(self) -> None:
        """Propose the plan that the file now holds, or else leave the file and say why not."""
        self._seen = self._read_file()
        plan = self.plan
        results = self.context.results_on_base(plan)
        try:
            edited = load_plan(self._path)
            if edited.digest == plan.digest:
                self._problem = "The file holds the same plan."
                return
            self.validate(edited, plan)
        except INPUT_ERRORS as error:
            self.context.restore_results_on_base(self.plan, results)
            self._problem = (
                f"{error}\nYour edit is kept in {self._path}, and e opens it again. "
                "Until it is valid, y builds the plan without it."
            )
            return
        self.propose(edited, describe_edit(plan, edited))


def find_retired_claims(plan: Plan, base: Tree) -> dict[str, str]:
    """Return the text of each standing check that the plan retires, by its id."""
    claims = {}
    for path, checks in read_standing(base, base.read).readable.items():
        for item in checks.items:
            if is_among(plan.all_retired, path, item.key):
                claims[item_id(path, item.key)] = item.text
    return claims


def describe_edit(old: Plan, new: Plan) -> str:
    """Return a person's edit in words, for the reviewers. It shows no hidden case."""
    lines = compare_plans(old, new).lines()
    for question, answer in new.assumptions.items():
        if old.assumptions.get(question) != answer:
            lines.append(f"assume {question}: {answer}")
    return clip("\n".join(["I edited the plan by hand:", *lines]), _EDIT_LIMIT)


def _read_plan_review(folder: Path) -> tuple[list[Objection], str]:
    """Return the objections to the planner's latest plan, and what it answered to them."""
    reviews: list[Reviewed] = []
    answer = ""
    # One planning conversation ends with each proposal, unless the person edited the plan.
    latest: tuple[list[Reviewed], str] = ([], "")
    is_correcting = False
    for event in read_events(folder):
        match event:
            case Reviewed(purpose="plan", answered=True):
                reviews.append(event)
            case Replied(role="planner") if reviews:
                for call in event.calls:
                    answer = str(call.arguments.get("answer_to_reviewer") or answer)
            case CorrectionAsked():
                is_correcting = True
            case PlanProposed():
                has_failed = is_correcting and event.correction is None
                if reviews and not has_failed:
                    latest = (reviews, answer)
                reviews, answer, is_correcting = [], "", False
    return _objections_of(latest[0]), clip(latest[1].strip(), _ANSWER_LIMIT)


def _objections_of(reviews: Sequence[Reviewed]) -> list[Objection]:
    """Return the last review's objections, and then those that it did not repeat."""
    objections = []
    repeated: set[tuple[str, str]] = set()
    for review in reversed(reviews):
        claims = accepted_claims(review.remarks)
        for claim in claims:
            if (claim.claim, claim.subject) not in repeated:
                # A contradiction goes under `open`, whatever a later review says.
                stands = review is reviews[-1] or claim.claim == "contradiction"
                objections.append(Objection(claim.claim, claim.subject, claim.reason, stands))
        repeated |= {(claim.claim, claim.subject) for claim in claims}
    return objections
