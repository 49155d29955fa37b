"""Writes what a generator is told about its last attempt."""

from proofmill.evaluators.critique import critique
from proofmill.evaluators.formatting import join_truncated
from proofmill.harness.record.events import Attempted, Critiqued
from proofmill.harness.record.run_context import RunContext
from proofmill.harness.record.state_from_events import TaskState
from proofmill.harness.review.disputes import describe_rulings
from proofmill.harness.review.fix_task import review_feedback
from proofmill.tasks.loading.fence_wrapping import fenced


def write_critique(context: RunContext, task: TaskState) -> str | None:
    """Record and return the critique of the last attempt, with what the reviewer adds to it."""
    parts = []
    if task.attempts:
        last = task.attempts[-1]
        previous = None
        if len(task.attempts) > 1:
            previous = task.attempts[-2].verdict
        parts.append(critique(last.verdict, previous, last.event.left_out, last.event.ignored))
        parts += _describe_join(last.event)
        parts += describe_rulings(context.state, last.verdict)
    if context.plan:
        parts += review_feedback(context, context.plan.task(task.key))
    if not parts:
        return None
    text = "\n\n".join(parts)
    context.record.emit(Critiqued(text=text))
    return text


def _describe_join(attempt: Attempted) -> list[str]:
    parts = []
    if attempt.joined:
        parts.append(
            f"### Other work has landed\n\nThe latest work on {join_truncated(attempt.joined, 30)} "
            "was not in your folder before, and is now. Yours has to hold together with it."
        )
    if attempt.conflicts:
        parts.append(
            "### Your edits that conflict\n\nThese are not in your folder. The `-` lines are there "
            "now, and the `+` lines are what you had. Make your edits again, and keep what the "
            f"other work does.\n\n{fenced(attempt.conflict_diff, 'diff')}"
        )
    return parts
