"""A record as the report reads it, whether its run has ended, was killed or still goes on."""

import base64
import struct
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from proofmill.harness.record.events import Event, Started
from proofmill.harness.record.outcome import killed_result
from proofmill.harness.record.result import Result
from proofmill.harness.record.state import RunState
from proofmill.harness.record.store import is_live, read_events, reject_damaged_record
from proofmill.harness.report.html import limits
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.io import load_plan
from proofmill.tasks.plan.model import Plan

State = Literal["ended", "running", "killed"]
_PLAN_LOST = "The plan's file is missing or was edited, so this report cannot quote it."


@dataclass(frozen=True)
class StoredRun:
    folder: Path
    events: list[Event]
    history: RunState
    started: Started
    """The first start, where the run was resumed."""
    plan: Plan | None
    result: Result
    state: State


def load_run(folder: Path) -> StoredRun:
    # Asked first: a run that ends meanwhile is then found ended, and not taken for killed.
    running = _is_running(folder)
    with reject_damaged_record(folder):
        events = list(read_events(folder))
        history = RunState(events)
    started = next((event for event in events if isinstance(event, Started)), None)
    if started is None:
        raise InputError(f"{folder.name} has not started, so there is nothing to report.")
    plan = _locked_plan(folder, history)
    result = history.result or killed_result(folder, history, plan)
    if history.locked and plan is None:
        result = result.model_copy(update={"notes": [*result.notes, _PLAN_LOST]})
    state: State = "ended" if history.result else "running" if running else "killed"
    return StoredRun(folder, events, history, started, plan, result, state)


def _is_running(folder: Path) -> bool:
    try:
        return folder.is_dir() and is_live(folder)
    except OSError:  # No run can be writing to a record that is read-only.
        return False


def _locked_plan(folder: Path, history: RunState) -> Plan | None:
    if history.locked and (file := inside(folder, history.locked.file)):
        with suppress(InputError):
            plan = load_plan(file)
            return plan if plan.digest == history.locked.digest else None
    return None


# Reads the files that events name: never outside the record, and never more than is needed.

_PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_END = 1_000_000
_MOST_PIXELS = 20_000_000  # A small file can decode to gigabytes.


def inside(folder: Path, name: str) -> Path | None:
    """The plain file of that name, unless it, or a link on the way to it, leaves the folder."""
    with suppress(OSError, ValueError, RuntimeError):
        path = (folder / name).resolve()
        if path.is_relative_to(folder.resolve()) and path.is_file():
            return path
    return None


@dataclass(frozen=True)
class Picture:
    anchor: str
    width: int
    height: int
    data: str | None
    """Base64. None where the same picture is in the page already."""


class Evidence:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._anchors: dict[bytes, str] = {}
        self._image_room = limits.ALL_IMAGES

    def has(self, name: str) -> bool:
        return inside(self._folder, name) is not None

    def head(self, name: str, size: int) -> bytes | None:
        if path := inside(self._folder, name):
            with suppress(OSError), path.open("rb") as file:
                return file.read(size)
        return None

    def text(self, name: str) -> str | None:
        """Of a very long file only the two ends, which is all that an excerpt keeps."""
        if path := inside(self._folder, name):
            with suppress(OSError), path.open("rb") as file:
                if (size := path.stat().st_size) <= 2 * _END:
                    return file.read(2 * _END).decode(errors="replace")
                head = file.read(_END)
                file.seek(size - _END)
                ends = (head + file.read(_END)).decode(errors="replace")
                return f"[… {size - 2 * _END:,} more bytes of its middle were not read …]\n{ends}"
        return None

    def picture(self, name: str) -> Picture | None:
        """None for one that is no PNG, or for which there is no room."""
        data = self.head(name, limits.IMAGE) or b""
        if not data.startswith(_PNG) or len(data) < len(_PNG) + 8:
            return None
        width, height = struct.unpack_from(">II", data, len(_PNG))
        if data in self._anchors:
            return Picture(self._anchors[data], width, height, None)
        encoded = base64.b64encode(data).decode()
        if len(encoded) > min(limits.IMAGE, self._image_room) or width * height > _MOST_PIXELS:
            return None
        self._image_room -= len(encoded)
        self._anchors[data] = f"screenshot-{len(self._anchors) + 1}"
        return Picture(self._anchors[data], width, height, encoded)
