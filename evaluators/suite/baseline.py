"""How the base's tests fare on the base. Computed once, then cached."""

from contextlib import closing

from pydantic import ValidationError

from proofmill.evaluators.suite.reruns import pass_on_rerun
from proofmill.evaluators.suite.results import Run
from proofmill.evaluators.suite.runner import Job, run_pytest, script
from proofmill.sandbox import cache
from proofmill.sandbox.project.workspace import Workspace

_FORMAT = 1


def baseline(workspace: Workspace, job: Job, context: object) -> Run:
    """`context` is whatever else could change the result, such as variables and limits."""
    environment = workspace.environment
    key = cache.key_of(
        _FORMAT,
        workspace.tree.digest(),
        [environment.key, environment.version, sorted(environment.recipe.local)],
        [script(), job.args, job.test_seconds, context],
    )
    with cache.lock(key), closing(workspace):
        try:
            return Run.model_validate(cache.recall("baselines", key))
        except ValidationError:
            run = run_pytest(workspace, job)
        failed = [test for test in run.having("failed") if not run.tests[test].crashed]
        run.pass_alone = sorted(pass_on_rerun(workspace, job, failed, times=2))
        if not run.cut_short:
            cache.remember("baselines", key, run.model_dump(mode="json"))
        return run
