"""A run's work in git: every attempt as a commit, and one clean commit for each task."""

import textwrap
from collections.abc import Sequence
from functools import partial

from proofmill.evaluators.verdict import Verdict
from proofmill.harness.judge import Judge
from proofmill.harness.record.context import RunContext
from proofmill.harness.record.events import Attempted, Evaluated, TaskEnded
from proofmill.harness.record.state import Attempt, RunState
from proofmill.harness.record.store import ArtifactDir, branch_name
from proofmill.harness.review.item_review import UNPAID
from proofmill.harness.roles.generator_attempt import AttemptContext
from proofmill.sandbox.exec.collect_changes import CollectedChanges
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.command import GitError
from proofmill.sandbox.git.repository import Repository
from proofmill.sandbox.git.tree import Tree
from proofmill.sandbox.git.worktree import Worktree
from proofmill.tasks.plan.model import Plan, Task

_SUBJECT_WIDTH = 72
_IGNORED_RECORDED = 1000


def branch_obstacle(repository: Repository, run: str, history: RunState) -> str | None:
    """Why the branch cannot move without costing the user a commit or altering their files."""
    branch = branch_name(run)
    tip = repository.commit(f"refs/heads/{branch}")
    if tip and tip not in [ending.commit for ending in history.endings]:
        return (
            f"{branch} has commits that the run did not make. "
            f"Keep them under another name first: git branch -m {branch} NAME"
        )
    if folder := repository.checkout_of(branch):
        return f"{branch} is checked out in {folder}. Switch to another branch first."
    return None


class RunBranch:
    def __init__(self, session: RunContext, plan: Plan, judge: Judge) -> None:
        self._session = session
        self._repository = session.repository
        self._record = session.record
        self._history = session.record.history
        self._first_plan = plan
        self._judge = judge
        self._written: dict[tuple[str | None, str], str] = {}
        self._worktree = Worktree(self._repository, self._record.folder / "worktree", session.base)

    def close(self) -> None:
        self._worktree.close()

    @property
    def _plan(self) -> Plan:
        return self._session.plan or self._first_plan

    def _revised(self, task: Task) -> Task:
        return next(now for now in self._plan.tasks if now.key == task.key)

    @property
    def _task_parent(self) -> str | None:
        return next(reversed(self._history.finished.values()), self._session.base)

    def brief(self, due: Sequence[Task], iteration: int, critique: str | None) -> AttemptContext:
        due = [self._revised(task) for task in due]
        locked, in_hand = self._plan.files_for(due), self._history.in_hand
        started = so_far = self._write(self._repository.tree(self._task_parent).overlay(locked))
        if in_hand:
            so_far = self._write(self._repository.tree(in_hand.tree).overlay(locked))
        progress = Change(self._repository, started, so_far)
        stage = ArtifactDir(self._record, f"evidence/{due[-1].key}/{iteration}")
        save_unfinished = partial(self.commit, finished=False)
        means = (self._try_out, save_unfinished, self._record.emit)
        return AttemptContext(
            self._plan, due, iteration, progress, critique, stage, *means, self._history
        )

    def _write(self, tree: Tree) -> str:
        key = (self._task_parent, tree.digest())
        if key not in self._written:
            self._written[key] = self._worktree.write_tree(self._task_parent, tree)
        return self._written[key]

    def commit(
        self,
        brief: AttemptContext,
        harvest: CollectedChanges,
        *,
        finished: bool = True,
        again: bool = False,
    ) -> Attempted:
        tree = self._write(harvest.tree)
        remark = ", judged again" if again else "" if finished else ", cut off"
        message = f"{brief.task.key}: attempt {brief.iteration}{remark}"
        commit = self._worktree.commit(
            tree, self._history.last_commit or self._session.base, message
        )
        self._worktree.point(f"refs/proofmill/attempts/{self._record.name}", commit)
        self._worktree.check_out(commit)
        step = Change(self._repository, brief.progress.target_id, tree)
        made = Attempted(
            commit=commit,
            tree=tree,
            diff=brief.stage.keep("attempt.diff", step.patch()),
            files=len(step.paths),
            left_out=harvest.left_out,
            ignored=harvest.ignored[:_IGNORED_RECORDED],
            finished=finished,
            again=again,
        )
        self._record.emit(made)
        return made

    def judge(self, brief: AttemptContext, made: Attempted) -> Verdict:
        verdict = self._judge(brief, made.tree, made.ignored, brief.stage, with_hidden=True)
        whole = all(check.summary != UNPAID for check in verdict.checks)
        self._record.emit(
            Evaluated(tree=made.tree, plan_revision=self._revision, verdict=verdict, whole=whole)
        )
        return verdict

    def judge_again(self, due: Sequence[Task]) -> Verdict:
        """The brief starts from the last attempt, with the locked files as they now are."""
        attempts = self._history.attempts[due[-1].key]
        brief, last = self.brief(due, len(attempts), None), attempts[-1].made
        harvest = CollectedChanges(brief.progress.tree, last.left_out, last.ignored)
        return self.judge(brief, self.commit(brief, harvest, again=True))

    @property
    def _revision(self) -> int:
        return self._history.locked.revision if self._history.locked else 1

    def _try_out(self, brief: AttemptContext, harvest: CollectedChanges) -> Verdict:
        tree, aside = self._write(harvest.tree), self._session.aside("self-check")
        return self._judge(brief, tree, harvest.ignored, aside, with_hidden=False)

    def keep(self, task: Task, attempt: Attempt) -> None:
        message = _message(self._revised(task), attempt.verdict, self._record.name)
        commit = self._worktree.commit(attempt.made.tree, self._task_parent, message)
        # Recorded first, so that the branch never holds a commit which `resume` takes for a user's.
        self._record.emit(TaskEnded(task=self._history.task_result(task.key), commit=commit))
        self.publish()

    def publish(self) -> None:
        if tip := self._history.tip:
            if obstacle := branch_obstacle(self._repository, self._record.name, self._history):
                raise GitError(f"The run cannot move its branch. {obstacle}")
            self._worktree.point(f"refs/heads/{branch_name(self._record.name)}", tip)


def _message(task: Task, verdict: Verdict, run: str) -> str:
    goal = " ".join(task.goal.split())
    subject = goal.partition(". ")[0].removesuffix(".")
    if verdict.outcome == "failed":
        subject = f"Unfinished: {subject}"
    subject = textwrap.shorten(subject, _SUBJECT_WIDTH, placeholder="...")
    statuses = {check.key: check.status for check in verdict.checks}
    checklist = [
        f"- {statuses[item.key]}: {' '.join(item.text.split())}" for item in task.checklist
    ]
    body = "" if goal.removesuffix(".") == subject else task.goal.strip()
    trailers = (
        f"Proofmill-Run: {run}\nProofmill-Task: {task.key}\nProofmill-Outcome: {verdict.outcome}"
    )
    return "\n\n".join(filter(None, [subject, body, "\n".join(checklist), trailers])) + "\n"
