"""One version of the source under a task's tests. Mining and grading run them the same way."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from proofmill.evaluators.runners.results import TestRun, file_of, selects
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.suite.paper import PytestTarget
from proofmill.evaluators.suite.runner import run_pytest
from proofmill.evaluators.suite.taken import job_for
from proofmill.evaluators.testfiles import TestFileClassifier
from proofmill.evaluators.text import clip, join_truncated
from proofmill.sandbox.env.environments import Environment
from proofmill.sandbox.env.python.install_plan import InstallPlanError
from proofmill.sandbox.env.python.installer import InstallError
from proofmill.sandbox.exec.protocol import UnsupportedConfig
from proofmill.sandbox.git.tree import Entry, Tree
from proofmill.tasks.settings.model import Settings

Overlay = Mapping[str, Entry | None]
_RESTARTS = 3


class NoEnvironment(Exception):
    """What the task's own files ask for cannot be had here."""


class Leak(NoEnvironment):
    """A dependency brings a release of the project itself, which an agent could copy from."""


def _environment(runtime: EvaluationRuntime, tree: Tree) -> Environment:
    try:
        environment = runtime.environments.provide(tree)
        faults = runtime.faults(environment, tree, is_base=True)
    except (InstallError, InstallPlanError, UnsupportedConfig) as error:
        raise NoEnvironment(clip(" ".join(str(error).split()), 300)) from None
    if faults:
        raise NoEnvironment(faults[0].summary)
    if "pytest" not in environment.installed.versions:
        raise NoEnvironment("pytest cannot be installed beside the project's dependencies")
    if release := environment.installed.versions.get(environment.name):
        raise Leak(f"{environment.name} {release} would be installed, and may hold the solution")
    return environment


def sides_of(base: Tree, tree: Tree, settings: Settings) -> TestFileClassifier:
    return TestFileClassifier(base, tree, settings.test_paths, settings.checks.pytest.roots)


def _paper(sides: TestFileClassifier) -> PytestTarget:
    """Unlike in `check`, the answer's settings and roots do not apply where the base has none."""
    put_back = {root.path: root for root in sides.exam.roots}
    roots = [put_back.get(r.path, r) if r.configuration else r for r in sides.old.roots]
    return PytestTarget.of(sides.exam.tree, roots)


class TaskTests:
    """Tests, fixtures, pytest's settings and dependencies are the task's, never the answer's."""

    def __init__(self, runtime: EvaluationRuntime, base: Tree, tree: Tree, tests: Overlay) -> None:
        setter = base.overlay(tests)
        self.environment = _environment(runtime, setter)
        self._runtime = runtime
        paper = _paper(sides_of(setter, tree.overlay(tests), runtime.settings))
        self._job = replace(job_for(runtime, paper), restarts=_RESTARTS)
        self._workspace = runtime.workspace(self.environment, paper.tree)
        self.ran_out_of_time = False

    def run(self, tests: Collection[str] | None, hash_seed: int = 0) -> TestRun:
        """The whole of each file that holds one of these tests; with None, the whole suite."""
        args, tree = list(self._job.args), self._workspace.tree
        files = sorted(file for file in set(map(file_of, tests or ())) if file in tree)
        if tests is not None:
            if not files:
                return TestRun()
            args = [arg for arg in args if not any(selects(arg, path) for path in tree)]
        self._runtime.faults(
            self.environment, tree
        )  # A service that this source breaks is its fault.
        job = replace(self._job, args=args, places=files or None, hash_seed=hash_seed)
        run = run_pytest(self._workspace, job)
        if rewritten := sorted(set(run.altered) & set(map(file_of, run.tests))):
            run.tampering.append(f"{join_truncated(rewritten)} was rewritten while the tests ran")
        self.ran_out_of_time |= run.out_of_time
        return run

    def close(self) -> None:
        self._workspace.close()


def passed(run: TestRun, test: str) -> bool:
    return test in run.tests and run.tests[test].ok


def failed(run: TestRun, test: str) -> bool:
    """By itself, or with its file."""
    result = run.result(test)
    return result is not None and result.outcome == "failed"
