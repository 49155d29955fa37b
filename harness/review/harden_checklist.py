"""Hardens a run's checklist: finds the mutants that pass it, and adds checks that fail them."""

from dataclasses import dataclass, field

from pydantic import BaseModel, Field

from proofmill.evaluators.checklist_strength import ChecklistTrials, combine, mutants_of
from proofmill.evaluators.checks.strength.mutants import Mutant
from proofmill.evaluators.formatting import clip, pluralize
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.verdict import Strength
from proofmill.harness.record.budget import BudgetSpent
from proofmill.harness.record.events import MutantsTried, ReviewClaim
from proofmill.harness.record.run_context import RunContext
from proofmill.harness.review.citations import SPEC, Citation, CitationVerifier, reject
from proofmill.harness.review.plan_revisions import may_revise, unused_key
from proofmill.harness.review.replay_checks import CheckReplayer, ProposedCheck
from proofmill.harness.review.session import GAP
from proofmill.sandbox.exec.protocol import SandboxError
from proofmill.sandbox.git.change import Change
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.model import Item, Plan
from proofmill.tasks.plan.validate import ordered_tasks

MAX_SURVIVORS = 10
"""The reviewer is shown so many survivors, and may add as many checks."""
_DEFAULT_SECONDS = 120
_SHARE_OF_TIME_LEFT = 0.25
_TRIALS_TO_CONFIRM = 2


class ReportedGap(BaseModel):
    survivor: int = Field(description="The number of the wrong version.")
    requirement: str | None = Field(None, description="Its key, if the plan has it.")
    spec_quote: str = Field(description="The passage of the spec that rules it out, exactly.")
    text: str = Field(min_length=1, description="What must be true, in one sentence.")
    check: ProposedCheck


def try_mutants(context: RunContext, runtime: EvaluationRuntime) -> None:
    """Try the mutants of the work so far against whatever they have not met, and record that."""
    inputs = _whole_change(context, runtime)
    earlier = context.state.mutants_tried
    items = [item for item in inputs.items if not item.review]
    if earlier:
        items = [item for item in items if item.key not in earlier.items]
        if not items:
            return
    mutants = mutants_of(inputs)
    if not mutants:
        return
    seconds = _seconds(context, runtime)
    count = pluralize(len(mutants), "wrong version")
    context.record.say(f"Trying {count} of the work against the checks, for up to {seconds:.0f} s.")
    trials = ChecklistTrials(runtime, inputs, seconds, by_requirement=True)
    if earlier and [each.diff for each in earlier.mutants] == [each.diff for each in mutants]:
        tried = list(map(combine, earlier.mutants, trials.against_items(mutants, items)))
    else:
        tried = trials.against_all(mutants, own_tests=True)
    tree = context.state.kept_tree
    assert tree is not None
    keys = [item.key for item in inputs.items]
    context.record.emit(MutantsTried(tree=tree, items=keys, mutants=tried))
    strength = Strength.of(tried)
    context.record.say(f"They caught {strength.caught} of {strength.mutants - strength.untried}.")


def _whole_change(context: RunContext, runtime: EvaluationRuntime) -> EvaluationInput:
    plan = context.plan
    assert plan is not None
    assert context.state.tip is not None
    change = Change(context.repository, context.base, context.state.tip)
    return EvaluationInput(change, runtime.settings, plan, ordered_tasks(plan))


def _seconds(context: RunContext, runtime: EvaluationRuntime) -> float:
    """Return the time for one round of trials. Most of the budget is left for the review."""
    seconds = runtime.settings.checks.strength.timeout or _DEFAULT_SECONDS
    return max(min(seconds, _SHARE_OF_TIME_LEFT * context.budget.seconds_left), 0)


def survivors_to_review(context: RunContext, runtime: EvaluationRuntime) -> list[Mutant]:
    """Return the most telling survivors, or none if the plan may not be revised again."""
    tried = context.state.mutants_tried
    if tried is None or not may_revise(context.state, runtime.settings, "survivor"):
        return []
    survived = {(m.file, m.line, m.diff) for m in tried.mutants if m.status == "survived"}
    mutants = mutants_of(_whole_change(context, runtime))
    survivors = [each for each in mutants if (each.file, each.line, each.diff) in survived]
    return sorted(survivors, key=lambda mutant: mutant.fault)[:MAX_SURVIVORS]


@dataclass
class ConfirmedGaps:
    """The reviewer's checks that quote the spec, pass on the work and fail on a survivor."""

    plan: Plan
    replayer: CheckReplayer
    survivors: list[Mutant]
    items: list[Item] = field(default_factory=list)
    _reports: list[ReportedGap] = field(default_factory=list)

    def is_duplicate(self, gap: ReportedGap) -> bool:
        """Return whether a confirmed gap has the same survivor or the same check."""
        return any(
            gap.survivor == earlier.survivor or gap.check == earlier.check
            for earlier in self._reports
        )

    def verify(self, gap: ReportedGap, verifier: CitationVerifier) -> ReviewClaim:
        """Verify the quote and try the check. Add it if both confirm the gap."""
        claim = verifier.verify("", GAP, gap.text, [Citation(source=SPEC, text=gap.spec_quote)])
        if claim.rejected:
            return claim
        if not 1 <= gap.survivor <= len(self.survivors):
            return reject(claim, f"there is no wrong version {gap.survivor}")
        mutant = self.survivors[gap.survivor - 1]
        try:
            problem = self._problem_with(gap.check, mutant)
            if problem:
                return reject(claim, problem)
            item = self._make_item(gap)
        except (InputError, BudgetSpent, SandboxError) as error:
            return reject(claim, str(error))
        self.items.append(item)
        self._reports.append(gap)
        reason = f"{claim.reason} It fails with this at {mutant.file}:{mutant.line}:\n{mutant.diff}"
        return claim.model_copy(update={"subject": item.key, "reason": reason})

    def _problem_with(self, check: ProposedCheck, mutant: Mutant) -> str | None:
        replayer = self.replayer
        failure = replayer.run(check)
        if failure:
            return f"its check fails on the work itself: {failure.expected}; {failure.observed}"
        plan = replayer.as_plan(check)
        seconds = _seconds(replayer.context, replayer.runtime)
        trials = ChecklistTrials(replayer.runtime, replayer.inputs(plan), seconds)
        tried = trials.against_items([mutant] * _TRIALS_TO_CONFIRM, plan.items)
        statuses = {each.status for each in tried}
        if statuses == {"caught"}:
            return None
        if statuses == {"survived"}:
            return "its check passes on the wrong version too"
        return "its check was not shown to pass on the work and fail on the wrong version each time"

    def _make_item(self, gap: ReportedGap) -> Item:
        taken = [item.key for item in (*self.plan.items, *self.items)]
        fields = {
            "key": unused_key("gap-", [*taken, *self.plan.requirements]),
            "text": clip(gap.text, 500),
            **gap.check.item_fields(),
        }
        if gap.requirement in self.plan.requirements:
            fields["covers"] = [gap.requirement]
        # So that the revision is a valid plan, which can be run again.
        if self.replayer.on_base.run(gap.check) is None:
            fields["guard"] = True
        return Item.model_validate(fields)

    def revised_plan(self) -> Plan:
        """Return the plan with the new items in the task that was built last."""
        last = ordered_tasks(self.plan)[-1]
        hardened = last.model_copy(update={"checklist": [*last.checklist, *self.items]})
        tasks = list(self.plan.tasks)
        tasks[tasks.index(last)] = hardened
        return self.plan.model_copy(update={"tasks": tasks})
