"""Make text safe to show, and short enough for the room that it has."""

import re
from collections.abc import Callable, Sequence

from proofmill.evaluators.formatting import clip

# What a terminal obeys, what reorders the text around it, and what UTF-8 or XML cannot hold.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_CLOSING_KEYWORD = re.compile(
    r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)(?::\s*|\s+)"
    r"(?=(?:[\w.-]+/[\w.-]+)?#\d|GH-\d|https?://\S+/(?:issues|pull)/\d)",
    re.IGNORECASE,
)


def escape_unprintable(text: str) -> str:
    """Replace each character that is unsafe in a terminal, a page or XML by its escape code."""
    text = text.replace("\r\n", "\n")
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def clip_printable(text: str, limit: int) -> str:
    """Return the text with unprintable characters escaped, cut to about `limit` characters."""
    escaped = escape_unprintable(clip(text, limit))
    # Escaping can lengthen it again. The margin leaves the mark of the first cut intact.
    return clip(escaped, limit + 10)


def without_closing_keywords(text: str) -> str:
    """Turn "fixes #12" into "fixes ticket #12", by which GitHub closes nothing."""
    return _CLOSING_KEYWORD.sub(r"\g<0>ticket ", text)


def fair_share(sizes: Sequence[int], room: int) -> int:
    """Return the largest cap on each size at which all of them fit in `room`.

    Short texts then stay whole beside one that is very long.
    """
    remaining = len(sizes)
    for size in sorted(sizes):
        if size * remaining > room:
            return room // remaining
        room -= size
        remaining -= 1
    return max(sizes, default=0)


def render_within(max_bytes: int, count: int, render: Callable[[int], str]) -> str:
    """Return `render(count)`, lowering the count of entries until the text fits."""
    while True:
        text = render(count)
        size = len(text.encode())
        if size <= max_bytes or count == 0:
            return text
        count = min(count - 1, count * max_bytes // size)


def format_duration(seconds: float) -> str:
    """Return a duration such as "1.5 s", "2 min 5 s" or "1 h 30 min"."""
    if seconds < 9.95:
        return f"{seconds:.1f} s"
    minutes, whole_seconds = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    if minutes:
        return f"{minutes} min {whole_seconds} s"
    return f"{whole_seconds} s"
