"""Applies ruff's fixes to a file, as long as they leave other people's lines as they were."""

import re
from codecs import BOM_UTF8
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

Row = dict[str, Any]
"""One entry of ruff's JSON report. Its rows and columns count characters, from 1."""


class Line(NamedTuple):
    text: str
    is_own: bool


@dataclass(frozen=True)
class Draft:
    mark: bytes
    lines: Sequence[Line]
    fixed: tuple[str, ...] = ()
    """The rule of each fix that was applied."""

    @staticmethod
    def of(data: bytes, own: Collection[int]) -> "Draft | None":
        """None where ruff and git would not count the lines alike."""
        mark = BOM_UTF8 if data.startswith(BOM_UTF8) else b""
        try:
            text = data.removeprefix(mark).decode()
        except UnicodeDecodeError:
            return None
        if re.search(r"\r(?!\n)", text):
            return None
        return Draft(mark, [Line(line, n in own) for n, line in enumerate(_split(text), 1)])

    @property
    def data(self) -> bytes:
        return self.mark + "".join(line.text for line in self.lines).encode()

    def with_fixes(self, rows: Sequence[Row]) -> "Draft":
        """Of fixes that share a line only one is applied. The next report has the other again."""
        lines, fixed, untouched = list(self.lines), list(self.fixed), len(self.lines) + 2
        has_removed = False
        safe = [row for row in rows if self._is_ours_to_fix(row)]
        for row in sorted(safe, key=_span, reverse=True):
            first, last = _span(row)
            old = self.lines[first - 1 : last]
            # Two removals could empty a block. ruff leaves `pass` only for the last that it sees.
            removes = last > first and old[0].text[0] in " \t" and not _inserts(row)
            if last >= untouched or (removes and has_removed):
                continue
            if (new := _keeping_others(old, _edited(old, first, row["fix"]["edits"]))) is not None:
                lines[first - 1 : first - 1 + len(old)] = new
                fixed.append(row["code"])
                untouched, has_removed = first, has_removed or removes
        return Draft(self.mark, lines, tuple(fixed))

    def _is_ours_to_fix(self, row: Row) -> bool:
        fix, first, end = row["fix"], row["location"]["row"], row["end_location"]
        if not fix or not fix["edits"] or fix.get("applicability") != "safe":
            return False
        last = max(first, end["row"] - (end["column"] == 1))
        return any(line.is_own for line in self.lines[first - 1 : last])


def _split(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _inserts(row: Row) -> bool:
    return any(edit["content"] for edit in row["fix"]["edits"])


def _span(row: Row) -> tuple[int, int]:
    edits = row["fix"]["edits"]
    return min(e["location"]["row"] for e in edits), max(e["end_location"]["row"] for e in edits)


def _edited(old: Sequence[Line], first: int, edits: Sequence[Row]) -> list[str]:
    starts = [0, *accumulate(len(line.text) for line in old)]

    def offset(place: Row) -> int:
        return int(starts[place["row"] - first] + place["column"] - 1)

    text, pieces, done = "".join(line.text for line in old), [], 0
    for edit in sorted(edits, key=lambda e: (offset(e["location"]), offset(e["end_location"]))):
        pieces += [text[done : offset(edit["location"])], edit["content"]]
        done = offset(edit["end_location"])
    return _split("".join([*pieces, text[done:]]))


def _keeping_others(old: Sequence[Line], new: Sequence[str]) -> list[Line] | None:
    """None unless every line that is not the generator's is still there, in its order."""
    awaited, lines = [line.text for line in reversed(old) if not line.is_own], []
    for text in new:
        is_awaited = bool(awaited) and awaited[-1] == text
        lines.append(Line(awaited.pop() if is_awaited else text, not is_awaited))
    return None if awaited else lines
