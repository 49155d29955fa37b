"""Hands out jobs, a few at a time, for as long as the total budget lasts."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from typing import TypeVar

Key = TypeVar("Key")
Made = TypeVar("Made")


@dataclass
class Purse:
    """A trial starts only if its whole cap fits, so that none is cut shorter than the others."""

    usd: float | None = None
    minutes: float | None = None
    spent: float = 0
    refusal: str | None = None
    _began: float = field(default_factory=time.monotonic)

    def allows(self, caps: float) -> bool:
        """`caps` is the most that the running trials and the next one could spend."""
        self.refusal = None
        if time.monotonic() - self._began >= (self.minutes or math.inf) * 60:
            self.refusal = f"The {self.minutes:g} minutes are up (--total-minutes)."
        elif self.usd and caps and self.spent + caps > self.usd + 1e-9:
            self.refusal = (
                f"${self.spent:,.2f} of ${self.usd:g} is spent, which leaves too little for "
                "another trial (--total-usd)."
            )
        return self.refusal is None


def dispatch(
    keys: Iterable[Key],
    submit: Callable[[Key], Future[Made]],
    size: int,
    purse: Purse,
    cap_of: Callable[[Key], float] = lambda _: 0,
) -> Iterator[tuple[Key, Made | str]]:
    """Each result as it comes, or the reason why it was lost. The caller charges the purse."""
    running: dict[Future[Made], Key] = {}

    def finished() -> Iterator[tuple[Key, Made | str]]:
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            key = running.pop(future)
            if lost := "it was cancelled" if future.cancelled() else future.exception():
                yield key, f"The worker was lost: {lost!s:.300}"
            else:
                yield key, future.result()

    for key in keys:
        while len(running) >= size or not purse.allows(sum(map(cap_of, [*running.values(), key]))):
            if not running:
                return
            yield from finished()
        running[submit(key)] = key
    while running:
        yield from finished()
