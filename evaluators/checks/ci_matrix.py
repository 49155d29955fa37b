"""Runs the tests again as other jobs of the project's CI do, where one run cannot judge alone.

That is so if the change has moved to another Python, if its new tests are for a newer one, or if
a variable switches the source between implementations.
"""

import logging
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace

from proofmill.evaluators.check_context import CheckContext, CheckResult, EnvironmentPair
from proofmill.evaluators.checks.tests.check import check_tests
from proofmill.evaluators.checks.tests.findings import describe_result
from proofmill.evaluators.checks.tests.reruns import RepeatableRun
from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import clip
from proofmill.evaluators.runners.protocol import RunOptions
from proofmill.evaluators.runners.python_runners import python_runners
from proofmill.evaluators.runners.results import TestRun, file_of, selects
from proofmill.evaluators.testfiles import is_auxiliary_path
from proofmill.evaluators.verdict import PYTEST, Check, Finding
from proofmill.sandbox.env.discovery.model import FROM_SETTINGS
from proofmill.sandbox.env.environments import Environment
from proofmill.sandbox.env.python.choose_python import (
    allowed_versions,
    lowest_first,
    stated_versions,
)
from proofmill.sandbox.env.python.installer import InstallError
from proofmill.sandbox.exec.protocol import SandboxError

logger = logging.getLogger(__name__)

_MAX_VARIANTS = 3
# These read variables for the build, or to choose the tests' set-up.
_SETS_THINGS_UP = re.compile(r"(^|/)(setup|manage|[aw]sgi)\.py$|settings")


def check_ci_matrix(context: CheckContext) -> Iterator[CheckResult]:
    """Run tests on the Pythons and under the variables that the main checks did not have."""
    yield from _check_on_base_python(context)
    yield from _check_skips_on_newest_python(context)
    yield from _check_variants(context)


def _check_on_base_python(context: CheckContext) -> Iterator[CheckResult]:
    """Run the tests on the base's Python too, if the change leaves it and claims to support it.

    Otherwise an edit to `.python-version` or a workflow could hide code that fails on it.
    """
    python = context.base_environment.choices.python
    version = python.value
    supported = context.environment.supported_pythons
    if version == context.environment.choices.python.value:
        return
    if not supported or not allowed_versions(supported, [version]):
        return
    key = f"{PYTEST}-python-{version}"
    try:
        environment = context.runtime.environments.provide_on(context.input.change.tree, python)
    except InstallError as error:
        message = f"The change supports Python {version}, but cannot be installed on it"
        finding = Finding(
            check=key, code=Code.INSTALL_FAILED, message=message, detail=clip(str(error))
        )
        yield CheckResult.from_findings(key, message, [finding])
        return

    environments = EnvironmentPair(context.base_environment, environment)
    yield from _check_again(context, environments, key, f"On Python {version}")


def _check_again(
    context: CheckContext, environments: EnvironmentPair, key: str, label: str
) -> Iterator[CheckResult]:
    """Run the test check in other environments. `label` starts each finding's message."""
    other = replace(context, environments=environments, artifacts=context.artifacts.within(key))
    known = {each.message for result in context.earlier for each in result.integrity_findings}

    def marked(finding: Finding, check: str) -> Finding:
        message = f"{label}: {finding.message}"
        return finding.model_copy(update={"check": check, "message": message})

    for result in check_tests(other, python_runners):
        findings = [marked(finding, key) for finding in result.findings]
        # Such as an old test that the change skips here alone. A new one may need the new Python.
        known.update(each.message for each in result.new_skips)
        raised = [each for each in result.integrity_findings if each.message not in known]
        if findings or raised or result.status == "passed":
            raised = [marked(finding, finding.check) for finding in raised]
            yield CheckResult.from_findings(
                key, result.summary, findings, integrity_findings=raised
            )


def _check_variants(context: CheckContext) -> Iterator[CheckResult]:
    """Run the tests under each other value that CI gives to a variable which the source reads.

    Such a variable often turns a C extension off, so that other code is tested.
    """
    if any(result.key == PYTEST and result.status != "passed" for result in context.earlier):
        return
    variants: list[dict[str, str]] = []
    for environment in (context.base_environment, context.environment):
        variants += [each for each in _variants(context, environment) if each not in variants]
    for number, variant in enumerate(variants[:_MAX_VARIANTS], start=1):
        environments = EnvironmentPair(
            _with_variables(context.base_environment, variant),
            _with_variables(context.environment, variant),
        )
        label = " ".join(f"{name}={shlex.quote(value)}" for name, value in variant.items())
        key = f"{PYTEST}-variant-{number}"
        yield from _check_again(context, environments, key, f"With {label}")


def _variants(context: CheckContext, environment: Environment) -> Iterator[dict[str, str]]:
    """Yield how each other call of the tests sets the source's variables. "" stands for unset."""
    statements = environment.statements
    command = statements.test_command
    if command is None or command.source == FROM_SETTINGS:
        return
    for other in statements.other_variables:
        variant = {
            name: other.get(name, "")
            for name in sorted({*other, *command.variables} - {*context.input.settings.env})
            if other.get(name, "") != command.variables.get(name, "")
            and _source_reads(context, name)
        }
        if variant:
            yield variant


def _source_reads(context: CheckContext, variable: str) -> bool:
    """Return whether a module of the project's packages names a variable, on either side."""
    inputs = context.input
    quoted = re.compile(f"[\"']{re.escape(variable)}[\"']")
    return any(
        quoted.search(tree.text(path))
        for tree in (inputs.base, inputs.tree)
        for path in tree
        if path.endswith(".py")
        and not inputs.test_files.is_test_file(path)
        and not is_auxiliary_path(path)
        and not _SETS_THINGS_UP.search(path)
    )


def _with_variables(environment: Environment, variant: Mapping[str, str]) -> Environment:
    command = environment.statements.test_command
    if command is None:
        return environment
    variables = {name: value for name, value in command.variables.items() if name not in variant}
    variables.update({name: value for name, value in variant.items() if value})
    # A floor is for the code that the main run reaches.
    command = replace(command, variables=variables, coverage_report=None)
    return replace(environment, statements=replace(environment.statements, test_command=command))


def _check_skips_on_newest_python(context: CheckContext) -> Iterator[CheckResult]:
    """Run the new tests that were skipped, on the newest Python at hand that the project states.

    Those that pass there need no approval. Whatever cannot run there leaves things as they were.
    """
    skips = {}
    for result in context.earlier:
        if result.key == PYTEST:
            skips = dict(result.new_skips)
    environment = None
    if skips:
        environment = _on_newest_python(context)
    if environment is None:
        return
    runners = python_runners(context.input, context.base_environment, environment)
    if isinstance(runners, Check):
        return

    version = environment.choices.python.value
    key = f"{PYTEST}-skipped-python-{version}"
    options = RunOptions(only=[test for tests in skips.values() for test in tests], parallel=False)
    with closing(context.runtime.workspace(environment, runners.head.tree)) as workspace:
        run = runners.head.run(workspace, options)
        failed = set(run.with_outcome("failed"))
        failed -= RepeatableRun(runners.head, workspace, options, run).find_passing_alone(failed)
    evidence = context.artifacts.keep(f"{key}.log", run.log)

    findings = [
        Finding(
            check=key,
            code=Code.TEST_FAILED,
            message=f"On Python {version}: {test} does not pass",
            observed=describe_result(run.tests[test]),
            file=file_of(test),
            detail=clip(run.tests[test].detail) or None,
            evidence=evidence,
            reproduce=runners.head.command_for(test),
        )
        for test in sorted(failed)
        if not run.tests[test].lacks_dependency
    ]
    lifted = [finding for finding, tests in skips.items() if _all_pass(run, tests)]
    if findings or lifted:
        summary = f"{len(run.with_outcome('passed'))} passed"
        if findings:
            summary = f"{len(findings)} failed, {summary}"
        yield replace(CheckResult.from_findings(key, summary, findings), lifted_findings=lifted)


def _on_newest_python(context: CheckContext) -> Environment | None:
    """Return the change's environment on its newest stated Python, if that is a second one."""
    own = context.environment
    stated = stated_versions(own.statements.pythons)
    pythons = {each.value: each for each in own.python_candidates if each.value in stated}
    newest = next(reversed(lowest_first(pythons)), own.choices.python.value)
    if newest == own.choices.python.value:
        return None
    try:
        return context.runtime.environments.provide_on(context.input.change.tree, pythons[newest])
    except (InstallError, SandboxError) as error:
        logger.info("The change cannot be installed on Python %s: %s", newest, error)
        return None


def _all_pass(run: TestRun, selectors: Sequence[str]) -> bool:
    """Return whether a sound run has tests for each selector, and passed all of them."""
    if run.stop or run.tampering or run.altered:
        return False
    for selector in selectors:
        outcomes = {each.outcome for test, each in run.tests.items() if selects(selector, test)}
        if outcomes != {"passed"}:
            return False
    return True
