"""Write a result as JUnit XML, with one test case for each check."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from proofmill.evaluators.verdict import Finding, Status
from proofmill.harness.escape_and_fit_text import clip_printable
from proofmill.harness.record.result import Result
from proofmill.harness.report.finding_text import format_finding

_MAX_FINDINGS_PER_CHECK = 100
# Readers count a skipped case as green, so a status that blocks a pass is never "skipped".
_TAG_BY_STATUS = {
    "failed": "failure",
    "unresolved": "error",
    "not_run": "error",
    "not_applicable": "skipped",
}


def render_junit(result: Result) -> str:
    """Return the JUnit XML document for a result."""
    suite = Element("testsuite", name="proofmill")
    for check in result.checks:
        findings = [finding for finding in result.findings if finding.check == check.key]
        suite.append(_test_case(check.key, check.status, check.summary, findings))
    if result.outcome in ("error", "unresolved"):
        reason = result.error or "; ".join([result.outcome, *result.not_checked[:5]])
        suite.append(_test_case("outcome", "unresolved", reason, []))

    suite.set("tests", str(len(suite)))
    suite.set("failures", str(len(suite.findall("*/failure"))))
    suite.set("errors", str(len(suite.findall("*/error"))))
    suite.set("skipped", str(len(suite.findall("*/skipped"))))
    root = Element("testsuites", suite.attrib)
    root.append(suite)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _test_case(key: str, status: Status, summary: str, findings: list[Finding]) -> Element:
    case = Element("testcase", classname="proofmill", name=clip_printable(key, 200))
    if status in _TAG_BY_STATUS:
        message = clip_printable(summary, 500)
        problem = SubElement(case, _TAG_BY_STATUS[status], type=status, message=message)
        problem.text = _describe_findings(findings)
    return case


def _describe_findings(findings: list[Finding]) -> str:
    paragraphs = []
    for finding in findings[:_MAX_FINDINGS_PER_CHECK]:
        place = clip_printable(finding.place, 300)
        paragraphs.append(f"{place}\n{format_finding(finding)}".strip())
    if len(findings) > _MAX_FINDINGS_PER_CHECK:
        paragraphs.append(f"And {len(findings) - _MAX_FINDINGS_PER_CHECK} more.")
    return "\n\n".join(paragraphs)
