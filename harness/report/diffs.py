"""A patch as files, each a few runs of added, removed and unchanged lines."""

import re
from dataclasses import dataclass, field
from itertools import groupby

from proofmill.harness.report.excerpts import excerpt, weight
from proofmill.harness.report.html import limits
from proofmill.harness.report.redaction import Secrecy
from proofmill.harness.report.stored_run import Evidence
from proofmill.harness.text import fair_share

_READ = 8_000_000
_KINDS = {"+": "added", "-": "removed", "@": "hunk"}
_RUN_MARKUP = 32
_FILE_MARKUP = 400
_LEAST_FILE_ROOM = 1_500
_LONGEST_LINE = 1_000
_NAME = re.compile(r'(?m)^(?:\+\+\+ "?b/|rename to "?|--- "?a/)(.*?)"?\t?$')
_TOLD = re.compile(r"(?m)^(?:new file|deleted file|rename from .*|new mode .*|Binary file)")


@dataclass
class FileDiff:
    path: str
    remark: str
    added: int
    removed: int
    withheld: bool
    runs: list[tuple[str, str]] = field(default_factory=list)
    """Each a kind of line and the lines: far fewer elements than one for each line."""
    lines_left_out: int = 0


@dataclass(frozen=True)
class Diff:
    name: str
    files: list[FileDiff]
    total: int
    added: int
    removed: int
    is_whole: bool
    """False if the patch was too long to read to its end, so that the counts are too low."""


def read_diff(evidence: Evidence, name: str, room: int, secrecy: Secrecy) -> Diff | None:
    if (data := evidence.head(name, _READ)) is None:
        return None
    patches = f"\n{data.decode(errors='replace')}".split("\ndiff --git ")[1:]
    files = [_parse(patch, secrecy) for patch in patches]
    shown = files[: min(limits.DIFF_FILES, max(1, room // _LEAST_FILE_ROOM))]
    room -= sum(_FILE_MARKUP + weight(file.path + file.remark) for file, _ in shown)
    share = fair_share([_size(body, room) for _, body in shown], room)
    for file, body in shown:
        _fill(file, body, share)
    added, removed = sum(f.added for f, _ in files), sum(f.removed for f, _ in files)
    return Diff(name, [file for file, _ in shown], len(files), added, removed, len(data) < _READ)


def _parse(patch: str, secrecy: Secrecy) -> tuple[FileDiff, str]:
    header, mark, body = patch.partition("\n@@")
    names = _NAME.findall(header) or [header.partition("\n")[0].rpartition(" b/")[2]]
    withheld = secrecy.covers_file(names[-1], body)
    remark = excerpt(", ".join(_TOLD.findall(header)).replace("rename", "renamed", 1), limits.LINE)
    path = excerpt(names[-1], limits.LINE)
    file = FileDiff(path, remark, body.count("\n+"), body.count("\n-"), withheld)
    return file, "" if withheld else (mark + body).strip("\n")


def _size(body: str, most: int) -> int:
    """No less than what `_fill` would need for all of it."""
    if len(body) > most:
        return len(body)
    return weight(body) + 1 + _RUN_MARKUP * (body.count("\n") + 1)


def _fill(file: FileDiff, body: str, room: int) -> None:
    lines = body.split("\n") if body else []
    file.lines_left_out = len(lines)
    for kind, run in groupby(lines, lambda line: _KINDS.get(line[:1], "same")):
        room -= _RUN_MARKUP
        taken = []
        for whole in run:
            line = excerpt(whole.removesuffix("\r"), _LONGEST_LINE)
            if (room := room - weight(line) - 1) < 0:
                break
            taken.append(line)
        if taken:
            file.runs.append((kind, "\n".join(taken)))
            file.lines_left_out -= len(taken)
        if room < 0:
            return
