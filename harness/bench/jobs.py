"""What the jobs of a worker share: their input and output, their folders and their errors.

A job takes and returns only values, so the worker can be on another machine.
"""

import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from proofmill.evaluators.formatting import clip
from proofmill.harness.bench.grading.context import GradingEvidence, Ungradable
from proofmill.harness.bench.results_folder import JOB_OUTPUT_FOLDER
from proofmill.harness.bench.trial_record import GRADING_FOLDER, Trial
from proofmill.harness.bench.trial_repo import PatchError, TrialRepo
from proofmill.harness.bench.trial_runner import ScriptedGenerator, oracle_generator
from proofmill.harness.bench.variants import ORACLE, Variant
from proofmill.harness.config import Layer
from proofmill.harness.errors import (
    INFRASTRUCTURE_ERRORS,
    INPUT_ERRORS,
    describe_bug,
    describe_error,
)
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


def job_error_message(error: Exception, output: Path) -> str:
    """Return the message for an error that ended a job, and write the files that show its cause."""
    if isinstance(error, Ungradable):
        GradingEvidence(output / GRADING_FOLDER).keep_all(error.evidence)
        return f"The task cannot be graded here: {error}"
    if isinstance(error, (*INFRASTRUCTURE_ERRORS, *INPUT_ERRORS)):
        return clip(describe_error(error))
    log = "".join(traceback.format_exception(error))
    (output / "fault.log").write_bytes(log.encode(errors="replace"))
    return f"{describe_bug(error)}, with fault.log."
