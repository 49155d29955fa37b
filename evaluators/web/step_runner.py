"""Runs the steps of one `http` or `browser` item, and compares the page with what they expect."""

import difflib
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from proofmill.evaluators.formatting import clip, format_json, pluralize
from proofmill.evaluators.web.http_steps import Captured, run_request
from proofmill.evaluators.web.playwright_client import DriverError
from proofmill.evaluators.web.start_app import RunningApp, StepFailure
from proofmill.sandbox.exec.protocol import NoAnswer
from proofmill.tasks.plan.steps import (
    ActionStep,
    AnyStep,
    Element,
    ElementKey,
    ElementValue,
    Expectation,
    RequestStep,
    substitute_text,
)

_POLL_SECONDS = 0.05
_NEAREST_SHOWN = 8
_NOT_VISIBLE = "it is there, but not visible"


def describe_step(step: AnyStep) -> str:
    """Return a step on one line, much as a plan would write it."""
    if isinstance(step, ActionStep):
        return _flow_style(step.model_dump(exclude_none=True))[1:-1]
    sent = step.model_dump(include={"headers", "json_body", "form"}, exclude_unset=True)
    if sent:
        return f"{step.request} {_flow_style(sent)}"
    return step.request.strip()


class StepRunner:
    """Runs steps one at a time against the app. A step that does not hold raises `StepFailure`."""

    def __init__(
        self, app: RunningApp, uses_browser: bool, timeout: float, allow_errors: bool
    ) -> None:
        self._app = app
        self._driver = app.driver
        self._uses_browser = uses_browser
        self._timeout = timeout
        self._allow_errors = allow_errors
        self._captured: Captured = {}
        self._driver.begin_item(app.url, uses_browser)

    def run_step(self, step: AnyStep) -> str | None:
        """Run one step. For a request, return the response's status and body."""
        if isinstance(step, RequestStep):
            self._settle()
            return run_request(self._app, step, self._captured, self._allow_errors)
        step = ActionStep.model_validate(self._substitute(step.model_dump(exclude_none=True)))
        try:
            self._run_action(step)
        except DriverError as error:
            expected = f"{describe_step(step)} works"
            raise StepFailure(expected, error.reason, clip(error.log, 600)) from None
        return None

    def finish(self) -> None:
        """End an item whose steps all held. An error that the page has had since still fails it."""
        with suppress(DriverError):
            self._settle()
        self._driver.call("end_item")

    def collect_artifacts(self) -> dict[str, bytes]:
        """End an item that failed, and return its logs, screenshot and trace by file name."""
        files = {"app.log": self._app.log().encode()}
        sandbox = self._driver.sandbox
        with suppress(DriverError, NoAnswer):
            if self._uses_browser:
                logs = self._driver.call("save_artifacts", folder=sandbox.layout.own)
                for name, text in logs.items():
                    files[name] = text.encode(errors="replace")
                for name in ("screenshot.png", "trace.zip"):
                    data = sandbox.read(f"{sandbox.layout.own}/{name}")
                    if data:
                        files[name] = data
            self._driver.call("end_item")
        return files

    def describe_page(self, limit: int) -> str:
        """Return the page's accessibility tree and its errors, or "" if no page is open."""
        if not self._uses_browser:
            return ""
        try:
            errors = self._driver.call("settle")
            address = self._driver.call("address")
            if address == "about:blank":
                return ""
            outline = self._driver.call("accessibility_tree")
        except DriverError:
            return ""
        lines = [f"On {address}:", clip(outline, limit)]
        lines += [f"Page error: {clip(error, 300)}" for error in errors[-5:]]
        return "\n".join(lines)

    def screenshot(self) -> bytes | None:
        """Return the page as a PNG image, if there is one."""
        if not self._uses_browser:
            return None
        sandbox = self._driver.sandbox
        self._driver.call("screenshot", folder=sandbox.layout.own)
        return sandbox.read(f"{sandbox.layout.own}/screenshot.png")

    def _substitute(self, value: Any) -> Any:
        """Replace each `$name` in a step's fields by its captured value."""
        if isinstance(value, dict):
            return {key: self._substitute(part) for key, part in value.items()}
        if isinstance(value, str):
            return substitute_text(value, self._captured)
        return value

    def _run_action(self, step: ActionStep) -> None:
        match step.action:
            case "session":
                self._driver.call("switch_session", name=step.session)
            case "restart":
                self._settle()
                self._app.stop()
                self._app.start()
            case "wait":
                self._driver.call("pause", seconds=step.wait)
            case "goto" | "reload":
                self._settle()
                self._driver.call("navigate", path=step.goto, seconds=self._app.seconds)
            case "expect" if step.expect:
                self._expect(step.expect)
            case action:
                self._interact(action, dict(step)[action])

    def _interact(self, action: str, element: Element) -> None:
        """Wait for exactly one element to match, and then click it, fill it or the like."""
        locator = _locator(element)

        def mismatch() -> str | None:
            count = self._driver.call("observe", element=locator, properties=[])["count"]
            return _not_exactly_one(count)

        observed = self._wait_for(mismatch, times=1)
        if observed:
            expected = f"one element {_flow_style(locator)} to {action}"
            raise StepFailure(expected, observed, self._explain_locator(element))
        value = None
        if isinstance(element, ElementValue):
            value = element.value
        elif isinstance(element, ElementKey):
            value = element.key
        self._driver.call(
            "interact", action=action, element=locator, value=value, seconds=self._timeout
        )

    def _expect(self, expectation: Expectation) -> None:
        # Twice in a row, so that a page which is about to change does not pass by chance.
        observed = self._wait_for(lambda: self._compare_page(expectation), times=2)
        if observed:
            expected = _flow_style(expectation.model_dump(exclude_none=True))
            detail = "" if expectation.url else self._explain_locator(expectation)
            raise StepFailure(expected, observed, detail)

    def _compare_page(self, expectation: Expectation) -> str | None:
        """Return how the page differs from the expectation, or None if it does not."""
        self._settle()
        if expectation.url is not None:
            address = self._driver.call("address")
            if unquote(address) != unquote(expectation.url):
                return f"the address is {address}"
            return None
        properties = _properties_to_read(expectation)
        seen = self._driver.call("observe", element=_locator(expectation), properties=properties)
        return _compare_elements(expectation, seen)

    def _wait_for(self, mismatch: Callable[[], str | None], times: int) -> str | None:
        """Poll until there is no mismatch so many times in a row. On timeout, return the last."""
        deadline = time.monotonic() + self._timeout
        streak = 0
        while True:
            try:
                observed = mismatch()
            except DriverError as error:  # The page may be between two documents.
                observed = error.reason
            if observed:
                streak = 0
                if time.monotonic() > deadline:
                    return observed
            else:
                streak += 1
                if streak == times:
                    return None
            self._driver.call("pause", seconds=_POLL_SECONDS)

    def _explain_locator(self, element: Element) -> str:
        """Return what the locator matches or, if nothing, the elements that are most like it."""
        try:
            page = f"On {self._driver.call('address')}"
            matches = self._driver.call("outer_html", element=_locator(element))
            if matches:
                return "\n  ".join([f"{page}, the locator matches:", *matches])
            nearest = _nearest_lines(element, self._driver.call("accessibility_tree"))
        except DriverError:
            return ""
        return "\n  ".join([f"{page}, the nearest elements are:", *nearest])

    def _settle(self) -> None:
        """Wait for the page's requests to end, and fail if it has had an error."""
        errors = self._driver.call("settle")
        if errors and not self._allow_errors:
            raise StepFailure("no uncaught error and no 5xx answer", clip(errors[0], 400))


def _flow_style(value: object) -> str:
    """Return a value in YAML's one-line style."""
    if not isinstance(value, dict):
        return format_json(value)
    pairs = [f"{key}: {_flow_style(part)}" for key, part in value.items()]
    return "{" + ", ".join(pairs) + "}"


def _locator(element: Element) -> dict[str, Any]:
    """Return the fields that find the element, without those that say what to do or expect."""
    return element.model_dump(include=set(Element.model_fields), exclude_none=True)


def _nearest_lines(element: Element, accessibility_tree: str) -> list[str]:
    """Return the lines of the accessibility tree that are most like the locator."""
    sought = " ".join(part for part in _locator(element).values() if isinstance(part, str))
    lines = dict.fromkeys(line.strip(" -:")[:160] for line in accessibility_tree.splitlines())

    def similarity(line: str) -> float:
        return difflib.SequenceMatcher(None, sought.lower(), line.lower()).ratio()

    return sorted(list(lines)[:2000], key=similarity, reverse=True)[:_NEAREST_SHOWN]


def _expected_states(expectation: Expectation) -> dict[str, object]:
    states = {
        "value": expectation.value,
        "checked": expectation.checked,
        "focused": expectation.focused,
    }
    return {name: state for name, state in states.items() if state is not None}


def _properties_to_read(expectation: Expectation) -> list[str]:
    properties = list(_expected_states(expectation))
    texts = (expectation.equals, expectation.contains, expectation.not_contains)
    if any(text is not None for text in texts):
        properties.append("text")
    return properties


def _not_exactly_one(count: int) -> str | None:
    if count == 0:
        return "no element matched"
    if count > 1:
        return f"{count} elements matched where one is needed"
    return None


def _compare_elements(expectation: Expectation, seen: dict[str, Any]) -> str | None:
    """Return the first way in which the matching elements differ from the expectation."""
    if expectation.count is not None:
        if expectation.visible:
            if seen["visible"] != expectation.count:
                return f"{pluralize(seen['visible'], 'visible element')} matched"
        elif seen["count"] != expectation.count:
            return f"{pluralize(seen['count'], 'element')} matched"
    if expectation.visible is False and seen["visible"]:
        return "it is visible"
    expects_one_visible = expectation.visible and expectation.count is None
    if expects_one_visible or _properties_to_read(expectation):
        return _not_exactly_one(seen["count"]) or _compare_element(expectation, seen)
    return None


def _compare_element(expectation: Expectation, seen: dict[str, Any]) -> str | None:
    if expectation.visible and not seen["visible"]:
        return _NOT_VISIBLE
    if "text" in seen:
        mismatch = _compare_text(expectation, seen["text"])
        if mismatch:
            return mismatch
    for name, state in _expected_states(expectation).items():
        if seen[name] != state:
            return f"{name} is {format_json(seen[name])}"
    return None


def _compare_text(expectation: Expectation, seen: dict[str, Any]) -> str | None:
    text = _ElementText(_normalize_space(seen["rendered"]), _normalize_space(seen["written"]))
    # A message that is in the page from the start, hidden, has not been shown to anyone.
    if not seen["is_shown"] and expectation.visible is not False:
        if expectation.equals or expectation.contains:
            return _NOT_VISIBLE
        text = _ElementText("", "")
    differs = expectation.equals is not None and not text.equals(expectation.equals)
    lacks = expectation.contains is not None and not text.contains(expectation.contains)
    has_unwanted = expectation.not_contains is not None and text.contains(expectation.not_contains)
    if differs or lacks or has_unwanted:
        return f"its text is {format_json(text.rendered)}"
    return None


@dataclass(frozen=True)
class _ElementText:
    """An element's text. The page's own spelling counts too where CSS only changes its case."""

    rendered: str
    written: str

    def equals(self, text: str) -> bool:
        text = _normalize_space(text)
        if text == self.rendered:
            return True
        return text == self.written and text.lower() == self.rendered.lower()

    def contains(self, part: str) -> bool:
        part = _normalize_space(part)
        if part in self.rendered:
            return True
        return part in self.written and part.lower() in self.rendered.lower()


def _normalize_space(text: str | None) -> str:
    return " ".join((text or "").split())
