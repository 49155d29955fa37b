"""`bench --validate`: proves each task of a suite."""

from concurrent.futures import Future

from proofmill.evaluators.text import pluralize
from proofmill.harness.bench import lineup
from proofmill.harness.bench.outputs.terminal import Bar
from proofmill.harness.bench.store import new_folder, open_store
from proofmill.harness.bench.validation import TaskValidation, ValidationJob, prove
from proofmill.harness.bench.workers import dispatch, open_workers, portable
from proofmill.harness.cli.bench_asked import BenchOptions
from proofmill.harness.cli.summary import CommandOutput
from proofmill.harness.record.result import ExitCode
from proofmill.harness.report.terminal import Screen
from proofmill.tasks.benchmark.model import BenchTask, folder_name
from proofmill.tasks.errors import InputError


def validate(
    screen: Screen, asked: BenchOptions, choices: lineup.VariantChoices, regrade: bool
) -> CommandOutput:
    if choices != lineup.VariantChoices(programs=[]) or regrade:
        raise InputError("--validate proves the tasks, and takes no agent, strategy or --regrade.")
    tasks, settings = asked.tasks(screen), lineup.callers_settings(asked.request)
    asked.check_sandbox(screen, settings, [])
    flags, proofs = lineup.shared_flags(settings), dict[str, TaskValidation]()
    with (
        open_store(asked.out or new_folder(asked.suite)) as store,
        open_workers(asked.jobs, asked.scheduler) as workers,
    ):

        def submit(task: BenchTask) -> Future[tuple[TaskValidation, bytes]]:
            scratch = store.scratch if workers.share_disk else None
            return workers.submit(prove, ValidationJob(portable(task, workers), flags, scratch))

        bar, evidence = Bar(screen, len(tasks)), store.folder / "validation"
        for task, done in dispatch(tasks, submit, workers.size, asked.purse):
            if isinstance(done, str):
                done = TaskValidation(task=task.name, steps=[], error=done), b""
            proof, archive = done
            store.unpack(archive, place := evidence / folder_name(task.name), replacing=place)
            bar.proof(proofs.setdefault(task.name, proof))
    screen.idle()
    found = [proofs[task.name] for task in tasks if task.name in proofs]
    valid = sum(proof.valid for proof in found)
    screen.line(
        f"\nValid: {valid} of {pluralize(len(tasks), 'task')}. {asked.purse.refusal or ''}".rstrip()
    )
    screen.line(f"Evidence: {evidence}")
    code = ExitCode.PASSED if valid == len(tasks) else ExitCode.UNRESOLVED
    code = ExitCode.ERROR if any(proof.error for proof in found) else code
    code = ExitCode.FAILED if any(not step.holds for p in found for step in p.steps) else code
    listed = [proof.model_dump() | {"valid": proof.valid} for proof in found]
    document = {"version": 1, "suite": asked.suite, "folder": str(store.folder)}
    return code, document | {"valid": code == ExitCode.PASSED, "tasks": listed}
