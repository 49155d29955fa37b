"""The ARIA roles by which a browser step can name an element."""

import re
import warnings
from collections.abc import Iterator

import jsonpath_rfc9535
from pydantic import JsonValue

from proofmill.tasks.errors import KeyPath, Problem, closest_match, quote, suggest
from proofmill.tasks.loading.input_model import InputModel
from proofmill.tasks.plan.steps import NAME, ActionStep, AnyStep, Element, Expectation, RequestStep

_NAMES = """
alert alertdialog application article banner blockquote button caption cell checkbox code
columnheader combobox complementary contentinfo definition deletion dialog directory document
emphasis feed figure form generic grid gridcell group heading img insertion link list listbox
listitem log main marquee math menu menubar menuitem menuitemcheckbox menuitemradio meter
navigation none note option paragraph presentation progressbar radio radiogroup region row
rowgroup rowheader scrollbar search searchbox separator slider spinbutton status strong
subscript superscript switch tab table tablist tabpanel term textbox time timer toolbar tooltip
tree treegrid treeitem
"""
ROLES = tuple(_NAMES.split())


# What makes a step well formed.

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "QUERY")
NAMING = ("role", "label", "placeholder", "text", "test_id", "css")
_CONDITIONS = tuple(
    name for name in Expectation.model_fields if name not in (*Element.model_fields, "url")
)
# Browsers drop tabs and line ends from an address, and read `//x` and `/\x` as another host.
_LEAVES_THE_APP = re.compile(r"\A/[/\\]|[\x00-\x1f]")


def exactly_one(model: InputModel, names: tuple[str, ...], place: KeyPath) -> Iterator[Problem]:
    given = _given(model, names)
    if not given:
        yield Problem(place, f"needs one of {', '.join(names)}. Add one.")
    elif len(given) > 1:
        yield Problem(place, f"has {' and '.join(given)}, but takes only one of them. Keep one.")


def needs_browser(step: AnyStep) -> bool:
    """Safe to ask of a step that has no action."""
    if isinstance(step, RequestStep):
        return False
    return bool(_given(step, tuple(ActionStep.model_fields))) and step.needs_browser


def step_problems(steps: list[AnyStep], place: KeyPath) -> Iterator[Problem]:
    if not steps:
        yield Problem(place, "is empty. Add a step.")
    for index, step in enumerate(steps):
        if isinstance(step, RequestStep):
            yield from _request(step, (*place, index))
        else:
            yield from _step(step, (*place, index))


def _given(model: InputModel, names: tuple[str, ...]) -> list[str]:
    return [name for name in names if getattr(model, name) is not None]


def _step(step: ActionStep, place: KeyPath) -> Iterator[Problem]:
    yield from exactly_one(step, tuple(ActionStep.model_fields), place)
    goto = step.goto
    if goto is not None and (not goto.startswith(tuple("/#?$")) or _LEAVES_THE_APP.search(goto)):
        message = f"{quote(goto)} is not a path on the app. Write it as in /login, with no host."
        yield Problem((*place, "goto"), message)
    for action, target in step:
        if isinstance(target, Expectation):
            yield from _expectation(target, (*place, action))
        elif isinstance(target, Element):
            yield from _element(target, (*place, action))


def _element(element: Element, place: KeyPath) -> Iterator[Problem]:
    yield from exactly_one(element, NAMING, place)
    if element.name is not None and element.role is None:
        yield Problem((*place, "name"), "goes only with `role`. Add one, or use `label` or `text`.")
    if element.role is not None and element.role not in ROLES:
        close = closest_match(element.role, ROLES)
        fix = f"Did you mean {quote(close)}?" if close else "Use one such as button, link, textbox."
        yield Problem((*place, "role"), f"{quote(element.role)} is not an ARIA role. {fix}")
    if element.within:
        yield from _element(element.within, (*place, "within"))


def _expectation(expect: Expectation, place: KeyPath) -> Iterator[Problem]:
    if expect.url is not None:
        if others := _given(expect, (*Element.model_fields, *_CONDITIONS)):
            yield Problem(place, f"`url` stands alone. Move {', '.join(others)} to another step.")
        return
    yield from _element(expect, place)
    if not _given(expect, _CONDITIONS):
        yield Problem(place, f"states no condition. Add one of {', '.join(_CONDITIONS)}.")


def _request(step: RequestStep, place: KeyPath) -> Iterator[Problem]:
    if not re.fullmatch(r"\s*[A-Za-z]+ +/.*", step.request) or _LEAVES_THE_APP.search(step.path):
        message = f"{quote(step.request)} is not a method and a path. Write it as in GET /users."
        yield Problem((*place, "request"), message)
    elif step.method not in METHODS:
        message = f"{quote(step.method)} is not an HTTP method. {suggest(step.method, METHODS)}"
        yield Problem((*place, "request"), message)
    if step.form is not None and step.json_body is not None:
        yield Problem(place, "has json and form, but a request has one body. Keep one.")
    for path, expected in step.expect_json.items():
        yield from _json_path(path, (*place, "expect_json", path))
        if fault := _matcher_fault(expected):
            yield Problem((*place, "expect_json", path), fault)
    for name, path in step.capture.items():
        if not re.fullmatch(NAME, name):
            message = "is not usable as $name. Use letters, digits and _, with no digit first."
            yield Problem((*place, "capture", name), message)
        yield from _json_path(path, (*place, "capture", name))


def _json_path(path: str, place: KeyPath) -> Iterator[Problem]:
    try:
        jsonpath_rfc9535.compile(path)
    except (jsonpath_rfc9535.JSONPathError, RecursionError, ValueError, OverflowError) as error:
        cause = str(error.args[0] if error.args else error)[:100]
        fix = "Write it as in $.items[0].name or $['first-name']."
        yield Problem(place, f"{quote(path)} is not a JSONPath ({cause}). {fix}")


def _matcher_fault(expected: JsonValue) -> str | None:
    if not isinstance(expected, dict) or len(expected) != 1:
        return None
    [(matcher, operand)] = expected.items()
    if matcher == "absent" and operand is not True:
        return "`absent` takes only true. To require a value, write {not: null}."
    if matcher == "count" and not (type(operand) is int and operand >= 0):
        return "`count` takes a whole number from 0. Write it as in {count: 2}."
    if matcher == "matches":
        return _pattern_fault(operand)
    return None


def _pattern_fault(pattern: JsonValue) -> str | None:
    if not isinstance(pattern, str):
        return "`matches` takes a regular expression as text. Put quotes around it."
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        return f"{quote(pattern)} is not a regular expression ({error}). Use Python's syntax."
    return None
