"""Loads a plan from YAML, JSON or a planner's answer, and writes one for a person to edit."""

import json
import re
from pathlib import Path

from pydantic import JsonValue

from proofmill.tasks.errors import InputError
from proofmill.tasks.loading.conform import Reading
from proofmill.tasks.loading.document import TOO_LARGE, Node, error_at, from_data, report
from proofmill.tasks.loading.markdown_fences import unfenced
from proofmill.tasks.loading.parsers import read_json, read_yaml
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.plan.validate import plan_problems
from proofmill.tasks.plan.yaml_writer import write_yaml
from proofmill.tasks.text_files import MAX_BYTES, read_text


def load_plan(path: Path) -> Plan:
    return parse_plan(read_text(path, "plan"), str(path))


def parse_plan(text: str, source: str) -> Plan:
    """`source` names the text in messages."""
    if len(text) > MAX_BYTES:
        raise error_at(source, None, TOO_LARGE)
    return _plan(_document(unfenced(text.removeprefix("\ufeff")), source), source)


def plan_from_data(data: object) -> Plan:
    return _plan(from_data(data, "plan"), "plan")


def dump_plan(plan: Plan) -> str:
    """Only the fields that were set, so that loading it gives the same digest."""
    return dump_plan_part(plan.model_dump(mode="json", exclude_unset=True))


def dump_plan_part(data: JsonValue) -> str:
    """Any piece of a plan, laid out as in the whole."""
    return write_yaml(data, one_line_keys=("http", "browser", "flows", "cases"))


def _document(text: str, source: str) -> Node:
    try:
        return read_json(text, source)
    except json.JSONDecodeError as error:
        not_json = error
    if text.startswith(("//", "/*"), not_json.pos):
        raise error_at(source, not_json.lineno, "JSON has no comments. Remove this one.")
    try:
        return read_yaml(text, source)
    except InputError:
        if not re.match(r'\s*\{\s*"', text):
            raise
    message = f"not valid JSON: {not_json.msg} (column {not_json.colno})."
    raise error_at(source, not_json.lineno, f"{message} Check the commas, quotes and brackets.")


def _plan(root: Node, source: str) -> Plan:
    if not isinstance(root.value, dict):
        cause = "the plan is empty" if root.value is None else "this is not a plan"
        raise error_at(source, root.line, f"{cause}. A plan has the keys `version: 1` and `tasks`.")
    root.value.pop("$schema", None)  # How a JSON file names its schema to an editor.
    reading = Reading()
    plan = reading.validate(reading.data(root, Plan), Plan)
    found = reading.problems + (plan_problems(plan) if plan else [])
    if plan is None or found:
        raise report(found, root, source)
    return plan
