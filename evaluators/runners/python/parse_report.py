"""Read the signed report of a run of Python tests, and work out how the process ended."""

import doctest
import hmac
import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any

from proofmill.evaluators.formatting import clip, last_line
from proofmill.evaluators.runners.results import (
    EarlyStop,
    FailureCause,
    GateFailure,
    InlineTest,
    LineCoverage,
    StopCause,
    TestResult,
    TestRun,
)
from proofmill.sandbox.exec.protocol import CommandResult, Layout

_MAIN_PROCESS = "main"
_LOG_TAIL = 600
# pytest's exit statuses for: all passed, some failed, no tests, too many warnings.
_NORMAL_STATUSES = (0, 1, 5, 6)

# The patterns below match what Python and pytest print.
_RELATIVE_PATH = re.compile(r"(?m)^[^\s/<][^\s:]*(?=:\d+: )")
_FRAME = re.compile(r'(?m)^(?:(\S.*?):(\d+): | *File "(.+)", line (\d+))')
_CAUSES = {
    FailureCause.SYNTAX: re.compile(r"^(SyntaxError|IndentationError|TabError)"),
    FailureCause.MISSING_FIXTURE: re.compile(r"^fixture '"),
    FailureCause.ENVIRONMENT: re.compile(
        r"No module named|fixture '.*' not found|\[Errno -?\d+\]|ImproperlyConfigured"
        r"|Connection refused|Is the server running|failure in name resolution"
    ),
    FailureCause.NOT_RAISED: re.compile(r"^(Failed: DID NOT RAISE|AssertionError: \w+ not raised)"),
    FailureCause.ASSERTION: re.compile(r"^(assert |AssertionError)"),
}


def signed_events(report: bytes, key: str) -> Iterator[dict[str, Any]]:
    """Yield the report's events. A line with a wrong signature yields a `tampered` event."""
    # A last line with no newline was cut off when its process ended.
    for line in report.split(b"\n")[:-1]:
        signature, _, text = line.partition(b" ")
        expected = hmac.digest(key.encode(), text, "sha256").hex().encode()
        if hmac.compare_digest(signature, expected):
            yield json.loads(text.decode())
        else:
            yield {"kind": "tampered", "reason": "something else wrote to the test report"}


class ReportParser:
    """Adds the report of one process, and of its workers, to a run."""

    def __init__(
        self, run: TestRun, layout: Layout, root: str, working_folder: str, name: str = "pytest"
    ) -> None:
        """`root` is the folder that the process collects, and `name` is that of its runner."""
        self._run = run
        self._layout = layout
        self._root = root
        self._working_folder = working_folder
        self._name = name
        self._statuses: dict[str, int | None] = {_MAIN_PROCESS: None}
        self._unfinished: dict[str, str] = {}
        """By process, the test that it started and never finished."""
        self._workers_disagreed = False
        self._incomplete_coverage: set[str] = set()
        self._covered_in_all_processes: set[str] = set()

    def parse(self, report: bytes, key: str, said_by_hooks: str = "") -> None:
        """`said_by_hooks` is what was printed as the session ended."""
        for event in signed_events(report, key):
            self._read_process_event(event)
            self._read_test_event(event)
            self._read_run_event(event, said_by_hooks.strip())
            self._read_mutant_event(event)
        incomplete = self._incomplete_coverage - self._covered_in_all_processes
        self._run.add_incomplete_coverage(incomplete)

    @property
    def dead_processes(self) -> list[str]:
        """The processes that never reported their end."""
        return [process for process, status in self._statuses.items() if status is None]

    @property
    def has_unfinished_test(self) -> bool:
        return bool(self._unfinished)

    def is_crash_ambiguous(self, done: CommandResult) -> bool:
        """Return True if all processes died together, and any of several tests may be why."""
        all_died = self._statuses[_MAIN_PROCESS] is None and done.limit != "time"
        return all_died and len(self._unfinished) > 1

    def record_ending(
        self, done: CommandResult, stacks: Mapping[str, str], test_seconds: float, runs_tests: bool
    ) -> None:
        """Fail each test that ended its process, and set the run's `stop`.

        `stacks` has the stack dump of each process that was stopped at the limit for one test.
        """
        reasons = {}
        for process, status in self._statuses.items():
            if status is None and stacks.get(process):
                reason = f"hung, and was stopped at the limit of {test_seconds:.0f} s for one test"
                reasons[process] = reason
            elif status not in _NORMAL_STATUSES:
                reasons[process] = _describe_exit(process, status, done)

        crashes = []
        for process, test in self._unfinished.items():
            reason = reasons.pop(process, f"stopped {self._name} before the test had ended")
            self._run.tests[test] = self._crash_result(reason, stacks.get(process, ""), done)
            crashes.append(reason)
        if self._unfinished.keys() - {_MAIN_PROCESS}:
            reasons.pop(_MAIN_PROCESS, None)  # A worker's crash explains the main process's end.

        other_reasons = list(reasons.values())
        if self._workers_disagreed:
            other_reasons.insert(0, "had workers that collected different tests, so none ran")
        unreported = [test for test in self._run.collected if test not in self._run.tests]
        if runs_tests and unreported and not crashes and not other_reasons:
            other_reasons = [
                f"never ran {unreported[0]}, or {len(unreported) - 1} more of its tests"
            ]
        self._run.stop = _early_stop(crashes, other_reasons, out_of_time=done.limit == "time")
        if self._run.stop:
            # A process that exits by itself outside any test has met an ordinary error.
            self._run.stop.crashed = bool(crashes or done.limit or any(stacks.values()))

    def _read_process_event(self, event: dict[str, Any]) -> None:
        match event["kind"]:
            case "worker":
                self._statuses.setdefault(event["worker"], None)
            case "disagreed":
                self._workers_disagreed = True
            case "start":
                self._unfinished[event["process"]] = event["test"]
            case "finish":
                self._unfinished.pop(event["process"], None)
            case "end":
                self._statuses[event["process"]] = event["status"]
            case "tampered":
                self._run.add_tampering(event["reason"])

    def _read_test_event(self, event: dict[str, Any]) -> None:
        run = self._run
        match event["kind"]:
            case "collected" if event.get("more"):
                self._add_collected(event)
            case "collected":
                # The first process decides: after a restart, random ids would be new ones.
                run.collected = run.collected or event["tests"]
                run.deselected = event["deselected"]
                doctests = event["doctests"]
                run.inline_tests = {test: _inline_test(doctests[test]) for test in doctests}
            case "log_names":
                run.log_names.update(event["names"])
            case "file":
                file = event["file"]
                if file in ("", "."):
                    file = self._root
                run.files[file] = self._result(event)
            case "result":
                run.add_result(event["test"], self._result(event))
            case "retry":
                run.tests.pop(event["test"], None)
                run.subtests.pop(event["test"], None)
            case "subtest":
                run.add_subtest(event["test"], event["name"], self._result(event))

    def _read_run_event(self, event: dict[str, Any], said_by_hooks: str) -> None:
        run = self._run
        match event["kind"]:
            case "gate":
                message = self._with_project_paths(event["message"])
                gate = GateFailure(
                    name=event["name"], message=message, shortfall=event.get("shortfall")
                )
                run.gate_failures.append(gate)
                if event.get("quotes_log") and said_by_hooks:
                    said = self._with_project_paths(said_by_hooks)
                    gate.message += f". It printed:\n{clip(said, _LOG_TAIL)}"
                elif event.get("quotes_log"):
                    after_tests = run.log.rpartition("%]")[2].strip()
                    gate.message += f". The log ends:\n{clip(after_tests, _LOG_TAIL)}"
            case "has_gates":
                run.has_gates = True
            case "case_files":
                for path, readers in event["files"].items():
                    run.add_case_file(path, readers)
                for path, text in event["modules"].items():
                    run.inline_tests[path] = InlineTest(text=text, fingerprint=text)
            case "line_markers":
                run.has_line_markers = True
            case "coverage":
                self._add_coverage(event)

    def _add_coverage(self, event: dict[str, Any]) -> None:
        path = event["file"]
        coverage = LineCoverage(statements=event["statements"], missed=event["missed"])
        self._run.add_coverage(path, coverage)
        if event["is_incomplete"]:
            self._incomplete_coverage.add(path)
        if event["includes_workers"]:
            self._covered_in_all_processes.add(path)

    def _read_mutant_event(self, event: dict[str, Any]) -> None:
        mutants = self._run.mutants
        match event["kind"]:
            case "mutant_reached":
                mutants.reached.setdefault(event["number"], []).extend(event["tests"])
            case "mutant_caught":
                result = self._result(event)
                if event.get("stopped"):
                    result.cause = FailureCause.CRASH
                    result.message = "it hung, or ended its process"
                mutants.caught.setdefault(event["number"], {})[event["test"]] = result
            case "mutants_untried":
                mutants.untried.update(event["numbers"])
            case "mutants_at_import":
                mutants.at_import.update(event["numbers"])

    def _add_collected(self, event: dict[str, Any]) -> None:
        """Add the tests of a further suite, for a program that runs several in turn."""
        self._run.collected = list(dict.fromkeys([*self._run.collected, *event["tests"]]))
        self._run.deselected += event["deselected"]
        for test, docstring in event["doctests"].items():
            self._run.inline_tests[test] = _inline_test(docstring)

    def _result(self, event: dict[str, Any]) -> TestResult:
        if event["outcome"] == "passed":
            return TestResult(outcome="passed", frames=[])
        message = self._with_project_paths(event.get("message", ""))
        detail = self._with_project_paths(event.get("detail", ""))
        frames = self._with_project_paths(event.get("frames", "")) or detail
        return TestResult(
            outcome=event["outcome"],
            message=message,
            detail=detail,
            cause=_failure_cause(message),
            expected_failure=event.get("expected_failure", False),
            in_setup=event.get("in_setup", False),
            frames=_parse_frames(frames)[::-1],  # A traceback ends with the innermost frame.
        )

    def _crash_result(self, reason: str, stack: str, done: CommandResult) -> TestResult:
        project_lines = [line for line in stack.splitlines() if not self._is_tool_frame(line)]
        detail = clip("\n".join(project_lines) or done.stdout[-1500:])
        detail = detail.replace(f"{self._layout.work}/", "")
        return TestResult(
            outcome="failed",
            message=reason,
            detail=detail,
            cause=FailureCause.CRASH,
            frames=_parse_frames(detail),  # A stack dump starts with the innermost frame.
        )

    def _is_tool_frame(self, line: str) -> bool:
        """Return True for a stack frame in a dependency, in our plugin or in its loader."""
        is_loader = self._layout.own in line and '/run.py"' in line
        return is_loader or self._layout.env in line or '"<' in line

    def _with_project_paths(self, text: str) -> str:
        """Return pytest's text with paths from the top of the project, wherever pytest started."""
        folder = self._working_folder
        if folder:
            text = _RELATIVE_PATH.sub(lambda path: posixpath.normpath(f"{folder}/{path[0]}"), text)
        return text.replace(f"{self._layout.work}/", "").encode(errors="replace").decode()


def _describe_exit(process: str, status: int | None, done: CommandResult) -> str:
    """Say how a process ended that reported an abnormal status, or none."""
    if status is not None:
        return f"stopped with status {status}: {last_line(done.stdout)}"
    if process != _MAIN_PROCESS and not done.limit:
        return "crashed a worker of pytest-xdist before the end of the run"
    if done.exit_code == 1:
        return f"{done.ending} before the end of the run: {last_line(done.stdout)}"
    return f"{done.ending} before the end of the run"


def _early_stop(crashes: list[str], others: list[str], *, out_of_time: bool) -> EarlyStop | None:
    """Return the stop for the reasons why processes ended in a test, and outside any test."""
    if not crashes and not others:
        return None
    cause = StopCause.RUNNER
    # The time limit stops idle workers too, which says nothing against the runner.
    if crashes and (out_of_time or not others):
        cause = StopCause.TEST
    return EarlyStop(cause=cause, description=[*others, *crashes][0], out_of_time=out_of_time)


def _failure_cause(message: str) -> FailureCause | None:
    for cause, pattern in _CAUSES.items():
        if pattern.search(message):
            return cause
    return None


def _parse_frames(text: str) -> list[tuple[str, int]]:
    frames = []
    for short_path, short_line, long_path, long_line in _FRAME.findall(text):
        frames.append((short_path or long_path, int(short_line or long_line)))
    return frames


def _inline_test(docstring: str) -> InlineTest:
    """Return a doctest, identified by its examples, so that it cannot be edited while it moves."""
    try:
        examples = doctest.DocTestParser().get_examples(docstring)
    except ValueError:  # It has a directive that only pytest knows.
        return InlineTest(text=docstring, fingerprint=" ".join(docstring.split()))
    claims = [(example.source, example.want, example.options) for example in examples]
    return InlineTest(text=docstring, fingerprint=repr(claims))
