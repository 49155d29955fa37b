"""The program that reaches the app for us, in a sandbox that shares only the app's loopback."""

import re
from typing import Any

from proofmill.sandbox.exec.client import inside_source
from proofmill.sandbox.exec.protocol import Sandbox, SandboxError

NO_CHROMIUM = (
    "Browser items need Chromium, and none was found. Install it (`sudo apt-get install "
    "chromium`), name one in PROOFMILL_CHROMIUM, or use --sandbox docker."
)
_SPARE_SECONDS = 30
_LAUNCH_SECONDS = 180


class DriverError(Exception):
    """The page or the app did not let the probe do as it was asked."""


class BrowserDriver:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self._job: int | None = None

    def begin(self, url: str, uses_browser: bool) -> None:
        """Start an item: no cookies, no storage, no pages."""
        chromium = self.sandbox.layout.chromium
        if uses_browser and chromium is None:
            raise SandboxError(NO_CHROMIUM)
        try:
            self.ask(
                "begin",
                url=url,
                chromium=chromium if uses_browser else None,
                seconds=_LAUNCH_SECONDS,
            )
        except DriverError as refusal:
            raise SandboxError(f"The browser did not start: {refusal}") from None

    def ask(self, name: str, **arguments: Any) -> Any:
        job, self._job = self._job or self._start(), None
        seconds = arguments.get("seconds", 0) + _SPARE_SECONDS
        try:
            answer = self.sandbox.ask(job, [name, arguments], seconds)
        except SandboxError as error:
            if missing := re.search(r"shared libraries: (\S+):", str(error)):
                raise SandboxError(
                    f"Playwright cannot start without {missing[1]}. Install it (on Debian, "
                    "`sudo apt-get install libatomic1 libstdc++6`), or use --sandbox docker."
                ) from None
            raise
        self._job = job  # A job that gave no answer has been stopped, and is started anew.
        if "refused" in answer:
            raise DriverError(answer["refused"])
        return answer["value"]

    def _start(self) -> int:
        layout = self.sandbox.layout
        script = f"{layout.own}/probe.py"
        self.sandbox.write(script, inside_source("proofmill.evaluators.inside", "probe").encode())
        return self.sandbox.start([layout.python, script], {"PYTHONPATH": layout.libraries})
