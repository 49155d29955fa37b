"""What earlier runs counted, and how far they got in each log."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .counting import Audience, Day
from .errors import InputError
from .reading import RawLine, log_files, read_bytes
from .writing import replace_file

VERSION = 1


@dataclass
class State:
    taken: dict[str, int] = field(default_factory=dict)
    """The number of lines taken from each log. A log is known by the hash of its first line."""
    days: dict[str, Day] = field(default_factory=dict)

    def new_lines(self, folder: Path) -> Iterator[RawLine]:
        for path in log_files(folder):
            log = ""
            for number, data in enumerate(read_bytes(path), 1):
                if not data.endswith(b"\n"):
                    break
                log = log or hashlib.sha256(data).hexdigest()
                if number > self.taken.get(log, 0):
                    self.taken[log] = number
                    if text := data.decode("utf-8", "replace").strip():
                        yield RawLine(path.name, number, text)


def save_state(path: Path, state: State) -> None:
    document = {"version": VERSION, **vars(state)}
    replace_file(path, json.dumps(document, default=_plain))


def load_state(path: Path) -> State:
    if not path.exists():
        return State()
    try:
        document = json.loads(path.read_bytes())
        if document["version"] != VERSION:
            raise ValueError("unknown version")
        days = {name: _day(**stored) for name, stored in document["days"].items()}
        return State(dict(document["taken"]), days)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is no state file of this version of footfall") from error


def _plain(value: object) -> object:
    return sorted(value) if isinstance(value, set) else vars(value)


def _day(audience: Any, pages: Any, referrers: Any, **counts: Any) -> Day:
    return Day(
        audience=_audience(**audience),
        pages=defaultdict(Audience, {page: _audience(**seen) for page, seen in pages.items()}),
        referrers=Counter(referrers),
        **counts,
    )


def _audience(views: int, visitors: list[str]) -> Audience:
    return Audience(views, set(visitors))
