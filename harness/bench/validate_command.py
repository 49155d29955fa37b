"""`proofmill bench --validate`: validate the tasks of a suite, and report on each."""

from collections.abc import Sequence
from concurrent.futures import Future

from proofmill.evaluators.formatting import pluralize
from proofmill.harness.bench.command_setup import BenchOptions, check_isolation, load_tasks
from proofmill.harness.bench.display import ProgressBar
from proofmill.harness.bench.results_folder import (
    VALIDATION_FOLDER,
    ResultStore,
    new_results_folder,
    open_store,
)
from proofmill.harness.bench.task_validation import (
    TaskValidation,
    ValidationJob,
    ValidationOutput,
    run_validation_job,
)
from proofmill.harness.bench.variants import (
    load_callers_settings,
    shared_flags,
)
from proofmill.harness.bench.workers import (
    TotalBudget,
    WorkerLost,
    Workers,
    dispatch,
    open_workers,
    portable_task,
)
from proofmill.harness.record.result import ExitCode
from proofmill.harness.report.safe_terminal_writer import Screen
from proofmill.tasks.benchmark.load import suite_notes
from proofmill.tasks.benchmark.model import BenchTask
from proofmill.tasks.errors import InputError
from proofmill.tasks.settings.model import Settings


def validate(screen: Screen, options: BenchOptions) -> tuple[int, object]:
    """Validate each selected task. Return the exit code and the JSON document."""
    if options.regrade or not options.choices.is_empty:
        raise InputError("--validate checks the tasks, and takes no agent, strategy or --regrade.")
    if options.predictions_only:
        raise InputError("--validate runs no agent, so it has no predictions. Pass one of the two.")
    budget = TotalBudget(options.total_usd, options.total_minutes)
    tasks = load_tasks(screen, options)
    settings = load_callers_settings(options.common)
    if not options.scheduler:
        check_isolation(screen, settings, [])
    folder = options.out or new_results_folder(options.suite)
    with (
        open_store(folder) as store,
        open_workers(options.jobs, options.scheduler, options.worker_setup) as workers,
    ):
        progress = ProgressBar(screen, len(tasks), options.on_job)
        validations = _validate_tasks(progress, tasks, settings, store, workers, budget)
    screen.idle()

    valid = sum(validation.valid for validation in validations)
    summary = f"\nValid: {valid} of {pluralize(len(tasks), 'task')}."
    if budget.stop_reason:
        summary += f" {budget.stop_reason}"
    screen.line(summary)
    for note in suite_notes(options.suite):
        screen.line((note, "yellow"))
    screen.line(f"Evidence: {folder / VALIDATION_FOLDER}")

    if any(validation.has_failed_step for validation in validations):
        code = ExitCode.FAILED
    elif any(validation.error for validation in validations):
        code = ExitCode.ERROR
    elif valid < len(tasks):
        code = ExitCode.UNRESOLVED
    else:
        code = ExitCode.PASSED
    return code, {
        "version": 1,
        "suite": options.suite,
        "folder": str(folder),
        "valid": code == ExitCode.PASSED,
        "tasks": [each.model_dump() | {"valid": each.valid} for each in validations],
    }


def _validate_tasks(
    progress: ProgressBar,
    tasks: Sequence[BenchTask],
    settings: Settings,
    store: ResultStore,
    workers: Workers,
    budget: TotalBudget,
) -> list[TaskValidation]:
    """Validate tasks on the workers while the budget lasts. Return the results in task order."""
    flags = shared_flags(settings)
    scratch = store.scratch if workers.share_disk else None

    def submit(task: BenchTask) -> Future[ValidationOutput]:
        job = ValidationJob(portable_task(task, workers), flags, scratch)
        return workers.submit(run_validation_job, job)

    by_name = {}
    for task, output in dispatch(tasks, submit, workers.size, budget):
        if isinstance(output, WorkerLost):
            failure = TaskValidation(task=task.name, steps=[], error=output.message)
            output = ValidationOutput(failure, b"")
        store.save_validation(task.name, output.archive)
        by_name[task.name] = output.validation
        progress.validation_ended(output.validation)
    return [by_name[task.name] for task in tasks if task.name in by_name]
