"""Small helpers for the text of findings."""

import json
from collections.abc import Collection


def pluralize(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def clip(text: str, limit: int = 2000) -> str:
    """The head and the tail, where errors begin and end."""
    text = text.strip("\n")
    if len(text) <= limit:
        return text
    return f"{text[: limit // 3]} [...] {text[-(limit * 2 // 3) :]}"


def last_line(text: str) -> str:
    return clip(text.strip().rpartition("\n")[2], 300)


def format_json(value: object) -> str:
    return clip(json.dumps(value, ensure_ascii=False), 400)


def join_truncated(names: Collection[str], limit: int = 3) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(list(names)[:limit]) + more


# Equality as JSON means it.


def json_equal(left: object, right: object) -> bool:
    """Python would take `true` for 1."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(
            json_equal(left[key], right[key]) for key in left
        )
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(json_equal, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and left == right
