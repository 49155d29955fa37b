"""One finding to a line: `file:line:column: text`, tsc's two forms, and eslint's default."""

import re
from collections.abc import Iterator

from proofmill.evaluators.checks.lint.linter import LintIssue, UnreadableOutput
from proofmill.sandbox.exec.protocol import CommandResult

_COLOURS = re.compile(r"\x1b\[[\d;]*m")
_PLACED = re.compile(
    r"(?P<file>[^\s:][^:]{0,1000}?)(?::(?P<line>\d{1,9})(?::\d+)*(?::| -|(?= ))"
    r"|\((?P<row>\d{1,9}),\d+\):) +(?P<text>\S.*)"
)
_UNDER_A_FILE = re.compile(r" +(?P<line>\d{1,9}):\d+ +(?:error|warning|[✖⚠]) +(?P<text>\S.*)")
_UNPLACED = re.compile(r"error TS\d+: .*")
_CODES = (
    re.compile(r"(?:error |warning )?(?P<code>[A-Z]{1,4}\d{3,5}):? (?P<message>.*)"),
    re.compile(r"(?P<message>.*\S) +\[(?P<code>[\w@/.-]+)\]"),
    re.compile(r"(?P<message>.*\S)  +(?P<code>[\w@/.-]+)"),
)
_CRASH = re.compile(
    r"(?m)^(Traceback \(most recent call last\):|Oops! Something went wrong|thread '.*' panicked"
    r"|panic: |FATAL ERROR: | +at .*:\d+:\d+\)?$)"
)


def read(done: CommandResult, command: str) -> list[LintIssue]:
    text = _COLOURS.sub("", done.output)
    if _CRASH.search(text):
        raise UnreadableOutput("crashed")
    issues = list(_issues(text))
    if not (issues or done.ok):
        raise UnreadableOutput("printed no line of the form file:line: text")
    return issues


def _issues(text: str) -> Iterator[LintIssue]:
    heading = ""
    for line in (line[:2000].rstrip() for line in text.split("\n")):
        if found := _UNDER_A_FILE.fullmatch(line):
            yield _issue(heading, found["line"], found["text"])
        elif _UNPLACED.fullmatch(line):
            yield _issue("", "0", line)
        elif (found := _PLACED.fullmatch(line)) and _is_a_finding(found):
            yield _issue(found["file"], found["line"] or found["row"], found["text"])
        elif line and not line.startswith(" "):
            heading = line


def _is_a_finding(found: re.Match[str]) -> bool:
    """Not a time of day, nor a remark on the finding before."""
    is_file = not re.search(r"(^|[ T\[(])\d\d?$", found["file"])
    return is_file and not found["text"].startswith("note:")


def _issue(file: str, line: str, text: str) -> LintIssue:
    parts = next(filter(None, (pattern.fullmatch(text) for pattern in _CODES)), None)
    code, message = (parts["code"], parts["message"]) if parts else ("", text)
    return LintIssue(file=file, line=int(line), code=code, message=message.removeprefix("error: "))
