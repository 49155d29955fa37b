"""Takes one item's steps against the running app."""

import contextlib
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from proofmill.evaluators.text import clip
from proofmill.evaluators.web import elements, http_steps
from proofmill.evaluators.web.app import RunningApp, StepFailure
from proofmill.evaluators.web.browser_driver import DriverError
from proofmill.sandbox.exec.protocol import NoAnswer
from proofmill.tasks.plan.steps import (
    ActionStep,
    AnyStep,
    Element,
    Expectation,
    RequestStep,
    substitute_text,
)

_POLL_SECONDS = 0.05


def describe_step(step: AnyStep) -> str:
    if isinstance(step, RequestStep):
        sent = step.model_dump(include={"headers", "json_body", "form"}, exclude_unset=True)
        return f"{step.request} {elements.inline(sent) if sent else ''}".strip()
    return elements.inline(step.model_dump(exclude_none=True))[1:-1]


class StepRunner:
    def __init__(
        self, app: RunningApp, uses_browser: bool, patience: float, allow_errors: bool
    ) -> None:
        self._app = app
        self._ask = app.probe.ask
        self._uses_browser = uses_browser
        self._patience = patience
        self._allow_errors = allow_errors
        self._captured: http_steps.Captured = {}
        app.probe.begin(app.url, uses_browser)

    def take(self, step: AnyStep) -> str | None:
        """Returns the answer, if the step is a request."""
        if isinstance(step, RequestStep):
            self._settle()
            return http_steps.send(self._app, step, self._captured, self._allow_errors)
        step = ActionStep.model_validate(self._filled(step.model_dump(exclude_none=True)))
        try:
            self._take(step)
        except DriverError as refusal:
            reason, _, log = str(refusal).partition("\n")
            raise StepFailure(f"{describe_step(step)} works", reason, clip(log, 600)) from None
        return None

    def _filled(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._filled(part) for key, part in value.items()}
        return substitute_text(value, self._captured) if isinstance(value, str) else value

    def _take(self, step: ActionStep) -> None:
        match step.action:
            case "session":
                self._ask("session", who=step.session)
            case "restart":
                self._settle()
                self._app.stop()
                self._app.start()
            case "wait":
                self._ask("pause", seconds=step.wait)
            case "goto" | "reload":
                self._settle()
                self._ask("navigate", path=step.goto, seconds=self._app.seconds)
            case "expect" if step.expect:
                self._expect(step.expect)
            case action:
                self._act(action, getattr(step, action))

    def _act(self, action: str, element: Element) -> None:
        def shortfall() -> str | None:
            number = self._ask("observe", element=locator, read=[])["count"]
            return None if number == 1 else elements.matched(number)

        locator = elements.locator(element)
        if observed := self._wait(shortfall, times=1):
            expected = f"one element {elements.name(element)} to {action}"
            raise StepFailure(expected, observed, self._surroundings(element))
        value = getattr(element, "value", getattr(element, "key", None))
        self._ask("act", action=action, element=locator, value=value, seconds=self._patience)

    def _expect(self, wanted: Expectation) -> None:
        def shortfall() -> str | None:
            self._settle()
            if wanted.url is not None:
                address = self._ask("address")
                return (
                    None if unquote(address) == unquote(wanted.url) else f"the address is {address}"
                )
            read = elements.to_read(wanted)
            seen = self._ask("observe", element=elements.locator(wanted), read=read)
            return next(elements.shortfalls(wanted, seen), None)

        # Twice running, so that a page which is about to change is not caught in passing.
        if observed := self._wait(shortfall, times=2):
            expected = elements.inline(wanted.model_dump(exclude_none=True))
            raise StepFailure(expected, observed, "" if wanted.url else self._surroundings(wanted))

    def _wait(self, shortfall: Callable[[], str | None], times: int) -> str | None:
        """The last shortfall, unless there is none so many times running before time is up."""
        deadline = time.monotonic() + self._patience
        streak = 0
        while True:
            try:
                observed = shortfall()
            except DriverError as refusal:  # The page may be between two documents.
                observed = str(refusal).partition("\n")[0]
            streak = 0 if observed else streak + 1
            if streak == times or (observed and time.monotonic() > deadline):
                return observed
            self._ask("pause", seconds=_POLL_SECONDS)

    def _surroundings(self, element: Element) -> str:
        with contextlib.suppress(DriverError):
            page = f"On {self._ask('address')}"
            if matches := self._ask("describe", element=elements.locator(element)):
                return "\n  ".join([f"{page}, the locator matches:", *matches])
            nearest = elements.nearest(element, self._ask("outline"))
            return "\n  ".join([f"{page}, the nearest elements are:", *nearest])
        return ""

    def _settle(self) -> None:
        errors = self._ask("settle")
        if errors and not self._allow_errors:
            raise StepFailure("no uncaught error and no 5xx answer", clip(errors[0], 400))

    def look(self, limit: int) -> str:
        """The page as a reader would take it in. Empty where no page is open."""
        with contextlib.suppress(DriverError):
            errors = self._ask("settle")
            if self._uses_browser and (address := self._ask("address")) != "about:blank":
                told = [f"Page error: {clip(error, 300)}" for error in errors[-5:]]
                return "\n".join([f"On {address}:", clip(self._ask("outline"), limit), *told])
        return ""

    def screenshot(self) -> bytes | None:
        sandbox = self._app.probe.sandbox
        if self._uses_browser:
            self._ask("screenshot", folder=sandbox.layout.own)
            return sandbox.read(f"{sandbox.layout.own}/screenshot.png")
        return None

    def finish(self) -> None:
        with contextlib.suppress(DriverError):
            self._settle()
        self._ask("end")

    def evidence(self) -> dict[str, bytes]:
        files = {"app.log": self._app.log().encode()}
        sandbox = self._app.probe.sandbox
        with contextlib.suppress(DriverError, NoAnswer):
            if self._uses_browser:
                logs = self._ask("evidence", folder=sandbox.layout.own)
                files |= {name: text.encode(errors="replace") for name, text in logs.items()}
                for name in ("screenshot.png", "trace.zip"):
                    if data := sandbox.read(f"{sandbox.layout.own}/{name}"):
                        files[name] = data
            self._ask("end")
        return files
