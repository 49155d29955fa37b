"""What `pyright --outputjson` prints."""

from pydantic import BaseModel, Field

from proofmill.evaluators.static.formats.document import report_in
from proofmill.evaluators.static.tool import Issue, Unreadable
from proofmill.sandbox.protocol import Completed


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


def read(done: Completed, command: str) -> list[Issue]:
    report = report_in(done.stdout, _Report, "report in the form of --outputjson")
    if done.exit_code not in (0, 1):
        raise Unreadable
    if not report.summary.files:
        raise Unreadable("found no file to check")
    counted = ("error", "warning") if "--warnings" in command.split() else ("error",)
    issues = [
        Issue(
            file=found.file,
            line=found.range["start"].line + 1 if "start" in found.range else 0,
            code=found.rule,
            message=found.message,
        )
        for found in report.diagnostics
        if found.severity in counted
    ]
    if not (issues or done.ok):
        raise Unreadable("named no error")
    return issues
