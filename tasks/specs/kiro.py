"""Kiro's `requirements.md` and `bugfix.md`."""

import re

from proofmill.tasks.spec.model import ParsedRequirement
from proofmill.tasks.specs.criteria import criteria, dotted
from proofmill.tasks.specs.outline import Part, topic

_REQUIREMENT = re.compile(r"\W*([^\W\d]+) ?(\d+(?:\.\d+)?[a-z]?)\b")
# Not "current behavior", whose numbered lines describe the bug.
_WANTED = re.compile(r"(expected|unchanged) behaviou?r")


def read(section: Part) -> list[ParsedRequirement] | None:
    if _WANTED.fullmatch(topic(section.text)):
        return [line for part in section.children if (line := dotted(part))] or None
    if not (heading := _REQUIREMENT.match(section.text)):
        return None
    found = criteria(section, f"{heading[2]}.")
    if heading[1].lower() == "requirement":
        return found or [ParsedRequirement(heading[2], section.whole, section.lines)]
    # In another language the headings are translated, and SHALL is not.
    is_kiro = not heading[1].isupper() and all("SHALL" in each.text for each in found)
    is_innermost = not any(_REQUIREMENT.match(p.text) for p in list(section.walk())[1:])
    return found if found and is_kiro and is_innermost else None
