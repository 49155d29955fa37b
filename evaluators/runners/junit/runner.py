"""Runs the command of a `[checks.NAME]` with `format = "junit"`, and reads its report."""

import posixpath
import re
import shlex
from collections.abc import Collection
from dataclasses import replace

from proofmill.evaluators.codes import Code
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.runners.junit.find_tests_and_settings import RunnerFiles
from proofmill.evaluators.runners.junit.parse_report import (
    MAX_REPORT_BYTES,
    FileLocator,
    UnreadableReport,
    read_cases,
    to_test_run,
)
from proofmill.evaluators.runners.protocol import (
    RunnerChoice,
    RunOptions,
    TestRunners,
    not_applicable,
)
from proofmill.evaluators.runners.results import (
    EarlyStop,
    GateFailure,
    StopCause,
    TestRun,
    any_selects,
    file_of,
)
from proofmill.sandbox import cache
from proofmill.sandbox.env.workspace import Workspace
from proofmill.sandbox.exec.collect_changes import list_files
from proofmill.sandbox.exec.protocol import CommandResult, Sandbox
from proofmill.sandbox.git.tree import FILE, Tree, folders_of
from proofmill.tasks.settings.model import TOOL_SECONDS, Settings

# Raise this when the same report would be read differently.
_FORMAT = 3
_REMOVE_SECONDS = 120
_VARIABLES = {
    "CI": "true",  # No watching, no `.only` in vitest, and no snapshot is written.
    "NO_COLOR": "1",
    "FORCE_COLOR": "0",
    "npm_config_update_notifier": "false",
    "npm_config_offline": "true",
    # Or jest-junit names no file, and says nothing of one that does not load.
    "JEST_JUNIT_ADD_FILE_ATTRIBUTE": "true",
    "JEST_JUNIT_REPORT_TEST_SUITE_ERRORS": "true",
}
_SET_PATH = 'PATH="$PATH:node_modules/.bin:$PWD/node_modules/.bin"'
_WORKING_FOLDER = re.compile(r"(?:\bcd|--prefix|--cwd|--dir|--root|--rootDir|-C)[ =]+([\w./-]+)")
# vitest leaves these errors out of its report.
_UNHANDLED_ERRORS = re.compile(r"(?m)^Vitest caught \d+ unhandled errors? during the test run")
_DEFINES_A_TEST = re.compile(r"\b(test|it)(\.\w+)*\s*[(`]")


def junit_runners(name: str, files: RunnerFiles, evaluation: EvaluationInput) -> RunnerChoice:
    """Return a check's runners for an evaluation, or the check that says why it does not apply."""
    settings = evaluation.settings
    if not settings.checks.options(name).enabled:
        return not_applicable(name, Code.DISABLED, "turned off in the settings")
    base_has_tests = bool(files.tests_in(files.base))
    if not base_has_tests and not files.tests_in(files.tree):
        return not_applicable(name, Code.NO_TESTS, f"no file matches checks.{name}.tests")

    head = JunitRunner(name, settings, files, files.tree)
    if not base_has_tests:
        return TestRunners(name, head, head, None)
    base = JunitRunner(name, settings, files, files.base)
    if not files.changed and not files.base_settings:
        return TestRunners(name, head, head, base)

    with_base_settings = files.tree.overlay(files.base_settings)
    base_tests = {path: files.base.get(path) for path in files.changed}
    regression = JunitRunner(name, settings, files, with_base_settings.overlay(base_tests))
    runners = TestRunners(name, head, regression, base)
    if files.base_settings and files.has_coverage_floor:
        under_base_gates = JunitRunner(name, settings, files, with_base_settings)
        runners = replace(runners, head_under_base_gates=under_base_gates)
    return runners


class JunitRunner:
    """The `TestRunner` for a command that writes JUnit XML."""

    def __init__(self, name: str, settings: Settings, files: RunnerFiles, tree: Tree) -> None:
        options = settings.checks.test_runners[name]
        assert options.report is not None
        self.tree = tree
        self.time_limit: float = options.timeout or settings.timeout or TOOL_SECONDS
        self._name = name
        self._settings = settings
        self._files = files
        self._command = " ".join([options.run.strip(), *map(shlex.quote, options.args)])
        self._report = posixpath.normpath(options.report)
        self._run_for_collection: TestRun | None = None

    def fingerprint(self) -> str:
        options = self._settings.checks.test_runners[self._name].model_dump(mode="json")
        return cache.key_of("junit", _FORMAT, self._name, options, self.time_limit, _VARIABLES)

    def defines_tests(self, path: str) -> bool:
        return bool(_DEFINES_A_TEST.search(self.tree.text(path)))

    def command_for(self, test: str) -> str:
        return f"export CI=true; {self._command}"

    def run(self, workspace: Workspace, options: RunOptions) -> TestRun:
        """Run the command, and keep the results that were asked for.

        No command can be told to only list its tests. So collecting runs them, and that run
        serves once more if the results are needed after all.
        """
        if options.collect_only:
            whole = self._run_command(workspace, None)
            self._run_for_collection = whole
            return TestRun(collected=whole.collected, files=whole.files, stop=whole.stop)
        earlier = self._run_for_collection
        self._run_for_collection = None
        if earlier is not None and options.only is None:
            return _narrow(earlier, options)
        return _narrow(self._run_command(workspace, options.only), options)

    def _run_command(self, workspace: Workspace, only: Collection[str] | None) -> TestRun:
        sandbox = workspace.fresh()
        # A report that was committed, or that `setup` or `build` made, shows nothing.
        unwanted = {self._report, *self._other_modules(only)}
        if self._settings.setup or self._settings.build or workspace.environment.statements.steps:
            unwanted |= self._undo_build(sandbox)
        _remove(sandbox, unwanted)
        if sandbox.read(self._report, MAX_REPORT_BYTES + 1) is not None:
            return self._stopped(f"was not started, since the old {self._report} cannot be removed")
        # Not every reporter makes the folder.
        folder = posixpath.dirname(f"./{self._report}")
        sandbox.run(["mkdir", "-p", folder], timeout=_REMOVE_SECONDS)

        done = sandbox.run(
            ["sh", "-c", f"{_SET_PATH}; {self._command}"],
            timeout=self.time_limit,
            variables={**_VARIABLES, **self._settings.env},
            merge_output=True,
        )
        run = self._read_results(sandbox, done)
        run.seconds = done.seconds
        run.log = done.stdout.replace(f"{sandbox.layout.work}/", "")
        run.altered = [path for path in sandbox.altered() if path not in unwanted]
        return run

    def _other_modules(self, only: Collection[str] | None) -> set[str]:
        """Return the test modules to remove, so that any command runs only these tests' files."""
        wanted = {file_of(test) for test in only or ()}
        if not wanted or not wanted <= self.tree.keys():
            return set()
        mentioned = self._command + "".join(self.tree.text(path) for path in wanted)
        others = set()
        for path in self._files.tests_in(self.tree):
            stem = posixpath.splitext(posixpath.basename(path))[0]
            if self._files.is_test_module(path) and path not in wanted and stem not in mentioned:
                others.add(path)
        return others

    def _undo_build(self, sandbox: Sandbox) -> set[str]:
        """Restore the tests and settings that a build rewrote, and return those that it added.

        A script in package.json must not be a way to alter the base's tests.
        """
        files = self._files
        listing = list_files(sandbox, by_times=False)
        for path, entry in self.tree.items():
            if entry.mode != FILE or listing.get(path) == (entry.mode, entry.sha):
                continue
            is_own = files.is_test_file(path) or files.is_config_file(path)
            if (is_own or path in files.package_files) and sandbox.read(path) != entry.fetch():
                sandbox.write(path, entry.fetch())
        return {path for path in listing if path not in self.tree and files.is_autoloaded(path)}

    def _read_results(self, sandbox: Sandbox, done: CommandResult) -> TestRun:
        """Return what the report says, as far as the way the command ended bears it out."""
        if done.program_missing:
            return self._stopped("did not find its program. Install it with `node` and `setup`")
        # From 126 on, the status is the shell's: the program did not start, or was killed.
        if done.own_exit_code is None or not 0 <= done.own_exit_code < 126:
            return self._stopped(done.ending, out_of_time=done.limit == "time")
        report = sandbox.read(self._report, MAX_REPORT_BYTES)
        if report is None:
            limit = MAX_REPORT_BYTES >> 20
            return self._stopped(
                f"{done.ending}, and wrote no {self._report} of at most {limit} MiB"
            )
        try:
            cases = read_cases(report)
        except UnreadableReport as error:
            return self._stopped(f"{done.ending}, and its report {self._report} {error}")

        run = to_test_run(cases, self._locator(sandbox), no_file=self._name)
        if not done.ok and not run.failures:
            message = f"it {done.ending}, although its report has no failure"
            gate = GateFailure(name="exit status", message=message)
            if self._files.has_coverage_floor:
                gate.shortfall = 1  # The base's tests alone need not reach it.
            run.gate_failures.append(gate)
        elif not done.ok and _UNHANDLED_ERRORS.search(done.stdout):
            message = f"it {done.ending}, with unhandled errors beside its failed tests"
            run.gate_failures.append(GateFailure(name="exit status", message=message))
        return run

    def _stopped(self, description: str, *, out_of_time: bool = False) -> TestRun:
        """Return a run with no results. Its test files stand for the tests that were to run."""
        stop = EarlyStop(cause=StopCause.RUNNER, description=description, out_of_time=out_of_time)
        return TestRun(stop=stop, collected=self._files.tests_in(self.tree))

    def _locator(self, sandbox: Sandbox) -> FileLocator:
        folders = [*_WORKING_FOLDER.findall(self._command)]
        packages = self._files.packages
        folders += [folder for folder in folders_of(self._report) if folder in packages]
        if len(packages) == 1:
            folders += packages
        tests = self._files.tests_in(self.tree)
        return FileLocator(self.tree, tests, [*folders, ""], sandbox.layout.work)


def _remove(sandbox: Sandbox, paths: Collection[str]) -> None:
    listing = "\0".join(sorted(paths)).encode(errors="surrogateescape")
    sandbox.run(["xargs", "-0", "rm", "-f", "--"], timeout=_REMOVE_SECONDS, stdin=listing)


def _narrow(run: TestRun, options: RunOptions) -> TestRun:
    """Leave out the results of the tests that the options do not ask for."""

    def is_wanted(test: str) -> bool:
        for selectors in (options.places, options.only):
            if selectors is not None and not any_selects(selectors, test):
                return False
        return not any_selects(options.skip, test)

    run.collected = list(filter(is_wanted, run.collected))
    run.tests = {test: result for test, result in run.tests.items() if is_wanted(test)}
    run.files = {file: result for file, result in run.files.items() if file not in options.skip}
    return run
