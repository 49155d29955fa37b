"""Sends a step's request, and holds the answer against what the step expects."""

import json
import re
from typing import Any

import jsonpath_rfc9535 as jsonpath
from pydantic import JsonValue

from proofmill.evaluators.text import clip, format_json, json_equal
from proofmill.evaluators.web.app import RunningApp, StepFailure
from proofmill.evaluators.web.browser_driver import DriverError
from proofmill.tasks.plan.steps import RequestStep, substitute, substitute_text

Captured = dict[str, JsonValue]


def send(app: RunningApp, step: RequestStep, captured: Captured, allow_errors: bool) -> str:
    """Returns the answer's status and body."""
    path = substitute_text(step.path, captured)
    name = f"{step.method} {path}"
    try:
        options = _options(step, captured)
        answer = app.probe.ask("request", path=path, seconds=app.seconds, **options)
    except DriverError as refusal:
        reason = str(refusal).partition("\n")[0].partition(": ")[2]
        raise StepFailure(f"{name} is answered", f"{name} got no answer: {reason}") from None
    status, body = answer["status"], answer["body"]
    detail = f"The answer's body:\n{clip(body, 800)}" if body else ""
    if step.status is not None and status != step.status:
        summary = f"{name} answered {status}, expected {step.status}"
        raise StepFailure(f"status {step.status}", f"status {status} from {name}", detail, summary)
    if step.status is None and status >= 500 and not allow_errors:
        raise StepFailure("no server error", f"{name} answered {status}", detail)
    if step.body_contains is not None:
        part = substitute_text(step.body_contains, captured)
        if part not in body:
            raise StepFailure(
                f"a body that contains {format_json(part)}", f"{name} answered without it", detail
            )
    if step.expect_json or step.capture:
        try:
            document = json.loads(body)
        except (ValueError, RecursionError):
            raise StepFailure(
                "a JSON body", f"{name} answered {status} with no JSON", detail
            ) from None
        _read_json(step, document, captured, name, detail)
    return f"{status}\n{body}"


def _options(step: RequestStep, captured: Captured) -> dict[str, Any]:
    headers = {key.lower(): substitute_text(text, captured) for key, text in step.headers.items()}
    options: dict[str, Any] = {"method": step.method, "headers": headers}
    if step.form is not None:
        options["form"] = {key: substitute_text(text, captured) for key, text in step.form.items()}
    elif step.is_set("json_body"):
        options["data"] = json.dumps(substitute(step.json_body, captured))
        headers.setdefault("content-type", "application/json")
    return options


def _read_json(
    step: RequestStep, document: Any, captured: Captured, name: str, detail: str
) -> None:
    def find(query: str) -> list[Any]:
        try:
            return list(jsonpath.find(query, document).values())
        except jsonpath.JSONPathError as error:
            raise StepFailure(f"{query} can be looked up", f"{name}: {error}", detail) from None

    for query, wanted in step.expect_json.items():
        found, wanted = find(query), substitute(wanted, captured)
        if not holds(wanted, found, jsonpath.compile(query).singular_query()):
            got = format_json(found[0] if len(found) == 1 else found) if found else "absent"
            raise StepFailure(
                f"{query} is {format_json(wanted)}", f"in {name}'s answer, {query} is {got}", detail
            )
    for variable, query in step.capture.items():
        if not (found := find(query)):
            raise StepFailure(f"a value at {query}", f"{name}'s answer has none", detail)
        captured[variable] = found[0]


def holds(wanted: JsonValue, found: list[Any], singular: bool) -> bool:
    """`found` is every match of a query; a singular query is one that can have one at most."""
    match wanted:
        case {"absent": bool(absent), **rest} if not rest:
            return absent != bool(found)
        case {"count": int(number), **rest} if not rest:
            if not singular:
                return len(found) == number
            if found and isinstance(found[0], list | dict):
                return len(found[0]) == number
            return bool(found) and number == 1
        case {"matches": str(pattern), **rest} if not rest:
            texts = [value if isinstance(value, str) else json.dumps(value) for value in found]
            return bool(found) and None not in found and all(re.search(pattern, t) for t in texts)
        case {"not": unwanted, **rest} if not rest:
            return (bool(found) or not singular) and not any(json_equal(unwanted, v) for v in found)
    if not singular and json_equal(wanted, found):
        return True
    return bool(found) and all(json_equal(wanted, value) for value in found)
