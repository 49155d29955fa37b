"""Runs pytest in a workspace. An exit code is never taken as evidence."""

import json
import secrets
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from proofmill.evaluators.suite.results import Result, Run, read_events
from proofmill.evaluators.wording import clip, last_line
from proofmill.sandbox.client import inside_source
from proofmill.sandbox.project.workspace import Workspace
from proofmill.sandbox.protocol import Completed, SandboxError

_REPORT_LIMIT = 512 * 2**20
_RAN_TO_THE_END = (0, 1, 5, 6)


@dataclass(frozen=True)
class Job:
    settings_file: str | None
    seconds: float
    test_seconds: float
    args: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    only: Collection[str] | None = None
    skip: Collection[str] = ()
    doctests: Mapping[str, str] = field(default_factory=dict)
    changed_lines: Mapping[str, list[int]] = field(default_factory=dict)
    hash_seed: int = 0
    restarts: int = 0
    """How often to go on past a test that hangs or kills the process."""


def script() -> str:
    return inside_source("proofmill.evaluators.inside", "run_pytest")


def run_pytest(workspace: Workspace, job: Job) -> Run:
    run = Run()
    for _ in range(job.restarts + 1):
        crashed = _run_once(workspace, replace(job, skip=[*job.skip, *run.tests]), run)
        if not crashed or run.out_of_time:
            break
    return run


def _run_once(workspace: Workspace, job: Job, run: Run) -> bool:
    """Add one process's reports to `run`, and say whether a test ended that process."""
    if "pytest" not in workspace.environment.installed.versions:
        raise SandboxError(
            "pytest could not be installed beside the project's dependencies. "
            "Name a version that fits in environment.packages."
        )
    sandbox = workspace.fresh()
    layout, key = sandbox.layout, secrets.token_hex(16)
    folder = f"{layout.own}/{secrets.token_hex(6)}"
    args = ["-c", job.settings_file or f"{folder}/none.ini", "--rootdir", layout.work]
    args += ["--confcutdir", layout.work, "-o", f"cache_dir={folder}/cache", "--color=no"]
    request = {
        "args": [*args, "--continue-on-collection-errors", *job.args],
        "only": None if job.only is None else [selector.rstrip("/") for selector in job.only],
        "skip": list(job.skip),
        "doctests": job.doctests,
        "changed_lines": job.changed_lines,
        "test_seconds": job.test_seconds,
        "tests_the_tools": workspace.environment.name in ("pytest", "coverage"),
        "key": key,
        "report_file": f"{folder}/report",
        "stack_file": f"{folder}/stack",
    }
    sandbox.write(f"{folder}/none.ini", b"[pytest]\n")
    sandbox.write(f"{folder}/run.py", script().encode())
    done = sandbox.run(
        [f"{layout.env}/venv/bin/python", f"{folder}/run.py"],
        timeout=job.seconds,
        stdin=json.dumps(request).encode(),
        variables={**job.variables, "PYTHONHASHSEED": str(job.hash_seed)},
        merge_output=True,
    )
    report = sandbox.read(f"{folder}/report", _REPORT_LIMIT) or b""
    stack = (sandbox.read(f"{folder}/stack", 2**20) or b"").decode(errors="replace")
    running, status = _absorb(run, read_events(report, key), f"{layout.work}/")
    run.altered += sandbox.altered()
    run.seconds += done.seconds
    run.log += done.stdout
    run.out_of_time = done.limit == "time"
    run.cut_short = _why_cut_short(run, done, status, job.test_seconds if stack else None)
    if running:
        how = run.cut_short = run.cut_short or "stopped pytest before the test had ended"
        where = "\n".join(line for line in stack.splitlines() if layout.env not in line)
        detail = clip(where or done.stdout[-1500:]).replace(f"{layout.work}/", "")
        run.tests[running] = Result(outcome="failed", message=how, detail=detail, crashed=True)
    return running is not None


def _absorb(run: Run, events: Iterable[dict[str, Any]], root: str) -> tuple[str | None, int | None]:
    """Returns the test that never finished, and the status with which pytest said it ended."""
    running = status = None
    for event in events:
        for text in {"message", "detail"} & event.keys():
            event[text] = event[text].replace(root, "").encode(errors="replace").decode()
        match event["kind"]:
            case "collected":
                run.collected = run.collected or event["tests"]
                run.deselected, run.doctests = event["deselected"], event["doctests"]
            case "file":
                run.files[event["file"]] = Result.model_validate(event)
            case "start" | "finish":
                running = event["test"] if event["kind"] == "start" else None
            case "result":
                run.add(event["test"], Result.model_validate(event))
            case "tampered" if event["how"] not in run.tampering:
                run.tampering.append(event["how"])
            case "coverage":
                run.changed_lines[event["file"]] = set(event["lines"])
                run.missed_lines[event["file"]] = set(event["missed"])
            case "end":
                status = event["status"]
    return running, status


def _why_cut_short(run: Run, done: Completed, status: int | None, hung: float | None) -> str | None:
    if hung and status is None:
        return f"hung, and was stopped at the limit of {hung:.0f} s for one test"
    if status is None:
        said = f": {last_line(done.stdout)}" if done.exit_code == 1 else ""
        return f"{done.ending} before the end of the run{said}"
    if status not in _RAN_TO_THE_END:
        return f"stopped with status {status}: {last_line(done.stdout)}"
    if unreported := [test for test in run.collected if test not in run.tests]:
        return f"never ran {unreported[0]}, or {len(unreported) - 1} more of the tests it collected"
    return None
