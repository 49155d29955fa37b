"""Give a finding's text and place in forms that other tools accept."""

from collections.abc import Sequence

from proofmill.evaluators.verdict import INTEGRITY, TEST_STRENGTH, Finding, Survivor
from proofmill.harness.escape_and_fit_text import clip_printable
from proofmill.sandbox.git.tree import is_safe_path

_MAX_PATH_LENGTH = 1000
_MAX_LINE_NUMBER = 2**31 - 1


def format_finding(finding: Finding, limit: int = 500) -> str:
    """Return a finding as printable lines, each cut to about `limit` characters."""
    lines = [finding.message]
    if finding.expected:
        lines.append(f"Expected: {finding.expected}")
    if finding.observed:
        lines.append(f"Observed: {finding.observed}")
    if finding.reproduce:
        lines.append(f"Reproduce: {finding.reproduce}")
    return "\n".join(clip_printable(line, limit) for line in lines)


def checks_to_accept(findings: Sequence[Finding]) -> str:
    """Name the checks whose findings a person can accept, never in a result's own words."""
    keys = {finding.check for finding in findings if finding.can_be_accepted}
    names = []
    if INTEGRITY in keys:
        names.append(f"`{INTEGRITY}`")
    if keys - {INTEGRITY}:
        names.append(f"`{TEST_STRENGTH}`")
    return " or ".join(names)


def finding_path(finding: Finding | Survivor, project_prefix: str) -> str | None:
    """Return the finding's path from the top of the repository, if it is a plain path inside it."""
    if not finding.file:
        return None
    path = project_prefix + finding.file
    if len(path) < _MAX_PATH_LENGTH and path.isprintable() and is_safe_path(path):
        return path
    return None


def finding_line(finding: Finding | Survivor) -> int | None:
    """Return the finding's line number, if it is one that other tools accept."""
    if finding.line and 0 < finding.line <= _MAX_LINE_NUMBER:
        return finding.line
    return None
