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
from .state import State, load_state, save_state
from .writing import write_table


@dataclass
class Intake:
    lines: int = 0
    hits: list[Hit] = field(default_factory=list)
    rejected: list[tables.Row] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.lines} lines, {len(self.hits)} counted, {len(self.rejected)} rejected"


def run(logs: Path, out: Path, settings: Settings, state_file: Path | None = None) -> str:
    state = load_state(state_file) if state_file else State()
    intake = take_in(state.new_lines(logs) if state_file else read_lines(logs), settings)
    days = state.days = by_day(intake.hits, state.days)
    for table in (tables.daily(days), tables.pages(days), tables.referrers(days)):
        write_table(out, table)
    write_table(out, tables.rejected(intake.rejected))
    if state_file:
        save_state(state_file, state)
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
