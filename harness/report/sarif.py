"""Write a result's findings as SARIF 2.1.0, within the limits of GitHub's code scanning."""

import json
from importlib.metadata import version
from urllib.parse import quote

from proofmill.evaluators.verdict import Finding
from proofmill.harness.escape_and_fit_text import clip_printable, render_within
from proofmill.harness.record.result import Result
from proofmill.harness.report.finding_text import finding_line, finding_path, format_finding

_MAX_BYTES = 9_000_000
_MAX_RESULTS = 25_000
_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_LEVEL_BY_STATUS = {"failed": "error", "unresolved": "warning"}


def render_sarif(result: Result, project_prefix: str = "") -> str:
    """Return the SARIF log for a result. The findings' paths start in `project_prefix`."""
    entries = [_sarif_result(finding, project_prefix) for finding in result.findings[:_MAX_RESULTS]]
    rules = []
    for rule_id in dict.fromkeys(_rule_id(finding) for finding in result.findings):
        rules.append({"id": rule_id, "shortDescription": {"text": f"proofmill's {rule_id} check"}})
    driver = {"name": "proofmill", "version": version("proofmill"), "rules": rules}

    # Otherwise, a reader would take the findings that were never reached for mended.
    has_finished = result.error is None and result.stop != "interrupted"

    def render(count: int) -> str:
        left_out = len(result.findings) - count
        run = {
            "tool": {"driver": driver},
            "invocations": [{"executionSuccessful": has_finished}],
            "results": entries[:count],
            "properties": {"outcome": result.outcome, "findingsLeftOut": left_out},
        }
        return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})

    return render_within(_MAX_BYTES, len(entries), render)


def _rule_id(finding: Finding) -> str:
    """Return the key of the finding's check. Code scanning tracks alerts by it, so it is stable."""
    return clip_printable(finding.check, 200)


def _sarif_result(finding: Finding, project_prefix: str) -> dict[str, object]:
    # Code scanning refuses a result with no location, so the project's folder is the fallback.
    path = finding_path(finding, project_prefix) or project_prefix or "."
    location = {
        "artifactLocation": {"uri": quote(path)},
        "region": {"startLine": finding_line(finding) or 1},
    }
    return {
        "ruleId": _rule_id(finding),
        "level": _LEVEL_BY_STATUS[finding.status],
        "message": {"text": _escape_links(format_finding(finding, 300))},
        "locations": [{"physicalLocation": location}],
    }


def _escape_links(text: str) -> str:
    """Escape brackets, because [text](target) is a link in a SARIF message."""
    return text.replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")
