"""A run's work in git: a commit for every attempt, and a branch with one commit for each task."""

import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from proofmill.evaluators.check_context import ArtifactSink
from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import clip, join_truncated
from proofmill.evaluators.verdict import Check, Finding, Verdict
from proofmill.harness.errors import EvaluationError
from proofmill.harness.record.events import Attempted, ChecksKept, Evaluated, TaskEnded
from proofmill.harness.record.result import JOIN_CHECK
from proofmill.harness.record.run_context import RunContext
from proofmill.harness.record.state_from_events import RunState, TaskStart, TaskState
from proofmill.harness.record.store import ATTEMPT_REFS, BRANCH_FOLDER, ArtifactDir, branch_name
from proofmill.harness.roles.generator_attempt import AttemptContext
from proofmill.harness.run.commit_message import attempt_message, task_message
from proofmill.harness.run.long_plans import deferred_items
from proofmill.harness.run.task_order import is_next_to_land, tasks_to_build
from proofmill.sandbox.exec.collect_changes import CollectedChanges
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.command import GitError
from proofmill.sandbox.git.merge_trees import merge_trees
from proofmill.sandbox.git.read_repository import Repository
from proofmill.sandbox.git.tree import Tree
from proofmill.sandbox.git.worktree import Worktree
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.model import Plan

logger = logging.getLogger(__name__)

_MAX_IGNORED_RECORDED = 1000
_CONFLICT_DIFF_LIMIT = 30_000


@dataclass(frozen=True)
class Candidate:
    """A tree that the generator made, ready to be evaluated."""

    context: RunContext
    """It has the sandboxes to use."""
    attempt: AttemptContext
    tree: str
    ignored: Sequence[str]
    """Files that the generator made and git ignores."""
    artifacts: ArtifactSink
    with_hidden: bool = True
    """False when the generator asks for the visible checks while it works."""


class RunBranch:
    """Commits attempts, has them evaluated, and moves the run's branch. It records each step."""

    def __init__(
        self,
        context: RunContext,
        plan: Plan,
        evaluate: Callable[[Candidate], Verdict],
        start: str | None,
    ) -> None:
        """The work builds on the commit `start`. A plan that is locked supersedes `plan`."""
        self._context = context
        self._repository = context.repository
        self._record = context.record
        self._state = context.state
        self._first_plan = plan
        self._evaluate = evaluate
        self._start = start
        self._tree_ids: dict[tuple[str | None, str], str] = {}
        self._lock = threading.RLock()  # For the worktree, and the order of the attempts.
        self._worktree = Worktree(self._repository, self._record.folder / "worktree", start)

    def close(self) -> None:
        """Remove the worktree."""
        self._worktree.close()

    @property
    def plan(self) -> Plan:
        """The latest revision of the plan."""
        return self._context.plan or self._first_plan

    # Attempts

    def prepare_attempt(self, task: TaskState, critique: str | None = None) -> AttemptContext:
        """Return the input for the task's next attempt, or for the one that awaits its verdict."""
        return self._attempt(task, self._state.start_of(task.key), task.iteration, critique)

    def with_checks_in(self, context: RunContext, attempt: AttemptContext) -> AttemptContext:
        """Return the attempt, with the generator's own checks run in this context's sandboxes."""
        return replace(attempt, run_visible_checks=partial(self._run_visible_checks, context))

    def commit(
        self, attempt: AttemptContext, changes: CollectedChanges, *, finished: bool = True
    ) -> None:
        """Commit the generator's work on top of the earlier attempts. Any thread may call this."""
        self._commit(attempt, changes, "" if finished else "cut off", finished=finished)

    def commit_again(self, task: TaskState) -> None:
        """Commit the last attempt for a new verdict, with the plan's files as they are now."""
        last = task.attempts[-1].event
        attempt = self._attempt(task, task.start, len(task.attempts))
        changes = CollectedChanges(attempt.progress.tree, last.left_out, last.ignored)
        unsettled = last.model_dump(include={"conflicts", "conflict_diff"})
        self._commit(attempt, changes, "evaluated again", again=True, **unsettled)

    def is_behind(self, task: TaskState) -> bool:
        """Return whether the task's last attempt was made on another commit than the next is."""
        if task.latest is None or not task.latest.finished:
            return False
        return task.start != self._state.next_start

    def join(self, task: TaskState) -> None:
        """Move the task's last attempt onto the tasks that have landed, for a new verdict."""
        start = self._state.next_start
        joined = [key for key in start.tasks if key not in task.start.tasks]
        # After a regression the tasks can be the same, and only their commits new.
        joined = joined or list(start.tasks)
        self._move(task, start, "joined", joins=task.joins + 1, joined=joined)

    def evaluate(self, task: TaskState) -> None:
        """Record the verdict on the pending attempt. Raise EvaluationError if it has an error."""
        attempt = self.prepare_attempt(task)
        if task.pending and task.pending.start not in (None, attempt.progress.base_id):
            # Another task's dispute has revised the plan's files while this one was at work.
            self._move(task, task.start, "with the revised plan")
        committed = task.pending
        assert committed is not None
        if committed.conflicts:
            verdict = _conflict_verdict(committed.conflicts)
            attempt.artifacts.checked(verdict.checks[0])
        else:
            candidate = Candidate(
                self._context, attempt, committed.tree, committed.ignored, attempt.artifacts
            )
            verdict = self._evaluate(candidate)
        revision = self._state.locked.revision if self._state.locked else 1
        complete = all(check.code != Code.REVIEW_BUDGET_SPENT for check in verdict.checks)
        self._record.emit(
            Evaluated(tree=committed.tree, plan_revision=revision, verdict=verdict, whole=complete)
        )
        if verdict.error:
            raise EvaluationError(verdict.error)

    # The branch

    def can_keep(self, task: TaskState) -> bool:
        """Return whether the task's best attempt was evaluated on top of all that have landed."""
        if not task.attempts or task.start != self._state.next_start:
            return False
        return task.best.event.joins == task.joins and not task.best.event.conflicts

    def keep_best_attempt(self, task: TaskState) -> None:
        """Make the task's best attempt its one commit on the branch."""
        assert self.can_keep(task)
        best = task.best
        result = self._state.task_result(task.key)
        verdict = best.verdict.model_copy(update={"outcome": result.status})
        message = task_message(self.plan, self.plan.task(task.key), verdict, self._record.name)
        commit = self._worktree.commit(best.event.tree, task.start.commit or self._start, message)
        # Recorded first, so that the branch never holds a commit which `resume` takes for a user's.
        self._record.emit(TaskEnded(task=result, commit=commit))
        self.publish()

    def keep_unfinished_task(self) -> None:
        """End the branch with the first task that has had its turn and can follow the others."""
        for planned in tasks_to_build(self._state, self.plan):
            task = self._state.task(planned.key)
            has_had_turn = task.set_aside or is_next_to_land(self._state, self.plan, task)
            if has_had_turn and self.can_keep(task):
                self.keep_best_attempt(task)
                return

    def add_standing_checks(self, tree: Tree, name: str | None) -> None:
        """Make the last task's commit again, with this tree, which adds the standing checks."""
        key = self._state.task_endings[-1].task.key
        verdict = self._state.task(key).best.verdict
        message = task_message(self.plan, self.plan.task(key), verdict, self._record.name)
        parent = self._repository.commit(f"{self._state.tip}^")
        commit = self._worktree.commit(self._write_tree(self._state.tip, tree), parent, message)
        self._record.emit(ChecksKept(name=name, commit=commit))
        self.publish()

    def publish(self) -> None:
        """Point the run's branch at the commit that was kept last, if there is one."""
        if self._state.tip is None:
            return
        obstacle = branch_obstacle(self._repository, self._record.name, self._state)
        if obstacle:
            raise GitError(f"The run cannot move its branch. {obstacle}")
        self._worktree.update_ref(f"refs/heads/{branch_name(self._record.name)}", self._state.tip)

    def _attempt(
        self, task: TaskState, start: TaskStart, iteration: int, critique: str | None = None
    ) -> AttemptContext:
        due = self._state.due_tasks(self.plan, task.key, start)
        locked_files = self.plan.files_for(due)
        parent = start.commit or self._start
        task_start = self._write_tree(parent, self._repository.tree(parent).overlay(locked_files))
        attempt_start = task_start
        if task.latest:
            work_so_far = self._repository.tree(task.latest.tree)
            attempt_start = self._write_tree(task_start, work_so_far.overlay(locked_files))
        return AttemptContext(
            plan=self.plan,
            due=due,
            iteration=iteration,
            progress=Change(self._repository, task_start, attempt_start),
            critique=critique,
            artifacts=ArtifactDir(self._record, f"evidence/{task.key}/{iteration}", task.key),
            run_visible_checks=partial(self._run_visible_checks, self._context),
            save_unfinished=partial(self.commit, finished=False),
            emit=self._record.emit,
            state=self._state,
            deferred_items=deferred_items(self._state, self.plan, task),
        )

    def _move(self, task: TaskState, start: TaskStart, label: str, **fields: Any) -> None:
        """Commit the task's last change on another start, less the edits that conflict with it."""
        last = task.latest
        assert last is not None
        again = task.pending is None or last.again
        attempt = self._attempt(task, start, len(task.attempts) if again else task.iteration)
        new_start = attempt.progress.base_id
        old_start = last.start or self._attempt(task, task.start, 0).progress.base_id
        merged = merge_trees(*map(self._repository.tree, (old_start, new_start, last.tree)))

        diffs = [last.conflict_diff]
        if merged.conflicts:
            sides = (self._write_tree(new_start, tree) for tree in (merged.ours, merged.theirs))
            diffs.append(Change(self._repository, *sides).patch())
        self._commit(
            replace(attempt, progress=Change(self._repository, new_start, new_start)),
            CollectedChanges(merged.ours, last.left_out, last.ignored),
            label,
            again=again,
            conflicts=sorted({*last.conflicts, *merged.conflicts}),
            conflict_diff=clip("\n".join(filter(None, diffs)), _CONFLICT_DIFF_LIMIT),
            **fields,
        )

    def _commit(
        self, attempt: AttemptContext, changes: CollectedChanges, label: str, **fields: Any
    ) -> None:
        """Commit the changes, and record an `Attempted` event that has these further fields."""
        label = ", ".join(filter(None, [f"attempt {attempt.iteration}", label]))
        task = self._state.task(attempt.task.key)
        previous = None
        if task.attempts:
            previous = task.attempts[-1].verdict
        message = attempt_message(attempt.plan, attempt.task, label, previous)
        with self._lock:
            tree = self._write_tree(attempt.progress.base_id, changes.tree)
            parent = self._state.last_attempt_commit or self._start
            commit = self._worktree.commit(tree, parent, message)
            logger.debug("Committed %s of %s as %s", label, task.key, commit)
            self._worktree.update_ref(f"{ATTEMPT_REFS}/{self._record.name}", commit)
            self._worktree.check_out(commit)

            step = Change(self._repository, attempt.progress.target_id, tree)
            event = Attempted(
                task=task.key,
                commit=commit,
                tree=tree,
                diff=attempt.artifacts.keep("attempt.diff", step.patch()),
                files=len(step.paths),
                left_out=changes.left_out,
                ignored=changes.ignored[:_MAX_IGNORED_RECORDED],
                start=attempt.progress.base_id,
                **{"joins": task.joins, **fields},
            )
            self._record.emit(event)

    def _write_tree(self, parent: str | None, tree: Tree) -> str:
        """Store the parent's tree with the project's files replaced by these. Return its id."""
        key = (parent, tree.digest())
        with self._lock:
            if key not in self._tree_ids:
                self._tree_ids[key] = self._worktree.write_tree(parent, tree)
            return self._tree_ids[key]

    def _run_visible_checks(
        self, context: RunContext, attempt: AttemptContext, changes: CollectedChanges
    ) -> Verdict:
        tree = self._write_tree(attempt.progress.base_id, changes.tree)
        artifacts = context.side_artifacts("self-check")
        return self._evaluate(
            Candidate(context, attempt, tree, changes.ignored, artifacts, with_hidden=False)
        )


def _conflict_verdict(paths: list[str]) -> Verdict:
    """Return the verdict on work that lacks some of its edits. Running it would show nothing."""
    summary = f"edits to {join_truncated(paths)} conflict with tasks that have landed"
    check = Check(key=JOIN_CHECK, code=Code.JOIN_CONFLICT, status="failed", summary=summary)
    finding = Finding(
        check=JOIN_CHECK, code=Code.JOIN_CONFLICT, message=f"The task's {summary}", file=paths[0]
    )
    return Verdict(outcome="failed", checks=[check], findings=[finding])


def check_branch_folder(repository: Repository) -> None:
    """Raise InputError if an existing branch would keep git from creating a run's branch."""
    if repository.commit(f"refs/heads/{BRANCH_FOLDER}"):
        raise InputError(
            f"Git cannot make {branch_name('RUN')} while a branch is named {BRANCH_FOLDER}. "
            f"Rename it: git branch -m {BRANCH_FOLDER} NAME"
        )


def branch_obstacle(repository: Repository, run: str, state: RunState) -> str | None:
    """Return why moving the run's branch would lose a user's commit or alter their files."""
    branch = branch_name(run)
    tip = repository.commit(f"refs/heads/{branch}")
    if tip and tip not in state.commits:
        return (
            f"{branch} has commits that the run did not make. "
            f"Keep them under another name first: git branch -m {branch} NAME"
        )
    checkout = repository.checkout_of(branch)
    if checkout:
        return f"{branch} is checked out in {checkout}. Switch to another branch first."
    return None
