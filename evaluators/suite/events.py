"""Reads the signed report that one run of pytest, and each of its workers, wrote."""

import hmac
import json
import posixpath
import re
from collections.abc import Iterator
from typing import Any

from proofmill.evaluators.runners.results import TestResult, TestRun

MAIN = "main"
_PLACE = re.compile(r"(?m)^[^\s/<][^\s:]*(?=:\d+: )")


def signed_events(report: bytes, key: str) -> Iterator[dict[str, Any]]:
    # A last line with no end was cut off with the process.
    for line in report.split(b"\n")[:-1]:
        signature, _, text = line.partition(b" ")
        if hmac.compare_digest(signature, hmac.digest(key.encode(), text, "sha256").hex().encode()):
            yield json.loads(text)
        else:
            yield {"kind": "tampered", "how": "something else wrote to the test report"}


class Account:
    """Adds a report's results to a run, and keeps how each process ended."""

    def __init__(self, run: TestRun, work: str, root: str, folder: str) -> None:
        self.running: dict[str, str] = {}
        """The test that each process began and never finished."""
        self.statuses: dict[str, int | None] = {MAIN: None}
        self.workers_disagreed = False
        self._run = run
        self._work, self._root, self._folder = work, root, folder

    def absorb(self, report: bytes, key: str) -> None:
        for event in signed_events(report, key):
            for field in {"message", "detail"} & event.keys():
                event[field] = self._tidy(event[field])
            self._of_processes(event)
            self._of_tests(event)

    def _tidy(self, text: str) -> str:
        """Paths as the repository has them, wherever pytest started."""
        if self._folder:
            text = _PLACE.sub(lambda at: posixpath.normpath(f"{self._folder}/{at[0]}"), text)
        return text.replace(f"{self._work}/", "").encode(errors="replace").decode()

    def _of_processes(self, event: dict[str, Any]) -> None:
        match event["kind"]:
            case "worker":
                self.statuses.setdefault(event["worker"], None)
                self._run.spread = event["mode"]
            case "disagreed":
                self.workers_disagreed = True
            case "start":
                self.running[event["process"]] = event["test"]
            case "finish":
                self.running.pop(event["process"], None)
            case "end":
                self.statuses[event["process"]] = event["status"]
            case "leak":
                self._run.leak = event["what"]
            case "tampered" if event["how"] not in self._run.tampering:
                self._run.tampering.append(event["how"])

    def _of_tests(self, event: dict[str, Any]) -> None:
        run = self._run
        match event["kind"]:
            case "collected":
                # The first process of a run decides: after a restart, random ids are new ones.
                run.collected = run.collected or event["tests"]
                run.spared = run.spared or event["spared"]
                run.deselected, run.doctests = event["deselected"], event["doctests"]
            case "file":
                file = self._root if event["file"] in ("", ".") else event["file"]
                run.files[file] = TestResult.model_validate(event)
            case "result":
                run.add(event["test"], TestResult.model_validate(event))
            case "coverage":
                run.cover(event["file"], set(event["lines"]), set(event["missed"]))
