"""The `environment` check: dependencies install, and `setup`, `build` and the services work.

It comes before all other checks, and is listed in the verdict only if it finds a problem.
"""

import re
from dataclasses import replace

from proofmill.evaluators.check_context import CheckContext, CheckResult, EnvironmentPair
from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import clip, join_truncated
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.verdict import (
    ENVIRONMENT,
    Finding,
    FindingStatus,
    Note,
    integrity_finding,
)
from proofmill.sandbox.env.app_requirements import SetupFailure
from proofmill.sandbox.env.discovery.model import FROM_SETTINGS
from proofmill.sandbox.env.environments import Environment
from proofmill.sandbox.env.hints import hint_for
from proofmill.sandbox.env.python.choose_python import stated_versions
from proofmill.sandbox.env.python.declared_deps import name_of
from proofmill.sandbox.env.python.install_plan import InstallPlanError
from proofmill.sandbox.env.python.installer import InstallError
from proofmill.sandbox.env.setup_and_build import paths_in_command
from proofmill.sandbox.exec.protocol import SandboxError
from proofmill.sandbox.git.tree import Tree

_NODE_FRAME = re.compile(r"(?m)^ +at .*(node_modules/|node:).*\n?")
_INSTALL_HINT = (
    "Under [environment] in proofmill.toml, set python, extras, groups or requirements to what the "
    "tests need."
)
_SETUP_HINT = "setup sees only the files that match setup_inputs, and is not given env."
_PROGRAM_HINT = "A program is missing. Name it in the settings `node` or `system_packages`."


def require_environment(runtime: EvaluationRuntime, tree: Tree) -> Environment:
    """Return a tree's environment, or raise `SandboxError`: no change is to blame for it."""
    try:
        return runtime.environments.provide(tree)
    except InstallError as error:
        raise _project_not_installable(error) from None


def prepare_environments(context: CheckContext) -> tuple[CheckResult, EnvironmentPair | None]:
    """Return the check's result, and the environments if the main checks can run in them."""
    check = _EnvironmentCheck(context)
    environments = check.run()
    result = CheckResult.only_notes(ENVIRONMENT, check.notes)
    if check.findings:
        summary = check.findings[-1].message
        result = CheckResult.from_findings(ENVIRONMENT, summary, check.findings, notes=check.notes)
    return replace(result, integrity_findings=check.integrity_findings), environments


def _project_not_installable(error: InstallError) -> SandboxError:
    hint = hint_for(str(error)) or _INSTALL_HINT
    return SandboxError(f"The project's dependencies cannot be installed.\n{error}\n{hint}")


class _EnvironmentCheck:
    """Prepares both environments, and decides whether the change is to blame for a failure."""

    def __init__(self, context: CheckContext) -> None:
        self.findings: list[Finding] = []
        self.integrity_findings: list[Finding] = []
        self.notes: list[Note] = []
        self._context = context
        self._runtime = context.runtime
        self._inputs = context.input

    def run(self) -> EnvironmentPair | None:
        try:
            return self._prepare()
        except InstallPlanError as error:
            if not self._context.policy.settings_fit_base:
                raise
            self._report_install_failure(observed=str(error))
            return None

    def _prepare(self) -> EnvironmentPair | None:
        change = self._inputs.change
        self._runtime.set_base(change.base, change.repository.commit_date(change.base_id))
        base = None
        base_is_broken = False
        if change.base:
            try:
                base = self._runtime.environments.provide(change.base)
            except InstallError:
                base_is_broken = True
        try:
            changed = self._runtime.environments.provide(change.tree)
        except InstallError as error:
            if base_is_broken:
                raise _project_not_installable(error) from None
            evidence = self._context.artifacts.keep("install.log", str(error))
            self._report_install_failure(detail=clip(str(error)), evidence=evidence)
            return None
        self._check_skipped_dependencies(base, changed, base_is_broken)
        self._note_versions(base, changed)
        self._note_python(base, changed)
        if not self._check_setup(base, changed):
            return None
        return EnvironmentPair(base or changed, changed)

    def _report_install_failure(
        self, observed: str | None = None, detail: str | None = None, evidence: str | None = None
    ) -> None:
        finding = Finding(
            check=ENVIRONMENT,
            code=Code.INSTALL_FAILED,
            message="The change's dependencies cannot be installed",
            observed=observed,
            detail=detail,
            evidence=evidence,
        )
        self.findings.append(finding)

    def _check_skipped_dependencies(
        self, base: Environment | None, changed: Environment, base_is_broken: bool
    ) -> None:
        """Fail for a dependency that the installer skipped, unless it did so on the base too."""
        skipped = changed.installed.left_out
        skipped_on_base = base.installed.left_out if base else []
        new = [line for line in skipped if line not in skipped_on_base]
        if new and not base_is_broken:
            message = f"{join_truncated(new)} cannot be installed beside the other dependencies"
            self.findings.append(
                Finding(check=ENVIRONMENT, code=Code.DEPENDENCY_CONFLICT, message=message)
            )
        elif skipped:
            text = f"Could not be installed: {join_truncated(skipped, 10)}"
            self.notes.append(Note(code=Code.DEPENDENCIES_SKIPPED, text=text, not_checked=True))

    def _note_versions(self, base: Environment | None, changed: Environment) -> None:
        if changed.installed.ignored_pins:
            text = "The locked versions could not be installed; newer ones were used"
            self.notes.append(Note(code=Code.LOCK_FILE_IGNORED, text=text))
        date = (base or changed).choices.exclude_newer
        if date and date.source != FROM_SETTINGS:
            text = (
                "Today's packages leave the base broken, so they were resolved as of its commit, "
                f'{date.value}. environment.exclude_newer = "commit" skips the first try.'
            )
            self.notes.append(Note(code=Code.DEPENDENCIES_DATED, text=text, not_checked=True))
        installed = changed.installed
        if installed.undated:
            releases = [f"{name} {installed.versions[name]}" for name in installed.undated]
            text = (
                f"Newer than {changed.install_plan.exclude_newer}, since the index has no release "
                f"that old: {join_truncated(releases, 10)}"
            )
            self.notes.append(Note(code=Code.NEWER_THAN_DATE, text=text))
        if base and base.key_before_setup != changed.key_before_setup:
            versions = _describe_version_changes(base, changed)
            text = f"Dependencies changed, so the environment was rebuilt: {versions}"
            self.notes.append(Note(code=Code.DEPENDENCIES_CHANGED, text=text))
            unpinned = find_unpinned(base, changed)
            if unpinned and not changed.choices.exclude_newer:
                text = (
                    f"The change unpins {join_truncated(unpinned)}, and so gets today's releases. "
                    'To judge an old change, set environment.exclude_newer to its date or "commit".'
                )
                self.notes.append(Note(code=Code.DEPENDENCIES_CHANGED, text=text))

    def _note_python(self, base: Environment | None, changed: Environment) -> None:
        """Say so wherever the Python is not the one that a reader of the project would expect."""
        python = changed.choices.python
        stated = changed.statements.pythons
        first = changed.python_candidates[0].value
        if stated and first not in stated_versions(stated) and python.source != FROM_SETTINGS:
            text = (
                f"Python {join_truncated(stated.value)}, which {stated.source} names, is not at "
                f"hand and was not fetched, so {python.value} was used"
            )
            self.notes.append(Note(code=Code.PYTHON_NOT_AT_HAND, text=text, not_checked=True))
        if first != changed.install_plan.python:
            text = f"The project does not work on Python {first} here, so {python.value} was used"
            self.notes.append(Note(code=Code.PYTHON_REPLACED, text=text, not_checked=True))
        if base and base.choices.python.value != python.value:
            text = f"The change moves from Python {base.choices.python.value} to {python.value}"
            self.notes.append(Note(code=Code.PYTHON_CHANGED, text=text))

    def _check_setup(self, base: Environment | None, changed: Environment) -> bool:
        """Try `setup`, `build` and the services. Return whether the main checks can run."""
        # The base is tried even if the change works, so that a service which is down by chance
        # during the base's tests is noticed, and excuses nothing.
        on_base = self._runtime.setup_failures(base, self._inputs.base) if base else []
        failures = self._runtime.setup_failures(changed, self._inputs.tree)
        self._check_stated_steps(base, changed, on_base, failures)
        on_base = [failure for failure in on_base if not failure.is_stated]
        failures = [failure for failure in failures if not failure.is_stated]
        if not failures:
            return True
        failure = failures[0]
        base_lacks_inputs = base is None or any(not old.has_inputs for old in on_base)
        if not failure.has_inputs and base_lacks_inputs:
            if len(failures) == 1:
                self._report_missing_inputs(failure)
                return True
            failure = failures[1]
        if _base_excuses(self._inputs, failure, on_base):
            message = f"{failure.summary}, and fails on the base as well"
            self._report_setup_failure(failure, Code.SETUP_FAILS_ON_BASE, message, "unresolved")
        else:
            self._report_setup_failure(failure, Code.SETUP_FAILED, failure.summary, "failed")
        return False

    def _check_stated_steps(
        self,
        base: Environment | None,
        changed: Environment,
        on_base: list[SetupFailure],
        failures: list[SetupFailure],
    ) -> None:
        """Judge the steps before the tests that were read from the project's own files."""
        steps = changed.statements.steps
        if steps is None or self._runtime.settings.build is not None:
            return
        old_steps: tuple[str, ...] = ()
        if base and base.statements.steps:
            old_steps = base.statements.steps.value
        new_steps = [step for step in steps.value if step not in old_steps]
        if new_steps and self._inputs.has_baseline:
            # They can make files that the commit lacks, and that the base's tests then get.
            finding = integrity_finding(
                Code.STATED_STEP_ADDED,
                "The change brings its own steps before the tests",
                observed=clip("\n".join(new_steps), 600),
                file=steps.source,
                accept="tests",
            )
            self.integrity_findings.append(finding)

        failing_on_base = {failure.command for failure in on_base}
        for failure in failures:
            if not failure.is_stated:
                continue
            message = f"A step before the tests {failure.ending}: {failure.command}"
            if failure.command in failing_on_base or failure.program_missing:
                self._context.artifacts.keep("build.log", failure.log)
                text = f"{message}. The tests ran without it. It printed: {failure.log[-200:]}"
                self.notes.append(Note(code=Code.STATED_STEP_FAILED, text=text, not_checked=True))
            elif failure.command in old_steps:
                self._report_setup_failure(failure, Code.SETUP_FAILED, message, "failed")
            else:
                self._report_setup_failure(failure, Code.SETUP_FAILED, message, "unresolved")

    def _report_missing_inputs(self, failure: SetupFailure) -> None:
        """Report that `setup` has no files yet. A later task may add them; the last one must."""
        code = Code.SETUP_WITHOUT_INPUTS
        message = "setup cannot work, since no file matches setup_inputs"
        if not self._inputs.is_final:
            self.notes.append(Note(code=code, text=message, not_checked=True))
        elif _is_set_by_plan(self._inputs, failure):
            self._report_setup_failure(failure, code, message, "failed")
        else:
            self._report_setup_failure(failure, code, message, "unresolved")

    def _report_setup_failure(
        self, failure: SetupFailure, code: Code, message: str, status: FindingStatus
    ) -> None:
        # Node's own stack frames would crowd out the error. The artifact keeps them.
        log = _NODE_FRAME.sub("", failure.log)
        details = []
        if len(log) > 600:
            details.append(clip(log, 2500))
        if failure.program_missing:
            details.append(_PROGRAM_HINT)
        if failure.setting == "setup":
            details.append(_SETUP_HINT)
        finding = Finding(
            check=ENVIRONMENT,
            code=code,
            message=message,
            status=status,
            observed=clip(log, 600) or "it printed nothing",
            detail="\n".join(details).strip() or None,
            evidence=self._context.artifacts.keep(f"{failure.setting}.log", failure.log),
            reproduce=failure.command,
        )
        self.findings.append(finding)


def find_unpinned(base: Environment, changed: Environment) -> list[str]:
    """Return the packages that only the base pins, and that the change gets another version of."""
    old = base.installed.versions
    new = changed.installed.versions
    names = (_pinned(base) - _pinned(changed)) & old.keys() & new.keys()
    return sorted(name for name in names if old[name] != new[name])


def _pinned(environment: Environment) -> set[str]:
    plan = environment.install_plan
    lines = plan.needed | plan.wanted | plan.pins
    return {name_of(line) for line in lines if "==" in line.partition(";")[0]}


def _describe_version_changes(base: Environment, changed: Environment) -> str:
    old = base.installed.versions
    new = changed.installed.versions
    changes = [
        f"{name} {old.get(name, 'none')} -> {new.get(name, 'none')}"
        for name in sorted({*old, *new})
        if old.get(name) != new.get(name)
    ]
    return join_truncated(changes, 10) or "the same versions"


def _is_set_by_plan(inputs: EvaluationInput, failure: SetupFailure) -> bool:
    """Return whether a run's plan brings the failing setting. Then the run must make it work."""
    if not inputs.is_run or inputs.plan is None or inputs.plan.settings is None:
        return False
    return inputs.plan.settings.is_set(failure.setting)


def _base_excuses(
    inputs: EvaluationInput, failure: SetupFailure, on_base: list[SetupFailure]
) -> bool:
    """Return whether the same step fails on the base, and not for lack of the change's files."""
    if not inputs.has_baseline or _is_set_by_plan(inputs, failure):
        return False
    steps = {failure.step}
    if failure.setting == "build":
        steps.add("setup")  # Where setup failed, the base never got as far as its build.
    same = [old for old in on_base if old.step in steps and old.has_inputs]
    if not same:
        return False
    added = _nameable_paths(inputs.tree) - _nameable_paths(inputs.base)
    return not any(paths_in_command(old.command) & added for old in same)


def _nameable_paths(tree: Tree) -> set[str]:
    """Return what a command can name: files, folders, and modules as for `python -m`."""
    paths = {*tree, *tree.folders} - {""}
    modules = {path.removesuffix(".py").replace("/", ".") for path in tree if path.endswith(".py")}
    return paths | modules
