"""Prepare a run's iterations for the page: the chart of their checks, and what each one did."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from proofmill.harness.report.html import size_limits
from proofmill.harness.report.html.diffs import DiffView, read_diff
from proofmill.harness.report.html.iterations_and_cost_from_events import Iteration
from proofmill.harness.report.html.size_limits import SizeBudget, excerpt
from proofmill.harness.report.html.transcripts import TranscriptEntry, build_transcript
from proofmill.harness.report.html.verdict_views import (
    EvidenceReader,
    EvidenceView,
    FindingList,
    list_findings,
)
from proofmill.tasks.plan.model import RESERVED_KEYS

_WORKING_TREE_DIFF = "change.diff"
_MAX_RESUMPTIONS_SHOWN = 3


@dataclass(frozen=True)
class CheckChart:
    """Checks against iterations: where each check failed, and when it came right."""

    columns: Sequence[Iteration]
    tasks: list[tuple[str, int]]
    """Each task with the number of columns that it spans."""
    rows: dict[str, list[str | None]]
    """For each check, its status in each column, or None where it has none."""
    rows_left_out: int


def build_chart(iterations: Sequence[Iteration], planned_keys: Sequence[str]) -> CheckChart:
    """Return the chart, with items above project-wide checks. Rows with problems are kept first."""
    seen = dict.fromkeys(planned_keys)
    with_problems = set()
    for iteration in iterations:
        for check in iteration.checks.values():
            seen[check.key] = None
            if check.blocks_pass:
                with_problems.add(check.key)
    keys = [key for key in seen if key not in RESERVED_KEYS]
    keys += [key for key in RESERVED_KEYS if key in seen]
    kept = set(sorted(keys, key=lambda key: key not in with_problems)[: size_limits.CHART_ROWS])

    rows = {}
    for key in keys:
        if key in kept:
            rows[key] = [iteration.status_of(key) for iteration in iterations]
    tasks = []
    for task, columns in groupby(iteration.task for iteration in iterations):
        tasks.append((task, len(list(columns))))
    return CheckChart(iterations, tasks, rows, len(keys) - len(rows))


@dataclass(frozen=True)
class IterationView:
    """What is shown of one iteration, within its share of the page."""

    iteration: Iteration
    status: str
    failing_checks: list[str]
    findings: FindingList
    critique: str
    diffs: list[DiffView]
    files_left_out: list[str]
    transcript: list[TranscriptEntry]
    agent_logs: list[tuple[str, EvidenceView]]
    """For each run of a CLI agent, how it ended and its log."""


def build_iteration_views(
    iterations: Sequence[Iteration], evidence: EvidenceReader
) -> list[IterationView]:
    """Return a view of each iteration. They share the room equally."""
    room = min(
        size_limits.ITERATION_TEXT, size_limits.ALL_ITERATIONS_TEXT // max(1, len(iterations))
    )
    # Built from the last to the first, so that the latest screenshots are the ones that fit.
    views = [_iteration_view(iteration, evidence, room) for iteration in reversed(iterations)]
    views.reverse()
    return views


def _iteration_view(iteration: Iteration, evidence: EvidenceReader, room: int) -> IterationView:
    """Give four tenths of the room to diffs, three to the transcript and two to findings."""
    status = "not_evaluated"
    findings = []
    if iteration.verdict:
        status = iteration.verdict.outcome
        # The findings of a `check` and of a repeated attempt are shown elsewhere in the page.
        if iteration.task and not iteration.repeats:
            findings = iteration.verdict.findings

    files_left_out = []
    if iteration.attempts:
        for path, reason in iteration.attempts[-1].left_out.items():
            files_left_out.append(f"{path} ({reason})")

    transcript_room = room * 3 // 10
    if iteration.agent_runs:
        transcript_room //= 2  # The other half is for the agent's logs.

    return IterationView(
        iteration=iteration,
        status=status,
        failing_checks=[key for key in iteration.checks if iteration.status_of(key) == "failed"],
        findings=list_findings(findings, evidence, size_limits.ITERATION_FINDINGS, room * 2 // 10),
        critique=excerpt(iteration.critique or "", room // 10),
        diffs=_read_diffs(iteration, evidence, room),
        files_left_out=files_left_out,
        transcript=build_transcript(iteration.messages, transcript_room),
        agent_logs=_read_agent_logs(iteration, evidence, transcript_room),
    )


def _read_diffs(iteration: Iteration, evidence: EvidenceReader, room: int) -> list[DiffView]:
    if iteration.task:
        names = [each.diff for each in iteration.attempts if not (each.again or each.joined)]
        names = names[-_MAX_RESUMPTIONS_SHOWN:]
        room = room * 4 // 10
    else:
        names = [_WORKING_TREE_DIFF]
    diffs = []
    for name in names:
        diff = read_diff(evidence.files, name, room // len(names), evidence.redaction)
        if diff:
            diffs.append(diff)
    return diffs


def _read_agent_logs(
    iteration: Iteration, evidence: EvidenceReader, room: int
) -> list[tuple[str, EvidenceView]]:
    budget = SizeBudget(room)
    runs = iteration.agent_runs[-_MAX_RESUMPTIONS_SHOWN:]
    return [(run.ending, evidence.read(run.log, budget, room // len(runs))) for run in runs]
