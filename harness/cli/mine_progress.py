"""What `mine` shows while it works, and at its end."""

import shlex
from collections import Counter

from proofmill.evaluators.text import join_truncated, pluralize
from proofmill.harness.bench.mine.candidates import Commit
from proofmill.harness.bench.mine.command import Found, MineOptions, MiningResult, Skipped, mine
from proofmill.harness.bench.mine.skips import REASONS
from proofmill.harness.config import Options
from proofmill.harness.record.result import ExitCode
from proofmill.harness.report.terminal import Screen

# Most commits are of these kinds, and a line for each would bury the rest.
_ONLY_COUNTED = ("merge", "no_parent", "no_tests", "no_source")
_SETTINGS = "--settings FILE with an [environment] table may help"
_REMEDIES = {"unnamed": "--give-names keeps these", "environment": _SETTINGS, "pytest": _SETTINGS}


class _Progress:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen

    def say(self, text: str) -> None:
        self._screen.line((text, "dim"))

    def looking_at(self, commit: Commit, so_far: MiningResult) -> None:
        number = len(so_far.tasks) + len(so_far.skipped) + 1
        state = (
            f"Commit {number} of {so_far.commits}, {pluralize(len(so_far.tasks), 'task')} so far"
        )
        self._screen.busy(f"{state}: {commit.sha[:10]} {commit.subject}")

    def decided(self, entry: Found | Skipped) -> None:
        if isinstance(entry, Found):
            head, note = ("task    ", "green"), _describe(entry)
        elif entry.reason in _ONLY_COUNTED:
            return
        else:
            head, note = ("skipped ", "dim"), entry.message
        self._screen.entry(head, f"{entry.commit[:10]}  ", text=f"{entry.subject[:72]}\n{note}")


def _describe(task: Found) -> str:
    if not task.new:
        return "already in the suite"
    parts = [
        f"{pluralize(task.fail_to_pass or 0, 'test')} to make pass, {task.pass_to_pass} to keep"
    ]
    parts += [f"flaky, and left out: {join_truncated(task.flaky)}"] if task.flaky else []
    parts += [f"added to the spec: {join_truncated(task.names_given)}"] if task.names_given else []
    return "; ".join(parts)


def mine_on(screen: Screen, request: Options, order: MineOptions) -> tuple[int, object]:
    try:
        found = mine(request, order, _Progress(screen))
    except KeyboardInterrupt:
        screen.line("The tasks so far are kept. The same command goes on from here.")
        raise
    screen.idle()
    seen = len(found.tasks) + len(found.skipped)
    screen.line()
    screen.line((f"{pluralize(len(found.tasks), 'task')} from {pluralize(seen, 'commit')}", "bold"))
    for reason, number in Counter(entry.reason for entry in found.skipped).most_common():
        remedy = f" ({_REMEDIES[reason]})" if reason in _REMEDIES else ""
        screen.line(f"{number:>6} skipped: {REASONS[reason]}", (remedy, "dim"))
    if seen < found.commits:
        screen.line(
            f"Stopped at --max-tasks, with {pluralize(found.commits - seen, 'commit')} left."
        )
    if found.tasks:
        words = ["proofmill", "bench", str(order.out)]
        words += ["--repos", str(request.repo)] if order.format == "swebench" else []
        screen.line(f"Next: {shlex.join(words)} --validate")
    return ExitCode.PASSED if found.tasks else ExitCode.UNRESOLVED, found.model_dump(mode="json")
