"""How one run of pytest ended, and which test, if any, ended it."""

from proofmill.evaluators.runners.results import TestResult, TestRun
from proofmill.evaluators.suite.events import MAIN, Account
from proofmill.evaluators.text import clip, last_line
from proofmill.sandbox.exec.protocol import CommandResult, Layout

# pytest's statuses for: all passed, some failed, no tests, too many warnings.
_RAN_TO_THE_END = (0, 1, 5, 6)


def note_ending(
    run: TestRun,
    account: Account,
    done: CommandResult,
    stacks: dict[str, str],
    limit: float,
    layout: Layout,
) -> bool | None:
    """Whether a test ended a process. None if one of several did, and only one process can tell."""
    run.out_of_time = done.limit == "time"
    if len(account.running) > 1 and account.statuses[MAIN] is None and not run.out_of_time:
        return None
    reasons = {
        process: _why(process, status, done, limit if stacks.get(process) else None)
        for process, status in account.statuses.items()
    }
    for process, test in account.running.items():
        how = reasons[process] = reasons.get(process) or "stopped pytest before the test had ended"
        stack = stacks.get(process, "").splitlines()
        where = "\n".join(line for line in stack if layout.env not in line and '"<' not in line)
        detail = clip(where or done.stdout[-1500:]).replace(f"{layout.work}/", "")
        run.tests[test] = TestResult(outcome="failed", message=how, detail=detail, crashed=True)
    crashes = [reasons.pop(process) for process in account.running]
    if crashes and account.running.keys() != {MAIN}:
        reasons.pop(MAIN, None)  # A worker's end explains that of the process above it.
    others = [reason for reason in reasons.values() if reason]
    if account.workers_disagreed:
        others.insert(0, "had workers that collected different tests, so none ran")
    unreported = [test for test in run.collected if test not in run.tests]
    if unreported and not (crashes or others):
        others = [f"never ran {unreported[0]}, or {len(unreported) - 1} more of its tests"]
    run.cut_short = next(iter([*others, *crashes]), None)
    run.broke_off = bool(others) and not (crashes and run.out_of_time)
    return bool(crashes)


def _why(process: str, status: int | None, done: CommandResult, hung: float | None) -> str | None:
    if status in _RAN_TO_THE_END:
        return None
    if status is not None:
        return f"stopped with status {status}: {last_line(done.stdout)}"
    if hung:
        return f"hung, and was stopped at the limit of {hung:.0f} s for one test"
    if process != MAIN and not done.limit:
        return "crashed a worker of pytest-xdist before the end of the run"
    said = f": {last_line(done.stdout)}" if done.exit_code == 1 else ""
    return f"{done.ending} before the end of the run{said}"
