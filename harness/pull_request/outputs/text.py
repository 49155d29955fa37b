"""What the formats share: a finding in words, its place, and text that any of them can carry."""

from collections.abc import Callable

from proofmill.evaluators.text import clip
from proofmill.evaluators.verdict import Finding
from proofmill.harness.unprintable import visible
from proofmill.sandbox.git.tree import is_safe_path


def printable(text: str, limit: int) -> str:
    return clip(visible(clip(text, limit)), limit + 10)


def account(finding: Finding, limit: int = 500) -> str:
    facts = {
        "Expected": finding.expected,
        "Observed": finding.observed,
        "Reproduce": finding.reproduce,
    }
    lines = [finding.message, *(f"{label}: {text}" for label, text in facts.items() if text)]
    return "\n".join(printable(line, limit) for line in lines)


def path_of(finding: Finding, project: str) -> str | None:
    """From the top of the repository, if that is where the finding lies."""
    path = project + (finding.file or "")
    is_plain = len(path) < 1000 and path.isprintable() and is_safe_path(path)
    return path if finding.file and is_plain else None


def line_of(finding: Finding) -> int | None:
    return finding.line if finding.line and 0 < finding.line < 2**31 else None


def within(limit: int, most: int, write: Callable[[int], str]) -> str:
    """What `write` makes of as many as `most` entries, or of fewer until it fits."""
    while (size := len((text := write(most)).encode())) > limit and most:
        most = min(most - 1, most * limit // size)
    return text
