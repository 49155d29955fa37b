"""What `pyright --outputjson` prints."""

from pydantic import BaseModel, Field

from proofmill.evaluators.checks.lint.linter import LintIssue, UnreadableOutput
from proofmill.evaluators.static.formats.document import report_in
from proofmill.sandbox.exec.protocol import CommandResult


class _Position(BaseModel):
    line: int


class _Diagnostic(BaseModel):
    file: str = ""
    severity: str
    message: str
    range: dict[str, _Position] = {}
    rule: str = ""


class _Summary(BaseModel):
    files: int = Field(alias="filesAnalyzed")


class _Report(BaseModel):
    diagnostics: list[_Diagnostic] = Field(alias="generalDiagnostics")
    summary: _Summary


def read(done: CommandResult, command: str) -> list[LintIssue]:
    report = report_in(done.stdout, _Report, "report in the form of --outputjson")
    if done.exit_code not in (0, 1):
        raise UnreadableOutput
    if not report.summary.files:
        raise UnreadableOutput("found no file to check")
    counted = ("error", "warning") if "--warnings" in command.split() else ("error",)
    issues = [
        LintIssue(
            file=found.file,
            line=found.range["start"].line + 1 if "start" in found.range else 0,
            code=found.rule,
            message=found.message,
        )
        for found in report.diagnostics
        if found.severity in counted
    ]
    if not (issues or done.ok):
        raise UnreadableOutput("named no error")
    return issues
