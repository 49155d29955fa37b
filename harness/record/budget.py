"""The time that a run has used. Events cannot tell: a run may be killed an hour after its last."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from proofmill.harness.models.protocol import TokenUsage
from proofmill.harness.record.events import Replied
from proofmill.harness.record.result import Usage
from proofmill.harness.record.store import RunRecord, read_events
from proofmill.tasks.settings.model import Settings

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


# What a run may spend, checked before each step that costs.

DEFAULT_USD = 25.0
DEFAULT_MINUTES = 480.0


class BudgetSpent(Exception):
    """The message says which cap was reached."""


class Budget:
    def __init__(
        self,
        spent_before: Usage,
        seconds_before: float = 0,
        say: Callable[[str], None] = lambda text: None,
    ) -> None:
        self.max_usd = DEFAULT_USD
        self.max_minutes = DEFAULT_MINUTES
        self.usage = spent_before.as_usage()
        self.known_usd = spent_before.usd or 0.0
        """One model with no price leaves the total unknown. The cap still holds the others."""
        self._say = say
        self._has_warned = False
        self._is_default = {"usd": True, "minutes": True}
        self._started = time.monotonic() - seconds_before
        self._paused_at: float | None = None

    def set_caps(self, settings: Settings) -> None:
        self.max_usd = settings.max_usd or DEFAULT_USD
        self.max_minutes = settings.max_minutes or DEFAULT_MINUTES
        self._is_default = {"usd": not settings.max_usd, "minutes": not settings.max_minutes}

    def terms(self, *, with_agent: bool = False) -> str:
        """For a person who is about to walk away."""
        caps = f"${self.max_usd:g} (--max-usd) and {self.max_minutes:g} minutes (--max-minutes)"
        blind = " The money cap cannot see what an agent program spends." if with_agent else ""
        return f"The run may spend {caps}.{blind}"

    def charge(self, usage: TokenUsage, model: str) -> None:
        self.usage += usage
        self.known_usd += usage.usd or 0
        if usage.tokens and usage.usd is None and not self._has_warned:
            self._has_warned = True
            self._say(
                f"No price is known for {model}, so the cap of ${self.max_usd:g} cannot be applied "
                "to it. The caps on minutes, turns and iterations hold."
            )

    @property
    def spent(self) -> Usage:
        return Usage.of(self.usage)

    @property
    def seconds_spent(self) -> float:
        return (self._paused_at or time.monotonic()) - self._started

    @property
    def seconds_left(self) -> float:
        return self.max_minutes * 60 - self.seconds_spent

    @contextmanager
    def paused(self) -> Iterator[None]:
        """The time that a person takes to answer is not the run's."""
        self._paused_at = began = time.monotonic()
        try:
            yield
        finally:
            self._started += time.monotonic() - began
            self._paused_at = None

    def check(self) -> None:
        if (usd := max(self.known_usd, self.usage.usd or 0)) >= self.max_usd:
            cap = f"{'default ' * self._is_default['usd']}budget of ${self.max_usd:g}"
            raise BudgetSpent(f"The {cap} is spent. {_how_to_lift('usd', usd)}")
        if self.seconds_left <= 0:
            cap = f"{'default ' * self._is_default['minutes']}{self.max_minutes:g} minutes"
            lift = _how_to_lift("minutes", self.seconds_spent / 60)
            raise BudgetSpent(f"The {cap} are up. {lift}")


def _how_to_lift(unit: str, spent: float) -> str:
    return f"To go on, pass --max-{unit} a new total, above {math.ceil(spent * 100) / 100:g}."


@contextmanager
def open_budget(record: RunRecord, settings: Settings) -> Iterator[Budget]:
    """Takes up what the run has spent so far, and keeps its time for the next `resume`."""
    budget = Budget(record.history.spent, read_clock(record.folder), record.say)
    if budget.usage.tokens and budget.usage.usd is None:
        replies = (event for event in read_events(record.folder) if isinstance(event, Replied))
        budget.known_usd = sum(reply.usage.usd or 0 for reply in replies)
    budget.set_caps(settings)
    with ticking(record.folder, lambda: budget.seconds_spent):
        yield budget
