"""Load a plan from YAML, JSON or a planner's answer, and write one for a person to edit."""

import json
import re
from pathlib import Path

from pydantic import JsonValue

from proofmill.tasks.errors import InputError, error_at
from proofmill.tasks.loading.document import TOO_LARGE, Document, is_null
from proofmill.tasks.loading.input_model import validate
from proofmill.tasks.loading.markdown_fences import unfenced
from proofmill.tasks.loading.parsers import json_syntax_error, parse_json, parse_yaml
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.plan.validate import plan_problems
from proofmill.tasks.plan.yaml_writer import write_yaml
from proofmill.tasks.text_files import MAX_BYTES, read_text


def load_plan(path: Path) -> Plan:
    """Read and validate a plan file."""
    return parse_plan(read_text(path, "plan"), str(path))


def parse_plan(text: str, source: str) -> Plan:
    """Parse and validate a plan in YAML or JSON. `source` names the text in messages."""
    if len(text) > MAX_BYTES:
        raise error_at(source, None, TOO_LARGE)
    text = unfenced(text.removeprefix("\ufeff"))
    return _plan_from_document(_parse_json_or_yaml(text, source))


def plan_from_data(data: object) -> Plan:
    """Validate a plan that is already parsed, such as a planner's answer."""
    return _plan_from_document(Document(data, "plan"))


def dump_plan(plan: Plan) -> str:
    """Return the plan as YAML, with only the fields that were set, so that its digest stays."""
    return dump_plan_part(plan.model_dump(mode="json", exclude_unset=True))


def dump_plan_part(data: JsonValue) -> str:
    """Return any part of a plan as YAML, laid out as in the whole."""
    return write_yaml(data, one_line_keys=("http", "browser", "flows", "cases"))


def _parse_json_or_yaml(text: str, source: str) -> Document:
    try:
        return parse_json(text, source)
    except json.JSONDecodeError as error:
        json_error = error
    if text.startswith(("//", "/*"), json_error.pos):
        raise error_at(source, json_error.lineno, "JSON has no comments. Remove this one.")
    try:
        return parse_yaml(text, source)
    except InputError:
        looks_like_json = re.match(r'\s*\{\s*"', text)
        if looks_like_json:
            raise json_syntax_error(json_error, source) from None
        raise


def _plan_from_document(document: Document) -> Plan:
    hint = "A plan has the keys `version: 1` and `tasks`."
    if is_null(document.root):
        raise document.error((), f"the plan is empty. {hint}")
    if not isinstance(document.root, dict):
        raise document.error((), f"this is not a plan. {hint}")
    # `$schema` is how a JSON file names its schema to an editor.
    entries = {key: value for key, value in document.root.items() if key != "$schema"}
    plan, problems = validate(entries, Plan)
    if plan is not None:
        problems += plan_problems(plan)
    if plan is None or problems:
        raise document.report(problems)
    return plan
