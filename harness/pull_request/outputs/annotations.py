"""Findings as workflow commands, which GitHub shows beside the lines."""

from collections.abc import Iterator

from proofmill.evaluators.critique import group_by_cause
from proofmill.evaluators.verdict import Finding
from proofmill.harness.pull_request.outputs.text import account, line_of, path_of, printable
from proofmill.harness.pull_request.result import PullResult

_FOR_ONE_LEVEL = 10  # GitHub drops a step's further errors, and its further warnings.


def annotations(result: PullResult) -> Iterator[str]:
    causes = [group[0] for group in group_by_cause(result.findings)]
    for status, level in (("failed", "error"), ("unresolved", "warning")):
        for finding in [cause for cause in causes if cause.status == status][:_FOR_ONE_LEVEL]:
            yield _command(level, finding, result.pull_request.project)


def _command(level: str, finding: Finding, project: str) -> str:
    path = path_of(finding, project)
    properties = {
        "file": path,
        "line": path and line_of(finding),
        "title": f"proofmill: {printable(finding.check, 100)}",
    }
    listed = ",".join(f"{k}={_property(str(v))}" for k, v in properties.items() if v)
    return f"::{level} {listed}::{_data(account(finding))}"


def _data(text: str) -> str:
    # The runner also knows an older form of command, which may start anywhere in a line.
    escaped = text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
    return escaped.replace("##[", "# #[")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
