"""Divides room among texts, in a report or in a conversation."""

from collections.abc import Sequence


def fair_share(sizes: Sequence[int], room: int) -> int:
    """The cap at which all fit, so that short texts stay whole beside one that floods."""
    for done, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - done) > room:
            return room // (len(sizes) - done)
        room -= size
    return max(sizes, default=0)
