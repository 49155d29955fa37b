"""A run's folder: an append-only file of events, with the evidence beside it."""

import json
import re
import secrets
import threading
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from proofmill.evaluators.verdict import Check
from proofmill.harness.record.events import Checked, Emit, Event, Said, event_reader

EVENTS = "events.jsonl"


def runs_folder(git_common_dir: Path) -> Path:
    return git_common_dir / "proofmill" / "runs"


def read_events(folder: Path) -> Iterator[Event]:
    """A last line that a killed run left unfinished is passed over."""
    reader = event_reader()
    with (folder / EVENTS).open("rb") as lines:
        yield from (reader.validate_python(json.loads(s)) for s in lines if s.endswith(b"\n"))


class Record:
    def __init__(self, git_common_dir: Path, title: str, listener: Emit) -> None:
        plain = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode().lower()
        slug = "-".join(re.findall(r"[a-z0-9]+", plain))[:32].strip("-") or "run"
        runs = runs_folder(git_common_dir)
        runs.mkdir(parents=True, exist_ok=True)
        while True:
            self.name = f"{date.today():%Y%m%d}-{slug}-{secrets.token_hex(2)}"
            self.folder = runs / self.name
            try:
                self.folder.mkdir()
                break
            except FileExistsError:
                continue
        self._listener = listener
        self._lock = threading.Lock()

    def emit(self, event: Event) -> None:
        line = json.dumps(event.model_dump(), default=str)
        with self._lock:
            with (self.folder / EVENTS).open("a", encoding="ascii") as events:
                events.write(f"{line}\n")
            self._listener(event)

    def say(self, text: str) -> None:
        self.emit(Said(text=text))

    def keep(self, name: str, content: str | bytes) -> str:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
        return name


@dataclass(frozen=True)
class Stage:
    """Where one evaluation's evidence goes. A quiet one does not announce its checks."""

    record: Record
    folder: str
    quiet: bool = False

    def checked(self, check: Check) -> None:
        if not self.quiet:
            self.record.emit(Checked(check=check))

    def keep(self, name: str, content: str | bytes) -> str:
        return self.record.keep(f"{self.folder}/{name}", content)
