"""The steps of `http` and `browser` items."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Discriminator, Field, JsonValue, Tag

from proofmill.tasks.loading.input_model import InputModel


class RequestStep(InputModel):
    """One HTTP request. `$name` in its text stands for a captured value."""

    request: str
    """Method and path, as in `POST /register`."""
    headers: dict[str, str] = {}
    json_body: JsonValue = Field(None, alias="json")
    """A JSON body. Not together with `form`."""
    form: dict[str, str] | None = None
    status: int | None = Field(None, ge=100, le=599)
    """The expected status. Redirects are not followed."""
    body_contains: str | None = None
    expect_json: dict[str, JsonValue] = {}
    """JSONPath -> a literal, {absent: true}, {count: N}, {matches: REGEX} or {not: VALUE}."""
    capture: dict[str, str] = {}
    """Name -> JSONPath of a value in the answer, for later steps to use as `$name`."""

    @property
    def method(self) -> str:
        return self.request.split(maxsplit=1)[0].upper()

    @property
    def path(self) -> str:
        return self.request.split(maxsplit=1)[1]


class Element(InputModel):
    """Give exactly one of role, label, placeholder, text, test_id, css. Names match exactly."""

    role: str | None = None
    """An ARIA role, such as `button`."""
    name: str | None = None
    """The accessible name. Only with `role`."""
    label: str | None = None
    placeholder: str | None = None
    text: str | None = None
    test_id: str | None = None
    css: str | None = None
    has_text: str | None = None
    """Keeps the matches that contain this text."""
    within: "Element | None" = None
    """Looks only inside this other element."""
    nth: int | None = Field(None, ge=0)
    """Picks one of several matches, counting from 0."""


class ElementValue(Element):
    value: str


class ElementKey(Element):
    key: str
    """A key, such as `Enter` or `Control+a`."""


class Expectation(Element):
    """Either `url` alone, or an element and at least one condition."""

    url: str | None = None
    """The page's path, query and fragment."""
    equals: str | None = None
    """The element's whole text."""
    contains: str | None = None
    not_contains: str | None = None
    value: str | None = None
    """The value of a form field."""
    checked: bool | None = None
    focused: bool | None = None
    visible: bool | None = None
    """False also holds for an element that is absent."""
    count: int | None = Field(None, ge=0)
    """The number of matches; of visible ones only, beside `visible: true`."""


class ActionStep(InputModel):
    """Any step but a request. Exactly one field is set."""

    session: str | None = None
    """Go on as this user, with that user's own cookies and storage."""
    restart: Literal["app"] | None = None
    """Restart the app. Its data is kept."""
    wait: float | None = Field(None, ge=0, le=600)
    """Seconds."""
    goto: str | None = None
    """A path on the app, such as `/login`."""
    reload: Literal[True] | None = None
    click: Element | None = None
    dblclick: Element | None = None
    hover: Element | None = None
    fill: ElementValue | None = None
    press: ElementKey | None = None
    select: ElementValue | None = None
    check: Element | None = None
    uncheck: Element | None = None
    expect: Expectation | None = None

    @property
    def action(self) -> str:
        return next(name for name in type(self).model_fields if getattr(self, name) is not None)

    @property
    def needs_browser(self) -> bool:
        return self.action not in ("session", "restart", "wait")


AnyStep = RequestStep | ActionStep
STEP_TAGS = ("<request>", "<step>")


def _step_tag(step: object) -> str:
    is_request = "request" in step if isinstance(step, dict) else isinstance(step, RequestStep)
    return "<request>" if is_request else "<step>"


# Choosing the member first keeps errors about the kind of step that was meant.
Steps = list[
    Annotated[
        Annotated[RequestStep, Tag("<request>")] | Annotated[ActionStep, Tag("<step>")],
        Discriminator(_step_tag),
    ]
]


# `$name` and `${name}` in steps stand for values that earlier steps captured.

NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_REFERENCE = re.compile(rf"\$(?:({NAME})|\{{({NAME})\}})")


def substitute(value: JsonValue, captured: Mapping[str, JsonValue]) -> JsonValue:
    """A string that is one reference and nothing else takes the captured value, with its type."""
    if isinstance(value, str):
        whole = _REFERENCE.fullmatch(value)
        if whole and (name := whole[1] or whole[2]) in captured:
            return captured[name]
        return substitute_text(value, captured)
    if isinstance(value, list):
        return [substitute(each, captured) for each in value]
    if isinstance(value, dict):
        return {
            substitute_text(key, captured): substitute(each, captured)
            for key, each in value.items()
        }
    return value


def substitute_text(text: str, captured: Mapping[str, JsonValue]) -> str:
    """Names that were not captured stay as written. Values other than text are spelt as JSON."""

    def spell(reference: re.Match[str]) -> str:
        value = captured.get(reference[1] or reference[2], reference[0])
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    return _REFERENCE.sub(spell, text)
