"""Text made fit to show: nothing in it invisible, and no more of it than there is room for."""

import re
from collections.abc import Sequence

from markupsafe import escape

# Controls, marks that reorder text, and surrogates, which UTF-8 cannot hold.
_UNSEEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
_SHORTEST = 80


def visible(text: str) -> str:
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def weight(text: str) -> int:
    """Its bytes in the page, where one character can take six."""
    return len(escape(visible(text)).encode())


def excerpt(text: str, room: int) -> str:
    """The head and the tail, with the size of the gap between them."""
    room = max(room, _SHORTEST)
    if len(text) <= room and weight(text) <= room:
        return text
    half = min(room, len(text)) // 2
    while (taken := weight(text[:half] + text[-half:])) > room:
        half = half * room // taken
    gap = "\n" if "\n" in text[:half] else " "
    return (
        f"{text[:half]}{gap}[… {len(text) - 2 * half:,} characters left out …]{gap}{text[-half:]}"
    )


def fair_share(sizes: Sequence[int], room: int) -> int:
    """The cap at which all fit, so that short texts stay whole beside one that floods."""
    for done, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - done) > room:
            return room // (len(sizes) - done)
        room -= size
    return max(sizes, default=0)


class Allowance:
    """The room that is left in one part of the page."""

    def __init__(self, room: int) -> None:
        self.left = room

    def take(self, text: str, most: int) -> str:
        shown = excerpt(text, min(most, self.left))
        self.left -= weight(shown)
        return shown
