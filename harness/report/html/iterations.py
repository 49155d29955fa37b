"""What is shown of each iteration, within its share of the page."""

from collections.abc import Sequence
from dataclasses import dataclass

from proofmill.harness.report.diffs import Diff, read_diff
from proofmill.harness.report.excerpts import Allowance, excerpt
from proofmill.harness.report.findings import Exhibit, Exhibitor, Findings
from proofmill.harness.report.html import limits
from proofmill.harness.report.html.timeline import Iteration
from proofmill.harness.report.html.transcripts import Entry, transcript

_WORKING_TREE_DIFF = "change.diff"
_RESUMPTIONS_SHOWN = 3


@dataclass(frozen=True)
class Chapter:
    iteration: Iteration
    status: str
    failing: list[str]
    findings: Findings
    critique: str
    diffs: list[Diff]
    not_taken: list[str]
    transcript: list[Entry]
    agent_logs: list[tuple[str, Exhibit]]


def chapters_of(iterations: Sequence[Iteration], exhibitor: Exhibitor) -> list[Chapter]:
    """Made from the last to the first, so that the latest screenshots are the ones that fit."""
    room = min(limits.ITERATION_TEXT, limits.ALL_ITERATIONS_TEXT // max(1, len(iterations)))
    return [_chapter(iteration, exhibitor, room) for iteration in reversed(iterations)][::-1]


def _chapter(iteration: Iteration, exhibitor: Exhibitor, room: int) -> Chapter:
    verdict, is_attempt = iteration.verdict, bool(iteration.task)
    # Those of a `check` are the run's own, and a repeat has those of the attempt that it repeats.
    findings = verdict.findings if verdict and is_attempt and not iteration.repeats else []
    names = [m.diff for m in iteration.made if not m.again] if is_attempt else [_WORKING_TREE_DIFF]
    names, runs = names[-_RESUMPTIONS_SHOWN:], iteration.agent_runs[-_RESUMPTIONS_SHOWN:]
    diff_room = (room * 4 // 10 if is_attempt else room) // max(1, len(names))
    diffs = [read_diff(exhibitor.evidence, name, diff_room, exhibitor.secrecy) for name in names]
    talk_room = room * 3 // 10 // (2 if runs else 1)
    logs = Allowance(talk_room)
    left_out = iteration.made[-1].left_out if iteration.made else {}
    return Chapter(
        iteration,
        status=verdict.outcome if verdict else "unjudged",
        failing=[c.key for c in iteration.checks.values() if c.status == "failed"],
        findings=exhibitor.findings(findings, limits.ITERATION_FINDINGS, room * 2 // 10),
        critique=excerpt(iteration.critique or "", room // 10),
        diffs=[diff for diff in diffs if diff],
        not_taken=[f"{path} ({reason})" for path, reason in left_out.items()],
        transcript=transcript(iteration.messages, talk_room),
        agent_logs=[
            (run.ending, exhibitor.exhibit(run.log, logs, talk_room // len(runs))) for run in runs
        ],
    )
