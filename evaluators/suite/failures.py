"""Turns test results into findings."""

import re
import shlex

from proofmill.evaluators.runners.results import TestResult, file_of
from proofmill.evaluators.verdict import Finding
from proofmill.sandbox.git.tree import Tree

_FRAME = re.compile(r'^(?:(\S.*?):(\d+): | *File "(.+)", line (\d+))', re.MULTILINE)


def observed(result: TestResult | None) -> str:
    if result is None:
        return "it was not collected"
    if result.outcome == "skipped":
        return f"it was skipped ({result.message.removeprefix('Skipped: ')})"
    return f"it {result.message}" if result.crashed else result.message


def finding(
    check: str, message: str, test: str, result: TestResult | None, tree: Tree, evidence: str
) -> Finding:
    """Placed at the innermost frame that lies in the project."""
    frames = [
        (a or c, int(b or d)) for a, b, c, d in _FRAME.findall(result.detail if result else "")
    ]
    frames = [frame for frame in frames if frame[0] in tree]
    # A hung test's stack is printed innermost first.
    file, line = frames[0 if result and result.crashed else -1] if frames else (file_of(test), None)
    return Finding(
        check=check,
        message=message,
        expected=f"{test} passes" if test else "pytest runs to its end",
        observed=observed(result),
        file=file or None,
        line=line,
        detail=result.detail or None if result else None,
        evidence=evidence,
        reproduce=f"python -m pytest {shlex.quote(test) if test else ''}".strip(),
    )
