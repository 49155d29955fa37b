"""Prepare a patch for the page: its files, and as many of their lines as fit."""

import re
from dataclasses import dataclass
from itertools import groupby

from proofmill.harness.escape_and_fit_text import fair_share
from proofmill.harness.report.html import size_limits
from proofmill.harness.report.html.size_limits import excerpt, html_size
from proofmill.harness.report.redact_hidden_checks import Redaction
from proofmill.harness.report.stored_run import RecordFiles

_MAX_PATCH_BYTES = 8_000_000
_BLOCK_MARKUP_BYTES = 32
_FILE_MARKUP_BYTES = 400
_MIN_FILE_BYTES = 1_500
_MAX_LINE_BYTES = 1_000
_LINE_KINDS = {"+": "added", "-": "removed", "@": "hunk"}
_PATH_IN_HEADER = re.compile(r'(?m)^(?:\+\+\+ "?b/|rename to "?|--- "?a/)(.*?)"?\t?$')
_CHANGE_IN_HEADER = re.compile(
    r"(?m)^(?:new file|deleted file|rename from .*|new mode .*|Binary file)"
)


@dataclass(frozen=True)
class FilePatch:
    """One file's part of a patch."""

    path: str
    change: str
    """What the header says, such as "new file"."""
    added: int
    removed: int
    is_withheld: bool
    body: str
    """The hunks. Empty if they are withheld."""


@dataclass(frozen=True)
class FileDiffView:
    """The lines of one file's patch that fit on the page."""

    patch: FilePatch
    blocks: list[tuple[str, str]]
    """Consecutive lines of one kind, with that kind. One element for each keeps the page small."""
    lines_left_out: int


@dataclass(frozen=True)
class DiffView:
    """The files of a patch that fit on the page, and the totals for all of them."""

    name: str
    files: list[FileDiffView]
    file_count: int
    added: int
    removed: int
    is_complete: bool
    """False if the patch was too long to read to its end, so the totals are too low."""


def read_diff(files: RecordFiles, name: str, room: int, redaction: Redaction) -> DiffView | None:
    """Return the patch of that name in the record, cut to `room`, or None if there is none."""
    data = files.read_start(name, _MAX_PATCH_BYTES)
    if data is None:
        return None
    sections = f"\n{data.decode(errors='replace')}".split("\ndiff --git ")[1:]
    patches = [_parse_patch(section, redaction) for section in sections]

    shown = patches[: min(size_limits.DIFF_FILES, max(1, room // _MIN_FILE_BYTES))]
    for patch in shown:
        room -= _FILE_MARKUP_BYTES + html_size(patch.path + patch.change)
    share = fair_share([_room_needed(patch.body, room) for patch in shown], room)
    return DiffView(
        name=name,
        files=[_file_diff_view(patch, share) for patch in shown],
        file_count=len(patches),
        added=sum(patch.added for patch in patches),
        removed=sum(patch.removed for patch in patches),
        is_complete=len(data) < _MAX_PATCH_BYTES,
    )


def _parse_patch(section: str, redaction: Redaction) -> FilePatch:
    header, first_hunk_mark, hunks = section.partition("\n@@")
    path = _path_in_header(header)
    change = ", ".join(_CHANGE_IN_HEADER.findall(header)).replace("rename", "renamed", 1)
    is_withheld = redaction.hides_patch(path, hunks)
    body = ""
    if not is_withheld:
        body = (first_hunk_mark + hunks).strip("\n")
    return FilePatch(
        path=excerpt(path, size_limits.LINE),
        change=excerpt(change, size_limits.LINE),
        added=hunks.count("\n+"),
        removed=hunks.count("\n-"),
        is_withheld=is_withheld,
        body=body,
    )


def _path_in_header(header: str) -> str:
    paths: list[str] = _PATH_IN_HEADER.findall(header)
    if paths:
        return paths[-1]
    # A binary or empty file is named only in the first line.
    return header.partition("\n")[0].rpartition(" b/")[2]


def _room_needed(body: str, available: int) -> int:
    """Return enough room to show all of the body, or any size above `available` if none is."""
    if len(body) > available:
        return len(body)
    return html_size(body) + 1 + _BLOCK_MARKUP_BYTES * (body.count("\n") + 1)


def _file_diff_view(patch: FilePatch, room: int) -> FileDiffView:
    if not patch.body:
        return FileDiffView(patch, blocks=[], lines_left_out=0)
    lines = patch.body.split("\n")
    left_out = len(lines)
    blocks = []
    for kind, block in groupby(lines, lambda line: _LINE_KINDS.get(line[:1], "same")):
        room -= _BLOCK_MARKUP_BYTES
        taken = []
        for whole_line in block:
            line = excerpt(whole_line.removesuffix("\r"), _MAX_LINE_BYTES)
            room -= html_size(line) + 1
            if room < 0:
                break
            taken.append(line)
        if taken:
            blocks.append((kind, "\n".join(taken)))
            left_out -= len(taken)
        if room < 0:
            break
    return FileDiffView(patch, blocks, left_out)
