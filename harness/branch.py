"""A run's work in git: every attempt as a commit, and one clean commit for each task."""

import textwrap
from collections.abc import Sequence

from proofmill.evaluators.evaluator import evaluate
from proofmill.evaluators.lab import Lab
from proofmill.evaluators.ledger import Ledger, Witness
from proofmill.evaluators.subject import Subject
from proofmill.evaluators.verdict import Verdict
from proofmill.harness.loop import Attempt
from proofmill.harness.record.events import Attempted, Judged
from proofmill.harness.record.store import Stage
from proofmill.harness.roles.brief import Brief
from proofmill.harness.session import Session
from proofmill.sandbox.change import Change
from proofmill.sandbox.harvest import Harvest
from proofmill.sandbox.tree import Tree
from proofmill.sandbox.worktree import Worktree
from proofmill.tasks.plan import Plan, Task

_SUBJECT_WIDTH = 72


class Branch:
    def __init__(self, session: Session, lab: Lab, plan: Plan, accept_test_changes: bool) -> None:
        self.name = f"proofmill/{session.record.name}"
        self.tip: str | None = None
        self._session = session
        self._repository = session.repository
        self._lab = lab
        self._plan = plan
        self._accept_test_changes = accept_test_changes
        self._last_attempt = session.base
        self._worktree = Worktree(
            self._repository, session.record.folder / "worktree", session.base
        )

    def close(self) -> None:
        self._worktree.close()

    @property
    def _task_parent(self) -> str | None:
        return self.tip or self._session.base

    def brief(self, due: Sequence[Task], iteration: int, critique: str | None) -> Brief:
        locked = self._plan.files_for(list(due))
        start = self._repository.tree(self._task_parent)
        current = start if iteration == 1 else self._repository.tree(self._last_attempt)
        started, so_far = (self._write(tree.overlay(locked)) for tree in (start, current))
        progress = Change(self._repository, started, so_far)
        stage = Stage(self._session.record, f"evidence/{due[-1].key}/{iteration}")
        return Brief(
            self._plan, due, iteration, progress, critique, stage, self._try_out, self.commit
        )

    def _write(self, tree: Tree) -> str:
        return self._worktree.write_tree(self._task_parent, tree)

    def commit(self, brief: Brief, harvest: Harvest) -> str:
        tree = self._write(harvest.tree)
        message = f"{brief.task.key}: attempt {brief.iteration}"
        commit = self._last_attempt = self._worktree.commit(tree, self._last_attempt, message)
        self._worktree.point(f"refs/proofmill/attempts/{self._session.record.name}", commit)
        self._worktree.check_out(commit)
        step = Change(self._repository, brief.progress.target_id, tree)
        diff = brief.stage.keep("attempt.diff", step.patch())
        self._session.record.emit(
            Attempted(commit=commit, diff=diff, files=len(step.paths), left_out=harvest.left_out)
        )
        return tree

    def judge(self, brief: Brief, tree: str, harvest: Harvest) -> Verdict:
        verdict = self._evaluate(brief, tree, harvest, brief.stage, with_hidden=True)
        self._session.record.emit(Judged(tree=tree, plan_revision=1, verdict=verdict))
        return verdict

    def _try_out(self, brief: Brief, harvest: Harvest) -> Verdict:
        aside = self._session.aside("self-check")
        return self._evaluate(brief, self._write(harvest.tree), harvest, aside, with_hidden=False)

    def _evaluate(
        self, brief: Brief, tree: str, harvest: Harvest, witness: Witness, with_hidden: bool
    ) -> Verdict:
        subject = Subject(
            Change(self._repository, self._session.base, tree),
            self._lab.settings,
            self._plan,
            brief.due,
            self._accept_test_changes,
            with_hidden,
            task_start=brief.progress.base,
            ignored_files=harvest.ignored,
        )
        return evaluate(self._lab, subject, Ledger(witness))

    def keep(self, task: Task, attempt: Attempt) -> str:
        message = _message(task, attempt.verdict, self._session.record.name)
        self.tip = self._worktree.commit(attempt.tree, self._task_parent, message)
        self._worktree.point(f"refs/heads/{self.name}", self.tip)
        return self.tip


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
