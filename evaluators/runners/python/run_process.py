"""Start a Python test runner with our code beside it, and read what it reports."""

import argparse
import json
import logging
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from proofmill.evaluators.runners.protocol import MutantJob, RunOptions
from proofmill.evaluators.runners.python.follow_report import ReportFollower
from proofmill.evaluators.runners.python.parse_report import ReportParser
from proofmill.evaluators.runners.results import TestRun, function_of
from proofmill.sandbox.env.discovery.model import TestCommand
from proofmill.sandbox.env.environments import Environment
from proofmill.sandbox.env.workspace import Workspace
from proofmill.sandbox.exec.client import inside_source
from proofmill.sandbox.exec.protocol import CommandResult, Sandbox

logger = logging.getLogger(__name__)


_REPORT_BYTES = 512 * 2**20
_STACK_BYTES = 2**20
_OUR_TOOLS = ("pytest", "coverage", "pytest-xdist")

Request = dict[str, Any]
"""What `inside/loader.py` reads from its standard input, and hands to a runner's own code."""

_RUNNERS = "proofmill.evaluators.runners"
# Each is listed after those that it imports.
_SHARED_MODULES = (
    "report",
    "disabled_assertions",
    "audit_events",
    "changed_statements",
    "insert_markers",
    "line_recorders",
    "marker_recorder",
    "measure_coverage",
    "opened_files",
    "run_program",
    "body_watcher",
    "try_mutants",
)

MUTANT_SWITCH = "_proofmill_mutant_switch"
"""The name under which `inside/mutant_switch.py` is imported."""
# Trials end by themselves at their time limit, which does not count the start of Python.
_MUTANT_GRACE_SECONDS = 5


@dataclass(frozen=True)
class Launch:
    """What one runner adds to the start of a process."""

    request: Request
    variables: Mapping[str, str]
    python_options: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class RunnerProcess:
    """The process of a runner of Python tests, for one test root."""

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
        if options.mutants:
            seconds = options.mutants.seconds + _MUTANT_GRACE_SECONDS
            return replace(self, seconds=seconds, test_seconds=seconds)._run(workspace, options)
        return self._run(workspace, options)

    def _run(self, workspace: Workspace, options: RunOptions) -> TestRun:
        run = TestRun()
        runs_tests = not options.collect_only and not (options.mutants and options.mutants.numbers)
        restarts_left = options.restarts
        while True:
            sandbox = workspace.fresh()
            scratch = f"{sandbox.layout.own}/{secrets.token_hex(6)}"
            request = self.request(
                workspace.environment, sandbox.layout.work, scratch, options, list(run.tests)
            )
            done = self._start_and_wait(sandbox, request, options)
            log, said_by_hooks = _split_log(done.stdout, request)
            done = replace(done, stdout=log)
            run.altered += sandbox.altered()
            run.seconds += done.seconds
            run.log += log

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
            parser.record_ending(done, stacks, self.test_seconds, runs_tests)
            if not parser.has_unfinished_test or run.out_of_time or not restarts_left:
                return run
            logger.info("A test crashed %s. Running the rest", self.name)
            restarts_left -= 1

    def request(
        self,
        environment: Environment,
        work: str,
        scratch: str,
        options: RunOptions,
        finished: Sequence[str] = (),
    ) -> Request:
        """Return the part of the request that all runners share."""
        only = None
        if options.only is not None:
            only = [selector.rstrip("/") for selector in options.only]
        narrowed_to = None
        if only and options.narrows_collection:
            narrowed_to = [f"{work}/{function_of(selector)}" for selector in only]
        return {
            "work": work,
            "scratch": scratch,
            "only": only,
            "narrowed_to": narrowed_to,
            "skip": [*options.skip, *finished],
            "collect_only": options.collect_only,
            # What is left after a crash is too small a part of the suite for a gate to judge.
            "has_gates": is_whole_run(options) and not finished,
            "doctests": {test: inline.text for test, inline in options.inline_tests.items()},
            "changed_lines": options.changed_lines,
            "line_recording": options.line_recording,
            "mutants": options.mutants and asdict(options.mutants),
            "mutant_switch": MUTANT_SWITCH,
            "test_seconds": self.test_seconds,
            "project_is_a_tool": environment.name in _OUR_TOOLS,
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
        if options.mutants:
            _install_switch(sandbox, options.mutants)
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
        follow = self._follower(sandbox, request, options)
        done = sandbox.run(
            argv,
            timeout=self.seconds,
            stdin=json.dumps(request | launch.request).encode(),
            variables=variables,
            merge_output=True,
            meanwhile=follow,
        )
        if follow and options.on_failure:
            follow()  # For the last tests.
        return done

    def _follower(
        self, sandbox: Sandbox, request: Request, options: RunOptions
    ) -> Callable[[], None] | None:
        """Return a function that reads what is new in the report, if anyone wants to be told."""
        if options.progress is None and options.on_failure is None:
            return None

        def parse(lines: bytes) -> TestRun:
            run = TestRun()
            parser = ReportParser(run, sandbox.layout, self.root, self.folder, self.name)
            parser.parse(lines, request["key"])
            return run

        follower = ReportFollower(options, parse)
        path = f"{request['scratch']}/report"
        return lambda: follower.feed(sandbox.read(path, start=follower.position) or b"")


def trace_unmeasured_lines(
    run: TestRun, options: RunOptions, run_again: Callable[[RunOptions], TestRun]
) -> None:
    """Add the coverage that a run lacks, from a second run whose outcomes are ignored."""
    unmeasured = options.changed_lines.keys() - run.coverage.keys()
    if not unmeasured or run.stop:
        return
    logger.info("Running again with a tracer, to measure changed lines")
    second = run_again(replace(options, line_recording="tracer", on_failure=None))
    for path in unmeasured & second.coverage.keys():
        run.incomplete_coverage.discard(path)
        run.add_coverage(path, second.coverage[path])


def is_whole_run(options: RunOptions) -> bool:
    is_partial = options.places is not None or options.only is not None
    return not (is_partial or options.collect_only or options.mutants)


def _install_switch(sandbox: Sandbox, job: MutantJob) -> None:
    path = f"{sandbox.layout.own}/site/{MUTANT_SWITCH}.py"
    sandbox.write(path, inside_source(f"{_RUNNERS}.python.inside", "mutant_switch").encode())
    sandbox.write(f"{path}.active", str(job.always_on).encode())
    sandbox.write(f"{path}.reached", b"")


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


def loader_source() -> str:
    """Return the script that the host starts, `inside/loader.py`."""
    return inside_source(f"{_RUNNERS}.python.inside", "loader")


def module_sources(runner: str, modules: Sequence[str]) -> list[tuple[str, str]]:
    """Return the name and the source of the shared modules, and then of one runner's own."""
    sources = []
    for package, names in (("python", _SHARED_MODULES), (runner, modules)):
        for name in names:
            source = inside_source(f"{_RUNNERS}.{package}.inside", name)
            sources.append((f"{package}.inside.{name}", source))
    return sources


def floor_request(command: TestCommand | None) -> dict[str, Any] | None:
    """Return the options for `inside/measure_coverage.py`, or None if no report judges this run."""
    if command is None or command.coverage_run is None or command.coverage_report is None:
        return None
    try:
        run = _parse_coverage_options(command.coverage_run)
        report = _parse_coverage_options(command.coverage_report)
    except argparse.ArgumentError:
        return None
    return {
        "run": {
            "config_file": run.rcfile or True,
            "source": run.source,
            "include": run.include,
            "omit": run.omit,
            "branch": run.branch or None,
            "concurrency": run.concurrency,
            "data_suffix": run.parallel_mode or None,
        },
        "report": {"config_file": report.rcfile or True},
        "fail_under": report.fail_under,
        "precision": report.precision,
        "include": report.include,
        "omit": report.omit,
        "files": report.files,
    }


def _parse_coverage_options(args: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for option in ("--source", "--include", "--omit", "--concurrency"):
        parser.add_argument(option, type=_split_at_commas)
    # Only `--rcfile` matters. The others are listed so that their values are not taken for files.
    for option in ("--rcfile", "--data-file", "--context", "--contexts", "--format", "--sort"):
        parser.add_argument(option)
    parser.add_argument("--fail-under", type=float)
    parser.add_argument("--precision", type=int)
    parser.add_argument("--branch", action="store_true")
    parser.add_argument("-p", "--parallel-mode", "--parallel", action="store_true")
    options, rest = parser.parse_known_args(args)
    options.files = [arg for arg in rest if not arg.startswith("-")]
    return options


def _split_at_commas(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]
