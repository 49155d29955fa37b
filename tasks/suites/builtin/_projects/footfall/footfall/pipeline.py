"""Read, parse, clean, count, write."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from . import tables
from .cleaning import Hit, clean
from .counting import by_day
from .errors import InputError
from .parsing import Unreadable, parse
from .reading import RawLine, read_lines
from .settings import Settings
from .writing import write_table


@dataclass
class Intake:
    lines: int = 0
    hits: list[Hit] = field(default_factory=list)
    rejected: list[tables.Row] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.lines} lines, {len(self.hits)} counted, {len(self.rejected)} rejected"


def run(logs: Path, out: Path, settings: Settings) -> str:
    intake = take_in(read_lines(logs), settings)
    days = by_day(intake.hits)
    for table in (tables.daily(days), tables.pages(days), tables.referrers(days)):
        write_table(out, table)
    write_table(out, tables.rejected(intake.rejected))
    return str(intake)


def take_in(lines: Iterable[RawLine], settings: Settings) -> Intake:
    intake = Intake()
    for line in lines:
        intake.lines += 1
        try:
            hit = clean(parse(line.text), settings)
        except Unreadable as reason:
            intake.rejected.append((line.file, line.number, str(reason)))
            continue
        if hit is not None:
            intake.hits.append(hit)
    if len(intake.rejected) * 100 > intake.lines * settings.max_rejected_percent:
        raise InputError(f"{len(intake.rejected)} of {intake.lines} lines cannot be read")
    return intake
