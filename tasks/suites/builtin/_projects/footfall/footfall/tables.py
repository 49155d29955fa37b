"""Lays the counts out as rows."""

from dataclasses import dataclass

from .counting import Day

Row = tuple[str | int, ...]


@dataclass(frozen=True)
class Table:
    name: str
    header: tuple[str, ...]
    rows: list[Row]


def daily(days: dict[str, Day]) -> Table:
    rows: list[Row] = [
        (name, day.requests, day.audience.views, len(day.audience.visitors), day.errors, day.size)
        for name, day in days.items()
    ]
    return Table("daily", ("day", "requests", "views", "visitors", "errors", "bytes"), rows)


def pages(days: dict[str, Day]) -> Table:
    rows: list[Row] = [
        (name, page, audience.views, len(audience.visitors))
        for name, day in days.items()
        for page, audience in sorted(day.pages.items(), key=lambda pair: (-pair[1].views, pair[0]))
    ]
    return Table("pages", ("day", "page", "views", "visitors"), rows)


def referrers(days: dict[str, Day]) -> Table:
    rows: list[Row] = [
        (name, host, views)
        for name, day in days.items()
        for host, views in sorted(day.referrers.items(), key=lambda pair: (-pair[1], pair[0]))
    ]
    return Table("referrers", ("day", "host", "views"), rows)


def rejected(rows: list[Row]) -> Table:
    return Table("rejected", ("file", "line", "reason"), rows)
