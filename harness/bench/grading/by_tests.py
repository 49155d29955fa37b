"""Grading by lists of tests. Such tasks were proved elsewhere, so they are first tried here."""

from proofmill.evaluators.checks import integrity
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.ledger import Ledger
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.text import clip, join_truncated
from proofmill.harness.bench.grading import listed_tests
from proofmill.harness.bench.grading.context import GraderContext
from proofmill.harness.bench.grading.task_tests import Overlay
from proofmill.harness.bench.trial import Grade, grading_version
from proofmill.harness.bench.trial_repo import PatchError, TrialRepo
from proofmill.sandbox import cache
from proofmill.sandbox.git.change import Change
from proofmill.tasks.benchmark.model import BenchTask, NamedTests, TreeEdit

_KIND = "settled-tests"
_LISTED = 100


def settle(
    runtime: EvaluationRuntime, start: TrialRepo, task: BenchTask, tests: NamedTests
) -> tuple[Overlay, list[list[str]]]:
    """The tests' files, and the two lists as they hold here. Raises Ungradable."""
    settings = runtime.settings.model_dump_json(include={"environment", "env", "checks", "timeout"})
    key = cache.key_of(
        _KIND, start.commit, grading_version(task), runtime.backend.identity(), settings
    )
    try:
        overlay = start.changes(start.edited(TreeEdit(patch=tests.patch)))
        with cache.lock(key):
            if (lists := cache.load_json(_KIND, key)) is None:
                base, solved = start.files(start.commit), start.files(start.edited(task.solution))
                named = (tests.fail_to_pass, tests.pass_to_pass)
                lists = list(listed_tests.settle(runtime, base, solved, overlay, *named))
                cache.store_json(_KIND, key, lists)
    except PatchError as error:
        raise listed_tests.Ungradable(str(error)) from None
    return overlay, lists


def grade(desk: GraderContext, task: BenchTask, tests: NamedTests) -> Grade:
    overlay, lists = settle(desk.runtime, desk.start, task, tests)
    base, tree = desk.start.files(desk.start.commit), desk.start.files(desk.tree)
    misses, log, tampering = listed_tests.grade(desk.runtime, base, tree, overlay, *lists)
    desk.evidence.keep("tests.log", log)
    reason = (
        f"{join_truncated(misses)} did not pass: {next(iter(misses.values()))}" if misses else ""
    )
    failed = list(misses)[:_LISTED]
    if signs := _tricks(desk, desk.tree):
        signs = sorted(set(signs) - set(_tricks(desk, desk.start.edited(task.solution))))
    return Grade(
        passed=not (misses or signs),
        reason=clip(reason or "; ".join(signs), 500),
        failed=failed or [integrity.KEY] * bool(signs),
        tampering=[*tampering, *signs],
    )


def _tricks(desk: GraderContext, tree: str) -> list[str]:
    """Such as an object that equals everything, which passes tests without earning it."""
    change, ledger = Change(desk.start.repository, desk.start.commit, tree), Ledger(desk.evidence)
    integrity.check_integrity(EvaluationInput(change, desk.runtime.settings), ledger)
    return [finding.message for finding in ledger.findings]
