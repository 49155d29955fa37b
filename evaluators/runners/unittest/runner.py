"""Run a project's own unittest command in a workspace, with our reporter hooked in."""

from dataclasses import replace

from proofmill.evaluators.pytest_config import find_test_case_modules
from proofmill.evaluators.runners.protocol import RunOptions
from proofmill.evaluators.runners.python.coverage_floor import floor_request
from proofmill.evaluators.runners.python.inside_modules import loader_source, module_sources
from proofmill.evaluators.runners.python.run_process import (
    Launch,
    Request,
    RunnerProcess,
    is_whole_run,
)
from proofmill.evaluators.runners.python.test_functions import (
    defines_a_test,
    find_inherited_modules,
)
from proofmill.evaluators.runners.results import TestRun, file_of
from proofmill.evaluators.runners.unittest.command_line import command_for_test, repeatable_args
from proofmill.sandbox import cache
from proofmill.sandbox.env.discovery.model import TestCommand
from proofmill.sandbox.env.workspace import Workspace
from proofmill.sandbox.exec.protocol import Sandbox
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.settings.model import Settings

# Each is listed after those that it imports.
_MODULES = ("naming", "outcomes", "tripwires", "suite_run", "reporter", "run_unittest")


class UnittestRunner:
    """The `TestRunner` for `python -m unittest`, Django's `test`, and scripts built on either."""

    def __init__(
        self,
        tree: Tree,
        command: TestCommand,
        settings: Settings,
        time_limit: float,
        test_seconds: float,
    ) -> None:
        self.tree = tree
        self.time_limit = time_limit
        self._command = command
        self._settings = settings
        self._test_seconds = test_seconds

    def fingerprint(self) -> str:
        source = [loader_source(), module_sources("unittest", _MODULES)]
        return cache.key_of(source, repr(self._command), self.time_limit, self._test_seconds)

    def defines_tests(self, path: str) -> bool:
        return defines_a_test(self.tree.text(path))

    def command_for(self, test: str) -> str:
        return command_for_test(self._command, self.tree, test)

    def run(self, workspace: Workspace, options: RunOptions) -> TestRun:
        """Run the command, and name the test modules that a whole run never came to."""
        if options.only is None and options.places is not None:
            options = replace(options, only=options.places)
        process = RunnerProcess(
            name="unittest",
            modules=_MODULES,
            folder=self._command.folder,
            seconds=self.time_limit,
            test_seconds=self._test_seconds,
            prepare=self._prepare,
        )
        run = process.run(workspace, options)
        if is_whole_run(options) and not run.stop:
            seen = {file_of(test) for test in (*run.results, *run.deselected, *options.skip)}
            modules = find_test_case_modules(self.tree)
            unseen = [path for path in modules if path not in seen and not run.result(path)]
            inherited = find_inherited_modules(self.tree, unseen)
            run.files_left_out = [path for path in unseen if path not in inherited]
        return run

    def _prepare(self, sandbox: Sandbox, shared: Request, options: RunOptions) -> Launch:
        """Return what `inside/run_unittest.py` is started with."""
        python_options, program = self._command.split_program()
        request: Request = {"program": program, "args": repeatable_args(self._command)}
        if shared["has_gates"]:
            request["coverage_floor"] = floor_request(self._command)
        return Launch(request, {**self._command.variables, **self._settings.env}, python_options)
