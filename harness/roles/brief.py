"""What a generator is given for one attempt, and what it is told of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from proofmill.evaluators.ledger import ArtifactSink
from proofmill.evaluators.text import clip
from proofmill.evaluators.verdict import Verdict
from proofmill.harness.record.events import Disputed, Emit
from proofmill.harness.record.history import History
from proofmill.harness.roles.prompt_templates import project_instructions, render
from proofmill.sandbox.exec.collect_changes import CollectedChanges
from proofmill.sandbox.git.change import Change
from proofmill.tasks.plan.model import Item, Plan, Task
from proofmill.tasks.settings.model import Settings

_DIFF_LIMIT = 30_000
_UPHELD = ("stands", "unruled")
_REASON_LIMIT = 2000


@dataclass(frozen=True)
class Brief:
    plan: Plan
    due: Sequence[Task]
    iteration: int
    progress: Change
    """From the tree that the task began with, to the one that this attempt begins with."""
    critique: str | None
    stage: ArtifactSink
    try_out: Callable[["Brief", CollectedChanges], Verdict]
    """Runs the visible checks."""
    set_aside: Callable[["Brief", CollectedChanges], object]
    """Commits work that a breakdown cut off, so that it is not lost."""
    emit: Emit
    history: History

    @property
    def task(self) -> Task:
        return self.due[-1]

    def dispute(self, item: str, reason: str) -> bool:
        """Declare an item wrong or impossible. False if no such item is due."""
        if is_due := any(item == due.key for task in self.due for due in task.checklist):
            self.emit(Disputed(item=item, reason=clip(reason.strip(), _REASON_LIMIT)))
        return is_due

    def prompt(self, settings: Settings, *, program: bool = False) -> str:
        plan = self.plan
        items = [item for task in self.due for item in task.checklist]
        covered = {key for item in self.task.checklist for key in item.covers}
        return render(
            "task",
            plan=plan,
            task=self.task,
            earlier=self.due[:-1],
            requirements={key: text for key, text in plan.requirements.items() if key in covered},
            how=self._how_it_is_checked,
            locked=list(plan.files_for(list(self.due))),
            app=settings.app if any(item.http or item.browser for item in items) else None,
            instructions=project_instructions(self.progress.base),
            diff=clip(self.progress.patch(), _DIFF_LIMIT),
            critique=self.critique,
            program=program,
            settings=settings,
            hints=self.history.hints,
            upheld=[key for key, said in self.history.rulings.items() if said.claim in _UPHELD],
            blocked=list(self.history.blocked),
        )

    def _how_it_is_checked(self, item: Item) -> list[str]:
        if self.plan.is_hidden(item):
            return ["Checked with cases that you are not shown."]
        if item.http or item.browser:
            return [step.model_dump_json(exclude_unset=True) for step in self.plan.steps(item)]
        if item.examples:
            cases = [case.model_dump_json(exclude_unset=True) for case in item.examples.cases]
            return [f"Call {item.examples.call} with each of:", *cases]
        if item.command:
            return [item.command.model_dump_json(exclude_unset=True)]
        return [f"pytest {test}" for test in item.pytest or ()] or [f"By review: {item.review}"]


class Generator(Protocol):
    def attempt(self, brief: Brief) -> CollectedChanges: ...
