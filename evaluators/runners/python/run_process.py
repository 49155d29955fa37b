"""Start a Python test runner with our code beside it, and read what it reports."""

import json
import logging
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from proofmill.evaluators.runners.protocol import RunOptions
from proofmill.evaluators.runners.python.inside_modules import loader_source, module_sources
from proofmill.evaluators.runners.python.parse_report import ReportParser
from proofmill.evaluators.runners.python.progress import progress_reader
from proofmill.evaluators.runners.results import TestRun
from proofmill.sandbox.env.workspace import Workspace
from proofmill.sandbox.exec.protocol import CommandResult, Sandbox

logger = logging.getLogger(__name__)

_REPORT_BYTES = 512 * 2**20
_STACK_BYTES = 2**20
_OUR_TOOLS = ("pytest", "coverage", "pytest-xdist")

Request = dict[str, Any]
"""What `inside/loader.py` reads from its standard input, and hands to a runner's own code."""


@dataclass(frozen=True)
class Launch:
    """What one runner adds to the start of a process."""

    request: Request
    variables: Mapping[str, str]
    python_options: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class RunnerProcess:
    """The process of pytest or of a unittest command, for one test root."""

    name: str
    """The runner's name, which is also that of its package."""
    modules: Sequence[str]
    """The modules of its `inside` package. The last has `main`."""
    root: str = ""
    folder: str
    """Where it starts."""
    seconds: float
    test_seconds: float
    prepare: Callable[[Sandbox, Request, RunOptions], Launch]
    """Is given the part of the request that all runners share."""

    def run(self, workspace: Workspace, options: RunOptions) -> TestRun:
        """Run the tests. After one that crashes, start again with the rest, if allowed."""
        run = TestRun()
        restarts_left = options.restarts
        while True:
            sandbox = workspace.fresh()
            request = self._request(workspace, sandbox, options, list(run.tests))
            done = self._start_and_wait(sandbox, request, options)
            log, said_by_hooks = _split_log(done.stdout, request)
            done = replace(done, stdout=log)
            run.altered += sandbox.altered()
            run.seconds += done.seconds
            run.log += log

            scratch = request["scratch"]
            parser = ReportParser(run, sandbox.layout, self.root, self.folder, self.name)
            report = sandbox.read(f"{scratch}/report", _REPORT_BYTES) or b""
            parser.parse(report, request["key"], said_by_hooks)
            if not request["has_gates"] or parser.dead_processes or parser.has_unfinished_test:
                run.gate_failures.clear()
            if options.parallel and parser.is_crash_ambiguous(done):
                logger.info("All %s workers died. Running the rest in one process", self.name)
                options = replace(options, parallel=False)
                continue

            stacks = {name: _read_stack(sandbox, scratch, name) for name in parser.dead_processes}
            parser.record_ending(done, stacks, self.test_seconds, not options.collect_only)
            if not parser.has_unfinished_test or run.out_of_time or not restarts_left:
                return run
            logger.info("A test crashed %s. Running the rest", self.name)
            restarts_left -= 1

    def _request(
        self, workspace: Workspace, sandbox: Sandbox, options: RunOptions, finished: list[str]
    ) -> Request:
        only = None
        if options.only is not None:
            only = [selector.rstrip("/") for selector in options.only]
        return {
            "work": sandbox.layout.work,
            "scratch": f"{sandbox.layout.own}/{secrets.token_hex(6)}",
            "only": only,
            "skip": [*options.skip, *finished],
            "collect_only": options.collect_only,
            # What is left after a crash is too small a part of the suite for a gate to judge.
            "has_gates": is_whole_run(options) and not finished,
            "doctests": {test: inline.text for test, inline in options.inline_tests.items()},
            "changed_lines": options.changed_lines,
            "test_seconds": self.test_seconds,
            "project_is_a_tool": workspace.environment.name in _OUR_TOOLS,
            "canary_marker": secrets.token_hex(8),
            "hook_marker": secrets.token_hex(8),
            "key": secrets.token_hex(16),
            "loader": loader_source(),
            "modules": module_sources(self.name, self.modules),
        }

    def _start_and_wait(
        self, sandbox: Sandbox, request: Request, options: RunOptions
    ) -> CommandResult:
        """Run the process to its end. The signing key goes over standard input alone."""
        launch = self.prepare(sandbox, request, options)
        scratch = request["scratch"]
        sandbox.write(f"{scratch}/run.py", request["loader"].encode())
        python = sandbox.layout.venv_python
        argv = [python, *launch.python_options, f"{scratch}/run.py"]
        if self.folder:
            # Python itself has to start there, since PYTHONPATH may be relative.
            folder = f"{sandbox.layout.work}/{self.folder}"
            argv = ["sh", "-c", 'cd "$0" && exec "$@"', folder, *argv]
        variables = dict(launch.variables)
        if options.seed or not variables.get("PYTHONHASHSEED", "").isdecimal():
            variables["PYTHONHASHSEED"] = str(options.seed)
        # The arguments are not logged: they can name a plan's hidden tests.
        logger.debug("Running %s in /%s with seed %d", self.name, self.folder, options.seed)
        return sandbox.run(
            argv,
            timeout=self.seconds,
            stdin=json.dumps(request | launch.request).encode(),
            variables=variables,
            merge_output=True,
            meanwhile=progress_reader(sandbox, f"{scratch}/report", options.progress),
        )


def is_whole_run(options: RunOptions) -> bool:
    return options.places is None and options.only is None and not options.collect_only


def _split_log(output: str, request: Request) -> tuple[str, str]:
    """Return the log as the project would see it, and what hooks said as the session ended.

    That text stands between two markers, and so does what hooks printed while the canaries ran.
    """
    before, _, rest = output.partition(request["canary_marker"])
    _, end, after = rest.partition(request["canary_marker"])
    if not end:  # The process died there, and the log may say why.
        after = rest
    parts = (before + after).split(request["hook_marker"])
    return "".join(parts), "".join(parts[1:2])


def _read_stack(sandbox: Sandbox, scratch: str, process: str) -> str:
    """Return the stack that a process dumped when a test hung, or "" if none did."""
    dump = sandbox.read(f"{scratch}/{process}.stack", _STACK_BYTES) or b""
    return dump.decode(errors="replace")
