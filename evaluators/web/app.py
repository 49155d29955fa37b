"""Starts the app, and waits until it answers."""

import re
import time

from proofmill.evaluators.text import last_line
from proofmill.evaluators.web.browser_driver import BrowserDriver
from proofmill.sandbox.exec.protocol import Sandbox
from proofmill.tasks.settings.model import AppSettings

_EXPECTED = "the app starts and answers on 127.0.0.1:$PORT"
_ERROR_PATIENCE = 10
_COLOURS = re.compile(r"\x1b\[[\d;]*m")


class RunningApp:
    def __init__(
        self, sandbox: Sandbox, probe: BrowserDriver, settings: AppSettings, seconds: float
    ) -> None:
        self.probe = probe
        self.seconds = seconds
        self._sandbox = sandbox
        self._settings = settings
        self._port = int(probe.ask("free_port"))
        self._variables = {"PORT": str(self._port)}
        self._job: int | None = None
        self._earlier_log = ""

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._port}"

    def launch(self) -> None:
        if command := self._settings.prepare:
            argv = ["sh", "-c", command]
            done = self._sandbox.run(argv, timeout=self.seconds, variables=self._variables)
            if not done.ok:
                raise StepFailure("app.prepare succeeds", f"app.prepare {done.ending}", done.output)
        self.start()

    def start(self) -> None:
        argv = ["sh", "-c", self._settings.start]
        self._job = self._sandbox.start(argv, self._variables, merge_output=True)
        deadline = time.monotonic() + self.seconds
        while True:
            status = self.probe.ask("knock", port=self._port, path=self._settings.ready)
            if status is not None and status < 500:
                return
            state = self._sandbox.poll(self._job)
            if state.exit_code is not None:
                said = f": {last_line(state.stdout)}" if state.stdout.strip() else ""
                raise StepFailure(_EXPECTED, f"the app {state.ending}{said}", self.log())
            if status not in (None, 503):
                deadline = min(deadline, time.monotonic() + _ERROR_PATIENCE)
            if time.monotonic() > deadline:
                raise StepFailure(_EXPECTED, self._why_not_ready(status), self.log())
            time.sleep(0.03 if status is None else 0.5)

    def _why_not_ready(self, status: int | None) -> str:
        if status is not None:
            return f"the app kept answering GET {self._settings.ready} with {status}"
        ports = [str(port) for port in self.probe.ask("listening") if port != self._port]
        elsewhere = f"; something listens on port {', '.join(ports[:5])}" if ports else ""
        return f"the app did not answer on $PORT within {self.seconds:.0f} s{elsewhere}"

    def stop(self) -> None:
        if self._job is not None:
            self._earlier_log += self._sandbox.stop(self._job).stdout
            self._job = None

    def log(self) -> str:
        running = self._sandbox.poll(self._job).stdout if self._job is not None else ""
        return _COLOURS.sub("", self._earlier_log + running).replace(
            f"{self._sandbox.layout.work}/", ""
        )


# A step that did not hold.


class StepFailure(Exception):
    def __init__(self, expected: str, observed: str, detail: str = "", summary: str = "") -> None:
        super().__init__(observed)
        self.expected = expected
        self.observed = observed
        self.detail = detail
        self.summary = summary or f"expected {expected}, but {observed}"
