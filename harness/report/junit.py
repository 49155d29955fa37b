"""The checks as JUnit XML, one test case for each."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from proofmill.evaluators.verdict import Finding
from proofmill.harness.ci.result import PullResult
from proofmill.harness.text import account, printable

_FOR_ONE_CHECK = 100
# Readers count a skipped case as green, so only what does not block a pass is one.
_TAGS = {
    "failed": "failure",
    "unresolved": "error",
    "not_run": "error",
    "not_applicable": "skipped",
}


def junit(result: PullResult) -> str:
    suite = Element("testsuite", name="proofmill")
    for check in result.checks:
        findings = [finding for finding in result.findings if finding.check == check.key]
        _add_case(suite, check.key, check.status, check.summary, findings)
    if result.outcome in ("error", "unresolved"):
        why = result.error or "; ".join([result.outcome, *result.not_checked[:5]])
        _add_case(suite, "outcome", "unresolved", why, [])
    totals = {"failures": "failure", "errors": "error", "skipped": "skipped"}
    counts = {name: str(len(suite.findall(f"*/{tag}"))) for name, tag in totals.items()}
    suite.attrib |= {"tests": str(len(suite)), **counts}
    root = Element("testsuites", suite.attrib)
    root.append(suite)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_case(suite: Element, key: str, status: str, summary: str, findings: list[Finding]) -> None:
    case = SubElement(suite, "testcase", classname="proofmill", name=printable(key, 200))
    if status in _TAGS:
        told = [
            f"{printable(finding.place, 300)}\n{account(finding)}".strip()
            for finding in findings[:_FOR_ONE_CHECK]
        ]
        told += [f"And {len(findings) - len(told)} more."] * (len(findings) > len(told))
        ending = SubElement(case, _TAGS[status], type=status, message=printable(summary, 500))
        ending.text = "\n\n".join(told)
