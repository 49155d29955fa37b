"""A worker's job for one trial: run the agent if need be, and then grade its answer."""

from dataclasses import replace
from pathlib import Path

from proofmill.harness.bench.grading.context import Ungradable
from proofmill.harness.bench.grading.grader import Grader, open_grader, require_gradable
from proofmill.harness.bench.jobs import (
    TrialJob,
    TrialOutput,
    check_worker_version,
    job_error_message,
    open_job_folders,
    scripted_generator,
)
from proofmill.harness.bench.results_folder import usd_spent_in, zip_folder
from proofmill.harness.bench.trial_record import GRADING_FOLDER, PATCH_FILE, Trial
from proofmill.harness.bench.trial_repo import open_trial_repo
from proofmill.harness.bench.trial_runner import ScriptedGenerator, TrialRunner


def run_trial_job(job: TrialJob) -> TrialOutput:
    """Run and grade one trial. An error goes into the trial's record, and is not raised."""
    trial = job.trial.model_copy(update={"grade": None, "error": None, "ungradable": False})
    with open_job_folders(job.scratch) as folders:
        try:
            check_worker_version(trial)
            require_gradable(job.task)
            keep_cache = job.scratch is not None
            with (
                open_trial_repo(job.task, folders.scratch) as repo,
                open_grader(
                    job.task, repo, job.flags, keep_cache=keep_cache, reuses_runs=True
                ) as grader,
            ):
                patch = job.answer.patch
                patch_error = None
                if not trial.has_answer:
                    job = replace(job, task=grader.prepare(folders.scratch))
                    script, patch_error = scripted_generator(job, repo)
                    trial = _run_agent(job, trial, grader, script, folders.output)
                    patch = (folders.output / PATCH_FILE).read_bytes()
                if trial.result and trial.has_answer:
                    grade = grader.grade_answer(
                        trial.result, patch, folders.output / GRADING_FOLDER
                    )
                    if patch_error:
                        grade = grade.model_copy(update={"reason": patch_error})
                    trial = trial.model_copy(update={"grade": grade})
        except Exception as error:
            # If only the grading failed, `trial` keeps the answer, so the agent is not paid twice.
            message = job_error_message(error, folders.output)
            lost_usd = 0 if trial.result else usd_spent_in(folders.scratch)
            is_ungradable = isinstance(error, Ungradable)
            changes = {"error": message, "lost_usd": lost_usd, "ungradable": is_ungradable}
            trial = trial.model_copy(update=changes)
        return TrialOutput(trial, zip_folder(folders.output))


def _run_agent(
    job: TrialJob, trial: Trial, grader: Grader, script: ScriptedGenerator | None, output: Path
) -> Trial:
    """Run the agent, and return the trial with its result and the versions that it used."""
    runner = TrialRunner(job.task, job.variant, job.flags, grader.context.repo, script)
    result, models = runner.run(output)
    backend = grader.context.runtime.backend
    versions = trial.versions.model_copy(
        update={"models": models, "sandbox": backend.name, "image": backend.identity()}
    )
    return trial.model_copy(update={"result": result, "versions": versions, "error": result.error})
