"""Check that a plan covers each requirement of its spec, and settles each open question."""

from collections.abc import Iterator

from proofmill.tasks.errors import quote
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.spec.model import Spec


def coverage_gaps(spec: Spec, plan: Plan) -> list[str]:
    """Return the problems to send back to the planner, each with its fix."""
    return [*_uncovered_requirements(spec, plan), *_unsettled_questions(spec, plan)]


def _uncovered_requirements(spec: Spec, plan: Plan) -> Iterator[str]:
    covered = {key for item in plan.items for key in item.covers}
    for key, text in spec.requirements.items():
        subject = f'The spec\'s requirement "{key}" ({quote(text)})'
        if not plan.requirements.get(key, "").strip():
            yield f"{subject} is missing. List it under `requirements`, with exactly that key."
        elif key not in covered and key not in plan.open:
            yield f"{subject} is in no item's `covers`. Cover it, or list it under `open`."


def _unsettled_questions(spec: Spec, plan: Plan) -> Iterator[str]:
    for key, question in spec.unknowns.items():
        if key not in plan.open and not _has_assumption(plan, key, question):
            yield (
                f'The spec leaves "{key}" unknown ({quote(question)}). Give your choice under '
                f'`assumptions`, with a key that starts "{key}: ". If no choice is reasonable, '
                f'list "{key}" under `requirements` and `open`.'
            )


def _has_assumption(plan: Plan, key: str, question: str) -> bool:
    """Return whether the plan assumes an answer, under the question's key or its text."""
    key = _normalize(key)
    question = _normalize(question)
    answered = [_normalize(asked) for asked, answer in plan.assumptions.items() if answer.strip()]
    return any(asked in (key, question) or asked.startswith(f"{key}:") for asked in answered)


def _normalize(text: str) -> str:
    return " ".join(text.casefold().split())
