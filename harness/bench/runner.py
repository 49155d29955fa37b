"""All the trials of a benchmark: which are due, and the running of them."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from functools import cache
from importlib.metadata import version
from itertools import product
from pathlib import Path

from proofmill.harness.bench.lineup import flags_for
from proofmill.harness.bench.store import Manifest, ResultStore
from proofmill.harness.bench.trial import (
    PATCH,
    Trial,
    TrialId,
    Versions,
    digest,
    grading_version,
    task_version,
)
from proofmill.harness.bench.trial_job import Done, TrialJob, perform
from proofmill.harness.bench.variants import strategy_named
from proofmill.harness.bench.workers import TotalBudget, Workers, dispatch, portable
from proofmill.tasks.benchmark.answers import read_answers
from proofmill.tasks.benchmark.model import BenchTask, TreeEdit
from proofmill.tasks.errors import InputError
from proofmill.tasks.settings.model import Settings


def extended(old: Manifest | None, new: Manifest) -> Manifest:
    if old is None:
        return new
    entrants = {entrant.key: entrant for entrant in old.entrants}
    for entrant in new.entrants:
        if entrants.setdefault(entrant.key, entrant) != entrant:
            raise InputError(
                f"These results hold {entrant.agent} with another command, version or budget. To "
                "go on with that one, name no agent. To measure this one, name another --out."
            )
    terms = [entrant.common_terms for entrant in entrants.values() if not entrant.answers]
    if new.conditions != old.conditions or any(other != terms[0] for other in terms):
        raise InputError(
            "These results were made with other caps, roles or settings, which bench.json lists. "
            "Pass the same, or name another --out."
        )
    tasks = list(dict.fromkeys([*old.tasks, *new.tasks]))
    grown = {"entrants": list(entrants.values()), "repeats": max(old.repeats, new.repeats)}
    return old.model_copy(update=grown | {"tasks": tasks})


class BenchmarkRunner:
    def __init__(
        self, store: ResultStore, design: Manifest, tasks: Sequence[BenchTask], settings: Settings
    ) -> None:
        self._store, self._settings, self._repeats = store, settings, design.repeats
        self.tasks = {task.name: task for task in tasks}
        self.entrants = {entrant.key: entrant for entrant in design.entrants}
        self._answers = {
            key: _answers(Path(entrant.answers), entrant.version, tasks)
            for key, entrant in self.entrants.items()
            if entrant.answers
        }
        self._versions = cache(self._versions_of)
        self.slots = list(self._slots())
        self.trials = {slot: trial for slot in self.slots if (trial := store.trial(slot))}
        for trial in self.trials.values():
            if trial.has_answer and trial.versions.task != self._versions(trial.task)[0]:
                raise InputError(
                    f"The task {trial.task} has changed since its trials in {store.folder} were "
                    "run, in what the agent gets. Name another --out."
                )

    def _versions_of(self, name: str) -> tuple[str, str]:
        task = self.tasks[name]
        return "" if task.ungradable else task_version(task), grading_version(task)

    def _slots(self) -> Iterator[TrialId]:
        """In an order that keeps the entrants level, should the budget end early."""
        given = [len(edits) for answers in self._answers.values() for edits in answers.values()]
        for repeat in range(1, max([self._repeats, *given]) + 1):
            for task, key in product(self.tasks, self.entrants):
                if repeat <= self._repeats_of(task, key):
                    yield TrialId(task=task, entrant=key, repeat=repeat)

    def _repeats_of(self, task: str, key: str) -> int:
        if key in self._answers:  # A task with no answer counts as not resolved.
            return len(self._answers[key].get(task, ())) or 1
        # The conflict is in the task's own plan, which a planner's would replace.
        is_moot = (
            self.tasks[task].conflict_items and strategy_named(self.entrants[key].strategy).planned
        )
        return 0 if is_moot else self._repeats

    def has_answer(self, slot: TrialId) -> bool:
        return slot in self.trials and self.trials[slot].has_answer

    def due(self, *, regrade: bool) -> list[TrialId]:
        if regrade:
            return list(filter(self.has_answer, self.slots))
        return [slot for slot in self.slots if not self._is_settled(slot)]

    def _is_settled(self, slot: TrialId) -> bool:
        trial = self.trials.get(slot)
        return bool(
            trial and trial.grade and trial.versions.grading == self._versions(slot.task)[1]
        )

    @property
    def spent(self) -> float:
        wasted = self._store.design.wasted_usd if self._store.design else 0
        return wasted + sum(trial.usd for trial in self.trials.values())

    def run(
        self,
        due: Sequence[TrialId],
        workers: Workers,
        purse: TotalBudget,
        tell: Callable[[Trial], None],
    ) -> None:
        def submit(slot: TrialId) -> Future[Done]:
            return workers.submit(perform, self._job(slot, workers))

        purse.spent = self.spent
        for slot, done in dispatch(due, submit, workers.size, purse, self._cap):
            regraded, earlier = self.has_answer(slot), self.trials.get(slot)
            if isinstance(done, str):
                # A local worker's records are still there, and the sweep will count them.
                most = self._cap(slot)
                purse.spent += most * workers.share_disk
                lost = {"grade": None, "error": done, "lost_usd": most * (not workers.share_disk)}
                done = Done(self._begun(slot).model_copy(update=lost), b"")
            if not regraded:
                self._store.waste(earlier.usd if earlier else 0)
                purse.spent += done.trial.usd
            self._store.keep(done.trial, done.archive, regraded=regraded)
            self.trials[slot] = done.trial
            tell(done.trial)

    def _cap(self, slot: TrialId) -> float:
        return 0 if self.has_answer(slot) else self.entrants[slot.entrant].terms.get("max_usd", 0)

    def _begun(self, slot: TrialId) -> Trial:
        task, grading = self._versions(slot.task)
        if self.has_answer(slot):
            trial = self.trials[slot]
            versions = trial.versions.model_copy(update={"grading": grading})
            return trial.model_copy(update={"versions": versions})
        agent, ours = self.entrants[slot.entrant].version, version("proofmill")
        versions = Versions(task=task, grading=grading, agent=agent, proofmill=ours)
        earlier = self.trials.get(slot)
        return Trial(
            **dict(slot),
            versions=versions,
            restarts=earlier.restarts + bool(earlier.played) if earlier else 0,
            earlier_tampering=earlier.tampering if earlier else [],
        )

    def _job(self, slot: TrialId, workers: Workers) -> TrialJob:
        entrant = self.entrants[slot.entrant]
        given = self._answers.get(slot.entrant, {}).get(slot.task)
        answer = given[slot.repeat - 1] if given else TreeEdit()
        if self.has_answer(slot):
            answer = TreeEdit(patch=(self._store.folder / slot.folder / PATCH).read_bytes())
        task, flags = portable(self.tasks[slot.task], workers), flags_for(entrant, self._settings)
        scratch = self._store.scratch if workers.share_disk else None
        return TrialJob(task, entrant, self._begun(slot), flags, answer, scratch)


def _answers(path: Path, version: str, tasks: Sequence[BenchTask]) -> dict[str, list[TreeEdit]]:
    if not path.is_file() or digest(path.read_bytes()) != version:
        raise InputError(f"{path} is gone or has changed. Restore it, or name another --out.")
    return read_answers(path, tasks)
