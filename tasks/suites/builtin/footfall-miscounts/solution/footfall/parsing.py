"""Reads one line of the combined log format."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_QUOTED = r'(?:[^"\\]|\\.)*'
_LINE = re.compile(
    r"(?P<address>\S+) \S+ \S+ \[(?P<time>[^]]+)\] "
    rf'"(?P<request>{_QUOTED})" (?P<status>\d{{3}}) (?P<size>\d+|-) '
    rf'"(?P<referrer>{_QUOTED})" "(?P<agent>{_QUOTED})"(?: (?P<millis>\d+))?'
)
_TIME = re.compile(r"(\d\d)/(\w{3})/(\d{4}):(\d\d):(\d\d):(\d\d) ([+-])(\d\d)(\d\d)")


class Unreadable(Exception):
    """The message says why, and quotes nothing of the line."""


@dataclass(frozen=True)
class Request:
    address: str
    time: datetime
    """In UTC."""
    method: str
    target: str
    status: int
    size: int
    referrer: str
    agent: str
    millis: int | None


def parse(text: str) -> Request:
    match = _LINE.fullmatch(text)
    if match is None:
        raise Unreadable("not in the combined format")
    words = _unescaped(match["request"]).split()
    if len(words) != 3 or not words[1].startswith("/"):
        raise Unreadable("not an HTTP request")
    return Request(
        address=match["address"],
        time=_time(match["time"]),
        method=words[0],
        target=words[1],
        status=int(match["status"]),
        size=0 if match["size"] == "-" else int(match["size"]),
        referrer=_unescaped(match["referrer"]),
        agent=_unescaped(match["agent"]),
        millis=int(match["millis"]) if match["millis"] else None,
    )


def _unescaped(text: str) -> str:
    return re.sub(r'\\(["\\])', r"\1", text)


def _time(text: str) -> datetime:
    # strptime is several times slower, and its month names follow the locale.
    match = _TIME.fullmatch(text)
    if match is None:
        raise Unreadable("bad time")
    day, name, year, hour, minute, second, sign, zone_hours, zone_minutes = match.groups()
    try:
        month = _MONTHS.index(name) + 1
        clock = datetime(int(year), month, int(day), int(hour), int(minute), int(second), 0, UTC)
        offset = timedelta(hours=int(zone_hours), minutes=int(zone_minutes))
        return clock - offset if sign == "+" else clock + offset
    except (ValueError, OverflowError):
        raise Unreadable("bad time") from None
