"""Runs the tests in a second environment, where the first cannot judge a change alone.

That is so if the base is broken in it, or if the change has moved to another Python.
"""

import logging
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from proofmill.evaluators.check_context import CheckContext, CheckResult, EnvironmentPair
from proofmill.evaluators.checks.tests.check import check_tests
from proofmill.evaluators.checks.tests.runs import Baseline
from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import clip
from proofmill.evaluators.runners.python_runners import python_runners
from proofmill.evaluators.runners.results import StopCause, TestRun
from proofmill.evaluators.verdict import PYTEST, Check, Finding
from proofmill.sandbox.env.environments import Environment, Fallback
from proofmill.sandbox.env.python.choose_python import allowed_versions
from proofmill.sandbox.env.python.installer import InstallError
from proofmill.sandbox.exec.protocol import SandboxError

logger = logging.getLogger(__name__)

# Fewer old failures than this are not worth a second installation and run.
_BROKEN_SHARE = 0.02


class _Damage(NamedTuple):
    """What is wrong with a run of tests, worst first. The lesser of two is the better."""

    has_stopped: bool
    build_fails: bool
    files: int
    tests: int


def fall_back(context: CheckContext) -> bool:
    """If the base is broken, switch to an environment in which it is less so, if there is one.

    Returns whether it switched. Only the base's own tests decide, so a change cannot pick the
    environment that suits it. `context.earlier` holds the results of the main checks.
    """
    results = [result for result in context.earlier if result.key == PYTEST]
    codes = {finding.code for result in results for finding in result.findings}
    build_fails = Code.BUILD_FAILS_ON_BASE in codes
    runs = [run for result in results for run in result.test_runs]
    if not build_fails and not any(map(_is_broken, runs)):
        return False
    environments = context.runtime.environments
    base = context.base_environment
    fallbacks = environments.fallbacks_for(base)
    if not fallbacks or not context.input.base:
        return False
    today = _run_base(context, base)
    if not build_fails and not _is_broken(today):
        return False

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


def _is_broken(run: TestRun) -> bool:
    damage = _damage(run, build_fails=False)
    if damage.has_stopped or damage.files:
        return True
    return damage.tests > _BROKEN_SHARE * len(run.tests)


def _damage(run: TestRun, *, build_fails: bool) -> _Damage:
    has_stopped = bool(run.stop and run.stop.cause == StopCause.RUNNER and not run.out_of_time)
    files = [result for result in run.files.values() if result.outcome == "failed"]
    tests = [result for result in run.tests.values() if result.outcome == "failed"]
    return _Damage(has_stopped, build_fails, len(files), len(tests))


def _is_better(context: CheckContext, today: TestRun, *, build_fails: bool) -> bool:
    """Return whether less is wrong with the base under the fallback in use, and no less passes."""
    old = context.base_environment
    try:
        new = context.runtime.environments.provide(context.input.change.base)
    except (InstallError, SandboxError) as error:
        # The first environment has judged the change already, and reports what it could not see.
        logger.info("The fallback cannot be installed: %s", error)
        return False
    if new.installed == old.installed and not build_fails:
        return False
    with closing(context.runtime.workspace(new, context.input.base, bare=True)) as workspace:
        workspace.fresh()
        still_fails = workspace.install_failure is not None
    run = _run_base(context, new)
    before = _damage(today, build_fails=build_fails)
    after = _damage(run, build_fails=still_fails)
    logger.debug("The base has %s, and under the fallback %s", before, after)
    return after < before and len(run.with_outcome("passed")) >= len(today.with_outcome("passed"))


def _run_base(context: CheckContext, environment: Environment) -> TestRun:
    """Return the run of the base's tests on the base, from the cache if it is there."""
    runners = python_runners(context.input, environment, environment)
    if isinstance(runners, Check) or runners.base is None:
        return TestRun()
    with closing(context.runtime.workspace(environment, runners.base.tree)) as workspace:
        baseline = Baseline(context, runners.base, workspace)
        baseline.run_whole()
    return baseline.run


def check_on_base_python(context: CheckContext) -> Iterator[CheckResult]:
    """Run the tests on the base's Python too, if the change leaves it and claims to support it.

    Otherwise an edit to `.python-version` or a workflow could hide code that fails on it.
    """
    version = context.base_environment.choices.python.value
    supported = context.environment.supported_pythons
    if version == context.environment.choices.python.value:
        return
    if not supported or not allowed_versions(supported, [version]):
        return
    key = f"{PYTEST}-python-{version}"
    try:
        environment = context.runtime.environments.provide_on_base_python(context.input.change.tree)
    except InstallError as error:
        message = f"The change supports Python {version}, but cannot be installed on it"
        finding = Finding(
            check=key, code=Code.INSTALL_FAILED, message=message, detail=clip(str(error))
        )
        yield CheckResult.from_findings(key, message, [finding])
        return

    on_base_python = replace(
        context,
        environments=EnvironmentPair(context.base_environment, environment),
        artifacts=context.artifacts.within(key),
    )
    for result in check_tests(on_base_python, python_runners):
        # What else it finds, such as edited tests, the main check reports.
        findings = []
        for finding in result.findings:
            message = f"On Python {version}: {finding.message}"
            findings.append(finding.model_copy(update={"check": key, "message": message}))
        if findings or result.status == "passed":
            yield CheckResult.from_findings(key, result.summary, findings)
