"""The first phase of an amending run: from the earlier plan and a change to a locked plan."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import join_truncated, pluralize
from proofmill.evaluators.plan_validation import PlanTrial
from proofmill.evaluators.runners.results import any_selects, file_of
from proofmill.harness.record.events import AmendmentPlanned, ChecksAmended, accepted_claims
from proofmill.harness.record.result import PlanRevision
from proofmill.harness.review.plan_review import PlanReviewer
from proofmill.harness.roles.amender import AMENDER_PROMPTS, Amender, AmendmentRequest
from proofmill.harness.roles.prompt_templates import prompt_version
from proofmill.harness.run.amend_weakening import unasked_weakening, weakened_items
from proofmill.harness.run.amendment import Amendment
from proofmill.harness.run.planning import PlanningPhase
from proofmill.tasks.plan.amendment import (
    altered_items,
    differing_items,
    differing_tasks,
    part_of,
    plan_to_build,
    unchecked_changes,
    with_guard,
    with_guards_of,
)
from proofmill.tasks.plan.difference import PlanDifference, compare_plans
from proofmill.tasks.plan.empty_checks import CheckProblem
from proofmill.tasks.plan.io import dump_plan
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.plan.validate import ordered_tasks
from proofmill.tasks.spec.model import Spec


@dataclass(frozen=True)
class AmendmentPlanning(PlanningPhase):
    """Obtains the whole amended plan as any run does, and locks the work that follows from it."""

    @cached_property
    def _amendment(self) -> Amendment:
        assert self.run_spec.amendment is not None
        return self.run_spec.amendment

    def lock_plan(self) -> Plan:
        """Take the place of the earlier run's standing checks, then plan as any run does."""
        earlier = self._amendment.earlier
        if earlier.checks_name:
            replaced = ChecksAmended(name=earlier.checks_name, items=earlier.checks_items)
            self.context.record.emit(replaced)
        return super().lock_plan()

    def _difference(self, plan: Plan) -> PlanDifference:
        earlier = self._amendment.earlier_plan
        return compare_plans(earlier, with_guards_of(plan, earlier))

    def _planner(self, spec: Spec) -> Amender:
        reviewer = None
        reviewer_agent = self.roles.structured_agent("reviewer", self.context)
        if reviewer_agent:
            reviewer = PlanReviewer(self.context, reviewer_agent, self._difference)
        amendment = self._amendment
        request = AmendmentRequest(
            amendment.earlier_plan,
            amendment.change,
            amendment.asked,
            amendment.fixed,
            self._try_planners_plan,
        )
        ask_user = self._ask_user if self.run_spec.prompter else None
        has_browser = self._has_browser()
        return Amender(
            self.context, self.layers, spec, has_browser, reviewer, ask_user, request=request
        )

    # The trial on the base

    def _try_on_base(self, plan: Plan, known_valid: Plan | None) -> PlanTrial:
        """Run the items on the base. One that the earlier plan had may pass there, or fail."""
        earlier = self._amendment.earlier_plan
        trial = self.context.validate_plan(
            self._as_expected(plan),
            self.layers.settings(plan),
            known_valid and self._as_expected(known_valid),
            built=[task.key for task in earlier.tasks],
        )
        if trial.problems and not trial.results:
            return trial
        either_way = {
            item.key
            for item in earlier.items
            if item.key in trial.results
            and trial.results[item.key].code != Code.TEST_NOT_COLLECTABLE
        }
        problems = [p for p in trial.problems if p.item is None or p.item.key not in either_way]
        problems += map(
            CheckProblem, unchecked_changes(self._difference(plan), self._failing(plan))
        )
        problems += self._overtaken_items(plan)
        return PlanTrial(problems, trial.results)

    def _overtaken_items(self, plan: Plan) -> Iterator[CheckProblem]:
        """Yield a problem for each unchanged item that would undo what was approved since."""
        earlier = self._amendment.earlier
        outdated = {*earlier.edited_checks, *earlier.removed_checks}
        items = self._amendment.earlier_plan.items
        requirements = {key for item in items if item.key in outdated for key in item.covers}
        unchanged = self._failing(plan) - differing_items(self._difference(plan))
        for item in plan.items:
            is_related = plan.is_hidden(item) and not requirements.isdisjoint(item.covers)
            if item.key in unchanged and (item.key in outdated or is_related):
                yield CheckProblem(
                    f"The item {item.key} no longer holds: later work has changed or retired the "
                    "standing check for that behaviour. Drop the item, or change it to what holds "
                    "now. If the old behaviour is to come back, reword the item's `text`.",
                    item,
                )

    def _try_planners_plan(self, plan: Plan, known_valid: Plan | None) -> PlanTrial:
        """As for a person's plan, but there must be work to do unless something is only dropped."""
        trial = self._try_on_base(plan, known_valid)
        requirements = self._difference(plan).requirements
        only_drops = requirements.dropped and not (requirements.added or requirements.changed)
        if trial.problems or only_drops or self._failing(plan):
            return trial
        problem = CheckProblem(
            "Every item passes already, so none could show that the change was made. "
            "Change or add one, or call `nothing_to_plan`."
        )
        return PlanTrial([problem], trial.results)

    def _as_expected(self, plan: Plan) -> Plan:
        """Return the plan with its unchanged items as guards, which get their full time to pass."""
        difference = self._difference(plan)
        altered = altered_items(difference)
        tasks = []
        for task in self._with_project_files(plan).tasks:
            checklist = [
                item
                if item.key in difference.items.added
                else with_guard(item, item.key not in altered)
                for item in task.checklist
            ]
            changes = {"checklist": checklist, "retires": self._unspent(task.retires)}
            tasks.append(task.model_copy(update=changes))
        parts = {"tasks": tasks, "retires": self._unspent(plan.retires)}
        return self._with_project_files(plan).model_copy(update=parts)

    def _unspent(self, retires: list[str]) -> list[str]:
        """Return those of these ids that earlier rounds have not dealt with."""
        return [test for test in retires if test not in self._amendment.earlier.spent_retires]

    def _with_project_files(self, plan: Plan) -> Plan:
        """Return the plan with its unchanged files as the base has them, edits and all."""
        base = self.context.repository.tree(self.context.base)
        earlier = self._amendment.earlier_plan
        files = dict(plan.files)
        for path, text in plan.files.items():
            if earlier.files.get(path) == text and path in base:
                files[path] = base.text(path)
        return plan.model_copy(update={"files": files})

    def _failing(self, plan: Plan) -> set[str]:
        """Return the keys of the items that are not known to hold on the base."""
        on_base = self.context.results_on_base(plan)
        holding = {result.item for result in on_base if result.status == "passed"}
        differing = differing_items(self._difference(plan))
        ruled_on = set(self._amendment.earlier.passed_items) - differing
        holding |= {item.key for item in plan.items if item.review and item.key in ruled_on}
        return {item.key for item in plan.items} - holding

    # The work that follows from the plan

    def _tasks_to_build(self, plan: Plan) -> list[str]:
        """Return the tasks with an item that fails. If there is none, one that differs does."""
        failing = self._failing(plan)
        tasks = ordered_tasks(plan)
        keys = [task.key for task in tasks if any(item.key in failing for item in task.checklist)]
        differing = [t.key for t in tasks if t.key in differing_tasks(self._difference(plan))]
        return keys or differing[-1:] or [tasks[-1].key]

    def _work_of(self, plan: Plan) -> Plan:
        if not self.context.state.on_base:  # The trial has yet to show what is to be built.
            return part_of(plan, differing_tasks(self._difference(plan)))
        return part_of(plan, self._tasks_to_build(plan))

    def _outdated_tests(self, plan: Plan) -> list[str]:
        """Return the tests which earlier rounds wrote for the tasks whose behaviour changes."""
        difference = self._difference(plan)
        own_tests = self._amendment.earlier.own_tests
        base = self.context.repository.tree(self.context.base)
        tests = [*difference.files.changed, *difference.files.dropped]
        changing = weakened_items(difference) | self._failing(plan)
        for task in [*difference.old.tasks, *plan.tasks]:
            if any(item.key in changing for item in task.checklist):
                tests += own_tests.get(task.key, ())
        return [test for test in tests if file_of(test) in base]

    def _retired_by_task(self, plan: Plan) -> dict[str, list[str]]:
        """Return each task to build, with the tests that it may change."""
        to_build = self._tasks_to_build(plan)
        retired = {task.key: task.retires for task in plan.tasks if task.key in to_build}
        of_others = [test for t in plan.tasks if t.key not in to_build for test in t.retires]
        retired[to_build[0]] = [*retired[to_build[0]], *of_others, *plan.retires]
        retired = {key: self._unspent(tests) for key, tests in retired.items()}
        retired[to_build[0]] += self._outdated_tests(plan)
        return {key: list(dict.fromkeys(tests)) for key, tests in retired.items()}

    def _needs_no_confirmation(self, test: str, plan: Plan) -> bool:
        """Return whether a retired test belongs to what changes, or was confirmed before."""
        known = [*self._amendment.earlier.confirmed_retires, *self._outdated_tests(plan)]
        return any_selects(known, test)

    def _lock(self, plan: Plan, *, approved: bool) -> Plan:
        earlier = self._amendment.earlier
        difference = self._difference(plan)
        failing = self._failing(plan)
        to_build = self._retired_by_task(plan)
        rebuilt = {task.key for task in difference.old.tasks if task.key in earlier.own_tests}
        locked = plan_to_build(self._with_project_files(plan), to_build, failing, rebuilt)

        touched = differing_items(difference) | failing
        items = [item for item in [*difference.old.items, *plan.items] if item.key in touched]
        unsettled = {key for item in items for key in item.covers}
        unsettled |= {*difference.requirements.added, *difference.requirements.changed}
        settled = [key for key in plan.requirements if key not in unsettled]
        record = self.context.record
        record.emit(
            AmendmentPlanned(
                plan=dump_plan(difference.new),
                difference=difference.lines(),
                built=[task.key for task in locked.tasks if task.key not in to_build],
                settled=settled if earlier.has_passed else [],
                retires=[t for t in locked.all_retired if self._needs_no_confirmation(t, plan)],
                has_work=bool(failing),
            )
        )
        still_standing = set(earlier.edited_checks) - differing_items(difference)
        if earlier.checks_name and still_standing:
            replaced = [key for key in earlier.checks_items if key not in still_standing]
            record.emit(ChecksAmended(name=earlier.checks_name, items=replaced))
        if self.run_spec.prompter is None:
            for line in difference.lines():
                record.say(f"  {line}")
        guards = pluralize(len(plan.items) - len(failing), "item")
        work = f"To build: {join_truncated(list(to_build), 10)}" if failing else "Nothing to build"
        record.say(f"{work}. Kept as guards: {guards}.")
        record.keep("plan-0.yaml", self._amendment.plan)  # For a person to compare with.
        revision = self._weakening(difference, failing, approved=approved)
        self.context.lock_plan(locked, approved=approved, revision=revision)
        return locked

    def _weakening(
        self, difference: PlanDifference, failing: set[str], *, approved: bool
    ) -> PlanRevision | None:
        """Return the amendment as a revision that waits for a person, if it has to."""
        amendment = self._amendment
        earlier = amendment.earlier
        is_unseen_correction = self.context.state.corrections and not approved
        if isinstance(self.run_spec.source, Plan) and not is_unseen_correction:
            return None
        weakens = list(earlier.unaccepted)
        reason = f"{earlier.run} still waited for a person."
        if not approved:
            reviews = [review for review in self.context.state.reviews if review.purpose == "plan"]
            claims = accepted_claims(reviews[-1].remarks) if reviews else []
            invented = [claim.subject for claim in claims if claim.claim == "invented"]
            unasked = unasked_weakening(
                difference, amendment.asked, failing, invented, earlier.edited_checks
            )
            unasked = [key for key in unasked if key not in earlier.removed_checks]
            if unasked:
                weakens += unasked
                reason = "The amendment touches checks of what you did not ask to change."
        if not weakens:
            return None
        planner = self.roles.structured_agent("planner", self.context)
        assert planner is not None
        return PlanRevision(
            revision=1,
            predecessor=difference.old.digest,
            cause="amendment",
            reason=reason,
            by=planner.name,
            prompt_version=prompt_version(*AMENDER_PROMPTS),
            weakens=list(dict.fromkeys(weakens)),
        )
