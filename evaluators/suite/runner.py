"""Runs pytest in a workspace, once for each root. An exit code is never taken as evidence."""

import json
import posixpath
import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from proofmill.evaluators.runners.results import TestRun
from proofmill.evaluators.suite import bytecode
from proofmill.evaluators.suite.endings import note_ending
from proofmill.evaluators.suite.events import Account
from proofmill.evaluators.suite.parts import Part, places_in
from proofmill.sandbox.env.workspace import Workspace
from proofmill.sandbox.exec.client import inside_source
from proofmill.sandbox.exec.protocol import SandboxError

FEW = 10
"""For no more tests or files than this, workers cost more than they save."""
_REPORT_LIMIT = 512 * 2**20
_INSIDE = "proofmill.evaluators.inside"
_MODULES = ("reports", "coverage", "leaks", "selection", "tripwires", "watcher", "workers", "main")


@dataclass(frozen=True)
class Job:
    parts: Sequence[Part]
    seconds: float
    """For all the parts together."""
    test_seconds: float
    args: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    places: Sequence[str] | None = None
    """The files and folders to collect, in place of the usual ones."""
    only: Collection[str] | None = None
    skip: Collection[str] = ()
    spare: Collection[str] = ()
    """Exact ids of tests to list as `spared`, and not run."""
    doctests: Mapping[str, str] = field(default_factory=dict)
    changed_lines: Mapping[str, list[int]] = field(default_factory=dict)
    hash_seed: int = 0
    restarts: int = 0
    """How often to go on past a test that hangs or kills the process."""
    workers: int = 0
    """The most that `-n auto` may start. With 0, the project's `-n` is set aside."""
    looks_for_leaks: bool = False
    bytecode: bytes = field(default=b"", repr=False)
    """From `bytecode.recall`."""
    keeps_bytecode: str | None = None
    """The key under which to keep it."""


def _modules() -> list[tuple[str, str]]:
    return [(f"pytest_{name}", inside_source(_INSIDE, f"pytest_{name}")) for name in _MODULES]


def script() -> str:
    """All of our code that runs beside the tests, for the keys of caches."""
    return inside_source(_INSIDE, "run_pytest") + "".join(source for _, source in _modules())


def run_pytest(workspace: Workspace, job: Job) -> TestRun:
    if "pytest" not in workspace.environment.installed.versions:
        raise SandboxError(
            "pytest could not be installed beside the project's dependencies. "
            "Name a version that fits in environment.packages."
        )
    whole = TestRun()
    for part in job.parts:
        if job.places is not None:
            part = replace(part, places=places_in(part, job.parts, job.places))
        files = [test.partition("::")[0] for test in job.only or ()]
        if part.places is None or (files and not places_in(part, job.parts, files)):
            continue
        run = _run_part(workspace, replace(job, seconds=max(job.seconds - whole.seconds, 1)), part)
        if len(job.parts) > 1:
            run.log = f"## {part.root.path or '.'}\n{run.log}"
            run.cut_short = run.cut_short and f"{run.cut_short} (in {part.root.path or '.'})"
        whole.extend(run)
        if run.out_of_time:
            # Whatever test was running then, the roots after it have had no run at all.
            whole.broke_off |= part.root != job.parts[-1].root
            break
    return whole


def _run_part(workspace: Workspace, job: Job, part: Part) -> TestRun:
    run, restarts = TestRun(), job.restarts
    while True:
        crashed = _run_once(workspace, replace(job, skip=[*job.skip, *run.tests]), part, run)
        if crashed is None:
            job = replace(job, workers=0)
        elif not crashed or run.out_of_time or (restarts := restarts - 1) < 0:
            return run


def _arguments(job: Job, part: Part, work: str, scratch: str) -> list[str]:
    root = part.root
    settings = f"{work}/{root.settings_file}" if root.settings_file else f"{scratch}/none.ini"
    highest = posixpath.dirname(settings) if root.settings_file else work
    args = ["-c", settings, "--rootdir", work, "--confcutdir", highest, "--color=no"]
    args += ["-o", f"cache_dir={scratch}/cache", "--continue-on-collection-errors"]
    args += [f"--ignore={work}/{path}" for path in part.ignored]
    places = [posixpath.relpath(f"/{place}", f"/{root.folder}") for place in part.places or ()]
    return [*args, *part.args, *job.args, *(f"./{place}" for place in places)]


def _run_once(workspace: Workspace, job: Job, part: Part, run: TestRun) -> bool | None:
    """Add one process's reports to `run`. Returns what `note_ending` does."""
    sandbox = workspace.fresh()
    layout, key = sandbox.layout, secrets.token_hex(16)
    scratch, loader = f"{layout.own}/{secrets.token_hex(6)}", inside_source(_INSIDE, "run_pytest")
    request = {
        "args": _arguments(job, part, layout.work, scratch),
        "work": layout.work,
        "folder": f"{layout.work}/{part.root.folder}".rstrip("/"),
        "scratch": scratch,
        "only": None if job.only is None else [selector.rstrip("/") for selector in job.only],
        "skip": list(job.skip),
        "spare": list(job.spare),
        "doctests": job.doctests,
        "changed_lines": job.changed_lines,
        "test_seconds": job.test_seconds,
        "workers": job.workers,
        "looks_for_leaks": job.looks_for_leaks,
        "tests_the_tools": workspace.environment.name in ("pytest", "coverage", "pytest-xdist"),
        "key": key,
        "loader": loader,
        "modules": _modules(),
    }
    bytecode.lay_out(sandbox, job.bytecode)
    sandbox.write(f"{scratch}/none.ini", b"[pytest]\n")
    sandbox.write(f"{scratch}/run.py", loader.encode())
    done = sandbox.run(
        [f"{layout.env}/venv/bin/python", f"{scratch}/run.py"],
        timeout=job.seconds,
        stdin=json.dumps(request).encode(),
        variables={**part.variables, **job.variables, "PYTHONHASHSEED": str(job.hash_seed)},
        merge_output=True,
    )
    account = Account(run, layout.work, part.root.path, part.root.folder)
    account.absorb(sandbox.read(f"{scratch}/report", _REPORT_LIMIT) or b"", key)
    run.altered += sandbox.altered()
    if job.keeps_bytecode and not run.altered:
        bytecode.keep(sandbox, job.keeps_bytecode)
    run.seconds += done.seconds
    run.log += done.stdout
    stacks = {
        process: (sandbox.read(f"{scratch}/{process}.stack", 2**20) or b"").decode(errors="replace")
        for process, status in account.statuses.items()
        if status is None
    }
    return note_ending(run, account, done, stacks, job.test_seconds, layout)
