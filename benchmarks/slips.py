"""Makes a wrong answer from a right one."""

import random
import re

_SLIPS = [
    *[(" < ", " <= "), (" > ", " >= "), (" <= ", " < "), (" == ", " != "), (" + ", " - ")],
    *[("True", "False"), (" and ", " or "), ("0", "1"), ("1", "2")],
    *[("sorted", "list"), ("max", "min")],
]


def with_a_slip(source: str, dice: random.Random) -> str | None:
    """Return the source with one small mistake, or None if it has no place for one."""
    places = [(m, new) for old, new in _SLIPS for m in re.finditer(re.escape(old), source)]
    if not places:
        return None
    match, new = dice.choice(places)
    return source[: match.start()] + new + source[match.end() :]
