"""What a generator is given for one attempt, and what it is told of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from proofmill.evaluators.checks.environment import require_environment
from proofmill.evaluators.context import ArtifactSink
from proofmill.evaluators.evaluate import sandboxes_for
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.text import clip
from proofmill.evaluators.verdict import Verdict
from proofmill.harness.record.events import Disputed, Emit
from proofmill.harness.record.state import RunState
from proofmill.harness.roles.prompt_templates import project_instructions, render
from proofmill.sandbox.env.environments import Environment
from proofmill.sandbox.env.python.install_plan import InstallPlanError
from proofmill.sandbox.env.python.installer import InstallError
from proofmill.sandbox.env.workspace import make_git_folder
from proofmill.sandbox.exec.collect_changes import CollectedChanges, harvest, list_files
from proofmill.sandbox.exec.protocol import CommandResult, SandboxOptions
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.plan.model import Item, Plan, Task
from proofmill.tasks.settings.model import Settings

_DIFF_LIMIT = 30_000
_UPHELD = ("stands", "unruled")
_REASON_LIMIT = 2000


@dataclass(frozen=True)
class AttemptContext:
    plan: Plan
    due: Sequence[Task]
    iteration: int
    progress: Change
    """From the tree that the task began with, to the one that this attempt begins with."""
    critique: str | None
    stage: ArtifactSink
    run_visible_checks: Callable[["AttemptContext", CollectedChanges], Verdict]
    """Runs the visible checks."""
    save_unfinished: Callable[["AttemptContext", CollectedChanges], object]
    """Commits work that a breakdown cut off, so that it is not lost."""
    emit: Emit
    history: RunState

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
    def attempt(self, brief: AttemptContext) -> CollectedChanges: ...


# The generator's own sandbox: a copy of the work, with no history, no plan and no record.

_UNTRACKED = b"__pycache__/\n*.egg-info/\n.*_cache/\n"


class GeneratorSandbox:
    def __init__(
        self,
        runtime: EvaluationRuntime,
        brief: AttemptContext,
        options: SandboxOptions,
        equip: Callable[[str], str | None] = lambda key: key,
    ) -> None:
        """`equip` gives the key of an environment that also holds the generator's own program."""
        self._runtime = runtime
        self._brief = brief
        self._equip = equip
        self._start = brief.progress.base
        self._off_limits = brief.progress.repository.off_limits
        self._options = options
        self._open(brief.progress.tree, self._usable_environment(brief.progress.tree))

    def _usable_environment(self, tree: Tree) -> Environment:
        """An attempt that broke the dependencies is mended in the environment from before."""
        try:
            return self._runtime.environments.provide(tree)
        except (InstallError, InstallPlanError):
            return require_environment(self._runtime, self._start)

    def _open(self, tree: Tree, environment: Environment) -> CommandResult | None:
        self.environment = environment
        options = replace(self._options, environment=self._equip(environment.key))
        self._opened_with = options
        self.sandbox = self._runtime.spares.open(options, self._start)
        make_git_folder(self.sandbox, environment.version)
        self.sandbox.write(".git/info/exclude", _UNTRACKED)
        self.sandbox.load(tree)
        if any(path not in self._start for path in self._start.differences(tree)):
            self.sandbox.run(["git", "add", "--intent-to-add", "--all"], timeout=300)
        failure = self._runtime.provision(self.sandbox, environment, tree, self._options)
        # Listed after the build, so that what the build wrote is not taken for an edit.
        self._tree, self._listing = tree, list_files(self.sandbox)
        self.get_ready()
        return failure

    def get_ready(self) -> None:
        """Start the sandboxes for the verdict and the next attempt, while the generator works."""
        runtime, brief = self._runtime, self._brief
        judging = sandboxes_for(runtime, self.environment, brief.plan, brief.due)
        next_attempt = (self._opened_with, self._start)
        runtime.spares.stock([*((options, self._tree) for options in judging), next_attempt])

    def harvest(self) -> CollectedChanges:
        found = harvest(self.sandbox, self._tree, self._listing, self._off_limits)
        return self._runtime.with_updated_locks(self._start, found)

    def reinstall(self) -> CommandResult | None:
        """Move the work to a sandbox with the dependencies that it now declares."""
        tree = self.harvest().tree
        environment = self._runtime.environments.provide(tree)
        self.close()
        return self._open(tree, environment)

    def close(self) -> None:
        # It may hold a key, or ports of this machine: only then is the wait worth it.
        if self._options.network:
            self.sandbox.close()
        else:
            self._runtime.backend.discard(self.sandbox)
