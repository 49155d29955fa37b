"""Run a project's own unittest command in a workspace, with our reporter hooked in."""

import json
import logging
import re
import secrets
from dataclasses import replace
from typing import Any

from proofmill.evaluators.pytest_config import find_test_case_modules
from proofmill.evaluators.runners.protocol import RunOptions
from proofmill.evaluators.runners.python.coverage_floor import floor_request
from proofmill.evaluators.runners.python.inside_modules import loader_source, module_sources
from proofmill.evaluators.runners.python.parse_report import ReportParser
from proofmill.evaluators.runners.python.progress import progress_reader
from proofmill.evaluators.runners.python.test_functions import find_inherited_modules
from proofmill.evaluators.runners.results import TestRun, file_of
from proofmill.evaluators.runners.unittest.command_line import (
    command_for_test,
    repeatable_args,
    split_program,
)
from proofmill.sandbox import cache
from proofmill.sandbox.env.discovery.model import TestCommand
from proofmill.sandbox.env.workspace import Workspace
from proofmill.sandbox.exec.protocol import CommandResult, Sandbox
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.settings.model import Settings

logger = logging.getLogger(__name__)

_REPORT_BYTES = 512 * 2**20
_STACK_BYTES = 2**20
# Each is listed after those that it imports.
_MODULES = ("naming", "outcomes", "tripwires", "suite_run", "reporter", "run_unittest")
_DEFINES_A_TEST = re.compile(r"(?m)^\s*(async )?def test")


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
        return bool(_DEFINES_A_TEST.search(self.tree.text(path)))

    def command_for(self, test: str) -> str:
        return command_for_test(self._command, self.tree, test)

    def run(self, workspace: Workspace, options: RunOptions) -> TestRun:
        """Run the command, and name the test modules that a whole run never came to."""
        run = self._run_to_end(workspace, options)
        if _is_whole_run(options) and not run.stop:
            seen = {file_of(test) for test in (*run.results, *run.deselected, *options.skip)}
            modules = find_test_case_modules(self.tree)
            unseen = [path for path in modules if path not in seen and not run.result(path)]
            inherited = find_inherited_modules(self.tree, unseen)
            run.files_left_out = [path for path in unseen if path not in inherited]
        return run

    def _run_to_end(self, workspace: Workspace, options: RunOptions) -> TestRun:
        """Run the command. After a test that crashes, start again with the rest, if allowed."""
        run = TestRun()
        restarts_left = options.restarts
        while True:
            remaining = replace(options, skip=[*options.skip, *run.tests])
            sandbox = workspace.fresh()
            scratch = f"{sandbox.layout.own}/{secrets.token_hex(6)}"
            request = self._request(workspace, sandbox, scratch, remaining)
            # What is left after a crash is too small a part of the suite for a gate to judge.
            request["has_gates"] = _is_whole_run(options) and not run.tests
            if request["has_gates"]:
                request["coverage_floor"] = floor_request(self._command)
            done = self._run_process(sandbox, request, options)

            parser = ReportParser(run, sandbox.layout, "", self._command.folder, "unittest")
            parser.parse(sandbox.read(f"{scratch}/report", _REPORT_BYTES) or b"", request["key"])
            if parser.dead_processes or parser.has_unfinished_test:
                run.gate_failures.clear()
            run.altered += sandbox.altered()
            run.seconds += done.seconds
            run.log += done.stdout
            stack = sandbox.read(f"{scratch}/main.stack", _STACK_BYTES) or b""
            stacks = dict.fromkeys(parser.dead_processes, stack.decode(errors="replace"))
            parser.record_ending(done, stacks, self._test_seconds, not options.collect_only)
            if not parser.has_unfinished_test or run.out_of_time or not restarts_left:
                return run
            logger.info("A test crashed unittest. Running the rest")
            restarts_left -= 1

    def _request(
        self, workspace: Workspace, sandbox: Sandbox, scratch: str, options: RunOptions
    ) -> dict[str, Any]:
        """Return what the loader reads from its standard input, for `inside/run_unittest.py`."""
        work = sandbox.layout.work
        only = options.only
        if only is None:
            only = options.places
        if only is not None:
            only = [selector.rstrip("/") for selector in only]
        return {
            "program": split_program(self._command)[1],
            "args": repeatable_args(self._command),
            "work": work,
            "scratch": scratch,
            "only": only,
            "skip": list(options.skip),
            "collect_only": options.collect_only,
            "doctests": {test: inline.text for test, inline in options.inline_tests.items()},
            "changed_lines": options.changed_lines,
            "test_seconds": self._test_seconds,
            "project_is_a_tool": workspace.environment.name in ("pytest", "coverage"),
            "key": secrets.token_hex(16),
            "modules": module_sources("unittest", _MODULES),
        }

    def _run_process(
        self, sandbox: Sandbox, request: dict[str, Any], options: RunOptions
    ) -> CommandResult:
        """Start the command and wait for its end. The signing key goes over standard input."""
        loader = f"{request['scratch']}/run.py"
        sandbox.write(loader, loader_source().encode())
        python_options, _ = split_program(self._command)
        argv = [f"{sandbox.layout.env}/venv/bin/python", *python_options, loader]
        if self._command.folder:
            # Python itself has to start there, since PYTHONPATH may be relative.
            folder = f"{sandbox.layout.work}/{self._command.folder}"
            argv = ["sh", "-c", 'cd "$0" && exec "$@"', folder, *argv]
        variables = {**self._command.variables, **self._settings.env}
        if options.seed or not variables.get("PYTHONHASHSEED", "").isdecimal():
            variables["PYTHONHASHSEED"] = str(options.seed)
        logger.debug("Running unittest with seed %d", options.seed)
        return sandbox.run(
            argv,
            timeout=self.time_limit,
            stdin=json.dumps(request).encode(),
            variables=variables,
            merge_output=True,
            meanwhile=progress_reader(sandbox, f"{request['scratch']}/report", options.progress),
        )


def _is_whole_run(options: RunOptions) -> bool:
    return options.places is None and options.only is None and not options.collect_only
