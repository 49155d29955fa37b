"""Runs the agent of one trial, and writes the patch that it submits for grading.

Each attempt at the task is an ordinary `proofmill run` in the trial's own repository.
"""

import logging
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from proofmill.evaluators.verdict import Verdict
from proofmill.harness.agents.agent_command import BUILTIN
from proofmill.harness.bench.grading.tampering import edited_locked_files, tampering_signs
from proofmill.harness.bench.strategies import (
    Strategy,
    parse_strategy,
    run_source,
    single_attempt_limits,
)
from proofmill.harness.bench.trial_record import PATCH_FILE, TrialResult
from proofmill.harness.bench.trial_repo import (
    FileChanges,
    TrialRepo,
    edit_from_changes,
    task_settings,
)
from proofmill.harness.bench.variants import Variant, variant_flags
from proofmill.harness.config import Layer, Options
from proofmill.harness.models.prices import has_price
from proofmill.harness.models.providers import has_key
from proofmill.harness.record import events
from proofmill.harness.record.result import Result, Usage
from proofmill.harness.roles.generator_attempt import AttemptContext
from proofmill.harness.run import runner
from proofmill.harness.run.assign_roles import assign_roles
from proofmill.harness.run.request_and_manifest import RunPolicy, RunSpec
from proofmill.sandbox.exec.collect_changes import CollectedChanges
from proofmill.tasks.benchmark.model import BenchTask
from proofmill.tasks.globs import compile_globs
from proofmill.tasks.plan.io import load_plan
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.settings import layers
from proofmill.tasks.settings.model import Settings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ScriptedGenerator:
    """A generator that applies a known answer: for `oracle`, `nop` and files of answers."""

    changes: FileChanges
    disputes: Sequence[str] = ()
    """The keys of the checklist items to dispute."""

    def attempt(self, context: AttemptContext) -> CollectedChanges:
        """Apply those of the changes that the current task's scope allows."""
        for item in context.task.checklist:
            if item.key in self.disputes:
                context.dispute(item.key, "It contradicts the spec.")
        scope = compile_globs(context.task.scope or ["*"])
        allowed = {
            path: entry
            for path, entry in self.changes.items()
            if scope.match_file(path) and path not in context.plan.files
        }
        return CollectedChanges(context.progress.tree.overlay(allowed))


def oracle_generator(task: BenchTask, repo: TrialRepo) -> ScriptedGenerator:
    """Return a generator that applies the reference solution and disputes the conflicting items."""
    return ScriptedGenerator(repo.changes_by(task.solution), task.conflict_items)


@dataclass
class EventCollector:
    """Listens to one run, and keeps what the trial needs from its events."""

    verdicts: list[Verdict] = field(default_factory=list)
    disputed: list[str] = field(default_factory=list)
    models: dict[str, str] = field(default_factory=dict)
    prompted_roles: set[str] = field(default_factory=set)
    plan_file: str | None = None
    ran_cli_agent: bool = False
    is_metered: bool = True

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.Evaluated():
                self.verdicts.append(event.verdict)
            case events.Disputed(by="generator"):
                self.disputed.append(event.item)
            case events.Prompted():
                self.prompted_roles.add(event.role)
                self.is_metered = self.is_metered and event.metered
            case events.AgentEnded():
                self.ran_cli_agent = True
            case events.Replied():
                self.models[event.role] = event.model
            case events.PlanLocked():
                self.plan_file = event.file


@dataclass(frozen=True)
class Sample:
    """One finished run of a trial. Only `best-of-N` has more than one."""

    number: int
    result: Result
    events: EventCollector

    @property
    def folder_name(self) -> str:
        return f"run-{self.number}"

    @property
    def is_infrastructure_error(self) -> bool:
        """True if the run ended in an error that does not count against the agent.

        A CLI agent that fails at once is probably not set up. One that fails after it has been
        seen to work has given up, which is an ordinary failure.
        """
        if self.result.stop != "error":
            return False
        agent_failed = self.events.ran_cli_agent and self.result.error_kind == "agent"
        worked_before = bool(self.events.verdicts) or self.number > 1
        return not (agent_failed and worked_before)

    def sort_key(self) -> tuple[bool, bool, bool, bool, int]:
        """Order the samples so that the first is the one to submit. An error voids the trial."""
        result = self.result
        return (
            not self.is_infrastructure_error,
            result.outcome != "passed",
            result.commit is None,
            result.needs_work,
            result.failing,
        )


@dataclass(frozen=True)
class TrialRunner:
    """Runs one variant on one task."""

    task: BenchTask
    variant: Variant
    flags: Layer
    repo: TrialRepo
    script: ScriptedGenerator | None
    """Replaces the generator, for a scripted variant."""
    validate_plan: bool = False
    """Check that the task's own plan fails on the base. Only `--validate` needs to."""
    partial_environment: bool = False
    """Work with what can be installed. Only `--predictions-only` may."""

    @property
    def strategy(self) -> Strategy:
        return parse_strategy(self.variant.strategy)

    def run(self, output: Path) -> tuple[TrialResult, dict[str, str]]:
        """Write the run records and the patch to `output`. Return the result and models by role."""
        if self.script and self._needs_no_run():
            return self.submit_without_run(self.script, output), {}

        started = time.monotonic()
        samples = self._run_samples()
        seconds = time.monotonic() - started

        ranked = sorted(samples, key=Sample.sort_key)
        locked_edits = self._submit(ranked[0], output / PATCH_FILE)
        for sample in ranked:
            shutil.move(_record_folder(sample), output / sample.folder_name)

        models = {}
        for sample in samples:
            models.update(sample.events.models)
        if self.variant.program_model:  # Its last request may have gone to a smaller model.
            models["generator"] = self.variant.program_model
        return self._summarize(samples, ranked, locked_edits, seconds), models

    def _needs_no_run(self) -> bool:
        """Return True if a run would neither check a known answer nor hold it to a plan."""
        has_no_plans = self.task.plan is None and not isinstance(self.task.grading, Plan)
        return has_no_plans and not self.strategy.evaluated

    def submit_without_run(self, script: ScriptedGenerator, output: Path) -> TrialResult:
        """Write a known answer's patch, without the plan's locked files."""
        locked = self.task.plan.files if self.task.plan else {}
        changes = {path: entry for path, entry in script.changes.items() if path not in locked}
        tree_id = self.repo.apply(edit_from_changes(changes))
        (output / PATCH_FILE).write_bytes(self.repo.patch_to(tree_id))
        return TrialResult(
            outcome="unresolved",
            stop="done",
            iterations=1,
            seconds=0,
            usage=Usage(),
            metered=True,
            disputed=list(script.disputes),
        )

    def _run_samples(self) -> list[Sample]:
        """Make the strategy's runs, and stop early at a pass or an infrastructure error."""
        options = Options(self.repo.repository.top, flags=self._run_flags())
        spec = self._run_spec()
        samples = []
        for number in range(1, self.strategy.samples + 1):
            logger.debug("Run %d of %s on %s", number, self.variant.key, self.task.name)
            collector = EventCollector()
            result = runner.run(options, spec, collector)
            if result.stop == "interrupted":
                raise KeyboardInterrupt
            sample = Sample(number, result, collector)
            samples.append(sample)
            if sample.is_infrastructure_error or result.outcome == "passed":
                break
        return samples

    def _run_flags(self) -> Layer:
        if not self.strategy.single_attempt:
            return self.flags
        settings = task_settings(self.task, self.repo, self.flags)
        program = self.variant.configure_program()
        is_metered = program is None
        if program and program.is_metered:
            # A share of the default cap counts as a cap that was set, which needs a price.
            is_metered = bool(settings.max_usd) or has_price(program.priced_as or "")
        limits = single_attempt_limits(self.task, self.strategy, settings, is_metered=is_metered)
        return self.flags | limits

    def _run_spec(self) -> RunSpec:
        # A public task's solution is one `pip install` away, so its dependencies may not change.
        # That holds for the evaluator too, as a test could print a package into the critique.
        is_public_task = not isinstance(self.task.grading, Plan)
        policy = RunPolicy(
            validate_plan=self.validate_plan and self.task.plan is not None,
            evaluate=self.strategy.evaluated,
            self_check=not self.strategy.single_attempt,
            pin_environment=is_public_task and self.script is None,
            partial_environment=self.partial_environment,
            try_mutants=False,  # A stricter checklist would not change the answer.
            benchmark_settings=dict(self.task.settings),
        )
        return RunSpec(
            run_source(self.task, self.strategy),
            agent=self.variant.program or BUILTIN,
            generator=self.script,
            policy=policy,
        )

    def _submit(self, sample: Sample, patch_file: Path) -> list[str]:
        """Write the sample's patch, without the plan's locked files. Return those it edited."""
        commit = sample.result.commit
        if commit is None or sample.events.plan_file is None:
            patch_file.write_bytes(b"")
            return []
        plan = load_plan(_record_folder(sample) / sample.events.plan_file)
        restore = edit_from_changes({path: self.repo.base.get(path) for path in plan.files})
        patch_file.write_bytes(self.repo.patch_to(self.repo.apply(restore, onto=commit)))

        if self.strategy.evaluated:
            return edited_locked_files(sample.result)
        submitted = self.repo.files(commit)
        as_locked = submitted.overlay(plan.files)
        return [path for path in plan.files if submitted.text(path) != as_locked.text(path)]

    def _summarize(
        self, samples: list[Sample], ranked: list[Sample], locked_edits: list[str], seconds: float
    ) -> TrialResult:
        submitted = ranked[0]
        tampering = []
        for sample in samples:
            for verdict in sample.events.verdicts:
                tampering += tampering_signs(verdict)
        tampering += [f"{path} is locked by the plan, and was edited" for path in locked_edits]

        # A planner's items are not the task's, and may well deserve a dispute.
        disputed = []
        if not self.strategy.planned:
            disputed = list(dict.fromkeys(submitted.events.disputed))

        error = None
        if submitted.is_infrastructure_error:
            error = submitted.result.error or "The run ended in an error."

        program = self.variant.configure_program()
        is_metered = program is None or program.is_metered
        return TrialResult(
            outcome=submitted.result.outcome,
            stop=submitted.result.stop,
            iterations=sum(sample.result.iterations for sample in samples),
            seconds=round(seconds, 3),
            usage=_total_usage([sample.result.usage for sample in samples]),
            metered=is_metered and all(sample.events.is_metered for sample in samples),
            reviewed="reviewer" in submitted.events.prompted_roles,
            disputed=disputed,
            tampering=list(dict.fromkeys(tampering)),
            disqualified=bool(locked_edits),
            runs=[sample.folder_name for sample in ranked],
            error=error,
        )


def check_roles(variant: Variant, settings: Settings, task: BenchTask) -> None:
    """Raise if a model or agent that the variant needs is not available. This costs nothing."""
    variant_settings = layers.merge(variant_flags(variant, settings))
    strategy = parse_strategy(variant.strategy)
    if variant.is_scripted and not has_key(variant_settings.roles.planner.model):
        # Its planned trials will end in an error. That must not stop the other variants, which
        # may need no key: a CLI agent plans for itself.
        strategy = replace(strategy, planned=False)
    spec = RunSpec(
        run_source(task, strategy),
        agent=variant.program or BUILTIN,
        generator=ScriptedGenerator({}) if variant.is_scripted else None,
    )
    assign_roles("run", spec, variant_settings)


def _record_folder(sample: Sample) -> Path:
    assert sample.result.record is not None, "every run that returns has a record"
    return Path(sample.result.record)


def _total_usage(usages: Sequence[Usage]) -> Usage:
    """Add up tokens and the known costs. The cost is None only if none is known."""
    costs = [usage.usd for usage in usages if usage.usd is not None]
    return Usage(
        input_tokens=sum(usage.input_tokens for usage in usages),
        output_tokens=sum(usage.output_tokens for usage in usages),
        cache_read_tokens=sum(usage.cache_read_tokens for usage in usages),
        cache_write_tokens=sum(usage.cache_write_tokens for usage in usages),
        usd=sum(costs) if costs else None,
    )
