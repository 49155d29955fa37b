"""The steps of `http` and `browser` items."""

from typing import Literal

from pydantic import Field, JsonValue

from proofmill.tasks.schema import Schema


class Request(Schema):
    request: str
    """Method and path, as in `POST /register`."""
    headers: dict[str, str] = {}
    json_body: JsonValue = Field(None, alias="json")
    form: dict[str, str] | None = None
    status: int | None = None
    body_contains: str | None = None
    expect_json: dict[str, JsonValue] = {}
    capture: dict[str, str] = {}

    @property
    def method(self) -> str:
        return self.request.split(maxsplit=1)[0].upper()

    @property
    def path(self) -> str:
        return self.request.split(maxsplit=1)[1]


class Element(Schema):
    role: str | None = None
    name: str | None = None
    label: str | None = None
    placeholder: str | None = None
    text: str | None = None
    test_id: str | None = None
    css: str | None = None
    has_text: str | None = None
    within: "Element | None" = None
    nth: int | None = Field(None, ge=0)


class ElementValue(Element):
    value: str


class ElementKey(Element):
    key: str


class Expectation(Element):
    url: str | None = None
    equals: str | None = None
    contains: str | None = None
    not_contains: str | None = None
    value: str | None = None
    checked: bool | None = None
    focused: bool | None = None
    visible: bool | None = None
    count: int | None = Field(None, ge=0)


class Step(Schema):
    """Any step but a request. Exactly one field is set."""

    session: str | None = None
    restart: Literal["app"] | None = None
    wait: float | None = Field(None, ge=0, le=600)
    goto: str | None = None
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


AnyStep = Request | Step
