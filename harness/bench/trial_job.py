"""What a worker does with one job. It gets and returns values, so it may be on another machine."""

import io
import tempfile
import traceback
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from proofmill.evaluators.text import clip
from proofmill.harness.bench.grading.grader import insist_on_gradable, open_grader
from proofmill.harness.bench.grading.listed_tests import Ungradable
from proofmill.harness.bench.scripted import Scripted
from proofmill.harness.bench.store import spent_in
from proofmill.harness.bench.trial import GRADING, PATCH, Trial
from proofmill.harness.bench.trial_repo import PatchError, TrialRepo, open_start
from proofmill.harness.bench.trial_runner import TrialRunner
from proofmill.harness.bench.variants import ORACLE, Variant
from proofmill.harness.config import Layer
from proofmill.harness.errors import INFRASTRUCTURE_ERRORS, INPUT_ERRORS, describe_error
from proofmill.tasks.benchmark.model import BenchTask, TreeEdit
from proofmill.tasks.errors import InputError


@dataclass(frozen=True)
class TrialJob:
    task: BenchTask
    entrant: Variant
    trial: Trial
    """If it has an answer already, it is only graded."""
    flags: Layer
    answer: TreeEdit
    """From a file of answers, or from the run that the trial has had."""
    scratch: Path | None = None
    """Only for a worker that shares this machine's disk."""


@dataclass(frozen=True)
class Done:
    trial: Trial
    archive: bytes
    """The files for the trial's folder, zipped."""


def perform(job: TrialJob) -> Done:
    with scratch_folder(job.scratch) as (scratch, kept):
        trial = job.trial.model_copy(update={"grade": None, "error": None})
        try:
            for advanced in _stages(job, trial, scratch, kept):
                trial = advanced
        except Exception as error:
            lost = 0 if trial.played else spent_in(scratch)
            trial = trial.model_copy(update={"error": breakdown(error, kept), "lost_usd": lost})
        return Done(trial, zipped(kept))


def _stages(job: TrialJob, trial: Trial, scratch: Path, kept: Path) -> Iterator[Trial]:
    """The trial as it stands after each stage, so that a later breakdown loses nothing."""
    if trial.versions.proofmill != version("proofmill") and not trial.has_answer:
        raise InputError(f"A worker has proofmill {version('proofmill')}. Install the same on all.")
    insist_on_gradable(job.task)
    patch, note = job.answer.patch, ""
    with (
        open_start(job.task, scratch) as start,
        open_grader(job.task, start, job.flags, keep_warm=job.scratch is not None) as grader,
    ):
        if not trial.has_answer:
            grader.check_ready(scratch)
            script, note = _script(job, start)
            played, models = TrialRunner(job.task, job.entrant, job.flags, start, script).into(kept)
            backend = grader.runtime.backend
            seen = {"models": models, "sandbox": backend.name, "image": backend.identity()}
            versions = trial.versions.model_copy(update=seen)
            changes = {"played": played, "versions": versions, "error": played.error}
            yield (trial := trial.model_copy(update=changes))
            patch = (kept / PATCH).read_bytes()
        if trial.played and trial.has_answer:
            grade = grader.answer(trial.played, patch, kept / GRADING)
            grade = grade.model_copy(update={"reason": note or grade.reason})
            yield trial.model_copy(update={"grade": grade})


def _script(job: TrialJob, start: TrialRepo) -> tuple[Scripted | None, str]:
    """What stands in for a generator, if anything does, and why its answer could not be used."""
    if not job.entrant.is_scripted:
        return None, ""
    if job.entrant.answers is None and job.entrant.agent == ORACLE:
        return oracle(job.task, start), ""
    try:
        return Scripted(start.changes(start.edited(job.answer))), ""
    except PatchError as error:
        return Scripted({}), str(error)


def oracle(task: BenchTask, start: TrialRepo) -> Scripted:
    return Scripted(start.changes(start.edited(task.solution)), task.conflict_items)


def breakdown(error: Exception, kept: Path) -> str:
    if isinstance(error, Ungradable):
        return f"The task cannot be graded here: {error}"
    if isinstance(error, (*INFRASTRUCTURE_ERRORS, *INPUT_ERRORS)):
        return clip(describe_error(error))
    (kept / "fault.log").write_bytes(
        "".join(traceback.format_exception(error)).encode(errors="replace")
    )
    return f"A fault in proofmill itself ({error!r:.300}). Please report it, with fault.log."


@contextmanager
def scratch_folder(parent: Path | None) -> Iterator[tuple[Path, Path]]:
    """A folder to work in, and one inside it for what is to be kept."""
    with tempfile.TemporaryDirectory(
        prefix="proofmill-trial-", dir=parent, ignore_cleanup_errors=True
    ) as name:
        (kept := Path(name, "kept")).mkdir()
        yield Path(name), kept


def zipped(folder: Path) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", strict_timestamps=False) as archive:
        for path in sorted(folder.rglob("*")):
            if path.is_file() and not path.is_symlink():
                archive.write(path, path.relative_to(folder))
    return packed.getvalue()
