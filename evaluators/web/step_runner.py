"""Runs the steps of one `http` or `browser` item, and compares the page with what they expect."""

import difflib
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from proofmill.evaluators.failure_kinds import FailureKind
from proofmill.evaluators.formatting import clip, format_json
from proofmill.evaluators.web.assets import Asset
from proofmill.evaluators.web.compare_page import (
    compare_dialog,
    compare_download,
    compare_elements,
    expects_absence,
    expects_no_element,
    find_unwanted,
    not_exactly_one,
    properties_to_read,
)
from proofmill.evaluators.web.http_steps import Captured, run_request
from proofmill.evaluators.web.page_errors import PageError, describe_error
from proofmill.evaluators.web.playwright_client import DriverError
from proofmill.evaluators.web.sent_files import as_upload
from proofmill.evaluators.web.start_app import RunningApp, StepFailure
from proofmill.sandbox.exec.protocol import NoAnswer
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.plan.steps import (
    ActionStep,
    AnyStep,
    Dialog,
    Download,
    Drag,
    Element,
    ElementKey,
    ElementValue,
    Expectation,
    RequestStep,
    Upload,
    substitute_text,
)

NO_ERRORS = "no uncaught error and no 5xx answer"

STEP_TIMEOUT = 10
"""How many seconds a step waits for the page to be as it expects."""
_BRIEF_WAIT_SECONDS = 2
_POLL_SECONDS = 0.05
_NEAREST_SHOWN = 8
# An absence must last for the first of these, and until the second has passed since the last
# action. While the page has a timer, a request or an animation under way, the third applies.
_ABSENT_SECONDS = 0.25
_QUIET_PAGE_SECONDS = 1
_BUSY_PAGE_SECONDS = 5


@dataclass
class PageHistory:
    """What an item's pages have done so far."""

    errors: list[PageError] = field(default_factory=list)
    unserved: dict[str, str] = field(default_factory=dict)
    """For each asset from another host that was missed: `script`, `stylesheet` or `font`."""
    complaints: list[str] = field(default_factory=list)
    """Since the last action: errors in the console, and the app's 4xx answers."""
    server_errors: list[str] = field(default_factory=list)


def describe_step(step: AnyStep) -> str:
    """Return a step on one line, much as a plan would write it."""
    if isinstance(step, ActionStep):
        return _flow_style(step.model_dump(exclude_none=True))[1:-1]
    sent = step.model_dump(include={"headers", "json_body", "form", "files"}, exclude_unset=True)
    if sent:
        return f"{step.request} {_flow_style(sent)}"
    return step.request.strip()


class StepRunner:
    """Runs steps one at a time against the app. A step that does not hold raises `StepFailure`.

    An uncaught error is only noted in `history`, since it counts only if the base lacks it. With
    `may_be_missing`, what the steps look for is awaited briefly. An action still has its full time.
    """

    def __init__(
        self,
        app: RunningApp,
        uses_browser: bool,
        timeout: float,
        allow_errors: bool,
        assets: Mapping[str, Asset] | None = None,
        *,
        may_be_missing: bool = False,
    ) -> None:
        self.history = PageHistory()
        self.steps_started = 0
        self._app = app
        self._driver = app.driver
        self._uses_browser = uses_browser
        self._timeout = timeout
        self._wait_seconds = _BRIEF_WAIT_SECONDS if may_be_missing else timeout
        self._allow_errors = allow_errors
        self._captured: Captured = {}
        self._session = "default"
        self._typed: dict[str, set[str]] = defaultdict(set)
        """What each session has put into fields since its last `goto`."""
        self._awaited_dialog: Dialog | None = None
        self._acted_at = time.monotonic()
        self._acting_step = 0
        self._driver.begin_item(app.url, uses_browser, assets or {})

    def run_step(self, step: AnyStep) -> str | None:
        """Run one step. For a request, return the response's status and body."""
        self.steps_started += 1
        try:
            if isinstance(step, RequestStep):
                self._settle()
                self._acted_at = time.monotonic()
                return run_request(self._app, step, self._captured, self._allow_errors)
            step = ActionStep.model_validate(self._substitute(step.model_dump(exclude_none=True)))
            self._run_action(step)
        except DriverError as error:
            expected = f"{describe_step(step)} works"
            kind = FailureKind.WRONG_ELEMENT
            if isinstance(step, RequestStep) or step.action in ("goto", "reload"):
                kind = FailureKind.NO_RESPONSE
            raise StepFailure(expected, error.reason, clip(error.log, 600), kind=kind) from None
        return None

    def visit(self, path: str) -> bool:
        """Load a page, and return whether it exists under that very address."""
        try:
            status = self._driver.call("navigate", path=path, seconds=self._app.seconds)
            if status is None:  # Only the fragment differed.
                status = self._driver.call("navigate", path=None, seconds=self._app.seconds)
            self._settle()
        except DriverError:
            return False
        return status is not None and status < 400 and self.address() == path

    def links(self) -> list[str]:
        """Return the paths on the app that the page links to."""
        try:
            return list(self._driver.call("links"))
        except DriverError:
            return []

    def address(self) -> str:
        """Return the page's path, query and fragment, or "" if no page is open."""
        if not self._uses_browser:
            return ""
        try:
            address: str = self._driver.call("address")
        except DriverError:
            return ""
        return "" if address == "about:blank" else address

    def finish(self) -> None:
        """Take note of what the page has done since the last step. A 5xx answer still fails."""
        with suppress(DriverError):
            self._settle()

    def end(self) -> None:
        """Close the pages."""
        self._driver.call("end_item")

    def collect_artifacts(self) -> dict[str, bytes]:
        """End an item that may fail, and return the browser's logs, screenshot and trace."""
        files = {}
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

    def describe_page(self, limit: int, tree: Tree | None = None) -> str:
        """Return the page's accessibility tree and its errors, or "" if no page is open.

        With a `tree`, the errors are traced to its files.
        """
        try:
            self._take_news()
            address = self.address()
            if not address:
                return ""
            outline = self._driver.call("accessibility_tree")
            dialogs = self._driver.call("dialogs")
        except DriverError:
            return ""
        history = self.history
        lines = [f"On {address}:", clip(outline, limit)]
        lines += [f"Dialog: {format_json(dialog['message'])}" for dialog in dialogs[-3:]]
        for error in history.errors[-3:]:
            lines.append(f"Page error: {clip(describe_error(error, tree or Tree(), ())[0], 800)}")
        lines += [f"Page error: {clip(error, 300)}" for error in history.server_errors[-3:]]
        scripts = [url for url, kind in history.unserved.items() if kind == "script"]
        lines += [f"Not available offline: {clip(url, 200)}" for url in scripts[:3]]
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
        if isinstance(value, list):
            return [self._substitute(part) for part in value]
        if isinstance(value, str):
            return substitute_text(value, self._captured)
        return value

    def _run_action(self, step: ActionStep) -> None:
        match step.action:
            case "session" if step.session is not None:
                self._session = step.session
                self._driver.call("switch_session", name=step.session)
            case "restart":
                self._settle()
                self._driver.call("set_restarting", is_restarting=True)
                self._app.stop()
                self._app.start()
                self._driver.call("set_restarting", is_restarting=False)
            case "wait":
                self._driver.call("pause", seconds=step.wait)
            case "dialog" if step.dialog:
                self._awaited_dialog = step.dialog
                self._driver.call(
                    "answer_next_dialog", accept=step.dialog.accept, value=step.dialog.value
                )
            case "expect" if step.expect:
                self._expect(step.expect)
            case _:
                self._act(step)

    def _act(self, step: ActionStep) -> None:
        """Do what a person would do, and check the dialog or the download that it must bring."""
        if self.steps_started > 1:  # Before that, there is no page to wait for.
            self._settle()
        self.history.complaints.clear()
        self._acting_step = self.steps_started
        if step.goto:
            self._typed[self._session].clear()
        if step.viewport:
            self._driver.call("resize", width=step.viewport.width, height=step.viewport.height)
        elif step.action in ("goto", "reload"):
            self._driver.call("navigate", path=step.goto, seconds=self._app.seconds)
        else:
            self._interact(step.action, dict(step)[step.action])
        self._acted_at = time.monotonic()
        self._settle()
        if self._awaited_dialog:
            self._expect_dialog(self._awaited_dialog)
        if step.download:
            self._expect_download(step.download)

    def _interact(self, action: str, element: Element) -> None:
        """Click an element, fill it or the like."""
        self._wait_for_one(element, f"to {action}")
        value: object = None
        if isinstance(element, ElementValue):
            value = element.value
            self._typed[self._session].add(element.value)
        elif isinstance(element, ElementKey):
            value = element.key
        elif isinstance(element, Upload):
            value = [as_upload(file) for file in element.files]
        elif isinstance(element, Drag):
            self._wait_for_one(element.to, "to drop it on")
            value = _locator(element.to)
        self._driver.call(
            "interact", action=action, element=_locator(element), value=value, seconds=self._timeout
        )

    def _wait_for_one(self, element: Element, purpose: str) -> None:
        locator = _locator(element)

        def mismatch() -> str | None:
            seen = self._driver.call("observe", element=locator, properties=[])
            return not_exactly_one(seen["candidates"])

        observed = self._wait_for(mismatch, times=1)
        if observed:
            expected = f"one element {_flow_style(locator)} {purpose}"
            raise self._element_failure(element, expected, observed)

    def _expect_dialog(self, dialog: Dialog) -> None:
        self._awaited_dialog = None
        observed = self._wait_for(lambda: compare_dialog(dialog, self._driver.call("dialogs")), 1)
        if observed:
            expected = f"a dialog {_flow_style(dialog.model_dump(exclude_none=True))}"
            raise StepFailure(expected, observed, kind=FailureKind.WRONG_DIALOG)

    def _expect_download(self, download: Download) -> None:
        def mismatch() -> str | None:
            self._settle()
            return None if self._driver.call("has_download") else "nothing was downloaded"

        observed = self._wait_for(mismatch, times=1)
        if not observed:
            file = self._driver.call("read_download", seconds=self._timeout)
            observed = compare_download(download, file)
        if observed:
            expected = f"a download {_flow_style(download.model_dump(exclude_none=True))}"
            raise StepFailure(expected, observed, kind=FailureKind.WRONG_DOWNLOAD)

    def _expect(self, expectation: Expectation) -> None:
        if expects_absence(expectation):
            observed = self._watch_absence(expectation)
        else:
            # Twice in a row, so that a page which is about to change does not pass by chance.
            observed = self._wait_for(lambda: self._compare_page(expectation), times=2)
        if observed:
            expected = _flow_style(expectation.model_dump(exclude_none=True))
            if expectation.url is not None:
                raise StepFailure(expected, observed, kind=FailureKind.WRONG_ADDRESS)
            raise self._element_failure(expectation, expected, observed)

    def _compare_page(self, expectation: Expectation) -> str | None:
        """Return how the page differs from the expectation, or None if it does not."""
        self._settle()
        if expectation.url is not None:
            address = self._driver.call("address")
            if unquote(address) != unquote(expectation.url):
                return f"the address is {address}"
            return None
        properties = properties_to_read(expectation)
        seen = self._driver.call("observe", element=_locator(expectation), properties=properties)
        return compare_elements(expectation, seen)

    def _watch_absence(self, expectation: Expectation) -> str | None:
        """Wait for the thing to be gone, and then watch that it does not appear."""
        deadline = time.monotonic() + self._wait_seconds
        held_since = None
        was_absent = False
        while True:
            try:
                self._settle()
                # Asked first, so that the last look comes after the page's last change.
                is_over = held_since is not None and self._has_watched_enough(held_since)
                unwanted = self._find_unwanted(expectation)
                if unwanted and was_absent:
                    return f"a moment later, {unwanted}"
                observed = unwanted or self._compare_page(expectation)
            except DriverError as error:  # The page may be between two documents.
                observed = error.reason
            if observed:
                held_since = None
                if time.monotonic() > deadline:
                    return observed
            elif is_over:
                return None
            elif held_since is None:
                held_since = time.monotonic()
                was_absent = True
            self._driver.call("pause", seconds=_POLL_SECONDS)

    def _find_unwanted(self, expectation: Expectation) -> str | None:
        with_text = expectation.not_contains is not None
        locator = _locator(expectation)
        seen = self._driver.call("observe_everywhere", element=locator, with_text=with_text)
        dialogs = self._driver.call("dialogs")
        return find_unwanted(expectation, seen, dialogs, self._typed[self._session])

    def _has_watched_enough(self, held_since: float) -> bool:
        now = time.monotonic()
        since_action = now - self._acted_at
        if now - held_since < _ABSENT_SECONDS or since_action < _QUIET_PAGE_SECONDS:
            return False
        left = _BUSY_PAGE_SECONDS - since_action
        return left <= 0 or not self._driver.call(
            "is_busy", seconds=left, request_age=_BUSY_PAGE_SECONDS
        )

    def _wait_for(self, mismatch: Callable[[], str | None], times: int) -> str | None:
        """Poll until there is no mismatch so many times in a row. On timeout, return the last."""
        deadline = time.monotonic() + self._wait_seconds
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

    def _element_failure(self, element: Element, expected: str, observed: str) -> StepFailure:
        """Return a failure that shows what the locator matches or else what is most like it."""
        kind = FailureKind.WRONG_ELEMENT
        lines = []
        with suppress(DriverError):
            matches = self._driver.call("outer_html", element=_locator(element))
            if matches:
                lines = ["The locator matches:", *(" ".join(html.split()) for html in matches)]
            elif not (isinstance(element, Expectation) and expects_no_element(element)):
                kind = FailureKind.MISSING_ELEMENT
                nearest = _nearest_lines(element, self._driver.call("accessibility_tree"))
                lines = ["The nearest elements are:", *nearest]
        return StepFailure(expected, observed, "\n  ".join(lines), kind=kind)

    def _settle(self) -> None:
        """Wait for the page's requests to end, and fail if the app has answered one with 5xx."""
        self._take_news()
        if self.history.server_errors and not self._allow_errors:
            observed = clip(self.history.server_errors[0], 400)
            raise StepFailure(NO_ERRORS, observed, kind=FailureKind.SERVER_ERROR)

    def _take_news(self) -> None:
        news = self._driver.call("settle")
        history = self.history
        history.errors += [PageError.from_json(each, self._acting_step) for each in news["errors"]]
        history.unserved |= news["unserved"]
        history.complaints += news["complaints"]
        history.server_errors += news["server_errors"]


def _flow_style(value: object) -> str:
    """Return a value in YAML's one-line style."""
    if isinstance(value, list):
        return "[" + ", ".join(_flow_style(part) for part in value) + "]"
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
    # A role alone, or a property such as `/url`, names no element.
    named = [line for line in lines if " " in line and not line.startswith("/")]

    def similarity(line: str) -> float:
        return difflib.SequenceMatcher(None, sought.lower(), line.lower()).ratio()

    return sorted(named[:2000], key=similarity, reverse=True)[:_NEAREST_SHOWN]
