"""Checks against iterations: where each one failed, and when it came right."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from proofmill.harness.report.html import limits
from proofmill.harness.report.html.timeline import Iteration
from proofmill.tasks.plan.model import RESERVED_KEYS


@dataclass(frozen=True)
class Chart:
    columns: Sequence[Iteration]
    tasks: list[tuple[str, int]]
    """Each with the number of columns that it spans."""
    rows: dict[str, list[str | None]]
    """A status for each column, or None where the check was not due."""
    left_out: int


def chart_of(iterations: Sequence[Iteration], planned: Sequence[str]) -> Chart:
    seen = dict.fromkeys([*planned, *(key for it in iterations for key in it.checks)])
    project_wide = [key for key in RESERVED_KEYS if key in seen]
    keys = [*(key for key in seen if key not in project_wide), *project_wide]
    troubled = {
        check.key
        for iteration in iterations
        for check in iteration.checks.values()
        if check.status not in ("passed", "not_applicable")
    }
    chosen = set(sorted(keys, key=lambda key: key not in troubled)[: limits.CHART_ROWS])
    rows: dict[str, list[str | None]] = {
        key: [it.checks[key].status if key in it.checks else None for it in iterations]
        for key in keys
        if key in chosen
    }
    tasks = [(task, len(list(span))) for task, span in groupby(it.task for it in iterations)]
    return Chart(iterations, tasks, rows, len(keys) - len(rows))
