"""The time that a run has used. Events cannot tell: a run may be killed an hour after its last."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

_CLOCK = "clock.json"
_TICK_SECONDS = 5


class _Reading(BaseModel):
    version: Literal[1] = 1
    seconds: float = Field(ge=0, allow_inf_nan=False)


def read_clock(folder: Path) -> float:
    try:
        return _Reading.model_validate_json((folder / _CLOCK).read_bytes()).seconds
    except (OSError, ValueError):
        return 0


@contextmanager
def ticking(folder: Path, seconds: Callable[[], float]) -> Iterator[None]:
    has_ended = threading.Event()

    def keep_time() -> None:
        while True:
            is_last = has_ended.wait(_TICK_SECONDS)
            with suppress(OSError):
                draft = folder / f"{_CLOCK}.new"
                draft.write_text(_Reading(seconds=max(0, seconds())).model_dump_json())
                draft.replace(folder / _CLOCK)
            if is_last:
                return

    keeper = threading.Thread(target=keep_time, daemon=True)
    keeper.start()
    try:
        yield
    finally:
        has_ended.set()
        keeper.join()
