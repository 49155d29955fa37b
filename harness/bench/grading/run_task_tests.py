"""Runs a task's tests on one version of the source. Grading and mining both use this."""

from collections.abc import Collection

from proofmill.evaluators.formatting import clip, join_truncated
from proofmill.evaluators.runners.protocol import RunOptions, TestRunner
from proofmill.evaluators.runners.pytest.base_and_head_targets import (
    PytestTarget,
    base_target,
    regression_target,
)
from proofmill.evaluators.runners.pytest.runner import PytestRunner
from proofmill.evaluators.runners.results import TestRun, file_of
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.testfiles import TestFileClassifier, classify_change
from proofmill.harness.bench.grading.own_runners import (
    DjangoRunner,
    django_file_of,
    has_own_runner,
    own_runner,
)
from proofmill.harness.bench.trial_repo import FileChanges
from proofmill.sandbox.env.environments import Environment
from proofmill.sandbox.env.python.install_plan import InstallPlanError
from proofmill.sandbox.env.python.installer import InstallError
from proofmill.sandbox.exec.protocol import UnsupportedConfig
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.benchmark.listed_ids import names_its_file

_MAX_RESTARTS = 3


class NoTestEnvironment(Exception):
    """The dependencies or services that the task's own files ask for are not available here."""


class SolutionInDependencies(NoTestEnvironment):
    """A dependency installs a release of the project itself, from which an agent could copy."""


class TaskTests:
    """The source of `tree`, under the tests of `base` with `test_changes` applied.

    Tests, fixtures, test settings and dependencies are always the task's, never the answer's.
    """

    def __init__(
        self, runtime: EvaluationRuntime, base: Tree, tree: Tree, test_changes: FileChanges
    ) -> None:
        task_tree = base.overlay(test_changes)
        self.environment = provide_environment(runtime, task_tree)
        self.timed_out = False
        """True once any run has hit the time limit."""
        test_files = classify_change(runtime.settings, task_tree, tree.overlay(test_changes))
        self._runtime = runtime
        self._changed_modules = [path for path in test_changes if test_files.is_test_module(path)]
        target = _target(test_files)
        self._runner: TestRunner | DjangoRunner
        if has_own_runner(task_tree):
            self._runner = own_runner(task_tree, target.tree, test_changes, runtime.settings)
        else:
            self._runner = PytestRunner(target, runtime.settings)
        self._workspace = runtime.workspace(self.environment, self._runner.tree)

    def run(self, tests: Collection[str] | None, seed: int = 0) -> TestRun:
        """Run every file that holds one of these tests or, for None, all the tests."""
        tree = self._runner.tree
        files = None
        if tests is not None:
            files = self.files_of(tests)
            if not files:
                return TestRun()
        # Once the runtime knows that this source breaks a service, that fails the tests and is
        # not raised as an infrastructure error.
        self._runtime.setup_failures(self.environment, tree)
        options = RunOptions(places=files, seed=seed, restarts=_MAX_RESTARTS)
        run = self._runner.run(self._workspace, options)

        rewritten = sorted(set(run.altered) & {file_of(test) for test in run.tests})
        if rewritten:
            run.tampering.append(f"{join_truncated(rewritten)} was rewritten while the tests ran")
        if run.out_of_time:
            self.timed_out = True
        return run

    def files_of(self, tests: Collection[str]) -> list[str]:
        """Return the tests' files. An id that names none is in one that the task adds or edits."""
        tree = self._runner.tree
        files = set()
        for test in tests:
            if names_its_file(test) or file_of(test) in tree:
                files.add(file_of(test))
                continue
            files.update(self._changed_modules)
            django_file = django_file_of(test, tree)
            if django_file:
                files.add(django_file)
        return sorted(file for file in files if file in tree)

    def close(self) -> None:
        self._workspace.close()


def has_passed(run: TestRun, test: str) -> bool:
    """Return True if the test itself reported a pass."""
    return test in run.tests and run.tests[test].ok


def has_failed(run: TestRun, test: str) -> bool:
    """Return True if the test failed, or its whole file did."""
    result = run.result(test)
    return result is not None and result.outcome == "failed"


def provide_environment(runtime: EvaluationRuntime, tree: Tree) -> Environment:
    """Return an environment in which the tree's tests can run, or raise NoTestEnvironment."""
    try:
        environment = runtime.environments.provide(tree)
        failures = runtime.setup_failures(environment, tree)
    except (InstallError, InstallPlanError, UnsupportedConfig) as error:
        raise NoTestEnvironment(clip(" ".join(str(error).split()), 1000)) from None
    for failure in failures:
        if not failure.is_stated:
            raise NoTestEnvironment(failure.summary)
    if not environment.has_pytest and not has_own_runner(tree):
        raise NoTestEnvironment("pytest cannot be installed beside the project's dependencies")
    refuse_own_release(environment)
    return environment


def refuse_own_release(environment: Environment) -> None:
    """Raise SolutionInDependencies if a release of the project itself is installed."""
    release = environment.installed.versions.get(environment.name)
    if release:
        raise SolutionInDependencies(
            f"{environment.name} {release} would be installed, and may hold the solution"
        )


def _target(test_files: TestFileClassifier) -> PytestTarget:
    """Return the answer's source with the task's tests.

    Unlike in `check`, the answer's test roots and pytest settings do not apply even where the
    task has none.
    """
    regression = regression_target(test_files)
    restored_roots = {root.path: root for root in regression.roots}
    roots = []
    for root in base_target(test_files).roots:
        if root.config:
            roots.append(restored_roots.get(root.path, root))
        else:
            roots.append(root)
    return PytestTarget(regression.tree, roots)
