"""Findings as SARIF 2.1.0, within the limits of GitHub's code scanning."""

import json
from importlib.metadata import version
from urllib.parse import quote

from proofmill.evaluators.verdict import Finding
from proofmill.harness.ci.result import PullResult
from proofmill.harness.text import account, line_of, path_of, printable, within

_MAX_BYTES = 9_000_000
_MAX_RESULTS = 25_000
_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"


def sarif(result: PullResult) -> str:
    entries = [_entry(f, result.pull_request.project) for f in result.findings[:_MAX_RESULTS]]
    keys = dict.fromkeys(printable(finding.check, 200) for finding in result.findings)
    rules = [{"id": key, "shortDescription": {"text": f"proofmill's {key} check"}} for key in keys]
    driver = {"name": "proofmill", "version": version("proofmill"), "rules": rules}

    def write(most: int) -> str:
        left_out = len(result.findings) - most
        run = {
            "tool": {"driver": driver},
            "invocations": [{"executionSuccessful": result.error is None}],
            "results": entries[:most],
            "properties": {"outcome": result.outcome, "findingsLeftOut": left_out},
        }
        return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})

    return within(_MAX_BYTES, len(entries), write)


def _entry(finding: Finding, project: str) -> dict[str, object]:
    # Code scanning refuses a result with no place, so one with no file gets the project's folder.
    path = path_of(finding, project) or project or "."
    place = {
        "artifactLocation": {"uri": quote(path)},
        "region": {"startLine": line_of(finding) or 1},
    }
    # In a SARIF message, [text](target) is a link.
    text = account(finding, 300).replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")
    return {
        "ruleId": printable(finding.check, 200),
        "level": "error" if finding.status == "failed" else "warning",
        "message": {"text": text},
        "locations": [{"physicalLocation": place}],
    }
