"""GitHub Spec Kit's `spec.md`. Its FR and SC ids need no reader of their own."""

import re

from proofmill.tasks.spec.model import ParsedRequirement
from proofmill.tasks.specs.criteria import criteria
from proofmill.tasks.specs.outline import Part, topic

_STORY = re.compile(r"\W*user story (\d+[a-z]?)\b\W*(.*)", re.IGNORECASE)


def read(section: Part) -> list[ParsedRequirement] | None:
    if story := _STORY.match(section.text):
        key = f"US{story[1]}"  # As its tasks.md cites a story.
        return criteria(section, f"{key}.") or [
            ParsedRequirement(key, section.whole, section.lines)
        ]
    if topic(section.text) == "acceptance scenarios":  # The earlier template has no stories.
        return criteria(section, "AS") or None
    return None
