"""What a run may spend, checked before each step that costs."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

from proofmill.harness.models.protocol import Usage
from proofmill.harness.record.result import Spending
from proofmill.tasks.settings import Settings


class BudgetSpent(Exception):
    """The message says which cap was reached."""


class Budget:
    def __init__(self, spent_before: Spending) -> None:
        self.max_usd: float | None = None
        self.max_minutes: float | None = None
        self.usage = Usage(**dict(spent_before))
        self._started = time.monotonic()

    def set_caps(self, settings: Settings) -> None:
        self.max_usd, self.max_minutes = settings.max_usd, settings.max_minutes

    @property
    def spent(self) -> Spending:
        return Spending(**asdict(self.usage))

    @property
    def seconds_left(self) -> float:
        return (self.max_minutes or math.inf) * 60 - (time.monotonic() - self._started)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """The time that a person takes to answer is not the run's."""
        began = time.monotonic()
        yield
        self._started += time.monotonic() - began

    def check(self) -> None:
        if self.max_usd and (self.usage.usd or 0) >= self.max_usd:
            raise BudgetSpent(f"The budget of ${self.max_usd:g} is spent (--max-usd).")
        if self.seconds_left <= 0:
            raise BudgetSpent(f"The {self.max_minutes:g} minutes are up (--max-minutes).")
