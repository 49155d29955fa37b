"""How long views took."""

from collections import defaultdict
from statistics import quantiles

from .cleaning import Hit
from .tables import Row, Table


def latency(hits: list[Hit]) -> Table:
    days = defaultdict(list)
    for hit in hits:
        if hit.page is not None and hit.millis is not None:
            days[hit.day].append(hit.millis)
    rows: list[Row] = [
        (day, len(times), _percentile(times, 50), _percentile(times, 95), max(times))
        for day, times in sorted(days.items())
    ]
    return Table("latency", ("day", "timed", "p50", "p95", "max"), rows)


def _percentile(times: list[int], percent: int) -> int:
    if len(times) == 1:
        return times[0]
    return int(quantiles(times, n=100, method="inclusive")[percent - 1])
