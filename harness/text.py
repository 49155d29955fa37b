"""Make text safe to show, and short enough for the room that it has."""

import re
from collections.abc import Callable, Sequence

from proofmill.evaluators.text import clip
from proofmill.evaluators.verdict import Finding
from proofmill.sandbox.git.tree import is_safe_path

# What a terminal obeys, what reorders the text around it, and what UTF-8 or XML cannot hold.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def escape_unprintable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


# Divides room among texts, in a report or in a conversation.


def fair_share(sizes: Sequence[int], room: int) -> int:
    """The cap at which all fit, so that short texts stay whole beside one that floods."""
    for done, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - done) > room:
            return room // (len(sizes) - done)
        room -= size
    return max(sizes, default=0)


# What the formats share: a finding in words, its place, and text that any of them can carry.


def printable(text: str, limit: int) -> str:
    return clip(escape_unprintable(clip(text, limit)), limit + 10)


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


def format_duration(seconds: float) -> str:
    if seconds < 9.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"
