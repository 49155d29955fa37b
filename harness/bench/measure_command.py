"""`proofmill bench`: measure variants on a suite, and write the results."""

import math
import shlex
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from proofmill.evaluators.formatting import pluralize
from proofmill.harness.bench.command_setup import BenchOptions, check_isolation, load_tasks
from proofmill.harness.bench.display import ProgressBar, show_results
from proofmill.harness.bench.predict_trial import needs_run
from proofmill.harness.bench.result_files import PAGE_FILE, results_document, write_result_files
from proofmill.harness.bench.results import compute_results
from proofmill.harness.bench.results_folder import (
    Manifest,
    ResultStore,
    extend_manifest,
    new_results_folder,
    open_store,
    read_manifest,
)
from proofmill.harness.bench.suite_runner import BenchmarkRunner
from proofmill.harness.bench.trial_record import Trial, TrialId
from proofmill.harness.bench.trial_runner import check_roles
from proofmill.harness.bench.variants import (
    Variant,
    benchmark_conditions,
    build_variants,
    load_callers_settings,
    shared_flags,
)
from proofmill.harness.bench.workers import (
    TotalBudget,
    Workers,
    open_workers,
)
from proofmill.harness.record.result import ExitCode
from proofmill.harness.report.safe_terminal_writer import Screen
from proofmill.tasks.benchmark.imported_answers import read_answers
from proofmill.tasks.benchmark.load import locate_suite, suite_notes
from proofmill.tasks.benchmark.model import BenchTask, FunctionGrading
from proofmill.tasks.errors import InputError
from proofmill.tasks.settings import layers
from proofmill.tasks.settings.model import Settings


def measure(screen: Screen, options: BenchOptions) -> tuple[int, object]:
    """Run the pending trials and write the results. Return the exit code and the JSON document."""
    budget = TotalBudget(options.total_usd, options.total_minutes)
    settings = load_callers_settings(options.common)
    folder = options.out or new_results_folder(options.suite)
    stored = read_manifest(folder)
    _check_choices(options, stored)
    if stored and not options.choices.has_agents:
        settings = layers.merge(shared_flags(settings), stored.conditions)

    # Only the selected tasks run now, but the results cover all the tasks in the manifest.
    if stored and not options.task_patterns:
        selected = load_tasks(screen, options, stored.tasks)
    else:
        selected = load_tasks(screen, options, allow_missing=stored is not None)
    left_out = suite_notes(options.suite)
    manifest = _build_manifest(options, stored, settings, selected)
    selected_names = {task.name for task in selected}
    tasks = selected
    if set(manifest.tasks) != selected_names:
        tasks = load_tasks(screen, options, manifest.tasks)

    if not options.regrade:
        for variant in manifest.variants:
            _check_total_usd(screen, variant, budget)
            check_roles(variant, settings, tasks[0])
    if not options.scheduler and _needs_sandbox(options, manifest, selected):
        check_isolation(screen, settings, [locate_suite(options.suite), folder])

    with (
        open_workers(options.jobs, options.scheduler, options.worker_setup) as workers,
        open_store(folder) as store,
    ):
        # Another invocation may have changed the manifest before this one got the lock.
        manifest = extend_manifest(store.manifest, manifest)
        runner = BenchmarkRunner(
            store, manifest, tasks, settings, predictions_only=options.predictions_only
        )
        store.save_manifest(manifest)

        trial_ids = runner.answered() if options.regrade else runner.unfinished()
        trial_ids = [trial_id for trial_id in trial_ids if trial_id.task in selected_names]
        _announce(screen, runner, trial_ids, folder)
        interrupted = False
        try:
            progress = ProgressBar(screen, len(trial_ids), options.on_job)
            _run_trials(progress, runner, trial_ids, workers, budget)
        except KeyboardInterrupt:
            interrupted = True
        finally:
            workers.close()
        screen.idle()
        store.clear_scratch()
        document = _report_results(screen, store, runner, tasks, left_out)

    _name_missing_repositories(screen, selected)
    resumable = runner.resumable()
    left = sum(trial_id.task in selected_names for trial_id in resumable)
    if left:
        _suggest_resume(screen, options, folder, budget, left)
    if len(resumable) > left:
        others = _describe_unfinished(options, len(resumable) - left)
        screen.line((f"Of other tasks: {others}", "yellow"), " Leave out --task to run them.")
    if interrupted:
        return ExitCode.INTERRUPTED, document
    return _exit_code(runner), document


def _run_trials(
    progress: ProgressBar,
    runner: BenchmarkRunner,
    trial_ids: Sequence[TrialId],
    workers: Workers,
    budget: TotalBudget,
) -> None:
    """Run the trials, with a line of progress for each."""

    def on_trial(trial: Trial) -> None:
        progress.trial_ended(trial, runner.names[trial.variant], budget.spent_usd)

    runner.run(trial_ids, workers, budget, on_trial)


def _exit_code(runner: BenchmarkRunner) -> ExitCode:
    if any(trial.status == "error" for trial in runner.stored_trials()):
        return ExitCode.ERROR
    if runner.unfinished():
        return ExitCode.UNRESOLVED
    return ExitCode.PASSED


def _check_choices(options: BenchOptions, stored: Manifest | None) -> None:
    """Reject flags that neither name an agent nor continue earlier results."""
    choices = options.choices
    if options.regrade and (stored is None or choices.has_agents):
        raise InputError("--regrade takes --out, with the folder of earlier results, and no agent.")
    is_resume = stored is not None and choices.is_empty
    if not choices.has_agents and not is_resume:
        raise InputError("Name an agent to measure, as in --agent builtin, or pass --validate.")


def _needs_sandbox(options: BenchOptions, manifest: Manifest, tasks: Sequence[BenchTask]) -> bool:
    if not options.predictions_only:
        return True
    return any(needs_run(variant, task) for variant in manifest.variants for task in tasks)


def _name_missing_repositories(screen: Screen, tasks: Sequence[BenchTask]) -> None:
    missing = Counter(task.origin["repo"] for task in tasks if not task.has_start)
    for repo, count in missing.items():
        problem = f"No clone of {repo} has the commit of {pluralize(count, 'task')}."
        screen.line((problem, "yellow"), " Put one under --repos.")


def _build_manifest(
    options: BenchOptions, stored: Manifest | None, settings: Settings, tasks: Sequence[BenchTask]
) -> Manifest:
    """Return the stored manifest, extended by what this invocation asks for."""
    for path in options.choices.answers:
        read_answers(path, tasks)  # Rejects a bad file before anything is written.
    conditions = benchmark_conditions(settings)
    if stored and options.regrade:
        # A regrade may use other settings, to give the grader more time or a missing package.
        conditions = stored.conditions
    requested = Manifest(
        suite=options.suite,
        tasks=[task.name for task in tasks],
        variants=build_variants(options.choices, settings, tasks),
        repeats=options.repeats,
        conditions=conditions,
    )
    return extend_manifest(stored, requested)


def _check_total_usd(screen: Screen, variant: Variant, budget: TotalBudget) -> None:
    """Reject a `--total-usd` that would let none of the variant's trials start."""
    if not budget.usd:
        return
    if variant.settings.get("max_usd", math.inf) > budget.usd and not variant.answers:
        raise InputError(
            "--total-usd starts a trial only if its whole cap fits. "
            f"Give that cap with --max-usd, at {budget.usd:g} or less."
        )
    program = variant.configure_program()
    if program and not program.is_metered:
        screen.line((f"--total-usd cannot see what {variant.agent} spends by itself.", "yellow"))


def _announce(
    screen: Screen, runner: BenchmarkRunner, trial_ids: Sequence[TrialId], folder: Path
) -> None:
    to_regrade = sum(runner.has_answer(trial_id) for trial_id in trial_ids)
    text = f"{pluralize(len(trial_ids) - to_regrade, 'trial')} to run"
    if to_regrade:
        text += f" and {to_regrade} to grade"
        if all(trial.status != "answered" for trial in runner.stored_trials()):
            text += " again"
    screen.line(f"{text}, in {folder}")


def _report_results(
    screen: Screen,
    store: ResultStore,
    runner: BenchmarkRunner,
    tasks: Sequence[BenchTask],
    left_out: list[str],
) -> dict[str, object]:
    """Write and print the results, and return the JSON document."""
    assert store.manifest is not None
    trials = runner.stored_trials()
    pending = len(runner.trial_ids) - len(trials)
    results = compute_results(
        store.manifest, trials, pending, str(store.folder), predictions_only=runner.predictions_only
    )
    results = results.model_copy(update={"notes": [*left_out, *results.notes]})
    is_humaneval = all(isinstance(task.grading, FunctionGrading) for task in tasks)
    with_predictions = runner.predictions_only or not is_humaneval
    predictions = write_result_files(results, trials, with_predictions=with_predictions)
    show_results(screen, results)
    screen.line(f"\nResults: {store.folder / PAGE_FILE}")
    if runner.predictions_only:
        for path in predictions:
            screen.line(f"Predictions: {path}")
    return results_document(results, trials)


def _describe_unfinished(options: BenchOptions, count: int) -> str:
    if options.predictions_only:
        return f"{pluralize(count, 'trial')} without an answer."
    return f"{pluralize(count, 'trial')} not graded."


def _suggest_resume(
    screen: Screen, options: BenchOptions, folder: Path, budget: TotalBudget, count: int
) -> None:
    """Print the command that runs the remaining trials."""
    problem = _describe_unfinished(options, count)
    if budget.stop_reason:
        screen.line(
            (f"{budget.stop_reason} {problem}", "yellow"), " To continue, raise the total in:"
        )
    else:
        screen.line((problem, "yellow"), " To continue:")
    command = ["proofmill"] + [word for word in sys.argv[1:] if word != "--regrade"]
    if not options.out:
        command += ["--out", str(folder)]
    screen.line("  ", shlex.join(command))
