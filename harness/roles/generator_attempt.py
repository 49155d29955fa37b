"""One attempt at a task: what the generator is given, and what it may ask of the harness."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from proofmill.evaluators.check_context import ArtifactSink
from proofmill.evaluators.checks.standing.versions import check_key
from proofmill.evaluators.formatting import clip
from proofmill.evaluators.runners.results import file_of
from proofmill.evaluators.verdict import COVERAGE, ENVIRONMENT, INTEGRITY, TEST_STRENGTH, Verdict
from proofmill.harness.record.events import ConcernRaised, Disputed, Emit
from proofmill.harness.record.state_from_events import RunState
from proofmill.harness.roles.prompt_templates import find_project_instructions, render
from proofmill.harness.roles.repository_map import repository_map
from proofmill.sandbox.exec.collect_changes import CollectedChanges
from proofmill.sandbox.git.change import Change
from proofmill.tasks.plan.model import Item, Plan, Task
from proofmill.tasks.plan.standing import is_standing_file, is_standing_id
from proofmill.tasks.settings.model import Settings

_DIFF_LIMIT = 30_000
_REASON_LIMIT = 2000
_MAX_CONCERNS = 5
_FAILED_DISPUTES = ("stands", "unruled")


@dataclass(frozen=True)
class AttemptContext:
    """The input of one attempt, and the few things that a generator may ask of the harness."""

    plan: Plan
    due: Sequence[Task]
    """The tasks whose items must hold: those already built, and then the current one."""
    iteration: int
    progress: Change
    """The change from the start of the task to the start of this attempt."""
    critique: str | None
    artifacts: ArtifactSink
    """Where the attempt's logs and evidence are saved."""
    run_visible_checks: Callable[["AttemptContext", CollectedChanges], Verdict]
    """Evaluates the work so far, without hidden items and without the reviewer."""
    save_unfinished: Callable[["AttemptContext", CollectedChanges], object]
    """Commits work that an error cut off, so that it is not lost."""
    emit: Emit
    state: RunState
    deferred_items: frozenset[str] = frozenset()
    """The keys of the earlier tasks' items that are left to a later task's verdict."""
    only_check: str | None = None
    """If set, `run_visible_checks` runs just what the check with this key needs."""

    @property
    def task(self) -> Task:
        """The task to build."""
        return self.due[-1]

    @property
    def items(self) -> list[Item]:
        """The items that must hold after this attempt."""
        return [item for task in self.due for item in task.checklist]

    def check_keys(self, settings: Settings) -> list[str]:
        """Return the keys of the items that are due, and of the project-wide checks."""
        project_wide = [*settings.checks.names, TEST_STRENGTH, COVERAGE, ENVIRONMENT, INTEGRITY]
        standing = [check_key(path) for path in self._standing_files]
        return [*(item.key for item in self.items), *project_wide, *standing]

    @property
    def _standing_files(self) -> list[str]:
        return sorted(filter(is_standing_file, self.progress.base))

    def dispute(self, key: str, reason: str) -> None:
        """Declare an item, or the findings of a project-wide check, wrong or impossible."""
        self.emit(Disputed(item=key, reason=clip(reason.strip(), _REASON_LIMIT)))

    def raise_concern(self, text: str) -> bool:
        """Record a remark for a person, once. Return False if it is blank, or one too many."""
        text = clip(text.strip(), _REASON_LIMIT)
        raised = [
            concern.text
            for concern in self.state.concerns
            if concern.by == "generator" and concern.task == self.task.key
        ]
        if text in raised:
            return True
        if not text or len(raised) >= _MAX_CONCERNS:
            return False
        self.emit(ConcernRaised(by="generator", text=text))
        return True

    def prompt(self, settings: Settings, *, for_cli_agent: bool = False) -> str:
        """Return the task as the generator reads it. It holds nothing of a hidden check."""
        plan = self.plan
        covered = {key for item in self.task.checklist for key in item.covers}
        requirements = {key: text for key, text in plan.requirements.items() if key in covered}
        rulings = dict(self.state.rulings)  # Another thread may add one meanwhile.
        app = None
        if any(item.http or item.browser for item in self.items):
            app = settings.app
        return render(
            "generator_input",
            plan=plan,
            task=self.task,
            earlier=self.due[:-1],
            requirements=requirements,
            repository_map=self._map(requirements.values()),
            retires=self._retires(),
            has_standing_checks=bool(self._standing_files),
            retired_checks=self._retired_checks(),
            describe_check=self._describe_check,
            locked=list(plan.files_for(list(self.due))),
            app=app,
            instructions=find_project_instructions(self.progress.base),
            diff=clip(self.progress.patch(), _DIFF_LIMIT),
            critique=self.critique,
            for_cli_agent=for_cli_agent,
            settings=settings,
            hints=self.state.hints,
            binding=[key for key, ruling in rulings.items() if ruling.claim in _FAILED_DISPUTES],
            blocked=list(self.state.blocked),
        )

    def _retires(self) -> list[str]:
        """Return the tests that this task is known to retire.

        The plan's own `retires` names no task. With several, the critique tells the one that
        breaks the test.
        """
        retired = self.task.retires
        if len(self.plan.tasks) == 1:
            retired = self.plan.all_retired
        # An amended plan brings the new version of its own files.
        retired = [test for test in retired if file_of(test) not in self.plan.files]
        return [test for test in retired if not is_standing_id(test)]

    def _retired_checks(self) -> list[str]:
        """Return the ids of the standing checks that no longer judge the work."""
        retired = filter(is_standing_id, self.plan.retired_by(self.due))
        # An amended plan's items take the place of their standing checks, and still count.
        keys = {item.key for item in self.plan.items}
        replaced = self.state.replaced_checks
        return [*retired, *(each for each in replaced if each.rpartition("::")[2] not in keys)]

    def _map(self, requirements: Iterable[str]) -> str:
        """Return the map of the work so far. Only what the generator is shown may order it."""
        texts = [self.task.goal, *requirements, *self.task.scope]
        texts += [item.text for item in self.task.checklist]
        in_hand = {*self.progress.paths, *map(file_of, self._retires())}
        return repository_map(self.progress.tree, "\n".join(texts), in_hand)

    def _describe_check(self, item: Item) -> list[str]:
        """Return the lines that tell the generator how an item is checked."""
        if self.plan.is_hidden(item):
            return ["Checked with cases that you are not shown."]
        if item.http or item.browser:
            return [step.model_dump_json(exclude_unset=True) for step in self.plan.steps(item)]
        if item.examples:
            cases = [case.model_dump_json(exclude_unset=True) for case in item.examples.cases]
            return [f"Call {item.examples.call} with each of:", *cases]
        if item.command:
            return [item.command.model_dump_json(exclude_unset=True)]
        if item.pytest:
            return [f"pytest {test}" for test in item.pytest]
        return [f"By review: {item.review}"]


class Generator(Protocol):
    """Whatever writes the code: the built-in generator, a command-line agent or a script."""

    def attempt(self, attempt: AttemptContext, /) -> CollectedChanges:
        """Work on the task, and return the resulting files."""
