"""Acts on the app through Playwright and says what it sees. The host does all the comparing."""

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

_FLAGS = (
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE *localhost",
    "--disable-gpu",
    "--disable-quic",
    "--no-pings",
)
_BODY_LIMIT = 4 * 2**20
_GLANCE = 3000
_SETTLE_SECONDS = 2


def _folded(text: str) -> str:
    return r"\s+".join(map(re.escape, text.split()))


def _labelled(scope: Page | Locator, text: str) -> Locator:
    """Playwright counts the text inside a select or a textarea as part of the label around it."""
    found = scope.get_by_label(text, exact=True)
    for role in ("combobox", "listbox", "textbox"):
        wrapped = scope.locator("label select, label textarea")
        found = found.or_(scope.get_by_role(role, name=text, exact=True).and_(wrapped))
    return found


def _texts(one: Locator) -> list[Any]:
    """The text as rendered and as written, and whether it is rendered at all."""
    shown = "e => e.checkVisibility() || !!e.closest('head, select, datalist')"
    is_shown = one.is_visible() or one.evaluate(shown, timeout=_GLANCE)
    return [one.inner_text(timeout=_GLANCE), one.text_content(timeout=_GLANCE), is_shown]


def _locate(page: Page, element: dict[str, Any]) -> Locator:
    scope: Page | Locator = _locate(page, element["within"]) if "within" in element else page
    if "role" in element:
        found = scope.get_by_role(element["role"], name=element.get("name"), exact=True)
    elif "label" in element:
        found = _labelled(scope, element["label"])
    elif "placeholder" in element:
        found = scope.get_by_placeholder(re.compile(rf"^\s*{_folded(element['placeholder'])}\s*$"))
    elif "text" in element:
        found = scope.get_by_text(element["text"], exact=True)
    elif "test_id" in element:
        found = scope.get_by_test_id(element["test_id"])
    else:
        found = scope.locator(f"css={element['css']}")
    if "has_text" in element:
        found = found.filter(has_text=re.compile(_folded(element["has_text"])))
    return found.nth(element["nth"]) if "nth" in element else found


_READERS: dict[str, Any] = {
    "text": _texts,
    "value": lambda one: one.input_value(timeout=_GLANCE),
    "checked": lambda one: one.is_checked(timeout=_GLANCE),
    "focused": lambda one: one.and_(one.page.locator(":focus")).count() == 1,
}


class Probe:
    """Each public method is a request from the host."""

    def __init__(self) -> None:
        self._playwright = sync_playwright().start()
        self._browser: Any = None
        self._sessions: dict[str, Any] = {}
        self._current: Any = None
        self._spare_page: Any = None
        self._url = ""
        self._uses_browser = False
        self._console: deque[str] = deque(maxlen=500)
        self._failed: deque[str] = deque(maxlen=500)
        self._errors: deque[str] = deque(maxlen=50)
        self._pending: dict[Any, float] = {}

    def free_port(self) -> int:
        with socket.create_server(("127.0.0.1", 0)) as server:
            return int(server.getsockname()[1])

    def knock(self, port: int, path: str) -> int | None:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as app:
            try:
                app.request("GET", path)
                return app.getresponse().status
            except (OSError, ValueError, http.client.HTTPException):
                return None

    def listening(self) -> list[int]:
        tables = (path.read_text() for path in Path("/proc/net").glob("tcp*"))
        ports = re.findall(r":([0-9A-F]{4}) 0+:0000 0A", "".join(tables))
        return sorted({int(port, 16) for port in ports})

    def begin(self, url: str, chromium: str | None, seconds: float) -> None:
        self.end()
        if chromium and not (self._browser and self._browser.is_connected()):
            self._spare_page = None
            self._browser = self._playwright.chromium.launch(
                executable_path=chromium, args=_FLAGS, timeout=seconds * 1000
            )
        self._url, self._uses_browser = url, chromium is not None
        for seen in (self._console, self._failed, self._errors, self._pending):
            seen.clear()
        self.session("default")

    def end(self) -> None:
        while self._sessions:
            session = self._sessions.popitem()[1]
            with contextlib.suppress(Error):
                session.context.close() if self._uses_browser else session.dispose()

    def get_ready(self) -> None:
        """Open the next item's page while the host is busy with something else."""
        if self._browser and not (self._sessions or self._spare_page):
            with contextlib.suppress(Error):
                self._spare_page = self._new_page()

    def session(self, who: str) -> None:
        if who not in self._sessions:
            new_client = self._playwright.request.new_context
            self._sessions[who] = self._take_page() if self._uses_browser else new_client()
        self._current = self._sessions[who]

    def _take_page(self) -> Any:
        page, self._spare_page = self._spare_page, None
        with contextlib.suppress(Error):
            if page:
                page.title()  # It may have died while it waited.
                return page
        return self._new_page()

    def _new_page(self) -> Any:
        context = self._browser.new_context(locale="en-US", timezone_id="UTC")
        context.tracing.start(snapshots=True)
        context.on("dialog", lambda dialog: dialog.accept())
        context.on("console", lambda line: self._console.append(f"{line.type}: {line.text:.1000}"))
        context.on("weberror", lambda e: self._errors.append(f"uncaught error: {e.error.message}"))
        context.on("request", lambda request: self._pending.update({request: time.monotonic()}))
        context.on("requestfinished", lambda request: self._pending.pop(request, None))
        context.on("requestfailed", self._note_failure)
        context.on("response", self._note_response)
        return context.new_page()

    def _note_failure(self, request: Any) -> None:
        self._pending.pop(request, None)
        self._failed.append(f"{request.method} {request.url:.300} {request.failure}")

    def _note_response(self, response: Any) -> None:
        path = response.url.removeprefix(self._url)
        line = f"{response.request.method} {path:.300} answered {response.status}"
        if response.status >= 400:
            self._failed.append(line)
        if response.status >= 500:
            self._errors.append(line)

    def request(self, path: str, seconds: float, **options: Any) -> dict[str, Any]:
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
        if path is None:
            self._current.reload(timeout=seconds * 1000)
        else:
            url = self._url + path if path.startswith("/") else urljoin(self._url, path)
            self._current.goto(url, timeout=seconds * 1000)

    def act(self, action: str, element: dict[str, Any], value: str | None, seconds: float) -> None:
        target, timeout = _locate(self._current, element), seconds * 1000
        if action in ("check", "uncheck"):
            if target.is_checked(timeout=timeout) != (action == "check"):
                target.click(timeout=timeout)
        else:
            method = getattr(target, "select_option" if action == "select" else action)
            method(*(() if value is None else (value,)), timeout=timeout)

    def pause(self, seconds: float) -> None:
        if self._uses_browser:
            self._current.wait_for_timeout(seconds * 1000)
        else:
            time.sleep(seconds)

    def settle(self) -> list[str]:
        """Let young requests end, and return the errors that the page has had."""
        if self._uses_browser:
            deadline = time.monotonic() + _SETTLE_SECONDS
            self.pause(0.02)
            while time.monotonic() < min(
                deadline, max([0, *self._pending.values()]) + _SETTLE_SECONDS
            ):
                self.pause(0.02)
        return list(self._errors)

    def observe(self, element: dict[str, Any], read: list[str]) -> dict[str, Any]:
        found = _locate(self._current, element)
        seen = {"count": found.count(), "visible": found.filter(visible=True).count()}
        if seen["count"] == 1:
            seen.update({name: _READERS[name](found) for name in read})
        return seen

    def describe(self, element: dict[str, Any]) -> list[str]:
        outer = "found => found.slice(0, 8).map(one => one.outerHTML.slice(0, 160))"
        return list(_locate(self._current, element).evaluate_all(outer))

    def outline(self) -> str:
        return str(self._current.locator("body").aria_snapshot(timeout=5000))[:200_000]

    def address(self) -> str:
        return str(self._current.url.removeprefix(self._url))

    def screenshot(self, folder: str) -> None:
        Path(folder, "screenshot.png").unlink(missing_ok=True)
        with contextlib.suppress(Error):
            self._current.screenshot(path=f"{folder}/screenshot.png", timeout=10_000)

    def evidence(self, folder: str) -> dict[str, str]:
        """Write the screenshot and the trace, and return the logs."""
        self.screenshot(folder)
        Path(folder, "trace.zip").unlink(missing_ok=True)
        with contextlib.suppress(Error):
            self._current.context.tracing.stop(path=f"{folder}/trace.zip")
        console = "\n".join([*self._console, *self._errors])
        return {"console.log": console, "failed-requests.log": "\n".join(self._failed)}


def main() -> None:
    probe = Probe()
    for line in sys.stdin:
        name, arguments = json.loads(line)
        try:
            answer = {"value": getattr(probe, name)(**arguments)}
        except Error as error:
            answer = {"refused": error.message[:3000]}
        print(json.dumps(answer), flush=True)
        if name == "end":
            probe.get_ready()


if __name__ == "__main__":
    main()
