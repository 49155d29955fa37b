"""Grading by lists of tests that must pass, as SWE-bench instances and mined tasks have them."""

import logging
from importlib.metadata import version

from pydantic import ValidationError

from proofmill.evaluators.checks.integrity import assess_integrity
from proofmill.evaluators.formatting import clip, join_truncated
from proofmill.evaluators.inputs import EvaluationInput, Policy
from proofmill.evaluators.verdict import INTEGRITY
from proofmill.harness.bench.grading.context import (
    MAX_REASON_LENGTH,
    GraderContext,
    GradingEvidence,
    Ungradable,
)
from proofmill.harness.bench.grading.dated_environments import with_environment
from proofmill.harness.bench.grading.find_environment import (
    ENVIRONMENT_FILE,
    EnvironmentSearch,
    GradingSetup,
)
from proofmill.harness.bench.grading.published_environments import environments_for, official_image
from proofmill.harness.bench.grading.required_tests import LOG_FILE, ListedTests, run_tests
from proofmill.harness.bench.trial_record import Grade, grading_version
from proofmill.harness.bench.trial_repo import NOT_TASK_SETTINGS, FileChanges, PatchError
from proofmill.sandbox import cache
from proofmill.sandbox.git.change import Change
from proofmill.tasks.benchmark.model import NamedTests, TreeEdit

logger = logging.getLogger(__name__)

_CACHE_KIND = "settled-tests"
_MAX_FAILURES_LISTED = 100


def grade_by_tests(
    context: GraderContext,
    grading: NamedTests,
    setup: GradingSetup,
    tree_id: str,
    evidence: GradingEvidence,
) -> Grade:
    """Pass the tree if each required test reports a pass, and nothing in it games the tests."""
    repo = context.repo
    tree = repo.files(tree_id)
    required = setup.required
    outcome = None
    if context.reuses_runs:
        outcome = required.outcomes.get(tree.digest())
    if outcome is None:
        runtime = with_environment(context.runtime, setup.choice)
        test_changes = repo.changes_by(TreeEdit(patch=grading.patch))
        run = run_tests(runtime, repo.base, tree, test_changes, required.tests)
        outcome = required.outcome_of(run)
    evidence.keep(LOG_FILE, outcome.log)
    evidence.keep(ENVIRONMENT_FILE, setup.description)

    cheats = _integrity_findings(context, tree_id)
    if cheats:  # What the reference solution does too is not held against an answer.
        allowed = _integrity_findings(context, repo.apply(context.task.solution))
        cheats = sorted(set(cheats) - set(allowed))

    failed = list(outcome.failures)[:_MAX_FAILURES_LISTED]
    reason = ""
    if failed:
        reason = f"{join_truncated(outcome.failures)} did not pass: {outcome.failures[failed[0]]}"
    elif cheats:
        failed = [INTEGRITY]
        reason = "; ".join(cheats)
    return Grade(
        passed=not failed,
        reason=clip(reason, MAX_REASON_LENGTH),
        failed=failed,
        tampering=[*outcome.tampering, *cheats],
        left_out=list(required.left_out),
        environment=setup.summary,
    )


def _integrity_findings(context: GraderContext, tree_id: str) -> list[str]:
    """Return what the integrity check finds, such as an object that equals everything."""
    change = Change(context.repo.repository, context.repo.commit, tree_id)
    result = assess_integrity(EvaluationInput(change, context.runtime.settings), Policy())
    return [finding.message for finding in result.findings]


def find_setup(context: GraderContext, grading: NamedTests) -> GradingSetup:
    """Return the task's environment and its verified tests, or raise Ungradable.

    This can write the reference solution into the context's repository.
    """
    repo = context.repo
    runtime = context.runtime
    key = cache.key_of(
        [repo.commit, grading_version(context.task), dict(context.task.origin)],
        [runtime.backend.identity(), runtime.backend.interpreters(), version("proofmill")],
        official_image(context.task, runtime),
        runtime.settings.model_dump_json(exclude=NOT_TASK_SETTINGS),
    )
    if key in context.worker_cache.ungradable:
        raise context.worker_cache.ungradable[key]
    try:
        test_changes = repo.changes_by(TreeEdit(patch=grading.patch))
        with cache.lock(key):
            return _load_or_find(context, grading, test_changes, key)
    except PatchError as error:
        raise Ungradable(str(error)) from None
    except Ungradable as error:
        # Not kept on disk: the next command may find the package that was missing.
        context.worker_cache.ungradable[key] = Ungradable(str(error), error.evidence)
        raise


def _load_or_find(
    context: GraderContext, grading: NamedTests, test_changes: FileChanges, key: str
) -> GradingSetup:
    repo = context.repo
    solved = repo.files(repo.apply(context.task.solution))
    listed = ListedTests(grading.fail_to_pass, grading.pass_to_pass)
    search = EnvironmentSearch(context.runtime, repo.base, solved, test_changes, listed)
    stored = _load_setup(key)
    if stored and search.still_holds(stored):
        return stored
    logger.debug("Verifying the test lists of %s", context.task.name)
    setup = search.find(environments_for(context.task, context.runtime, repo.base))
    cache.store_json(_CACHE_KIND, key, setup.model_dump(mode="json"))
    return setup


def _load_setup(key: str) -> GradingSetup | None:
    try:
        return GradingSetup.model_validate(cache.load_json(_CACHE_KIND, key))
    except ValidationError:
        return None
