"""The resources that a command opens before it evaluates code, and closes whatever happens."""

import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version

from proofmill.evaluators.check_context import ArtifactSink, ItemReview
from proofmill.evaluators.evaluate import evaluate
from proofmill.evaluators.inputs import EvaluationInput, Policy
from proofmill.evaluators.plan_validation import PlanTrial, validate_plan_on_base
from proofmill.evaluators.runtime import EvaluationRuntime, open_runtime
from proofmill.evaluators.verdict import ResultOnBase, Verdict
from proofmill.harness.record.budget import Budget, open_budget
from proofmill.harness.record.events import Emit, Started, TriedOnBase
from proofmill.harness.record.result import PlanRevision
from proofmill.harness.record.state_from_events import RunState
from proofmill.harness.record.store import RunRecord, new_record
from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.exec.protocol import Backend
from proofmill.sandbox.git.read_repository import Repository
from proofmill.tasks.plan.model import Item, Plan
from proofmill.tasks.settings.model import Settings

logger = logging.getLogger(__name__)

# The fields of a plan that the outcome of every item can depend on.
_SHARED_BY_ITEMS = {"app", "settings", "files", "hidden_files"}


@dataclass(frozen=True)
class RunContext:
    """What every part of a running command works with."""

    repository: Repository
    base: str | None
    """The commit that changes are compared with. None in a repository without commits."""
    backend: Backend
    record: RunRecord
    budget: Budget
    runtime: EvaluationRuntime
    """It has the settings that the command started with. For others, use `with_settings`."""
    runtime_on: Callable[[Backend], EvaluationRuntime]
    """Opens another such runtime, on that back end."""

    @property
    def state(self) -> RunState:
        """The state of the run so far."""
        return self.record.state

    @property
    def plan(self) -> Plan | None:
        """The latest locked revision of the plan."""
        return self.record.state.plan

    def evaluate(
        self,
        inputs: EvaluationInput,
        policy: Policy,
        artifacts: ArtifactSink,
        review: ItemReview | None = None,
    ) -> Verdict:
        """Evaluate a change in this command's sandboxes."""
        return evaluate(self.runtime, inputs, policy, artifacts, review)

    def side_artifacts(self, purpose: str) -> ArtifactSink:
        """Return a new folder for an evaluation that is not the verdict on an attempt."""
        return self.record.side_artifacts(purpose)

    def lock_plan(
        self, plan: Plan, *, approved: bool = True, revision: PlanRevision | None = None
    ) -> None:
        """Store a plan, and make it the one that the work is evaluated by."""
        self.record.lock_plan(plan, approved=approved, revision=revision)

    def validate_plan(
        self,
        plan: Plan,
        settings: Settings,
        known_valid: Plan | None = None,
        built: Collection[str] = (),
    ) -> PlanTrial:
        """Run the plan's items on the base, and record how each fares.

        Items that are unchanged from the plan `known_valid` are not run again. The tasks in
        `built`, like those that an amending run keeps, may have only guards.
        """
        self.record.say("Trying the plan's items on the base.")
        valid_items = _reusable_items(plan, known_valid)

        def is_known(item: Item) -> bool:
            return _with_flows(plan, item) in valid_items

        runtime = self.runtime.with_settings(settings)
        artifacts = self.side_artifacts("trial")
        built = {*built, *self.state.built_tasks}
        trial = validate_plan_on_base(
            runtime, self.repository, self.base, plan, artifacts, is_known, built
        )
        if trial.results:
            self.record.emit(TriedOnBase(results=trial.accounts()))
        return trial

    def results_on_base(self, plan: Plan) -> list[ResultOnBase]:
        """Return how each of the plan's items fared when it was last run on the base."""
        recorded = self.state.on_base
        keys = [item.key for item in plan.items if not item.review]
        return [recorded[key] for key in keys if key in recorded]

    def restore_results_on_base(self, plan: Plan, results: list[ResultOnBase]) -> None:
        """Record the plan's results again, if those of a refused version have replaced them."""
        if self.results_on_base(plan) != results:
            self.record.emit(TriedOnBase(results=results))


def _reusable_items(plan: Plan, known_valid: Plan | None) -> set[str]:
    """Return the JSON of the valid plan's items, if they would behave the same in `plan`."""
    if known_valid is None:
        return set()
    shared = plan.model_dump(include=_SHARED_BY_ITEMS)
    if shared != known_valid.model_dump(include=_SHARED_BY_ITEMS):
        return set()
    return {_with_flows(known_valid, item) for item in known_valid.items}


def _with_flows(plan: Plan, item: Item) -> str:
    """Return the JSON of an item and of the flows that it is given."""
    parts = [item, *plan.steps(item)]
    return "\n".join(part.model_dump_json(exclude_unset=True) for part in parts)


@contextmanager
def start_command(
    command: str,
    title: str,
    repository: Repository,
    base: str | None,
    settings: Settings,
    listener: Emit,
) -> Iterator[RunContext]:
    """Create a new record, and open a context on it."""
    with (
        new_record(repository.common_dir, title, listener) as record,
        open_context(command, record, repository, base, settings) as context,
    ):
        yield context


@contextmanager
def open_context(
    command: str,
    record: RunRecord,
    repository: Repository,
    base: str | None,
    settings: Settings,
    *,
    replayed: bool = False,
    pin_environment: bool = False,
    partial_environment: bool = False,
    amends: str | None = None,
) -> Iterator[RunContext]:
    """Open the sandbox back end and the budget, and record that the command has started.

    With `pin_environment`, every sandbox gets the base's dependencies, whatever a change declares.
    """
    with closing(open_backend(settings.sandbox, record.announce)) as backend:
        logger.info("Starting `%s` on the base %s, under %s", command, base, backend.name)
        record.emit(
            Started(
                run=record.name,
                command=command,
                proofmill=version("proofmill"),
                base=base,
                sandbox=backend.name,
                replayed=replayed,
                amends=amends,
                resumed=record.state.started is not None,
                jobs=settings.jobs if command == "run" else 1,
            )
        )
        if settings.sandbox is None and backend.name != "docker":
            record.say(f"No Docker engine is within reach, so {backend.name} is the sandbox.")

        def runtime_on(backend: Backend) -> EvaluationRuntime:
            pinned_to = None
            if pin_environment:
                pinned_to = repository.tree(base)
            runtime = open_runtime(
                backend,
                settings,
                repository.tagged_version(base),
                record.say,
                pinned_to=pinned_to,
                is_partial=partial_environment,
            )
            runtime.set_base(repository.tree(base), repository.commit_date(base))
            return runtime

        with closing(runtime_on(backend)) as runtime, open_budget(record, settings) as budget:
            yield RunContext(repository, base, backend, record, budget, runtime, runtime_on)


@contextmanager
def with_own_sandboxes(context: RunContext) -> Iterator[RunContext]:
    """Yield the context with a back end and a runtime of its own, for work on another thread."""
    with (
        closing(open_backend(context.backend.name, context.record.say)) as backend,
        closing(context.runtime_on(backend)) as runtime,
    ):
        own = replace(runtime, trusts_app=context.runtime.trusts_app)
        yield replace(context, backend=backend, runtime=own)
