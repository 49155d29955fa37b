"""The spec: what a person asks for, in a file, a folder or standard input."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from proofmill.tasks.errors import InputError
from proofmill.tasks.spec.model import ParsedRequirement, ParsedSpec
from proofmill.tasks.specs.folder import read_folder
from proofmill.tasks.specs.table import read_any
from proofmill.tasks.specs.unknowns import questions_in
from proofmill.tasks.text_files import read_stream, read_text

MAX_REQUIREMENTS = 1000


@dataclass(frozen=True)
class Spec:
    title: str
    text: str
    requirements: dict[str, str] = field(default_factory=dict)
    """Those that the spec itself lists, by its own ids or else as R1, R2... Prose has none."""
    unknowns: dict[str, str] = field(default_factory=dict)
    """Questions that the spec marks as unanswered, by their requirement's id or as Q1, Q2..."""


def load_spec(path: Path) -> Spec:
    """Read a spec from a file, a folder, or standard input if the path is `-`."""
    if str(path) == "-":
        source = "standard input"
        text = read_stream(sys.stdin.buffer, source, "spec") if sys.stdin else ""
        return _spec(read_any(text, source), source, "spec")
    if path.is_dir():
        return _spec(read_folder(path), str(path), path.resolve().name)
    return _spec(read_any(read_text(path, "spec"), str(path)), str(path), path.stem)


def _spec(found: ParsedSpec, source: str, fallback_title: str) -> Spec:
    if not found.text.strip():
        raise InputError(f"{source}: the spec is empty. Describe what should be built.")
    if len(found.requirements) > MAX_REQUIREMENTS:
        raise InputError(
            f"{source}: the spec lists {len(found.requirements):,} requirements, and a run takes "
            f"at most {MAX_REQUIREMENTS:,}. Split it."
        )
    requirements = _keyed(found.requirements)
    asked = {key: questions_in(text) for key, text in requirements.items()}
    unknowns = {key: " / ".join(questions) for key, questions in asked.items() if questions}
    loose = dict.fromkeys(found.questions)
    unknowns |= zip(_free_keys("Q", set(requirements)), loose, strict=False)
    return Spec(
        " ".join((found.title or fallback_title).split()), found.text, requirements, unknowns
    )


def _keyed(found: list[ParsedRequirement]) -> dict[str, str]:
    """An id that is used twice loses neither requirement: the second becomes ID#2."""
    own = {each.key for each in found if each.key}
    unnamed = _free_keys("R", own)
    keyed: dict[str, str] = {}
    for key, text in dict.fromkeys((each.key, each.text) for each in found):
        if key in keyed:
            key = next(_free_keys(f"{key}#", own | set(keyed), first=2))
        keyed[key or next(unnamed)] = text
    return keyed


def _free_keys(prefix: str, taken: set[str], first: int = 1) -> Iterator[str]:
    return (key for number in count(first) if (key := f"{prefix}{number}") not in taken)
