"""Run pytest in a workspace, with one process for each test root and our plugin loaded."""

import posixpath
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import join_truncated
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.pytest_config import root_of
from proofmill.evaluators.runners.protocol import (
    RunnerChoice,
    RunOptions,
    TestRunners,
    not_applicable,
)
from proofmill.evaluators.runners.pytest.base_and_head_targets import (
    PytestTarget,
    base_target,
    head_target,
    regression_target,
    under_base_settings,
)
from proofmill.evaluators.runners.pytest.invocations import (
    CommandLine,
    Invocation,
    places_for,
    plan_invocations,
)
from proofmill.evaluators.runners.pytest.rewrite_cache import rewrite_in_background, rewritten_code
from proofmill.evaluators.runners.pytest.stated_command import (
    StatedCommand,
    stated_command,
)
from proofmill.evaluators.runners.python.find_test_functions import defines_a_test
from proofmill.evaluators.runners.python.run_process import (
    Launch,
    Request,
    RunnerProcess,
    loader_source,
    module_sources,
    trace_unmeasured_lines,
)
from proofmill.evaluators.runners.results import StopCause, TestRun, file_of
from proofmill.evaluators.testfiles import TestFileClassifier
from proofmill.evaluators.verdict import PYTEST, Note
from proofmill.sandbox import cache
from proofmill.sandbox.env.environments import Environment
from proofmill.sandbox.env.workspace import Workspace
from proofmill.sandbox.exec.protocol import Sandbox, SandboxError
from proofmill.sandbox.git.project_folders import match_folders
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.settings.model import TOOL_SECONDS, Settings

# The time limits that apply if the settings give none.
PROJECT_TEST_SECONDS = 180
"""For one of the project's own tests, in the test check."""
NAMED_TEST_SECONDS = 60
"""For one test that a plan or a benchmark task names."""

_MEMORY_FOR_A_WORKER = 512 * 2**20
# Each is listed after those that it imports.
_PLUGIN_MODULES = (
    "rewrite_assertions",
    "tripwires",
    "case_files_plugin",
    "options_plugin",
    "gates_plugin",
    "reporter_plugin",
    "xdist_plugin",
    "run_pytest",
)


def pytest_runners(
    evaluation: EvaluationInput, base_environment: Environment, environment: Environment
) -> RunnerChoice:
    """Return pytest's runners for an evaluation, or the check that says why it does not apply."""
    settings = evaluation.settings
    if not settings.checks.pytest.enabled:
        return not_applicable(PYTEST, Code.DISABLED, "turned off in the settings")
    if not _has_python(evaluation.base) and not _has_python(evaluation.tree):
        return not_applicable(PYTEST, Code.NO_PYTHON_FILES, "no Python files")

    files = evaluation.test_files
    base_command = stated_command(evaluation.base, base_environment, settings)
    command = stated_command(evaluation.tree, environment, settings)

    base_tests = evaluation.base.select(
        path for path in evaluation.base if _is_rewritten(files, path)
    )

    def runner_for(target: PytestTarget) -> PytestRunner:
        return PytestRunner(target, settings, PROJECT_TEST_SECONDS, base_tests=base_tests)

    own_target = head_target(files, command)
    head = runner_for(own_target)
    gated_target = under_base_settings(files, files.tree, base_command)
    head_under_base_gates = None
    if _differ(gated_target, own_target):
        head_under_base_gates = runner_for(gated_target)
    regression = head
    if files.changed or files.changed_config_files or head_under_base_gates:
        regression = runner_for(regression_target(files, base_command))
    base = None
    if _has_python(evaluation.base):
        base = runner_for(base_target(files, base_command))
    notes = [*_notes_on_roots(evaluation), *_notes_on_command(evaluation, command)]
    return TestRunners(PYTEST, head, regression, base, notes, head_under_base_gates)


def _is_rewritten(files: TestFileClassifier, path: str) -> bool:
    """Return True if pytest is likely to rewrite the assertions of this file."""
    if not path.endswith(".py"):
        return False
    return posixpath.basename(path) == "conftest.py" or files.is_test_module(path)


def _differ(first: PytestTarget, second: PytestTarget) -> bool:
    """Return True if two targets have other files, roots, commands or settings."""
    if first.command != second.command or first.tree.differences(second.tree):
        return True
    return {root.path: root for root in first.roots} != {root.path: root for root in second.roots}


def _has_python(tree: Tree) -> bool:
    return any(path.endswith(".py") for path in tree)


def _notes_on_roots(evaluation: EvaluationInput) -> Iterator[Note]:
    """Yield a note for each root that is missing, and one for the tests that are in no root."""
    globs = evaluation.settings.checks.pytest.roots
    if not globs:
        return
    for glob in globs:
        if not match_folders(evaluation.tree.folders, [glob]):
            text = f"checks.pytest.roots: no folder matches {glob}"
            yield Note(code=Code.TEST_ROOT_MISSING, text=text, not_checked=True)

    files = evaluation.test_files
    outside = []
    for path in sorted(evaluation.tree.keys() - evaluation.locked_files):
        if files.is_test_module(path) and not root_of(files.head_roots, path).is_selected:
            outside.append(path)
    if outside:
        text = f"Tests outside checks.pytest.roots: {join_truncated(outside)}"
        yield Note(code=Code.TESTS_OUTSIDE_ROOTS, text=text, not_checked=True)


def _notes_on_command(evaluation: EvaluationInput, command: StatedCommand) -> Iterator[Note]:
    """Yield notes for the tests that the project's command leaves out, changed files first."""
    files = evaluation.test_files
    changed = []
    others = []
    for path in sorted(evaluation.tree.keys() - evaluation.locked_files):
        is_left_out = files.is_test_module(path) and command.leaves_out(path, files.head_roots)
        if not is_left_out or not defines_a_test(evaluation.tree.text(path)):
            continue
        if path in files.changed:
            changed.append(path)
        else:
            others.append(path)
    for paths, remark in ((changed, ", which the change adds or edits"), (others, "")):
        if paths:
            text = f"The project's test command leaves out {join_truncated(paths)}{remark}"
            yield Note(code=Code.TESTS_DESELECTED, text=text, not_checked=True)
    if command.filters:
        text = f"The project's test command picks tests with {join_truncated(command.filters)}"
        yield Note(code=Code.TESTS_DESELECTED, text=f"{text}. No others ran", not_checked=True)


def time_limits(settings: Settings, test_seconds: float) -> tuple[float, float]:
    """Return the limits for a run and for each test. One in the settings is the only limit."""
    chosen_limit = settings.checks.pytest.timeout or settings.timeout
    if chosen_limit:
        return chosen_limit, chosen_limit + 1
    return TOOL_SECONDS, test_seconds


def plugin_source() -> str:
    """Return all of our code that runs beside the tests, for use in cache keys."""
    return loader_source() + repr(module_sources("pytest", _PLUGIN_MODULES))


class PytestRunner:
    """The `TestRunner` for pytest."""

    def __init__(
        self,
        target: PytestTarget,
        settings: Settings,
        test_seconds: float = NAMED_TEST_SECONDS,
        *,
        judges_return_values: bool = False,
        base_tests: Tree | None = None,
    ) -> None:
        """`test_seconds` limits each test, unless the settings give a time limit of their own.

        With `judges_return_values`, a test that returns its result instead of asserting it fails.
        The assertions of `base_tests` are rewritten beside the first run, to speed up later ones.
        """
        self._tests_to_cache = base_tests
        self._judges_return_values = judges_return_values
        self.tree = target.tree
        self._target = target
        self._settings = settings
        self._max_workers = max(1, settings.limits.memory // _MEMORY_FOR_A_WORKER)
        self.time_limit, self._test_seconds = time_limits(settings, test_seconds)

    def fingerprint(self) -> str:
        limits = [self.time_limit, self._test_seconds, self._max_workers]
        args = self._settings.checks.pytest.args
        return cache.key_of(
            plugin_source(), repr(self._invocations), args, limits, self._target.coverage_config
        )

    def defines_tests(self, path: str) -> bool:
        return defines_a_test(self.tree.text(path))

    def command_for(self, test: str) -> str:
        root = root_of(self._target.roots, file_of(test))
        invocation = next(each for each in self._invocations if each.root == root)
        return CommandLine(self._target, invocation, self._settings).for_a_person(test)

    def run(self, workspace: Workspace, options: RunOptions) -> TestRun:
        """Run the roots one after another, within one time limit for them all."""
        if not workspace.environment.has_pytest:
            raise SandboxError(
                "pytest could not be installed beside the project's dependencies. "
                "Name a version that fits in environment.packages."
            )
        if self._tests_to_cache:
            rewrite_in_background(workspace.backend, workspace.environment, self._tests_to_cache)
            self._tests_to_cache = None
        run = self._run_roots(workspace, options, allows_project_coverage=not options.mutants)
        if self._settings.min_changed_coverage:
            # Before Python 3.12 the project's coverage would displace our tracer.
            run_again = partial(self._run_roots, workspace, allows_project_coverage=False)
            trace_unmeasured_lines(run, options, run_again)
        return run

    def launches(
        self, work: str, scratch: str, environment: Environment, options: RunOptions
    ) -> list[Launch]:
        """Return each process of a run with its whole request, for another program to start.

        That program writes the loader and an empty `empty.ini` to the folder `scratch`.
        """
        launches = []
        for invocation in self._select_invocations(options):
            process = self._process(environment, invocation, self.time_limit, True)
            shared = process.request(environment, work, scratch, options)
            launch = self._launch(environment, invocation, True, shared, options)
            launches.append(replace(launch, request=shared | launch.request))
        return launches

    def _process(
        self,
        environment: Environment,
        invocation: Invocation,
        seconds: float,
        allows_project_coverage: bool,
    ) -> RunnerProcess:
        def prepare(sandbox: Sandbox, shared: Request, options: RunOptions) -> Launch:
            sandbox.write(f"{shared['scratch']}/empty.ini", b"[pytest]\n")
            launch = self._launch(environment, invocation, allows_project_coverage, shared, options)
            rewritten = rewritten_code(environment, self.tree, options)
            return replace(launch, request=launch.request | {"rewritten": rewritten})

        return RunnerProcess(
            name="pytest",
            modules=_PLUGIN_MODULES,
            root=invocation.root.path,
            folder=invocation.root.working_folder,
            seconds=seconds,
            test_seconds=self._test_seconds,
            prepare=prepare,
        )

    def _run_roots(
        self, workspace: Workspace, options: RunOptions, *, allows_project_coverage: bool
    ) -> TestRun:
        total = TestRun()
        invocations = self._select_invocations(options)
        for invocation in invocations:
            seconds = max(self.time_limit - total.seconds, 1)
            process = self._process(
                workspace.environment, invocation, seconds, allows_project_coverage
            )
            run = process.run(workspace, options)
            if len(self._invocations) > 1:
                _name_root(run, invocation.root.path or ".")
            total.extend(run)
            if total.stop and total.out_of_time:
                if invocation is not invocations[-1]:
                    # Whatever test was running, no result accounts for the roots after it.
                    total.stop.cause = StopCause.RUNNER
                break
        return total

    @cached_property
    def _invocations(self) -> list[Invocation]:
        return plan_invocations(self._target)

    def _select_invocations(self, options: RunOptions) -> list[Invocation]:
        """Return the invocations that have something to run, narrowed to `options.places`."""
        roots = self._target.roots
        only_files = [file_of(test) for test in options.only or ()]
        selected = []
        for invocation in self._invocations:
            if options.places is not None:
                places = places_for(invocation, roots, options.places)
                invocation = replace(invocation, places=places)
            if invocation.places is None:
                continue
            if not only_files or places_for(invocation, roots, only_files):
                selected.append(invocation)
        return selected

    def _launch(
        self,
        environment: Environment,
        invocation: Invocation,
        allows_project_coverage: bool,
        shared: Request,
        options: RunOptions,
    ) -> Launch:
        """Return what `inside/run_pytest.py` is started with."""
        command_line = CommandLine(self._target, invocation, self._settings)
        request = command_line.request(
            shared["work"],
            shared["scratch"],
            environment.installed.versions,
            has_own_places=options.places is not None,
        )
        if not shared["has_gates"] or not allows_project_coverage:
            request["coverage_floor"] = None
        request["allows_project_coverage"] = allows_project_coverage
        request["judges_return_values"] = self._judges_return_values
        request["rewritten"] = {}
        request["max_workers"] = 0
        if options.parallel and not options.collect_only:
            request["max_workers"] = self._max_workers
        variables = command_line.variables(shared["work"])
        return Launch(request, variables, invocation.command.python_options)


def _name_root(run: TestRun, name: str) -> None:
    run.log = f"## {name}\n{run.log}"
    for gate in run.gate_failures:
        gate.name += f" ({name})"
    if run.stop:
        run.stop.description += f" (in {name})"
