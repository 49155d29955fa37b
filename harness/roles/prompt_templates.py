"""Private. The prompts, as Markdown templates in this folder."""

import hashlib
import re
from collections.abc import Mapping
from functools import cache
from importlib import resources

from jinja2 import Environment, FunctionLoader, StrictUndefined

from proofmill.evaluators.text import clip
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.loading.markdown_fences import fenced
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.spec.model import Spec

_INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")
_INSTRUCTIONS_LIMIT = 30_000
_INCLUDED = re.compile(r'{% include "(\w+)" %}')


def render(name: str, **values: object) -> str:
    return _environment().get_template(name).render(**values).strip()


def version_of(*names: str) -> str:
    """Changes whenever the wording of these prompts does."""
    return hashlib.sha256("".join(map(_with_included, names)).encode()).hexdigest()[:12]


def project_instructions(tree: Tree) -> tuple[str, str] | None:
    """The name and text of the file in which the repository addresses agents."""
    for name in _INSTRUCTION_FILES:
        if text := tree.text(name).strip():
            return name, clip(text, _INSTRUCTIONS_LIMIT)
    return None


def _source(name: str) -> str:
    return resources.files(__package__).joinpath(f"prompts/{name}.md").read_text("utf-8")


def _with_included(name: str) -> str:
    return _source(name) + "".join(map(_with_included, _INCLUDED.findall(_source(name))))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FunctionLoader(_source),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["fenced"] = fenced
    return environment


# The spec as the planner and the judging roles are given it.


def in_full(spec: Spec, answers: Mapping[str, str]) -> str:
    sections = {
        "The requirements above, by id": [f"- {k}: {t}" for k, t in spec.requirements.items()],
        "Answers from the spec's owner, which overrule the above": [
            f"- {question}\n  Answer: {answer}" for question, answer in answers.items() if answer
        ],
    }
    added = ["\n".join([f"## {title}\n", *lines]) for title, lines in sections.items() if lines]
    return "\n\n".join([spec.text.rstrip(), *added])


def spec_text(source: Spec | Plan, answers: Mapping[str, str]) -> str:
    """A plan that a person wrote has no other spec than its own requirements and goals."""
    if isinstance(source, Spec):
        return in_full(source, answers)
    stated = source.requirements | source.assumptions
    lines = [f"{key}: {text}" for key, text in stated.items()]
    return "\n\n".join([*lines, *(task.goal.strip() for task in source.tasks)])
