"""The job that a worker does for `--predictions-only`: get an answer, and grade nothing."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from proofmill.evaluators.formatting import clip
from proofmill.evaluators.runtime import EvaluationRuntime, open_runtime
from proofmill.harness.bench.grading.dated_environments import (
    EnvironmentChoice,
    settings_with,
    with_environment,
)
from proofmill.harness.bench.grading.published_environments import environments_for, is_published
from proofmill.harness.bench.grading.run_task_tests import (
    SolutionInDependencies,
    refuse_own_release,
)
from proofmill.harness.bench.jobs import (
    TrialJob,
    TrialOutput,
    check_worker_version,
    job_error_message,
    open_job_folders,
    scripted_generator,
)
from proofmill.harness.bench.results_folder import usd_spent_in, zip_folder
from proofmill.harness.bench.trial_record import Trial
from proofmill.harness.bench.trial_repo import TrialRepo, open_trial_repo, task_settings
from proofmill.harness.bench.trial_runner import TrialRunner
from proofmill.harness.bench.variants import Variant
from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.env.python.install_plan import InstallPlanError
from proofmill.sandbox.env.python.installer import InstallError
from proofmill.sandbox.exec.protocol import UnsupportedConfig
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.benchmark.model import BenchTask
from proofmill.tasks.errors import InputError

_MAX_CAUSE_LENGTH = 300


def needs_run(variant: Variant, task: BenchTask) -> bool:
    """Return False if the answer is known, and can be written without a sandbox.

    A stranger's answer still has to be held to the scope and locked files of the task's plan.
    """
    if not variant.is_scripted:
        return True
    return variant.answers is not None and task.plan is not None


def run_prediction_job(job: TrialJob) -> TrialOutput:
    """Get one trial's answer. An error goes into the trial's record, and is not raised."""
    trial = job.trial
    with open_job_folders(job.scratch) as folders:
        try:
            check_worker_version(trial)
            if not job.task.has_start:
                raise InputError(job.task.ungradable)
            with open_trial_repo(job.task, folders.scratch) as repo:
                trial = _answer(job, repo, folders.output)
        except Exception as error:
            message = job_error_message(error, folders.output)
            lost_usd = usd_spent_in(folders.scratch)
            trial = trial.model_copy(update={"error": message, "lost_usd": lost_usd})
        return TrialOutput(trial, zip_folder(folders.output))


def _answer(job: TrialJob, repo: TrialRepo, output: Path) -> Trial:
    script, patch_error = scripted_generator(job, repo)
    if script and not needs_run(job.variant, job.task):
        runner = TrialRunner(job.task, job.variant, job.flags, repo, script)
        result = runner.submit_without_run(script, output)
        return job.trial.model_copy(update={"result": result, "caveat": patch_error})

    settings = task_settings(job.task, repo, job.flags)
    # The agent's run pins a published instance's environment, so the same one is tried here.
    pinned_to = repo.base if is_published(job.task) else None
    with (
        closing(open_backend(settings.sandbox, lambda _: None)) as backend,
        closing(
            open_runtime(backend, settings, None, lambda _: None, pinned_to=pinned_to)
        ) as runtime,
    ):
        used = {"sandbox": backend.name, "image": backend.identity()}
        choice, missing = _first_that_installs(job.task, runtime, repo.base)
        if missing:
            caveat: str | None = (
                "Its environment cannot be built here, so the agent had only those packages "
                f"that install: {clip(' '.join(missing.split()), _MAX_CAUSE_LENGTH)}"
            )
        else:
            caveat = _build_problem(with_environment(runtime, choice), repo.base)

    task = replace(job.task, settings=settings_with(job.task.settings, choice))
    runner = TrialRunner(
        task, job.variant, job.flags, repo, script, partial_environment=bool(missing)
    )
    result, models = runner.run(output)
    return job.trial.model_copy(
        update={
            "result": result,
            "versions": job.trial.versions.model_copy(update={"models": models, **used}),
            "error": result.error,
            "caveat": patch_error or caveat,
        }
    )


def _first_that_installs(
    task: BenchTask, runtime: EvaluationRuntime, start: Tree
) -> tuple[EnvironmentChoice, str | None]:
    """Return the likeliest environment that an agent can be given, or else why there is none."""
    reasons = []
    for choice in environments_for(task, runtime, start):
        reason = _why_no_environment(with_environment(runtime, choice), start)
        if reason is None:
            return choice, None
        reasons.append(reason)
    return {}, reasons[0]


def _why_no_environment(runtime: EvaluationRuntime, start: Tree) -> str | None:
    """Return why an agent cannot be given the task's own environment. An outage is raised."""
    try:
        refuse_own_release(runtime.environments.provide(start))
    except (InstallError, InstallPlanError, UnsupportedConfig, SolutionInDependencies) as error:
        return str(error)
    return None


def _build_problem(runtime: EvaluationRuntime, start: Tree) -> str | None:
    """Return what the agent lacks although the dependencies are installed, or None."""
    environment = runtime.environments.provide(start)
    for failure in runtime.setup_failures(environment, start):
        return f"The agent worked in an incomplete environment: {failure.summary}"
    with closing(runtime.workspace(environment, start)) as workspace:
        workspace.fresh()
    if workspace.install_failure:
        log = clip(" ".join(workspace.install_failure.output.split()), _MAX_CAUSE_LENGTH)
        return f"The project cannot be built here, so the agent had only its source: {log}"
    return None
