"""The job that a worker does for one trial: run the agent if need be, and then grade its answer.

A job takes and returns only values, so the worker can be on another machine.
"""

import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from proofmill.evaluators.formatting import clip
from proofmill.harness.bench.grading.context import GradingEvidence, Ungradable
from proofmill.harness.bench.grading.grader import Grader, open_grader, require_gradable
from proofmill.harness.bench.results_folder import JOB_OUTPUT_FOLDER, usd_spent_in, zip_folder
from proofmill.harness.bench.trial_record import GRADING_FOLDER, PATCH_FILE, Trial
from proofmill.harness.bench.trial_repo import PatchError, TrialRepo, open_trial_repo
from proofmill.harness.bench.trial_runner import ScriptedGenerator, TrialRunner, oracle_generator
from proofmill.harness.bench.variants import ORACLE, Variant
from proofmill.harness.config import Layer
from proofmill.harness.errors import INFRASTRUCTURE_ERRORS, INPUT_ERRORS, describe_error
from proofmill.tasks.benchmark.model import BenchTask, TreeEdit
from proofmill.tasks.errors import InputError


@dataclass(frozen=True)
class TrialJob:
    """All that a worker needs for one trial."""

    task: BenchTask
    variant: Variant
    trial: Trial
    """The record so far. If it already has an answer, that is only graded."""
    flags: Layer
    answer: TreeEdit
    """The trial's stored patch, or its row in a file of answers."""
    scratch: Path | None = None
    """The folder to work in. Set only for a worker that shares this machine's disk."""


@dataclass(frozen=True)
class TrialOutput:
    """What a worker sends back for one trial."""

    trial: Trial
    archive: bytes
    """The files for the trial's folder, zipped."""


@dataclass(frozen=True)
class JobFolders:
    """The temporary folders of one job."""

    scratch: Path
    output: Path
    """The files in here are sent back."""


@contextmanager
def open_job_folders(parent: Path | None) -> Iterator[JobFolders]:
    with tempfile.TemporaryDirectory(
        prefix="proofmill-trial-", dir=parent, ignore_cleanup_errors=True
    ) as name:
        folders = JobFolders(Path(name), Path(name, JOB_OUTPUT_FOLDER))
        folders.output.mkdir()
        yield folders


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


def check_worker_version(trial: Trial) -> None:
    """Refuse to run an agent under another version of proofmill than the record names."""
    installed = version("proofmill")
    if trial.versions.proofmill != installed and not trial.has_answer:
        raise InputError(f"A worker has proofmill {installed}. Install the same version on all.")


def scripted_generator(
    job: TrialJob, repo: TrialRepo
) -> tuple[ScriptedGenerator | None, str | None]:
    """Return a scripted variant's generator, and the error if its patch does not apply."""
    if not job.variant.is_scripted:
        return None, None
    if job.variant.answers is None and job.variant.agent == ORACLE:
        return oracle_generator(job.task, repo), None
    try:
        return ScriptedGenerator(repo.changes_by(job.answer)), None
    except PatchError as error:
        return ScriptedGenerator({}), str(error)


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


def job_error_message(error: Exception, output: Path) -> str:
    """Return the message for an error that ended a job, and write the files that show its cause."""
    if isinstance(error, Ungradable):
        GradingEvidence(output / GRADING_FOLDER).keep_all(error.evidence)
        return f"The task cannot be graded here: {error}"
    if isinstance(error, (*INFRASTRUCTURE_ERRORS, *INPUT_ERRORS)):
        return clip(describe_error(error))
    log = "".join(traceback.format_exception(error))
    (output / "fault.log").write_bytes(log.encode(errors="replace"))
    return f"Internal error in proofmill ({error!r:.300}). Please report it, with fault.log."
