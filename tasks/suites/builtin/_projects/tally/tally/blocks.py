"""Splits journal files into blocks: a line at the margin, and the indented lines below it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from .errors import JournalError, Place


@dataclass(frozen=True)
class Line:
    place: Place
    words: list[str]


@dataclass(frozen=True)
class Block:
    head: Line
    body: list[Line] = field(default_factory=list)


def read_blocks(path: Path, parents: tuple[Path, ...] = ()) -> Iterator[Block]:
    """An included file's blocks come in place of its `include` line."""
    chain = (*parents, path.resolve())
    for block in _split(path):
        if block.head.words[0] != "include":
            yield block
            continue
        target = path.parent / " ".join(block.head.words[1:])
        if target.resolve() in chain:
            raise JournalError(block.head.place, f"{target.name} includes itself")
        yield from read_blocks(target, chain)


def _split(path: Path) -> list[Block]:
    try:
        text = path.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise JournalError(str(path), "cannot be read as UTF-8 text") from error
    blocks: list[Block] = []
    for number, raw in enumerate(text.splitlines(), 1):
        line = Line(Place(str(path), number), raw.partition(";")[0].split())
        if not line.words:
            continue
        if not raw[0].isspace():
            blocks.append(Block(line))
        elif blocks:
            blocks[-1].body.append(line)
        else:
            raise JournalError(line.place, "a posting needs a transaction above it")
    return blocks
