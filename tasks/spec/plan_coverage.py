"""Whether a plan keeps what its spec numbers, and settles what the spec leaves unknown."""

from collections.abc import Iterator

from proofmill.tasks.errors import quote
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.spec.load import Spec


def coverage_gaps(spec: Spec, plan: Plan) -> list[str]:
    """Problems to send back to the planner, each with its fix."""
    return [*_lost_requirements(spec, plan), *_ignored_unknowns(spec, plan)]


def _lost_requirements(spec: Spec, plan: Plan) -> Iterator[str]:
    covered = {key for item in plan.items for key in item.covers}
    for key, text in spec.requirements.items():
        named = f'The spec\'s requirement "{key}" ({quote(text)})'
        if not plan.requirements.get(key, "").strip():
            yield f"{named} is missing. List it under `requirements`, with exactly that key."
        elif key not in covered and key not in plan.open:
            yield f"{named} is in no item's `covers`. Cover it, or list it under `open`."


def _ignored_unknowns(spec: Spec, plan: Plan) -> Iterator[str]:
    answered = [_folded(asked) for asked, answer in plan.assumptions.items() if answer.strip()]
    for key, question in spec.unknowns.items():
        is_assumed = any(
            asked in (_folded(key), _folded(question)) or asked.startswith(f"{_folded(key)}:")
            for asked in answered
        )
        if not is_assumed and key not in plan.open:
            yield (
                f'The spec leaves "{key}" unknown ({quote(question)}). Give your choice under '
                f'`assumptions`, with a key that starts "{key}: ". If no choice is reasonable, '
                f'list "{key}" under `requirements` and `open`.'
            )


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())
