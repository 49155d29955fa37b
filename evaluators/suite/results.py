"""What one run of pytest reported."""

import hmac
import json
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import BaseModel

TestOutcome = Literal["passed", "xpassed", "skipped", "failed"]
_SEVERITY = ("passed", "xpassed", "skipped", "failed")


class Result(BaseModel):
    outcome: TestOutcome
    message: str = ""
    detail: str = ""
    seconds: float = 0
    crashed: bool = False

    @property
    def ok(self) -> bool:
        return self.outcome in ("passed", "xpassed")


class Run(BaseModel):
    tests: dict[str, Result] = {}
    files: dict[str, Result] = {}
    """Files and folders that were skipped whole, or that could not be collected."""
    collected: list[str] = []
    deselected: list[str] = []
    pass_alone: list[str] = []
    """On the base: failed tests that passed when run again by themselves."""
    doctests: dict[str, str] = {}
    tampering: list[str] = []
    altered: list[str] = []
    changed_lines: dict[str, set[int]] = {}
    missed_lines: dict[str, set[int]] = {}
    cut_short: str | None = None
    """Why the run did not reach its end, if it did not."""
    out_of_time: bool = False
    seconds: float = 0
    log: str = ""

    def result(self, test: str) -> Result | None:
        """The test's own result, or that of the file which kept it from being collected."""
        if test in self.tests:
            return self.tests[test]
        return next((r for file, r in self.files.items() if not file or names(file, test)), None)

    def having(self, outcome: TestOutcome) -> list[str]:
        return [test for test, result in self.tests.items() if result.outcome == outcome]

    def add(self, test: str, result: Result) -> None:
        """The worst report stands: a subtest, a teardown or a plugin's rerun cannot lift it."""
        known = self.tests.get(test)
        if known is None or _SEVERITY.index(result.outcome) > _SEVERITY.index(known.outcome):
            self.tests[test] = result


def names(selector: str, test: str) -> bool:
    """Whether a folder, file, class or function takes in this test."""
    selector = selector.rstrip("/")
    return test == selector or test.startswith((f"{selector}::", f"{selector}[", f"{selector}/"))


def file_of(test: str) -> str:
    return test.partition("::")[0]


def function_of(test: str) -> str:
    file, mark, name = test.partition("::")
    return file + mark + name.partition("[")[0]


def read_events(report: bytes, key: str) -> Iterator[dict[str, Any]]:
    # A last line with no end was cut off with the process.
    for line in report.split(b"\n")[:-1]:
        signature, _, text = line.partition(b" ")
        if hmac.compare_digest(signature, hmac.digest(key.encode(), text, "sha256").hex().encode()):
            yield json.loads(text)
        else:
            yield {"kind": "tampered", "how": "something else wrote to the test report"}
