"""A job for pytest as the settings have it, and a run of it that can be repeated."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from proofmill.evaluators.runners.results import TestRun
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.suite import reruns
from proofmill.evaluators.suite.paper import PytestTarget
from proofmill.evaluators.suite.parts import parts_of
from proofmill.evaluators.suite.runner import Job
from proofmill.sandbox.env.workspace import Workspace

TEST_SECONDS = 60
_MEMORY_FOR_A_WORKER = 512 * 2**20


def job_for(
    runtime: EvaluationRuntime, paper: PytestTarget, test_seconds: float = TEST_SECONDS
) -> Job:
    """A time limit that the user set is theirs alone; else one test gets `test_seconds`."""
    tool = runtime.settings.checks.pytest
    seconds = runtime.seconds_for(tool)
    chosen = tool.timeout or runtime.settings.timeout
    return Job(
        parts_of(paper.tree, paper.roots),
        seconds,
        seconds + 1 if chosen else test_seconds,
        tool.args,
        runtime.settings.env,
        workers=max(1, runtime.settings.limits.memory // _MEMORY_FOR_A_WORKER),
    )


def doctests_differ(doctests: Mapping[str, str], wanted: Mapping[str, str]) -> bool:
    return any(doctests.get(test, text) != text for test, text in wanted.items())


@dataclass
class Taken:
    """A run, with the means to run it again."""

    workspace: Workspace
    job: Job
    run: TestRun

    def serves_for(self, job: Job) -> bool:
        """Whether a run of this job, on the same paper, could only repeat ours."""
        hung = "hung" in (self.run.cut_short or "") and job.test_seconds > self.job.test_seconds
        used = self.run.doctests | dict(self.job.doctests)
        return job.skip == self.job.skip and not hung and not doctests_differ(used, job.doctests)

    def pass_on_rerun(self, tests: Collection[str]) -> set[str]:
        results = self.run.tests
        failed = [t for t in tests if t in results and results[t].outcome == "failed"]
        tried = [test for test in failed if not results[test].crashed]
        return reruns.pass_on_rerun(self.workspace, self.job, tried)
