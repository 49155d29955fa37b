"""What one run of pytest reported."""

from typing import Literal, get_args

from pydantic import BaseModel

TestOutcome = Literal["passed", "xpassed", "skipped", "failed"]
"""From the best to the worst."""
_SEVERITY = get_args(TestOutcome)


class TestResult(BaseModel):
    outcome: TestOutcome
    message: str = ""
    detail: str = ""
    seconds: float = 0
    crashed: bool = False

    @property
    def ok(self) -> bool:
        return self.outcome in ("passed", "xpassed")


class TestRun(BaseModel):
    tests: dict[str, TestResult] = {}
    files: dict[str, TestResult] = {}
    """Files and folders that were skipped whole, or that could not be collected."""
    collected: list[str] = []
    spared: list[str] = []
    """Collected, and not run. A baseline presumes that these pass."""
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
    broke_off: bool = False
    """It was cut short, somewhere, by something other than a test's crash."""
    out_of_time: bool = False
    spread: str | None = None
    """The mode in which pytest-xdist shared out the tests, if it did."""
    leak: str | None = None
    """Something that the tests left changed in their process."""
    seconds: float = 0
    log: str = ""

    def result(self, test: str) -> TestResult | None:
        """The test's own result, or that of the file which kept it from being collected."""
        if test in self.tests:
            return self.tests[test]
        return next((r for file, r in self.files.items() if not file or selects(file, test)), None)

    def having(self, outcome: TestOutcome) -> list[str]:
        return [test for test, result in self.tests.items() if result.outcome == outcome]

    def add(self, test: str, result: TestResult) -> None:
        """The worst report stands: a subtest, a teardown or a plugin's rerun cannot lift it."""
        known = self.tests.get(test)
        if known is None or _SEVERITY.index(result.outcome) > _SEVERITY.index(known.outcome):
            self.tests[test] = result

    def cover(self, path: str, lines: set[int], missed: set[int]) -> None:
        """A line is missed if every process missed it."""
        self.changed_lines[path] = lines
        self.missed_lines[path] = self.missed_lines.get(path, missed) & missed

    def add_coverage(self, other: "TestRun") -> None:
        for path, lines in other.changed_lines.items():
            self.cover(path, lines, other.missed_lines[path])

    def extend(self, other: "TestRun") -> None:
        """Take in the run of another root."""
        for test, result in other.tests.items():
            self.add(test, result)
        self.add_coverage(other)
        self.files |= other.files
        self.doctests |= other.doctests
        self.collected += other.collected
        self.spared += other.spared
        self.deselected += other.deselected
        self.altered += other.altered
        self.tampering += [how for how in other.tampering if how not in self.tampering]
        if other.cut_short and not self.broke_off:
            self.cut_short, self.broke_off = other.cut_short, other.broke_off
        self.out_of_time |= other.out_of_time
        if other.tests:  # Only what holds for every root.
            is_first = len(self.tests) == len(other.tests)
            self.spread = other.spread if is_first or self.spread == other.spread else None
        self.leak = self.leak or other.leak
        self.seconds += other.seconds
        self.log += other.log


def selects(selector: str, test: str) -> bool:
    """Whether a folder, file, class or function takes in this test."""
    selector = selector.rstrip("/")
    return test == selector or test.startswith((f"{selector}::", f"{selector}[", f"{selector}/"))


def file_of(test: str) -> str:
    return test.partition("::")[0]


def function_of(test: str) -> str:
    file, mark, name = test.partition("::")
    return file + mark + name.partition("[")[0]
