"""Each reader takes how a command ended, and its text. It raises Unreadable rather than guess."""

from collections.abc import Callable

from proofmill.evaluators.checks.lint.linter import LintIssue, UnreadableOutput
from proofmill.evaluators.static.formats import lines, pyright, sarif
from proofmill.sandbox.exec.protocol import CommandResult


def _by_exit_code(done: CommandResult, command: str) -> list[LintIssue]:
    if not done.ok:
        raise UnreadableOutput
    return []


READERS: dict[str, Callable[[CommandResult, str], list[LintIssue]]] = {
    "pyright": pyright.read,
    "sarif": sarif.read,
    "lines": lines.read,
    "exit-code": _by_exit_code,
}
