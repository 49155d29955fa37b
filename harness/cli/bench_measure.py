"""`bench` with agents: runs the trials that are due, and concludes."""

import math
import shlex
import sys

from proofmill.evaluators.text import pluralize
from proofmill.harness.bench import lineup
from proofmill.harness.bench.outputs.files import PAGE, document_of, write_outputs
from proofmill.harness.bench.outputs.terminal import Bar, show_results
from proofmill.harness.bench.results import results_of
from proofmill.harness.bench.runner import BenchmarkRunner, extended
from proofmill.harness.bench.store import Manifest, ResultStore, new_folder, open_store, read_design
from proofmill.harness.bench.variants import Variant, display_names
from proofmill.harness.bench.workers import TotalBudget, open_workers
from proofmill.harness.cli.bench_asked import BenchOptions
from proofmill.harness.cli.summary import CommandOutput
from proofmill.harness.record.result import ExitCode
from proofmill.harness.report.terminal import Screen
from proofmill.tasks.benchmark.answers import read_answers
from proofmill.tasks.benchmark.load import locate_suite
from proofmill.tasks.benchmark.model import BenchTask, CheckFunction
from proofmill.tasks.errors import InputError
from proofmill.tasks.settings import layers
from proofmill.tasks.settings.model import Settings


def measure(
    screen: Screen, asked: BenchOptions, choices: lineup.VariantChoices, repeats: int, regrade: bool
) -> CommandOutput:
    settings, folder = lineup.callers_settings(asked.request), asked.out or new_folder(asked.suite)
    if not choices.names_anyone and (old := read_design(folder)):
        settings = layers.merge(lineup.shared_flags(settings), old.conditions)
    design, tasks = _design(screen, asked, choices, repeats, regrade, settings)
    chosen = {task.name for task in tasks}
    tasks = tasks if set(design.tasks) == chosen else asked.tasks(screen, design.tasks)
    for entrant in () if regrade else design.entrants:
        _check_total(screen, entrant, asked.purse)
        lineup.check_cast(entrant, settings, tasks[0])
    asked.check_sandbox(screen, settings, [locate_suite(asked.suite), folder])
    with open_workers(asked.jobs, asked.scheduler) as workers, open_store(folder) as store:
        design = extended(store.design, design)
        campaign = BenchmarkRunner(store, design, tasks, settings)
        store.save(design)
        due, names = campaign.due(regrade=regrade), display_names(design.entrants)
        due = [slot for slot in due if slot.task in chosen]
        to_grade = sum(map(campaign.has_answer, due))
        more = f" and {to_grade} to grade again" if to_grade else ""
        screen.line(f"{pluralize(len(due) - to_grade, 'trial')} to run{more}, in {folder}")
        bar, interrupted = Bar(screen, len(due)), False
        try:
            campaign.run(
                due,
                workers,
                asked.purse,
                lambda t: bar.trial(t, names[t.entrant], asked.purse.spent),
            )
        except KeyboardInterrupt:
            interrupted = True
        finally:
            workers.close()
        screen.idle()
        store.sweep()
        code, document = _conclude(screen, asked, store, campaign)
    return ExitCode.INTERRUPTED if interrupted else code, document


def _design(
    screen: Screen,
    asked: BenchOptions,
    choices: lineup.VariantChoices,
    repeats: int,
    regrade: bool,
    settings: Settings,
) -> tuple[Manifest, list[BenchTask]]:
    old = read_design(asked.out) if asked.out else None
    if regrade and (old is None or choices.names_anyone):
        raise InputError("--regrade takes --out, with the folder of earlier results, and no agent.")
    if not choices.names_anyone and (old is None or choices.models or choices.strategies):
        raise InputError("Name whom to measure, as in --agent builtin, or pass --validate.")
    chosen = asked.tasks(screen, old.tasks if old and not asked.patterns else None)
    for path in choices.answers:
        read_answers(path, chosen)
    entrants, names = lineup.line_up(choices, settings, chosen), [task.name for task in chosen]
    # Grading again is how a time limit or a package that the grader lacked is put right.
    conditions = old.conditions if old and regrade else lineup.conditions_of(settings)
    design = extended(
        old,
        Manifest(
            suite=asked.suite,
            tasks=names,
            entrants=entrants,
            repeats=repeats,
            conditions=conditions,
        ),
    )
    return design, chosen


def _check_total(screen: Screen, entrant: Variant, purse: TotalBudget) -> None:
    cap = entrant.terms.get("max_usd", math.inf)
    if purse.usd and cap > purse.usd and not entrant.answers:
        raise InputError(
            "--total-usd starts a trial only if its whole cap fits. "
            f"Give that cap with --max-usd, at {purse.usd:g} or less."
        )
    if purse.usd and entrant.program:
        screen.line((f"--total-usd cannot see what {entrant.agent} spends by itself.", "yellow"))


def _conclude(
    screen: Screen, asked: BenchOptions, store: ResultStore, campaign: BenchmarkRunner
) -> CommandOutput:
    assert store.design is not None
    trials = [campaign.trials[slot] for slot in campaign.slots if slot in campaign.trials]
    pending = len(campaign.slots) - len(trials)
    results = results_of(store.design, trials, pending, str(store.folder))
    are_patches = not all(isinstance(t.grading, CheckFunction) for t in campaign.tasks.values())
    write_outputs(results, trials, with_predictions=are_patches)
    show_results(screen, results)
    screen.line(f"\nResults: {store.folder / PAGE}")
    if left := len(campaign.due(regrade=False)):
        again = ["proofmill", *sys.argv[1:], *([] if asked.out else ["--out", str(store.folder)])]
        why = f"{asked.purse.refusal or ''} {pluralize(left, 'trial')} not graded.".strip()
        screen.line(
            (why, "yellow"), f" To go on{', raise the total in' * bool(asked.purse.refusal)}:"
        )
        screen.line("  ", shlex.join(word for word in again if word != "--regrade"))
    has_errors = any(trial.status == "error" for trial in trials)
    code = ExitCode.ERROR if has_errors else ExitCode.UNRESOLVED if left else ExitCode.PASSED
    return code, document_of(results, trials)
