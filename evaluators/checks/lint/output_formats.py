"""Parses what a custom tool prints: one parser for each value of its `format` setting.

A parser takes the command's result and its command line. It raises `UnreadableOutput` rather
than guess, because output that we misread as clean would be a false pass.
"""

import json
import re
from collections.abc import Callable, Iterator
from typing import TypeVar
from urllib.parse import unquote, urljoin, urlsplit

from pydantic import BaseModel, Field, ValidationError

from proofmill.evaluators.checks.lint.linter import LintIssue
from proofmill.sandbox.exec.protocol import CommandResult
from proofmill.sandbox.git.parse_project_files import Table, entries, table

_Model = TypeVar("_Model", bound=BaseModel)


class UnreadableOutput(Exception):
    """What a tool printed is not a report. The text completes "The tool exited and ..."."""


def _find_json_report(text: str, model: type[_Model], description: str) -> _Model:
    """Return the JSON report among whatever a wrapper such as npm prints around it.

    There must be exactly one, because a second could hold findings that the first lacks.
    """
    reports = []
    end = 0
    for start in re.finditer(r"(?m)^\ufeff?(?=\{)", text):
        if start.end() < end:
            continue
        try:
            value, end = json.JSONDecoder().raw_decode(text, start.end())
            reports.append(model.model_validate(value))
        except (ValueError, ValidationError, RecursionError):
            continue
    if not reports:
        raise UnreadableOutput(f"printed no {description}")
    if len(reports) > 1:
        raise UnreadableOutput(f"printed more than one {description}")
    return reports[0]


# format = "exit-code"


def _parse_exit_code(result: CommandResult, command: str) -> list[LintIssue]:
    if not result.ok:
        raise UnreadableOutput
    return []


# format = "lines"

_COLOURS = re.compile(r"\x1b\[[\d;]*m")
_MAX_LINE_LENGTH = 2000
_FILE_AND_LINE = re.compile(
    r"(?P<file>[^\s:][^:]{0,1000}?)(?::(?P<line>\d{1,9})(?::\d+)*(?::| -|(?= ))"
    r"|\((?P<row>\d{1,9}),\d+\):) +(?P<text>\S.*)"
)
_UNDER_FILE_HEADING = re.compile(r" +(?P<line>\d{1,9}):\d+ +(?:error|warning|[✖⚠]) +(?P<text>\S.*)")
_WITHOUT_FILE = re.compile(r"error TS\d+: .*")
_RULE_AND_MESSAGE = (
    re.compile(r"(?:error |warning )?(?P<code>[A-Z]{1,4}\d{3,5}):? (?P<message>.*)"),
    re.compile(r"(?P<message>.*\S) +\[(?P<code>[\w@/.-]+)\]"),
    re.compile(r"(?P<message>.*\S)  +(?P<code>[\w@/.-]+)"),
)
_CRASH = re.compile(
    r"(?m)^(Traceback \(most recent call last\):|Oops! Something went wrong|thread '.*' panicked"
    r"|panic: |FATAL ERROR: | +at .*:\d+:\d+\)?$)"
)


def _parse_lines(result: CommandResult, command: str) -> list[LintIssue]:
    """Parse `file:line:column: text`, the two forms of tsc, and eslint's default output."""
    text = _COLOURS.sub("", result.output)
    if _CRASH.search(text):
        raise UnreadableOutput("crashed")
    issues = list(_issues_in_lines(text))
    if not issues and not result.ok:
        raise UnreadableOutput("printed no line of the form file:line: text")
    return issues


def _issues_in_lines(text: str) -> Iterator[LintIssue]:
    heading = ""
    for raw_line in text.split("\n"):
        line = raw_line[:_MAX_LINE_LENGTH].rstrip()
        indented = _UNDER_FILE_HEADING.fullmatch(line)
        placed = _FILE_AND_LINE.fullmatch(line)
        if indented:
            yield _line_issue(heading, indented["line"], indented["text"])
        elif _WITHOUT_FILE.fullmatch(line):
            yield _line_issue("", "0", line)
        elif placed and _is_issue(placed):
            yield _line_issue(placed["file"], placed["line"] or placed["row"], placed["text"])
        elif line and not line.startswith(" "):
            heading = line


def _is_issue(match: re.Match[str]) -> bool:
    """Return False for a time of day, and for a note on the issue before."""
    is_time = re.search(r"(^|[ T\[(])\d\d?$", match["file"]) is not None
    return not is_time and not match["text"].startswith("note:")


def _line_issue(file: str, line: str, text: str) -> LintIssue:
    code = ""
    message = text
    for pattern in _RULE_AND_MESSAGE:
        match = pattern.fullmatch(text)
        if match:
            code = match["code"]
            message = match["message"]
            break
    return LintIssue(file=file, line=int(line), code=code, message=message.removeprefix("error: "))


# format = "pyright"


class _PyrightPosition(BaseModel):
    line: int


class _PyrightDiagnostic(BaseModel):
    file: str = ""
    severity: str
    message: str
    range: dict[str, _PyrightPosition] = {}
    rule: str = ""

    def as_issue(self) -> LintIssue:
        line = 0
        if "start" in self.range:
            line = self.range["start"].line + 1
        return LintIssue(file=self.file, line=line, code=self.rule, message=self.message)


class _PyrightSummary(BaseModel):
    files: int = Field(alias="filesAnalyzed")


class _PyrightReport(BaseModel):
    diagnostics: list[_PyrightDiagnostic] = Field(alias="generalDiagnostics")
    summary: _PyrightSummary


def _parse_pyright(result: CommandResult, command: str) -> list[LintIssue]:
    """Parse what `pyright --outputjson` prints."""
    report = _find_json_report(result.stdout, _PyrightReport, "report in the form of --outputjson")
    if result.exit_code not in (0, 1):
        raise UnreadableOutput
    if not report.summary.files:
        raise UnreadableOutput("found no file to check")
    severities = {"error"}
    if "--warnings" in command.split():
        severities.add("warning")
    issues = [each.as_issue() for each in report.diagnostics if each.severity in severities]
    if not issues and not result.ok:
        raise UnreadableOutput("named no error")
    return issues


# format = "sarif"


class _SarifRun(BaseModel):
    results: list[Table]
    """Required here: by the standard, a run without them did not get as far as looking."""
    invocations: list[Table] = []
    artifacts: list[Table] = []
    bases: dict[str, Table] = Field({}, alias="originalUriBaseIds")


class _SarifLog(BaseModel):
    runs: list[_SarifRun] = Field(min_length=1)


def _parse_sarif(result: CommandResult, command: str) -> list[LintIssue]:
    """Parse SARIF 2.1 on standard output."""
    log = _find_json_report(result.stdout, _SarifLog, "SARIF log with results")
    invocations = [invocation for run in log.runs for invocation in run.invocations]
    if any(invocation.get("executionSuccessful") is False for invocation in invocations):
        raise UnreadableOutput("said that it had not run to its end")
    issues = []
    for run in log.runs:
        issues += [_sarif_issue(run, entry) for entry in run.results if _is_sarif_error(entry)]
    if not issues and not result.ok:
        raise UnreadableOutput("named no finding")
    return issues


def _is_sarif_error(entry: Table) -> bool:
    suppressions = [table(each) for each in entries(entry.get("suppressions"))]
    if suppressions and all(each.get("status", "accepted") == "accepted" for each in suppressions):
        return False
    if entry.get("baselineState") == "absent":
        return False
    return bool(entry.get("kind", "fail") == "fail" and entry.get("level") != "none")


def _sarif_issue(run: _SarifRun, entry: Table) -> LintIssue:
    first_location = next(iter(entries(entry.get("locations"))), None)
    location = table(first_location, "physicalLocation")
    line = table(location, "region").get("startLine")
    if not isinstance(line, int) or line < 0:
        line = 0
    message = table(entry, "message")
    return LintIssue(
        file=_sarif_path(run, table(location, "artifactLocation")),
        line=line,
        code=str(entry.get("ruleId") or table(entry, "rule").get("id") or ""),
        message=str(message.get("text") or message.get("id") or "a finding with no text"),
    )


def _sarif_path(run: _SarifRun, artifact: Table) -> str:
    if "uri" not in artifact and artifact.get("index") in range(len(run.artifacts)):
        artifact = table(run.artifacts[int(artifact["index"])], "location")
    base = run.bases.get(str(artifact.get("uriBaseId")), {}).get("uri", "")
    try:
        return unquote(urlsplit(urljoin(str(base), str(artifact.get("uri", "")))).path)
    except ValueError:
        raise UnreadableOutput("named a file by no valid address") from None


PARSERS: dict[str, Callable[[CommandResult, str], list[LintIssue]]] = {
    "pyright": _parse_pyright,
    "sarif": _parse_sarif,
    "lines": _parse_lines,
    "exit-code": _parse_exit_code,
}
