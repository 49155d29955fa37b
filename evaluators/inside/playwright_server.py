"""Acts on the app through Playwright and reports what it sees. The host does all the comparing.

Each line of standard input is a command with its arguments, as JSON. Each gets one line back.
"""

from __future__ import annotations

import contextlib
import http.client
import json
import re
import socket
import sys
import time
from collections import deque
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from playwright.sync_api import Error, Locator, Page, sync_playwright

_CHROMIUM_FLAGS = (
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE *localhost",
    "--disable-gpu",
    "--disable-quic",
    "--no-pings",
)
_BODY_LIMIT = 4 * 2**20
_READ_MILLISECONDS = 3000
_SETTLE_SECONDS = 2


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def http_status(port: int, path: str) -> int | None:
    """Return the status with which the app answers a GET, or None if it does not answer."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as app:
        try:
            app.request("GET", path)
            return app.getresponse().status
        except (OSError, ValueError, http.client.HTTPException):
            return None


def listening_ports() -> list[int]:
    tables = "".join(path.read_text() for path in Path("/proc/net").glob("tcp*"))
    return sorted({int(port, 16) for port in re.findall(r":([0-9A-F]{4}) 0+:0000 0A", tables)})


def _any_white_space(text: str) -> str:
    """Return a pattern for the text, in which any white space matches any other."""
    return r"\s+".join(re.escape(word) for word in text.split())


def _by_label(scope: Page | Locator, text: str) -> Locator:
    """Find a field by its label. Playwright counts a wrapped field's own text as part of it."""
    locator = scope.get_by_label(text, exact=True)
    wrapped = scope.locator("label select, label textarea")
    for role in ("combobox", "listbox", "textbox"):
        locator = locator.or_(scope.get_by_role(role, name=text, exact=True).and_(wrapped))
    return locator


def _locate(page: Page, element: dict[str, Any]) -> Locator:
    scope: Page | Locator = page
    if "within" in element:
        scope = _locate(page, element["within"])
    if "role" in element:
        locator = scope.get_by_role(element["role"], name=element.get("name"), exact=True)
    elif "label" in element:
        locator = _by_label(scope, element["label"])
    elif "placeholder" in element:
        pattern = _any_white_space(element["placeholder"])
        locator = scope.get_by_placeholder(re.compile(rf"^\s*{pattern}\s*$"))
    elif "text" in element:
        locator = scope.get_by_text(element["text"], exact=True)
    elif "test_id" in element:
        locator = scope.get_by_test_id(element["test_id"])
    else:
        locator = scope.locator(f"css={element['css']}")
    if "has_text" in element:
        locator = locator.filter(has_text=re.compile(_any_white_space(element["has_text"])))
    if "nth" in element:
        locator = locator.nth(element["nth"])
    return locator


def _read_property(element: Locator, name: str) -> Any:
    if name == "value":
        return element.input_value(timeout=_READ_MILLISECONDS)
    if name == "checked":
        return element.is_checked(timeout=_READ_MILLISECONDS)
    if name == "focused":
        return element.and_(element.page.locator(":focus")).count() == 1
    # A title or an option has no box of its own, and is shown all the same.
    script = "e => e.checkVisibility() || !!e.closest('head, select, datalist')"
    return {
        "is_shown": element.is_visible() or element.evaluate(script, timeout=_READ_MILLISECONDS),
        "rendered": element.inner_text(timeout=_READ_MILLISECONDS),
        "written": element.text_content(timeout=_READ_MILLISECONDS),
    }


class PlaywrightServer:
    """The browser and the current item's sessions.

    A session is a page with a context of its own or, for an item that needs no browser, an HTTP
    client.
    """

    def __init__(self) -> None:
        self._playwright = sync_playwright().start()
        self._browser: Any = None
        self._sessions: dict[str, Any] = {}
        self._current: Any = None
        self._unused_page: Any = None
        self._url = ""
        self._uses_browser = False
        self._console: deque[str] = deque(maxlen=500)
        self._failed_requests: deque[str] = deque(maxlen=500)
        self._errors: deque[str] = deque(maxlen=50)
        self._pending_since: dict[Any, float] = {}

    def begin_item(self, url: str, chromium: str | None, seconds: float) -> None:
        """Forget the last item, and open the default session."""
        self.end_item()
        if chromium and not (self._browser and self._browser.is_connected()):
            self._unused_page = None
            self._browser = self._playwright.chromium.launch(
                executable_path=chromium, args=_CHROMIUM_FLAGS, timeout=seconds * 1000
            )
        self._url = url
        self._uses_browser = chromium is not None
        self._console.clear()
        self._failed_requests.clear()
        self._errors.clear()
        self._pending_since.clear()
        self.switch_session("default")

    def end_item(self) -> None:
        while self._sessions:
            _, session = self._sessions.popitem()
            with contextlib.suppress(Error):
                if self._uses_browser:
                    session.context.close()
                else:
                    session.dispose()

    def open_next_page(self) -> None:
        """Open the next item's page while the host is busy with something else."""
        if self._browser and not self._sessions and not self._unused_page:
            with contextlib.suppress(Error):
                self._unused_page = self._new_page()

    def switch_session(self, name: str) -> None:
        if name not in self._sessions:
            if self._uses_browser:
                self._sessions[name] = self._take_page()
            else:
                self._sessions[name] = self._playwright.request.new_context()
        self._current = self._sessions[name]

    def _take_page(self) -> Any:
        page = self._unused_page
        self._unused_page = None
        if page:
            with contextlib.suppress(Error):
                page.title()  # It may have died while it waited.
                return page
        return self._new_page()

    def _new_page(self) -> Any:
        context = self._browser.new_context(locale="en-US", timezone_id="UTC")
        context.tracing.start(snapshots=True)
        context.on("dialog", lambda dialog: dialog.accept())
        context.on("console", lambda line: self._console.append(f"{line.type}: {line.text:.1000}"))
        context.on("weberror", self._on_page_error)
        context.on("request", self._on_request)
        context.on("requestfinished", lambda request: self._pending_since.pop(request, None))
        context.on("requestfailed", self._on_request_failed)
        context.on("response", self._on_response)
        return context.new_page()

    def _on_page_error(self, event: Any) -> None:
        self._errors.append(f"uncaught error: {event.error.message}")

    def _on_request(self, request: Any) -> None:
        self._pending_since[request] = time.monotonic()

    def _on_request_failed(self, request: Any) -> None:
        self._pending_since.pop(request, None)
        self._failed_requests.append(f"{request.method} {request.url:.300} {request.failure}")

    def _on_response(self, response: Any) -> None:
        path = response.url.removeprefix(self._url)
        line = f"{response.request.method} {path:.300} answered {response.status}"
        if response.status >= 400:
            self._failed_requests.append(line)
        if response.status >= 500:
            self._errors.append(line)

    def request(self, path: str, seconds: float, **options: Any) -> dict[str, Any]:
        """Send a request with the session's cookies, and return the status and the body."""
        client = self._current.request if self._uses_browser else self._current
        if "data" in options:
            options["data"] = options["data"].encode()
        answer = client.fetch(self._url + path, max_redirects=0, timeout=seconds * 1000, **options)
        body = answer.body()[:_BODY_LIMIT]
        charset = re.search(r"charset=([\w-]+)", answer.headers.get("content-type", ""))
        answer.dispose()
        try:
            text = body.decode(charset[1] if charset else "utf-8", "replace")
        except LookupError:
            text = body.decode("utf-8", "replace")
        return {"status": answer.status, "body": text}

    def navigate(self, path: str | None, seconds: float) -> None:
        """Go to a path on the app or, without one, reload the page."""
        timeout = seconds * 1000
        if path is None:
            self._current.reload(timeout=timeout)
        elif path.startswith("/"):
            self._current.goto(self._url + path, timeout=timeout)
        else:
            self._current.goto(urljoin(self._url, path), timeout=timeout)

    def interact(self, action: str, element: dict[str, Any], value: Any, seconds: float) -> None:
        target = _locate(self._current, element)
        timeout = seconds * 1000
        if action in ("check", "uncheck"):
            if target.is_checked(timeout=timeout) != (action == "check"):
                target.click(timeout=timeout)
        elif action == "click":
            target.click(timeout=timeout)
        elif action == "dblclick":
            target.dblclick(timeout=timeout)
        elif action == "hover":
            target.hover(timeout=timeout)
        elif action == "fill":
            target.fill(value, timeout=timeout)
        elif action == "press":
            target.press(value, timeout=timeout)
        elif action == "select":
            target.select_option(value, timeout=timeout)
        else:
            raise ValueError(f"unknown action {action}")

    def pause(self, seconds: float) -> None:
        if self._uses_browser:
            self._current.wait_for_timeout(seconds * 1000)  # Unlike sleep, it handles events.
        else:
            time.sleep(seconds)

    def settle(self) -> list[str]:
        """Wait briefly for recent requests to end, and return the errors that the page has had."""
        if self._uses_browser:
            deadline = time.monotonic() + _SETTLE_SECONDS
            self.pause(0.02)
            while time.monotonic() < deadline and self._has_recent_request():
                self.pause(0.02)
        return list(self._errors)

    def _has_recent_request(self) -> bool:
        """Return whether a request is pending. An old one, such as a long poll, does not count."""
        now = time.monotonic()
        return any(now < since + _SETTLE_SECONDS for since in self._pending_since.values())

    def observe(self, element: dict[str, Any], properties: list[str]) -> dict[str, Any]:
        """Return how many elements match and, if just one does, these properties of it."""
        locator = _locate(self._current, element)
        seen = {"count": locator.count(), "visible": locator.filter(visible=True).count()}
        if seen["count"] == 1:
            for name in properties:
                seen[name] = _read_property(locator, name)
        return seen

    def outer_html(self, element: dict[str, Any]) -> list[str]:
        """Return the start of the HTML of the first few matches."""
        script = "found => found.slice(0, 8).map(one => one.outerHTML.slice(0, 160))"
        return list(_locate(self._current, element).evaluate_all(script))

    def accessibility_tree(self) -> str:
        return str(self._current.locator("body").aria_snapshot(timeout=5000))[:200_000]

    def address(self) -> str:
        return str(self._current.url.removeprefix(self._url))

    def screenshot(self, folder: str) -> None:
        Path(folder, "screenshot.png").unlink(missing_ok=True)
        with contextlib.suppress(Error):
            self._current.screenshot(path=f"{folder}/screenshot.png", timeout=10_000)

    def save_artifacts(self, folder: str) -> dict[str, str]:
        """Write the screenshot and the trace to the folder, and return the logs."""
        self.screenshot(folder)
        Path(folder, "trace.zip").unlink(missing_ok=True)
        with contextlib.suppress(Error):
            self._current.context.tracing.stop(path=f"{folder}/trace.zip")
        return {
            "console.log": "\n".join([*self._console, *self._errors]),
            "failed-requests.log": "\n".join(self._failed_requests),
        }


def main() -> None:
    server = PlaywrightServer()
    commands: dict[str, Any] = {
        "free_port": free_port,
        "http_status": http_status,
        "listening_ports": listening_ports,
        "begin_item": server.begin_item,
        "end_item": server.end_item,
        "switch_session": server.switch_session,
        "request": server.request,
        "navigate": server.navigate,
        "interact": server.interact,
        "pause": server.pause,
        "settle": server.settle,
        "observe": server.observe,
        "outer_html": server.outer_html,
        "accessibility_tree": server.accessibility_tree,
        "address": server.address,
        "screenshot": server.screenshot,
        "save_artifacts": server.save_artifacts,
    }
    for line in sys.stdin:
        command, arguments = json.loads(line)
        try:
            answer = {"value": commands[command](**arguments)}
        except Error as error:
            answer = {"error": error.message[:3000]}
        print(json.dumps(answer), flush=True)
        if command == "end_item":
            server.open_next_page()


if __name__ == "__main__":
    main()
