"""The error for anything a person has to correct before work can start."""

import difflib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass


class InputError(Exception):
    """Bad input or usage. The message names the cause and the fix."""


# One thing wrong in a plan or in settings, and how a list of them is worded.

KeyPath = tuple[str | int, ...]
"""The keys and indexes that lead from the top of a document to a value."""

MAX_REPORTED = 20


@dataclass(frozen=True)
class Problem:
    place: KeyPath
    message: str

    def __str__(self) -> str:
        return f"{format_path(self.place)}: {self.message}" if self.place else self.message


def format_path(place: KeyPath) -> str:
    """As in `tasks[0].checklist[1]` or `files["tests/test_a.py"]`."""
    parts = []
    for part in place:
        if isinstance(part, int):
            parts.append(f"[{part}]")
        elif re.fullmatch(r"[\w-]{1,80}", part):
            parts.append(f".{part}")
        else:
            parts.append(f"[{quote(part)}]")
    return "".join(parts).removeprefix(".")


def quote(text: str) -> str:
    """Short, on one line and printable, whatever the input held."""
    short = text if len(text) <= 80 else text[:77] + "..."
    return json.dumps(short, ensure_ascii=not short.isprintable())


def closest_match(name: str, known: Iterable[str]) -> str | None:
    by_lower = {option.lower(): option for option in known}
    close = difflib.get_close_matches(name.lower()[:200], by_lower, n=1)
    return by_lower[close[0]] if close else None


def suggest(name: str, known: Iterable[str], otherwise: str = "Remove it.") -> str:
    """A sentence that offers the nearest name, or else the names that exist."""
    options = list(known)
    if close := closest_match(name, options):
        return f"Did you mean {quote(close)}?"
    if not options:
        return otherwise
    return f"Use one of: {', '.join(options[:24])}{', ...' if len(options) > 24 else '.'}"
