"""Works out which trials of a benchmark are pending, runs them on workers and stores them."""

import logging
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from concurrent.futures import Future
from functools import cache
from importlib.metadata import version
from itertools import filterfalse
from pathlib import Path

from proofmill.harness.bench.jobs import TrialJob, TrialOutput
from proofmill.harness.bench.predict_trial import run_prediction_job
from proofmill.harness.bench.results_folder import Manifest, ResultStore
from proofmill.harness.bench.run_and_grade_trial import run_trial_job
from proofmill.harness.bench.strategies import parse_strategy
from proofmill.harness.bench.trial_record import (
    PATCH_FILE,
    Trial,
    TrialId,
    TrialVersions,
    grading_version,
    short_hash,
    task_version,
)
from proofmill.harness.bench.variants import display_names, variant_flags
from proofmill.harness.bench.workers import (
    TotalBudget,
    WorkerLost,
    Workers,
    dispatch,
    portable_task,
)
from proofmill.tasks.benchmark.imported_answers import read_answers, stored_content
from proofmill.tasks.benchmark.model import BenchTask, TreeEdit
from proofmill.tasks.errors import InputError
from proofmill.tasks.settings.model import Settings

logger = logging.getLogger(__name__)

AnswersByTask = dict[str, list[TreeEdit]]


class BenchmarkRunner:
    """All the trials that a manifest calls for, whether stored or pending."""

    def __init__(
        self,
        store: ResultStore,
        manifest: Manifest,
        tasks: Sequence[BenchTask],
        settings: Settings,
        *,
        predictions_only: bool = False,
    ) -> None:
        self.predictions_only = predictions_only
        self._store = store
        self._settings = settings
        self._repeats = manifest.repeats
        self._tasks = {task.name: task for task in tasks}
        self._variants = {variant.key: variant for variant in manifest.variants}
        self.names = display_names(manifest.variants)
        # Hashing a task reads all its files, so it is done once, and only when needed.
        self._task_version = cache(self._hash_task)
        self._grading_version = cache(self._hash_grading)

        self._answers: dict[str, AnswersByTask] = {}
        for variant in manifest.variants:
            if variant.answers:
                path = Path(variant.answers)
                self._answers[variant.key] = _load_answers(path, variant.version, tasks)

        self.trial_ids = list(self._all_trial_ids())
        self._trials = self._load_trials()

    def _hash_task(self, name: str) -> str:
        task = self._tasks[name]
        if not task.has_start:
            return ""
        return task_version(task)

    def _hash_grading(self, name: str) -> str:
        return grading_version(self._tasks[name])

    def _all_trial_ids(self) -> Iterator[TrialId]:
        """Yield the ids in an order that keeps the variants level if the budget ends early."""
        most_repeats = self._repeats
        for answers in self._answers.values():
            for edits in answers.values():
                most_repeats = max(most_repeats, len(edits))
        for repeat in range(1, most_repeats + 1):
            for task in self._tasks:
                for key in self._variants:
                    if repeat <= self._repeats_of(task, key):
                        yield TrialId(task=task, variant=key, repeat=repeat)

    def _repeats_of(self, task: str, key: str) -> int:
        if key in self._answers:
            # A task without an answer still gets a trial, which is not resolved.
            return max(1, len(self._answers[key].get(task, [])))
        strategy = parse_strategy(self._variants[key].strategy)
        if strategy.planned and self._tasks[task].conflict_items:
            return 0  # The conflict is in the task's own plan, which the planner's would replace.
        return self._repeats

    def _load_trials(self) -> dict[TrialId, Trial]:
        """Load the stored trials, and reject any whose task has changed since."""
        trials = {}
        for trial_id in self.trial_ids:
            trial = self._store.load_trial(trial_id)
            if trial is None:
                continue
            # An ungradable task may have no clone to compare with, and its answers stay ungraded.
            task = self._tasks[trial.task]
            is_used = task.has_start and (self.predictions_only or not task.ungradable)
            if (
                is_used
                and trial.has_answer
                and trial.versions.task != self._task_version(task.name)
            ):
                raise InputError(
                    f"The task {trial.task} has changed since its trials in {self._store.folder} "
                    "were run: its files, spec, plan or settings differ. Name another --out."
                )
            trials[trial_id] = trial
        return trials

    def stored_trials(self) -> list[Trial]:
        """Return the trials as they are reported. Grades that are not wanted stay on disk."""
        trials = [self._trials[trial_id] for trial_id in self.trial_ids if trial_id in self._trials]
        if self.predictions_only:
            return [_without_grade(trial) for trial in trials]
        return trials

    def has_answer(self, trial_id: TrialId) -> bool:
        """Return True if the trial is stored with an answer, so that it needs no agent."""
        return trial_id in self._trials and self._trials[trial_id].has_answer

    def answered(self) -> list[TrialId]:
        """Return the trials that can be graded again."""
        answered = filter(self.has_answer, self.trial_ids)
        return [trial_id for trial_id in answered if self._tasks[trial_id.task].has_start]

    def unfinished(self) -> list[TrialId]:
        """Return the trials that still lack a current grade or, if none is wanted, an answer."""
        if self.predictions_only:
            return [trial_id for trial_id in self.trial_ids if not self.has_answer(trial_id)]
        return [trial_id for trial_id in self.trial_ids if not self._is_graded(trial_id)]

    def resumable(self) -> list[TrialId]:
        """Return the unfinished trials, less those that no other try would get graded here."""
        if self.predictions_only:
            return self.unfinished()
        ungradable = {trial_id for trial_id, trial in self._trials.items() if trial.ungradable}
        return [trial_id for trial_id in self.unfinished() if trial_id not in ungradable]

    def _is_graded(self, trial_id: TrialId) -> bool:
        trial = self._trials.get(trial_id)
        if trial is None or trial.grade is None:
            return False
        return trial.versions.grading == self._grading_version(trial_id.task)

    def run(
        self,
        trial_ids: Sequence[TrialId],
        workers: Workers,
        budget: TotalBudget,
        on_trial: Callable[[Trial], None],
    ) -> None:
        """Run or regrade the trials while the budget lasts, and store each one as it ends."""

        def submit(trial_id: TrialId) -> Future[TrialOutput]:
            logger.debug("Starting %s", trial_id.folder)
            work = run_prediction_job if self.predictions_only else run_trial_job
            return workers.submit(work, self._job_for(trial_id, workers))

        ready_tasks: set[str] = set()
        in_order: Iterable[TrialId] = trial_ids
        # A total may end the benchmark early, and the variants must then be level.
        if workers.size > 1 and not (budget.usd or budget.minutes):
            in_order = spread_over_tasks(trial_ids, ready_tasks)

        budget.spent_usd = self._spent_usd()
        for trial_id, output in dispatch(in_order, submit, workers.size, budget, self._max_usd):
            ready_tasks.add(trial_id.task)
            if isinstance(output, WorkerLost):
                output = self._lost_output(trial_id, output, workers, budget)
            regraded = self.has_answer(trial_id)
            if not regraded:
                if trial_id in self._trials:
                    self._store.add_wasted_usd(self._trials[trial_id].usd)
                budget.spent_usd += output.trial.usd
            self._store.save_trial(output.trial, output.archive, regraded=regraded)
            self._trials[trial_id] = output.trial
            on_trial(output.trial)

    def _spent_usd(self) -> float:
        spent = sum(trial.usd for trial in self._trials.values())
        if self._store.manifest:
            spent += self._store.manifest.wasted_usd
        return spent

    def _max_usd(self, trial_id: TrialId) -> float:
        """Return the most that the trial can spend. Grading costs nothing."""
        if self.has_answer(trial_id):
            return 0
        max_usd: float = self._variants[trial_id.variant].settings.get("max_usd", 0)
        return max_usd

    def _lost_output(
        self, trial_id: TrialId, lost: WorkerLost, workers: Workers, budget: TotalBudget
    ) -> TrialOutput:
        """Record a lost worker's trial as an error, and assume that it spent its whole cap."""
        lost_usd = self._max_usd(trial_id)
        if workers.share_disk:
            # Its records are still on disk, and the store counts the real cost from them.
            budget.spent_usd += lost_usd
            lost_usd = 0
        changes = {"grade": None, "error": lost.message, "lost_usd": lost_usd}
        return TrialOutput(self._initial_trial(trial_id).model_copy(update=changes), b"")

    def _initial_trial(self, trial_id: TrialId) -> Trial:
        """Return the record that a job starts from: the stored one to regrade, or a new one."""
        grading = self._grading_version(trial_id.task)
        stored = self._trials.get(trial_id)
        if stored and stored.has_answer:
            versions = stored.versions.model_copy(update={"grading": grading})
            return stored.model_copy(update={"versions": versions})

        restarts = 0
        tampering = []
        if stored:
            restarts = stored.restarts
            tampering = stored.tampering
            if stored.result:
                restarts += 1
        return Trial(
            task=trial_id.task,
            variant=trial_id.variant,
            repeat=trial_id.repeat,
            versions=TrialVersions(
                task=self._task_version(trial_id.task),
                grading=grading,
                agent=self._variants[trial_id.variant].version,
                proofmill=version("proofmill"),
            ),
            restarts=restarts,
            earlier_tampering=tampering,
        )

    def _job_for(self, trial_id: TrialId, workers: Workers) -> TrialJob:
        variant = self._variants[trial_id.variant]
        task = self._tasks[trial_id.task]
        return TrialJob(
            task=portable_task(task, workers, is_graded=not self.predictions_only),
            variant=variant,
            trial=self._initial_trial(trial_id),
            flags=variant_flags(variant, self._settings),
            answer=self._known_answer(trial_id),
            scratch=self._store.scratch if workers.share_disk else None,
        )

    def _known_answer(self, trial_id: TrialId) -> TreeEdit:
        """Return the trial's stored patch, its row in a file of answers, or else an empty edit."""
        if self.has_answer(trial_id):
            patch = self._store.folder / trial_id.folder / PATCH_FILE
            return TreeEdit(patch=patch.read_bytes())
        edits = self._answers.get(trial_id.variant, {}).get(trial_id.task)
        if edits:
            return edits[trial_id.repeat - 1]
        return TreeEdit()


def spread_over_tasks(
    trial_ids: Sequence[TrialId], ready_tasks: Container[str]
) -> Iterator[TrialId]:
    """Yield the trials in order, but put off those that would wait for their task's first.

    The first builds the task's environment and verifies its tests. The caller adds a task to
    `ready_tasks` once one of its trials has ended.
    """
    pending = list(trial_ids)
    begun: set[str] = set()

    def would_wait(trial_id: TrialId) -> bool:
        return trial_id.task in begun and trial_id.task not in ready_tasks

    while pending:
        chosen = next(filterfalse(would_wait, pending), pending[0])
        pending.remove(chosen)
        begun.add(chosen.task)
        yield chosen


def _without_grade(trial: Trial) -> Trial:
    if not trial.has_answer:
        return trial
    return trial.model_copy(update={"grade": None, "error": None})


def _load_answers(path: Path, expected_hash: str, tasks: Sequence[BenchTask]) -> AnswersByTask:
    if not path.exists() or short_hash(stored_content(path)) != expected_hash:
        raise InputError(f"{path} is gone or has changed. Restore it, or name another --out.")
    return read_answers(path, tasks)
