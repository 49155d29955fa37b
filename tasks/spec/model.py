"""What a format's reader finds in one file."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class ParsedRequirement:
    key: str | None
    """None where the spec gives it no id."""
    text: str
    lines: frozenset[int] = frozenset()
    """Where the Markdown blocks that it is made of start."""
    may_be_mention: bool = False
    """It stands outside any list of requirements, so a definition elsewhere takes its place."""


@dataclass(frozen=True)
class ParsedSpec:
    title: str
    text: str
    """What the planner reads."""
    requirements: list[ParsedRequirement] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)
    """Those outside any requirement."""
    formats: frozenset[str] = frozenset()
    """The tools whose layout the file follows."""
