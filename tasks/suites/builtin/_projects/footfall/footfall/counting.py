"""Adds hits up, day by day."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from .cleaning import Hit


@dataclass
class Audience:
    views: int = 0
    visitors: set[str] = field(default_factory=set)

    def add(self, hit: Hit) -> None:
        self.views += 1
        self.visitors.add(hit.visitor)


@dataclass
class Day:
    requests: int = 0
    errors: int = 0
    size: int = 0
    audience: Audience = field(default_factory=Audience)
    pages: defaultdict[str, Audience] = field(default_factory=lambda: defaultdict(Audience))
    referrers: Counter[str] = field(default_factory=Counter)

    def add(self, hit: Hit) -> None:
        self.requests += 1
        self.errors += hit.status >= 500
        self.size += hit.size
        if hit.page is None:
            return
        self.audience.add(hit)
        self.pages[hit.page].add(hit)
        if hit.referrer:
            self.referrers[hit.referrer] += 1


def by_day(hits: list[Hit]) -> dict[str, Day]:
    """The earliest day first."""
    days: defaultdict[str, Day] = defaultdict(Day)
    for hit in hits:
        days[hit.day].add(hit)
    return dict(sorted(days.items()))
