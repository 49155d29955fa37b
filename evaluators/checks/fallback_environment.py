"""Starts the Python test check, and switches to another environment if the base is broken."""

import logging
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from proofmill.evaluators.check_context import CheckContext, CheckResult
from proofmill.evaluators.checks.tests.baseline import Baseline
from proofmill.evaluators.checks.tests.check import check_tests
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.runners.protocol import RunnerChoice, RunOptions, TestRunner
from proofmill.evaluators.runners.python_runners import python_runners
from proofmill.evaluators.runners.results import TestResult, TestRun
from proofmill.evaluators.verdict import Check
from proofmill.sandbox.env.choose_python_and_date import Fallback
from proofmill.sandbox.env.environments import Environment
from proofmill.sandbox.env.python.installer import InstallError
from proofmill.sandbox.env.workspace import Workspace
from proofmill.sandbox.exec.protocol import SandboxError

logger = logging.getLogger(__name__)


# Fewer old failures than this are not worth a second installation and run.
_BROKEN_SHARE = 0.02
_BRIEF_SECONDS = 30


class _Damage(NamedTuple):
    """What is wrong with a run of tests, worst first. The lesser of two is the better."""

    has_stopped: bool
    build_fails: bool
    files: int
    tests: int


class EnvironmentReplaced(Exception):
    """A fallback suits the base better, so the main checks must start again."""


def check_python_tests(context: CheckContext) -> Iterator[CheckResult]:
    """Run the test check. Raises EnvironmentReplaced as soon as its first run shows cause."""
    environments = context.runtime.environments
    fallbacks = environments.fallbacks_for(context.base_environment, build_fails=True)
    if not fallbacks or not context.input.base:
        return check_tests(context, python_runners)
    is_first_choice = True

    def runners_for(inputs: EvaluationInput, base: Environment, own: Environment) -> RunnerChoice:
        nonlocal is_first_choice
        runners = python_runners(inputs, base, own)
        if isinstance(runners, Check) or not is_first_choice:
            return runners
        is_first_choice = False
        head = _WatchedRunner(runners.head, context)
        if runners.regression is runners.head:
            return replace(runners, head=head, regression=head)
        return replace(runners, head=head)

    return check_tests(context, runners_for)


class _WatchedRunner:
    """A runner that looks at its first run, before time is spent on comparing a broken one."""

    def __init__(self, runner: TestRunner, context: CheckContext) -> None:
        self._runner = runner
        self._context = context
        self._has_run = False
        self.tree = runner.tree
        self.time_limit = runner.time_limit
        self.fingerprint = runner.fingerprint
        self.defines_tests = runner.defines_tests
        self.command_for = runner.command_for

    def run(self, workspace: Workspace, options: RunOptions) -> TestRun:
        if self._has_run:
            return self._runner.run(workspace, options)
        self._has_run = True
        # Each restart after a hang would take minutes.
        run = self._runner.run(workspace, replace(options, restarts=0))
        if _fall_back(self._context, run, build_fails=workspace.install_failure is not None):
            raise EnvironmentReplaced
        if options.restarts and run.crashed_tests() and not run.out_of_time:
            return self._runner.run(workspace, options)
        return run


def _fall_back(context: CheckContext, head: TestRun, *, build_fails: bool) -> bool:
    """If the base is broken, switch to an environment in which it is less so, if there is one.

    Returns whether it switched. The base's own tests decide which, so a change cannot pick the
    environment that suits it. One that does harm of its own stays where that harm shows.
    """
    base = context.base_environment
    build_fails = build_fails and _build_fails(context, base)
    environments = context.runtime.environments
    fallbacks = environments.fallbacks_for(base, build_fails=build_fails)
    if not fallbacks or not (build_fails or _is_broken(head)):
        return False
    crashed = head.crashed_tests()
    if crashed:
        today = _run_briefly(context, base, crashed)
        if not today.crashed_tests():
            return False
        others = [name for name in head.failures if name not in crashed]
        if others:
            today.extend(_run_briefly(context, base, others))
    else:
        today = _run_base(context, base)
    if not (build_fails or _is_broken(today)) or adds_failures(head, today):
        return False
    damage = _damage(today, build_fails=build_fails)
    if not (damage.has_stopped or damage.build_fails or damage.files):
        # Code that does not fit its Python fails as it is imported, as a rule.
        fallbacks = [fallback for fallback in fallbacks if not fallback.python]

    chosen = Fallback()
    try:
        for fallback in fallbacks:
            environments.use_fallback(fallback)
            if _is_better(context, today, build_fails=build_fails):
                chosen = fallback
                break
    finally:
        environments.use_fallback(chosen)
    return chosen != Fallback()


def adds_failures(head: TestRun, base: TestRun) -> bool:
    """Return whether the change's run has a failure for which the base's run shows no cause.

    That is a test which passes on the base, or a new one with a kind of error that it never has.
    """
    passed = base.with_outcome("passed")
    if passed and head.stop and not base.stop:
        return True
    for test in passed:
        result = head.result(test)
        if result and result.outcome == "failed":
            return True
    if base.stop:
        return False  # What it never got to might have failed in any way.
    old_kinds = {_kind_of_error(base.results[name]) for name in base.failures}
    new = [name for name in head.failures if name not in base.results]
    return any(_kind_of_error(head.results[name]) not in old_kinds for name in new)


def _kind_of_error(result: TestResult) -> str:
    """Return the type of the exception, with which a failure's message starts."""
    kind = re.split(r"[:\s]", result.message, maxsplit=1)[0]
    if kind == "assert":  # pytest leaves the type out of some.
        return "AssertionError"
    return kind


def _is_broken(run: TestRun) -> bool:
    damage = _damage(run, build_fails=False)
    if damage.has_stopped or damage.files:
        return True
    return damage.tests > _BROKEN_SHARE * len(run.tests)


def _damage(run: TestRun, *, build_fails: bool) -> _Damage:
    has_stopped = bool(run.crashed_tests() or (run.stop and not run.out_of_time))
    files = [result for result in run.files.values() if result.outcome == "failed"]
    tests = [result for result in run.tests.values() if result.outcome == "failed"]
    return _Damage(has_stopped, build_fails, len(files), len(tests))


def _is_better(context: CheckContext, today: TestRun, *, build_fails: bool) -> bool:
    """Return whether less is wrong with the base under the fallback in use, and more passes."""
    try:
        new = context.runtime.environments.provide(context.input.change.base)
    except (InstallError, SandboxError) as error:
        # The first environment can still judge the change, and reports what it could not see.
        logger.info("The fallback cannot be installed: %s", error)
        return False
    if new.installed == context.base_environment.installed and not build_fails:
        return False
    crashed = today.crashed_tests()
    if crashed and _run_briefly(context, new, crashed).stop:
        return False
    run = _run_base(context, new)
    before = _damage(today, build_fails=build_fails)
    after = _damage(run, build_fails=_build_fails(context, new))
    logger.debug("The base has %s, and under the fallback %s", before, after)
    gain = len(run.with_outcome("passed")) - len(today.with_outcome("passed"))
    # Failures that merely turn into skips are no gain.
    return after < before and (gain > 0 or (gain == 0 and build_fails))


def _build_fails(context: CheckContext, environment: Environment) -> bool:
    """Return whether the base cannot be built in an environment."""
    if not environment.install_plan.must_build:
        return False
    with closing(context.runtime.workspace(environment, context.input.base)) as workspace:
        workspace.fresh()
        return workspace.install_failure is not None


def _run_briefly(context: CheckContext, environment: Environment, tests: list[str]) -> TestRun:
    """Run some of the base's tests on the base, without waiting long for one that hangs."""
    settings = context.input.settings.with_test_timeout(_BRIEF_SECONDS)
    inputs = replace(context.input, settings=settings)
    runners = python_runners(inputs, environment, environment)
    if isinstance(runners, Check) or runners.base is None:
        return TestRun()
    with closing(context.runtime.workspace(environment, runners.base.tree)) as workspace:
        return runners.base.run(workspace, RunOptions(only=tests, parallel=False))


def _run_base(context: CheckContext, environment: Environment) -> TestRun:
    """Return the run of the base's tests on the base, from the cache if it is there."""
    runners = python_runners(context.input, environment, environment)
    if isinstance(runners, Check) or runners.base is None:
        return TestRun()
    with closing(context.runtime.workspace(environment, runners.base.tree)) as workspace:
        baseline = Baseline(context, runners.base, workspace)
        baseline.run_whole()
    return baseline.run
