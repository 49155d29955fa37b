"""Text made fit to show: nothing in it invisible, and no more of it than there is room for."""

from markupsafe import escape

from proofmill.harness.text import escape_unprintable

_SHORTEST = 80


def weight(text: str) -> int:
    """Its bytes in the page, where one character can take six."""
    return len(escape(escape_unprintable(text)).encode())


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


class Allowance:
    """The room that is left in one part of the page."""

    def __init__(self, room: int) -> None:
        self.left = room

    def take(self, text: str, most: int) -> str:
        shown = excerpt(text, min(most, self.left))
        self.left -= weight(shown)
        return shown
