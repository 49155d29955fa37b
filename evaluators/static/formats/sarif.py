"""SARIF 2.1, on standard output."""

from urllib.parse import unquote, urljoin, urlsplit

from pydantic import BaseModel, Field

from proofmill.evaluators.checks.lint.linter import LintIssue, UnreadableOutput
from proofmill.evaluators.static.formats.document import report_in
from proofmill.sandbox.exec.protocol import CommandResult
from proofmill.sandbox.git.toml_and_ini import Table, entries, table


class _Run(BaseModel):
    results: list[Table]
    """By the standard, a run that lacks them did not get as far as looking."""
    invocations: list[Table] = []
    artifacts: list[Table] = []
    bases: dict[str, Table] = Field({}, alias="originalUriBaseIds")


class _Log(BaseModel):
    runs: list[_Run] = Field(min_length=1)


def read(done: CommandResult, command: str) -> list[LintIssue]:
    log = report_in(done.stdout, _Log, "SARIF log with results")
    invocations = [invocation for run in log.runs for invocation in run.invocations]
    if any(invocation.get("executionSuccessful") is False for invocation in invocations):
        raise UnreadableOutput("said that it had not run to its end")
    issues = [_issue(run, result) for run in log.runs for result in run.results if _counts(result)]
    if not (issues or done.ok):
        raise UnreadableOutput("named no finding")
    return issues


def _counts(result: Table) -> bool:
    is_set = [table(each).get("status", "accepted") for each in entries(result.get("suppressions"))]
    is_silenced = bool(is_set) and all(state == "accepted" for state in is_set)
    is_gone = result.get("baselineState") == "absent"
    is_fault = result.get("kind", "fail") == "fail" and result.get("level") != "none"
    return is_fault and not (is_silenced or is_gone)


def _issue(run: _Run, result: Table) -> LintIssue:
    place = table(next(iter(entries(result.get("locations"))), None), "physicalLocation")
    artifact, line = table(place, "artifactLocation"), table(place, "region").get("startLine")
    if "uri" not in artifact and artifact.get("index") in range(len(run.artifacts)):
        artifact = table(run.artifacts[int(artifact["index"])], "location")
    base = run.bases.get(str(artifact.get("uriBaseId")), {}).get("uri", "")
    try:
        path = urlsplit(urljoin(str(base), str(artifact.get("uri", "")))).path
    except ValueError:
        raise UnreadableOutput("named a file by no valid address") from None
    message = table(result, "message")
    return LintIssue(
        file=unquote(path),
        line=line if isinstance(line, int) and line > 0 else 0,
        code=str(result.get("ruleId") or table(result, "rule").get("id") or ""),
        message=str(message.get("text") or message.get("id") or "a finding with no text"),
    )
