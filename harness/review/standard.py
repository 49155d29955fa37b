"""The spec as the planner and the judging roles are given it."""

from collections.abc import Mapping

from proofmill.tasks.plan.model import Plan
from proofmill.tasks.spec.load import Spec


def in_full(spec: Spec, answers: Mapping[str, str]) -> str:
    sections = {
        "The requirements above, by id": [f"- {k}: {t}" for k, t in spec.requirements.items()],
        "Answers from the spec's owner, which overrule the above": [
            f"- {question}\n  Answer: {answer}" for question, answer in answers.items() if answer
        ],
    }
    added = ["\n".join([f"## {title}\n", *lines]) for title, lines in sections.items() if lines]
    return "\n\n".join([spec.text.rstrip(), *added])


def standard_of(source: Spec | Plan, answers: Mapping[str, str]) -> str:
    """A plan that a person wrote has no other spec than its own requirements and goals."""
    if isinstance(source, Spec):
        return in_full(source, answers)
    stated = source.requirements | source.assumptions
    lines = [f"{key}: {text}" for key, text in stated.items()]
    return "\n\n".join([*lines, *(task.goal.strip() for task in source.tasks)])
