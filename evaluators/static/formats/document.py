"""Finds a tool's JSON report among whatever a wrapper such as npm prints around it."""

import json
import re
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from proofmill.evaluators.checks.lint.linter import UnreadableOutput

Report = TypeVar("Report", bound=BaseModel)


def report_in(text: str, model: type[Report], what: str) -> Report:
    """There must be exactly one: a second could hold findings that the first lacks."""
    found, end = [], 0
    for start in re.finditer(r"(?m)^\ufeff?(?=\{)", text):
        if start.end() >= end:
            try:
                value, end = json.JSONDecoder().raw_decode(text, start.end())
                found.append(model.model_validate(value))
            except (ValueError, ValidationError, RecursionError):
                continue
    if len(found) != 1:
        raise UnreadableOutput(f"printed {'more than one' if found else 'no'} {what}")
    return found[0]
