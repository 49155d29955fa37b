"""The state of a run, derived from its events. A live run and a resumed one share this code."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from proofmill.evaluators.codes import Code
from proofmill.evaluators.verdict import Finding, ResultOnBase, Verdict
from proofmill.harness.record import events
from proofmill.harness.record.events import ReviewClaim, accepted_claims
from proofmill.harness.record.result import PlanRevision, Result, StopReason, TaskResult, Usage
from proofmill.tasks.plan.model import Plan, Task
from proofmill.tasks.plan.standing import item_id, path_of


@dataclass(frozen=True)
class Attempt:
    """An attempt at a task, with its verdict."""

    event: events.Attempted
    verdict: Verdict
    plan_epoch: int = 0
    """The plan epoch at evaluation time. The verdict is stale if the epoch has since advanced."""
    complete: bool = True
    """False if the budget ran out before the reviewer could rule on it."""


def best_attempt(attempts: Sequence[Attempt]) -> Attempt:
    """Return the attempt to keep.

    Among those since the latest join and of the latest plan epoch, that is one that needs no more
    work, or else the one with the fewest failing checks. The later attempt wins a tie. One with a
    conflict was never run, and comes last.
    """

    def rank(attempt: Attempt) -> tuple[int, int, bool, bool, int]:
        event, verdict = attempt.event, attempt.verdict
        has_conflict = bool(event.conflicts)
        return -event.joins, -attempt.plan_epoch, has_conflict, verdict.needs_work, verdict.failing

    return min(reversed(attempts), key=rank)


@dataclass(frozen=True)
class TaskStart:
    """What a task's work builds on."""

    commit: str | None = None
    """None for the commit that the run started from."""
    tasks: tuple[str, ...] = ()
    """The keys of the tasks that had landed by then."""


@dataclass
class TaskState:
    """How far one task has got."""

    key: str
    started: bool = False
    attempts: list[Attempt] = field(default_factory=list)
    """The evaluated attempts, one for each iteration."""
    latest: events.Attempted | None = None
    """The latest commit of the generator's work, which the next attempt starts from."""
    pending: events.Attempted | None = None
    """A finished attempt that has no verdict yet."""
    finished: bool = False
    """True once the task needs no more work, and has landed."""
    commit: str | None = None
    """The task's commit on the run's branch."""
    start: TaskStart = TaskStart()
    joins: int = 0
    set_aside: StopReason | None = None
    """Why the run went on without the task, if it did. `resume` takes the task up again."""

    @property
    def needs_work(self) -> bool:
        """True unless the last verdict asks for no other attempt."""
        return not self.attempts or self.attempts[-1].verdict.needs_work

    @property
    def iteration(self) -> int:
        """The number of the iteration that is under way, or else of the next."""
        if self.pending and self.pending.again:
            return len(self.attempts)
        return len(self.attempts) + 1

    @property
    def best(self) -> Attempt:
        """The attempt to keep. There must be at least one."""
        return best_attempt(self.attempts)


class RunState:
    """Everything that the events of a run have established so far."""

    def __init__(self, past: Iterable[events.Event] = ()) -> None:
        self.started: events.Started | None = None
        self.result: Result | None = None
        self.usage = Usage()
        self.usage_by_role: dict[str, Usage] = {}

        # The plan, and what the user added to it.
        self.locked: events.PlanLocked | None = None
        self.plan: Plan | None = None
        """The plan that `locked` names. Events hold only its digest, so the record sets this."""
        self.amendment: events.AmendmentPlanned | None = None
        self.plan_epoch = 0
        """Advances with each revision, block, acceptance and regression. Verdicts then go stale."""
        self.revisions: list[PlanRevision] = []
        self.answers: dict[str, str] = {}
        self.proposed: events.PlanProposed | None = None
        self.corrections: list[str] = []
        """What the user had changed in the plan before approving it. They overrule the spec."""
        self.waiting_correction: str | None = None
        """A correction that the planner has yet to make."""
        self.hints: list[str] = []
        self.note_files: set[str | None] = set()
        """The files of the notes that are among the hints."""
        self.on_base: dict[str, ResultOnBase] = {}
        """How each item fared when it was last run on the base."""

        # Reviews. The dictionaries are keyed by item.
        self.reviews: list[events.Reviewed] = []
        self.disputes: dict[str, events.Disputed] = {}
        self.open_disputes: set[str] = set()
        """The keys that were disputed after the last ruling on them, if there was one."""
        self.rulings: dict[str, ReviewClaim] = {}
        """The reviewer's ruling on each disputed item that has not been revised since."""
        self.ruled_findings: list[Finding] = []
        """The disputed findings of project-wide checks that the reviewer has been asked about."""
        self.item_rulings: dict[str, dict[str | None, ReviewClaim]] = {}
        """The reviewer's ruling on each `review` item, by tree."""
        self.blocked: dict[str, Finding] = {}
        self.disputed_findings: list[Finding] = []
        """Findings of project-wide checks whose dispute was upheld."""
        self.concerns: list[events.ConcernRaised] = []
        """Without those of a final review that a later one has superseded."""

        # The work.
        self.tasks: dict[str, TaskState] = {}
        self.task_endings: list[events.TaskEnded] = []
        self.last_attempt_commit: str | None = None
        self.landed: list[str] = []
        """The keys of the finished tasks, in the order of their commits."""
        self.regressed_items: set[str] = set()
        """The items that a task broke while they were deferred. They are deferred no more."""
        self.kept: Verdict | None = None
        """The verdict on the commit at the tip of the run's branch."""
        self.kept_tree: str | None = None
        self.commits: list[str | None] = []
        """Each commit that has been the tip of the run's branch."""
        self.checks_name: str | None = None
        """The name of the run's file of standing checks, or of the one that it is to rewrite."""
        self.amended_checks: events.ChecksAmended | None = None
        self._mutants_by_tree: dict[str | None, events.MutantsTried] = {}

        for event in past:
            self.add(event)

    @property
    def tip(self) -> str | None:
        """The commit at the tip of the run's branch, if there is one yet."""
        if not self.commits:
            return None
        return self.commits[-1]

    @property
    def next_start(self) -> TaskStart:
        """What the next task to land has to build on."""
        if not self.landed:
            return TaskStart()
        return TaskStart(self.task(self.landed[-1]).commit, tuple(self.landed))

    @property
    def on_branch(self) -> list[str]:
        """The keys of the tasks that have a commit on the branch. The last may be unfinished."""
        if not self.task_endings:
            return []
        last = self.task(self.task_endings[-1].task.key)
        return [*last.start.tasks, last.key]

    @property
    def replaced_checks(self) -> list[str]:
        """The ids of the standing checks that this run's plan replaces, if it amends a run."""
        amended = self.amended_checks
        if amended is None:
            return []
        return [item_id(path_of(amended.name), key) for key in amended.items]

    @property
    def built_tasks(self) -> list[str]:
        """The keys of the tasks that an amending run keeps as an earlier run built them."""
        return self.amendment.built if self.amendment else []

    @property
    def mutants_tried(self) -> events.MutantsTried | None:
        """What became of the mutants of the commit at the tip, if they were tried."""
        return self._mutants_by_tree.get(self.kept_tree)

    def task(self, key: str) -> TaskState:
        """Return the state of a task, which is empty if the task has not started."""
        return self.tasks.setdefault(key, TaskState(key))

    def start_of(self, key: str) -> TaskStart:
        """Return what a task's work builds on, or would if it began now."""
        task = self.task(key)
        if task.latest is None:
            return self.next_start
        return task.start

    def due_tasks(self, plan: Plan, key: str, start: TaskStart | None = None) -> list[Task]:
        """Return the tasks whose items must hold: those that this one builds on, then itself."""
        start = start or self.start_of(key)
        return [plan.task(each) for each in (*self.built_tasks, *start.tasks, key)]

    def task_result(self, key: str) -> TaskResult:
        """Return the status of a task's best attempt, and the number of iterations."""
        task = self.task(key)
        if not task.attempts:
            return TaskResult(key=key)
        outcome = task.best.verdict.outcome
        assert outcome != "error"  # An evaluation that broke down is not counted as an attempt.
        if outcome == "passed" and not task.finished and self.is_outdated(task.best):
            outcome = "unresolved"  # As after a regression: it has yet to be evaluated again.
        return TaskResult(key=key, status=outcome, iterations=len(task.attempts))

    def is_outdated(self, attempt: Attempt) -> bool:
        """Return whether the attempt must be evaluated again before its verdict counts."""
        task = self.tasks.get(attempt.event.task or "")
        if task and attempt.event.joins < task.joins:
            return True
        return attempt.plan_epoch < self.plan_epoch or not attempt.complete

    def find_evaluated(self, task: str, tree: str) -> Attempt | None:
        """Return an attempt at the task that has this tree and a verdict that still holds."""
        for attempt in self.task(task).attempts:
            if attempt.event.conflicts:  # It was never run, and may be right as it is.
                continue
            if attempt.event.tree == tree and not self.is_outdated(attempt):
                return attempt
        return None

    def add(self, event: events.Event) -> None:  # noqa: C901 (one case for each event)
        """Update the state with the next event. Many events change nothing."""
        match event:
            case events.Started():
                self.started = event
                self.result = None
                for task in self.tasks.values():
                    task.set_aside = None
            case events.Ended():
                self.result = event.result
            case events.Replied():
                self._add_usage(event)

            case events.TriedOnBase():
                self.on_base.update((result.item, result) for result in event.results)
            case events.AmendmentPlanned():
                self.amendment = event
            case events.PlanLocked():
                self.locked = event
                if event.change:
                    self._add_revision(event.change)
            case events.RevisionAccepted():
                self._accept_revision(event.revision)
            case events.FindingsAccepted():
                self.plan_epoch += 1
                self._reopen_last_task()
            case events.Answered():
                self.answers[event.question] = event.answer
            case events.Hinted():
                self.hints.append(event.text)
                self.note_files.add(event.file)
            case events.CorrectionAsked():
                self.waiting_correction = event.text
            case events.PlanProposed():
                self._add_proposal(event)

            case events.Disputed():
                self.disputes[event.item] = event
                self.open_disputes.add(event.item)
            case events.ConcernRaised():
                self.concerns.append(event)
            case events.Reviewed():
                self._add_review(event)
            case events.Blocked():
                self._block(event.finding)

            case events.IterationStarted():
                self.task(event.task).started = True
                self.task(event.task).start = self.start_of(event.task)
            case events.Attempted(task=str(key)):
                self._add_commit(self.task(key), event)
            case events.Evaluated(task=str(key)) if not event.verdict.error:
                self._add_verdict(self.task(key), event.verdict, complete=event.whole)
            case events.Repeated(task=str(key)):
                earlier = self.find_evaluated(key, event.tree)
                if earlier:
                    self._add_verdict(self.task(key), earlier.verdict, complete=True)
            case events.MutantsTried():
                self._mutants_by_tree[event.tree] = event
            case events.TaskEnded():
                self._end_task(self.task(event.task.key), event)
            case events.TaskSetAside():
                self.task(event.task).set_aside = event.stop
            case events.Regressed():
                self.plan_epoch += 1
                self.regressed_items.update(event.items)
                self._reopen(event.task)
            case events.ChecksAmended():
                self.amended_checks = event
                self.checks_name = event.name
            case events.ChecksKept():
                self.checks_name = event.name
                self.commits.append(event.commit)

    def _add_usage(self, event: events.Replied) -> None:
        self.usage = event.total
        so_far = self.usage_by_role.get(event.role, Usage())
        self.usage_by_role[event.role] = Usage.of(so_far.as_usage() + event.usage.as_usage())

    def _add_proposal(self, event: events.PlanProposed) -> None:
        self.proposed = event
        self.waiting_correction = None
        if event.correction:
            self.corrections.append(event.correction)

    def _add_revision(self, revision: PlanRevision) -> None:
        self.plan_epoch += 1
        self.revisions.append(revision)
        for item in revision.replaces:
            self.disputes.pop(item, None)
            self.rulings.pop(item, None)
            self.item_rulings.pop(item, None)
        if revision.cause == "survivor":
            self._reopen_last_task()

    def _reopen_last_task(self) -> None:
        """Have the last attempt evaluated again, since what it is held to has changed."""
        if self.task_endings:
            self._reopen(self.task_endings[-1].task.key)

    def _reopen(self, key: str) -> None:
        """Have a task land again, and so too all that landed after it."""
        while key in self.landed:
            self.task(self.landed.pop()).finished = False

    def _accept_revision(self, number: int) -> None:
        for index, revision in enumerate(self.revisions):
            if revision.revision == number:
                self.revisions[index] = revision.model_copy(update={"accepted": True})

    def _add_review(self, event: events.Reviewed) -> None:
        self.reviews.append(event)
        for claim in accepted_claims(event.remarks):
            if event.purpose == "doubt":
                self.rulings[claim.subject] = claim
                self.open_disputes.discard(claim.subject)
            elif event.purpose == "items" or claim.claim == "failed":
                self.item_rulings.setdefault(claim.subject, {})[event.tree] = claim
        if event.purpose == "doubt":
            self.ruled_findings += event.findings
        if any(finding.code == Code.FINAL_REVIEW_WORKAROUND for finding in event.findings):
            self._reopen_disputes()
        if event.purpose == "last_pass" and event.answered:
            # This review has raised again those that still apply.
            self.concerns = [
                each for each in self.concerns if each.by != "reviewer" or each.tree == event.tree
            ]

    def _reopen_disputes(self) -> None:
        """Forget the rulings that upheld nothing: those checks may pass only by a workaround."""
        self.ruled_findings = []
        for key, ruling in list(self.rulings.items()):
            if ruling.claim in ("stands", "unruled"):
                del self.rulings[key]

    def _block(self, finding: Finding) -> None:
        self.plan_epoch += 1
        if finding.code == Code.FINDING_DISPUTED:
            self.disputed_findings.append(finding)
        else:
            self.blocked[finding.check] = finding

    def _add_commit(self, task: TaskState, event: events.Attempted) -> None:
        self.last_attempt_commit = event.commit
        if event.joins > task.joins:
            task.joins = event.joins
            task.start = self.next_start
        if task.latest and (event.again or task.pending):  # As for a join: the same work, moved.
            self._keep_failed_rulings(task.latest.tree, event.tree)
        task.latest = event
        task.pending = event if event.finished else None

    def _keep_failed_rulings(self, old_tree: str, new_tree: str) -> None:
        """Fail the same `review` items on the new tree: it holds no new work of the generator's."""
        for by_tree in self.item_rulings.values():
            ruling = by_tree.get(old_tree)
            if ruling and ruling.claim == "failed":
                by_tree.setdefault(new_tree, ruling)

    def _add_verdict(self, task: TaskState, verdict: Verdict, *, complete: bool) -> None:
        if task.pending is None:
            return
        if task.pending.again:
            task.attempts.pop()
        task.attempts.append(Attempt(task.pending, verdict, self.plan_epoch, complete))
        task.pending = None

    def _end_task(self, task: TaskState, event: events.TaskEnded) -> None:
        self.task_endings.append(event)
        self.commits.append(event.commit)
        self.kept = task.best.verdict
        self.kept_tree = task.best.event.tree
        task.commit = event.commit
        if not task.best.verdict.needs_work and not self.is_outdated(task.best):
            task.finished = True
            self.landed.append(task.key)
