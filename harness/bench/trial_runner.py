"""Plays one trial: real runs in the trial's own repository, and the patch that they hand in."""

import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from proofmill.harness.agents.cli_agent import BUILTIN
from proofmill.harness.bench.freezing import freeze
from proofmill.harness.bench.grading.tampering import signs_in
from proofmill.harness.bench.scripted import Scripted, Unaided
from proofmill.harness.bench.strategies import plan_for
from proofmill.harness.bench.trial import PATCH, TrialResult
from proofmill.harness.bench.trial_repo import TrialRepo, as_edit
from proofmill.harness.bench.variants import Strategy, Variant, strategy_named
from proofmill.harness.bench.watching import EventCollector
from proofmill.harness.config import DEFAULT_MINUTES, DEFAULT_USD, Layer, Options, SettingsLayers
from proofmill.harness.models.prices import has_price
from proofmill.harness.record.result import Result, Usage
from proofmill.harness.roles.generator_attempt import Generator
from proofmill.harness.run import runner
from proofmill.harness.run.autofix import AutofixGenerator
from proofmill.harness.run.spec import RunSpec
from proofmill.tasks.benchmark.model import BenchTask, CheckFunction
from proofmill.tasks.plan.io import load_plan
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.settings.model import AgentSettings
from proofmill.tasks.spec.model import Spec

# Cast in a scripted generator's place, so that no model is opened for that role. It never runs.
NOBODY = AgentSettings(command="false")


def request_for(task: BenchTask, start: TrialRepo, flags: Layer) -> Options:
    earlier = (dict(task.settings), None, None)
    return Options(start.repository.top, flags=flags, earlier=earlier, foreign=True)


def agent_of(entrant: Variant) -> str | AgentSettings:
    return NOBODY if entrant.is_scripted else entrant.program or BUILTIN


@dataclass(frozen=True)
class TrialRunner:
    task: BenchTask
    entrant: Variant
    flags: Layer
    start: TrialRepo
    script: Scripted | None
    proven: bool = True

    @property
    def strategy(self) -> Strategy:
        return strategy_named(self.entrant.strategy)

    def into(self, folder: Path) -> tuple[TrialResult, dict[str, str]]:
        """Leaves the records and the patch in `folder`. Also returns the model of each role."""
        if self.script and self._has_nothing_to_run():
            return self._hand_in_as_it_is(self.script, folder / PATCH), {}
        began, runs = time.monotonic(), list[EventCollector]()
        for _ in range(self.strategy.samples):
            runs.append(last := self._run(EventCollector(is_later=bool(runs))))
            if last.is_broken or last.result.outcome == "passed":
                break
        seconds = time.monotonic() - began
        ranked = sorted(runs, key=lambda run: (not run.is_broken, *_faults(run.result)))
        chosen, names = ranked[0], [f"run-{runs.index(run) + 1}" for run in ranked]
        edited = self._hand_in(chosen, folder / PATCH)
        for run, name in zip(ranked, names, strict=True):
            shutil.move(run.result.record or "", folder / name)
        signs = signs_in(event.verdict for run in runs for event in run.judged)
        signs += [f"{path} is locked by the plan, and was edited" for path in edited]
        played = TrialResult(
            outcome=chosen.result.outcome,
            stop=chosen.result.stop,
            iterations=sum(run.result.iterations for run in runs),
            seconds=round(seconds, 3),
            usage=_total([run.result.usage for run in runs]),
            metered=self.entrant.program is None and all(run.metered for run in runs),
            reviewed="reviewer" in chosen.roles,
            # A planner's items are not the task's, and may well deserve a dispute.
            disputed=[] if self.strategy.planned else list(dict.fromkeys(chosen.disputed)),
            tampering=list(dict.fromkeys(signs)),
            disqualified=bool(edited),
            runs=names,
            error=(chosen.result.error or "The run broke down.") if chosen.is_broken else None,
        )
        own = {"generator": model} if (model := self.entrant.program_model) else {}
        return played, own | {role: name for run in runs for role, name in run.models.items()}

    def _has_nothing_to_run(self) -> bool:
        """For an answer that is already written: no plan to hold it to, and no judge."""
        is_bare = self.task.plan is None and isinstance(self.task.grading, CheckFunction)
        return is_bare and not self.strategy.judged

    def _hand_in_as_it_is(self, script: Scripted, patch: Path) -> TrialResult:
        patch.write_bytes(self.start.patch_to(self.start.edited(as_edit(script.changes))))
        return TrialResult(
            outcome="unresolved",
            stop="done",
            iterations=1,
            seconds=0,
            usage=Usage(),
            metered=True,
        )

    def _run(self, watched: EventCollector) -> EventCollector:
        task, strategy = self.task, self.strategy
        source = Spec(task.title, task.spec) if strategy.planned else plan_for(task, strategy)
        order = RunSpec(
            source,
            agent_of(self.entrant),
            recast=self._recast,
            proven=self.proven or task.plan is None,
            judged=strategy.judged,
        )
        watched.result = runner.run(request_for(task, self.start, self._shares()), order, watched)
        if watched.result.stop == "interrupted":
            raise KeyboardInterrupt
        return watched

    def _recast(self, generator: Generator) -> Generator:
        if self.script:
            return self.script
        if not isinstance(self.task.grading, Plan):
            assert isinstance(generator, AutofixGenerator)
            freeze(generator.runtime, self.start.files(self.start.commit))
        return Unaided(generator) if self.strategy.at_once else generator

    def _shares(self) -> Layer:
        """One attempt at everything gets all that the loop's attempts could use together."""
        strategy, flags = self.strategy, dict(self.flags)
        if strategy.at_once:
            request = request_for(self.task, self.start, flags)
            caps = SettingsLayers.read(request, self.start.files(self.start.commit)).settings()
            attempts = caps.max_iterations * len(self.task.plan.tasks if self.task.plan else [1])
            has_cap = caps.max_usd or has_price(caps.roles.generator.model)
            usd = (caps.max_usd or DEFAULT_USD) / strategy.samples
            flags |= {
                "max_iterations": 1,
                "max_turns": max(2, caps.max_turns * attempts // strategy.samples),
                "max_usd": usd if has_cap and self.entrant.program is None else caps.max_usd,
                "max_minutes": (caps.max_minutes or DEFAULT_MINUTES) / strategy.samples,
            }
        return flags

    def _hand_in(self, run: EventCollector, patch: Path) -> list[str]:
        """The patch leaves out the plan's own files. Returns those of them that were edited."""
        start, commit = self.start, run.result.commit
        if commit is None or run.plan_file is None:
            patch.write_bytes(b"")
            return []
        plan = load_plan(Path(run.result.record or "", run.plan_file))
        before, after = start.files(start.commit), start.files(commit)
        restored = as_edit({path: before.get(path) for path in plan.files})
        patch.write_bytes(start.patch_to(start.edited(restored, of=commit)))
        if self.strategy.judged:
            found = [f for f in run.result.findings if "is locked by the plan" in f.message]
            return [finding.file or "" for finding in found]
        locked = after.overlay(plan.files)
        return [path for path in plan.files if after.text(path) != locked.text(path)]


def _faults(result: Result) -> tuple[bool, bool, bool, int]:
    return result.outcome != "passed", result.commit is None, result.needs_work, result.failing


def _total(parts: list[Usage]) -> Usage:
    sums = {
        name: sum(known)
        for name in Usage.model_fields
        if (known := [value for part in parts if (value := getattr(part, name)) is not None])
    }
    return Usage(**sums)
