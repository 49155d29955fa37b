"""Groups views into visits, and lays those out as tables."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from statistics import median

from .cleaning import Hit
from .settings import Settings
from .tables import Row, Table


@dataclass
class Visit:
    start: datetime
    end: datetime
    pages: list[str]

    @property
    def is_bounce(self) -> bool:
        return len(self.pages) == 1

    def steps_reached(self, funnel: tuple[str, ...]) -> int:
        reached = 0
        for page in self.pages:
            if reached < len(funnel) and page == funnel[reached]:
                reached += 1
        return reached


Days = dict[str, list[Visit]]


def visit_tables(hits: list[Hit], settings: Settings) -> list[Table]:
    days = _by_day(hits, timedelta(minutes=settings.visit_gap_minutes))
    return [_visits(days), _entries(days), _funnel(days, settings.funnel)]


def _by_day(hits: list[Hit], gap: timedelta) -> Days:
    days: Days = defaultdict(list)
    latest: dict[str, Visit] = {}
    for time, page, visitor in sorted(
        (hit.time, hit.page, hit.visitor) for hit in hits if hit.page
    ):
        visit = latest.get(visitor)
        if visit is None or time - visit.end > gap or time.date() != visit.end.date():
            visit = latest[visitor] = Visit(time, time, [])
            days[time.date().isoformat()].append(visit)
        visit.end = time
        visit.pages.append(page)
    return days


def _visits(days: Days) -> Table:
    rows: list[Row] = []
    for day, visits in days.items():
        stays = [
            (visit.end - visit.start).total_seconds() for visit in visits if not visit.is_bounce
        ]
        rows.append(
            (day, len(visits), len(visits) - len(stays), int(median(stays)) if stays else "")
        )
    return Table("visits", ("day", "visits", "bounces", "median_seconds"), rows)


def _entries(days: Days) -> Table:
    rows: list[Row] = []
    for day, visits in days.items():
        entries = Counter(visit.pages[0] for visit in visits)
        bounces = Counter(visit.pages[0] for visit in visits if visit.is_bounce)
        ranked = sorted(entries.items(), key=lambda pair: (-pair[1], pair[0]))
        rows += [(day, page, count, bounces[page]) for page, count in ranked]
    return Table("entries", ("day", "page", "visits", "bounces"), rows)


def _funnel(days: Days, funnel: tuple[str, ...]) -> Table:
    rows: list[Row] = []
    for day, visits in days.items():
        reached = [visit.steps_reached(funnel) for visit in visits]
        for step, page in enumerate(funnel, 1):
            rows.append((day, step, page, sum(steps >= step for steps in reached)))
    return Table("funnel", ("day", "step", "page", "visits"), rows)
