"""What a run of tests reported, in a form that no test framework owns.

A test's id is `file::group::name[parameters]`. The file is given from the top of the project,
and the groups and the parameters are optional.
"""

from collections.abc import Iterable
from enum import StrEnum
from typing import Literal, get_args

from pydantic import BaseModel

TestOutcome = Literal["passed", "xpassed", "skipped", "failed"]
"""From best to worst. `xpassed` is a pass of a test that was expected to fail."""
_SEVERITY = get_args(TestOutcome)


class FailureCause(StrEnum):
    """Why a test failed, where the runner can tell."""

    CRASH = "crash"
    """It hung, or ended its process."""
    SYNTAX = "syntax"
    """Code could not be compiled."""
    MISSING_FIXTURE = "missing-fixture"
    """It asks for a fixture that does not exist."""
    ENVIRONMENT = "environment"
    """A module, a file, the network or a setting is missing."""
    ASSERTION = "assertion"
    """An assertion did not hold, in the test or in the code that it ran."""
    NOT_RAISED = "not-raised"
    """An exception that it expects was not raised."""


class TestResult(BaseModel):
    """The result of one test, or of a file that could not be collected."""

    __test__ = False  # pytest would take the class for a test, by its name.

    outcome: TestOutcome
    message: str = ""
    detail: str = ""
    cause: FailureCause | None = None
    expected_failure: bool = False
    """True if the test counts as skipped because it failed as it was marked to."""
    frames: list[tuple[str, int]] = []
    """The file and line of each stack frame, innermost first."""
    in_setup: bool = False
    """True if the test failed before its own code began, as in a fixture."""

    @property
    def ok(self) -> bool:
        return self.outcome in ("passed", "xpassed")

    @property
    def crashed(self) -> bool:
        return self.cause == FailureCause.CRASH

    @property
    def lacks_dependency(self) -> bool:
        """True if installing or configuring something might mend the failure."""
        return self.cause in (FailureCause.ENVIRONMENT, FailureCause.MISSING_FIXTURE)


class Subtests(BaseModel):
    """The results of the parts of one test, which goes on after a part fails."""

    passed: int = 0
    failed: list[tuple[str, str]] = []
    """The name and the message of each part that failed."""


class InlineTest(BaseModel):
    """A test that is written inside a source file, such as a doctest, or all of a file's."""

    text: str
    fingerprint: str
    """Equal for two tests that assert the same, whatever their names and prose."""


class StopCause(StrEnum):
    """What stopped a run before its end."""

    TEST = "test"
    """A test hung, ended its process, or was running when the time ran out. It has a result."""
    RUNNER = "runner"
    """The runner stopped outside any test, so no test's result accounts for it."""


class EarlyStop(BaseModel):
    """How a run ended that did not reach its end."""

    cause: StopCause
    description: str
    """For people only. Completes a sentence that starts with the runner's name."""
    out_of_time: bool = False
    """True if the time limit of the whole run was reached."""
    crashed: bool = False
    """True if a test ended its process, or a process hung or reached a limit."""


class GateFailure(BaseModel):
    """A failure of the run as a whole that no test accounts for, such as a coverage floor."""

    name: str
    """Which gate it is. Equal in two runs that fail the same gate."""
    message: str
    shortfall: float | None = None
    """By how much it was missed, if it has a measure. More is worse."""


class LineCoverage(BaseModel):
    """Which of one file's changed statements ran."""

    statements: set[int]
    missed: set[int]


class MutantResults(BaseModel):
    """What became of the mutants of a `MutantJob`, by their numbers."""

    reached: dict[int, list[str]] = {}
    """Some of the tests that run each mutant's line."""
    caught: dict[int, dict[str, TestResult]] = {}
    """Tests that fail with the mutant, and pass without it."""
    untried: set[int] = set()
    at_import: set[int] = set()
    """Those whose lines ran before any test, where no trial could turn them on."""

    def extend(self, other: "MutantResults") -> None:
        for number, tests in other.reached.items():
            self.reached.setdefault(number, []).extend(tests)
        for number, failures in other.caught.items():
            self.caught.setdefault(number, {}).update(failures)
        self.untried |= other.untried
        self.at_import |= other.at_import


class TestRun(BaseModel):
    """Everything that one run of tests reported."""

    __test__ = False

    collected: list[str] = []
    """The tests that the run set out to run."""
    deselected: list[str] = []
    """The tests that the project's settings or hooks left out."""
    tests: dict[str, TestResult] = {}
    files: dict[str, TestResult] = {}
    """Files and folders that were skipped whole, or could not be collected."""
    files_left_out: list[str] = []
    """Test files that the project's command never loaded, where only the run can tell."""
    log_names: dict[str, list[str]] = {}
    """What the runner's own log may call each test, such as the first line of its docstring."""
    subtests: dict[str, Subtests] = {}
    inline_tests: dict[str, InlineTest] = {}
    """By the id of the test, or by the file if its tests are known only by their places in it."""
    case_files: dict[str, list[str]] = {}
    """Documents and data that tests may be made from, each with the files whose code read it."""
    stop: EarlyStop | None = None
    """None if the run reached its end."""
    gate_failures: list[GateFailure] = []
    has_gates: bool = False
    """True if more tests might fail a gate that these pass, such as a limit on warnings."""
    tampering: list[str] = []
    """Each reason why the reports cannot be believed."""
    altered: list[str] = []
    """The tree's files that were rewritten during the run."""
    coverage: dict[str, LineCoverage] = {}
    incomplete_coverage: set[str] = set()
    """The changed files in which a line may have run unseen."""
    has_line_markers: bool = False
    """True if a changed file was compiled with line markers."""
    mutants: MutantResults = MutantResults()
    seconds: float = 0
    log: str = ""

    @property
    def out_of_time(self) -> bool:
        return self.stop is not None and self.stop.out_of_time

    @property
    def results(self) -> dict[str, TestResult]:
        """The results of tests and of files together."""
        return self.tests | self.files

    @property
    def failures(self) -> list[str]:
        """The tests and the files that failed."""
        return [name for name, result in self.results.items() if result.outcome == "failed"]

    def result(self, test: str) -> TestResult | None:
        """Return the test's result, or that of the file which kept it from being collected."""
        if test in self.tests:
            return self.tests[test]
        for file, result in self.files.items():
            if not file or selects(file, test):
                return result
        return None

    def with_outcome(self, outcome: TestOutcome) -> list[str]:
        return [test for test, result in self.tests.items() if result.outcome == outcome]

    def crashed_tests(self) -> list[str]:
        return [test for test, result in self.tests.items() if result.crashed]

    def add_result(self, test: str, result: TestResult) -> None:
        """Record a result. The worst stands: a subtest, a teardown or a retry cannot lift it."""
        subtests = self.subtests.get(test)
        if subtests and subtests.failed and result.outcome == "failed" and result.frames:
            is_new = all(result.message != message for _, message in subtests.failed)
            if is_new:  # It has an error of its own, after those of its parts.
                subtests.failed.append(("", result.message))
        self._keep_worst(test, result)

    def _keep_worst(self, test: str, result: TestResult) -> None:
        known = self.tests.get(test)
        if known is None or _SEVERITY.index(result.outcome) > _SEVERITY.index(known.outcome):
            self.tests[test] = result

    def add_subtest(self, test: str, name: str, result: TestResult) -> None:
        """Record the result of a part of a test. If it failed, so does the test."""
        subtests = self.subtests.setdefault(test, Subtests())
        if result.ok:
            subtests.passed += 1
        elif result.outcome == "failed":
            subtests.failed.append((name, result.message))
            self._keep_worst(test, result)

    def add_case_file(self, path: str, readers: list[str]) -> None:
        self.case_files[path] = sorted({*self.case_files.get(path, ()), *readers})

    def is_inline(self, test: str) -> bool:
        return test in self.inline_tests or file_of(test) in self.inline_tests

    def add_tampering(self, reason: str) -> None:
        if reason not in self.tampering:
            self.tampering.append(reason)

    def add_coverage(self, path: str, coverage: LineCoverage) -> None:
        """Record one process's coverage of a file. A line is missed if every process missed it."""
        missed = coverage.missed
        if path in self.coverage:
            missed = missed & self.coverage[path].missed
        self.coverage[path] = LineCoverage(statements=coverage.statements, missed=missed)

    def merge_coverage(self, other: "TestRun") -> None:
        """Add the coverage of another run."""
        for path, coverage in other.coverage.items():
            self.add_coverage(path, coverage)
        self.add_incomplete_coverage(other.incomplete_coverage)

    def add_incomplete_coverage(self, paths: Iterable[str]) -> None:
        """Note files in which a line may have run unseen. No line of those counts as missed."""
        self.incomplete_coverage.update(paths)
        for path in self.incomplete_coverage & self.coverage.keys():
            if self.coverage[path].missed:
                del self.coverage[path]

    def extend(self, other: "TestRun") -> None:
        """Add the run of another test root."""
        self.collected += other.collected
        self.deselected += other.deselected
        for test, result in other.tests.items():
            self.add_result(test, result)
        self.files |= other.files
        self.files_left_out += other.files_left_out
        self.log_names |= other.log_names
        self.subtests |= other.subtests
        self.inline_tests |= other.inline_tests
        for path, readers in other.case_files.items():
            self.add_case_file(path, readers)
        self.stop = _graver_stop(self.stop, other.stop)
        self.gate_failures += other.gate_failures
        self.has_gates = self.has_gates or other.has_gates
        for reason in other.tampering:
            self.add_tampering(reason)
        self.altered += other.altered
        self.merge_coverage(other)
        self.has_line_markers = self.has_line_markers or other.has_line_markers
        self.mutants.extend(other.mutants)
        self.seconds += other.seconds
        self.log += other.log


def _graver_stop(first: EarlyStop | None, second: EarlyStop | None) -> EarlyStop | None:
    """Return the stop to report for two roots. A test's crash must not hide the runner's."""
    if first is None or second is None:
        return first or second
    graver = second
    if first.cause == StopCause.RUNNER:
        graver = first
    out_of_time = first.out_of_time or second.out_of_time
    crashed = first.crashed or second.crashed
    return graver.model_copy(update={"out_of_time": out_of_time, "crashed": crashed})


def selects(selector: str, test: str) -> bool:
    """Return True if a folder, file, group or function includes this test."""
    selector = selector.rstrip("/")
    return test == selector or test.startswith((f"{selector}::", f"{selector}[", f"{selector}/"))


def any_selects(selectors: Iterable[str], test: str) -> bool:
    return any(selects(selector, test) for selector in selectors)


def file_of(test: str) -> str:
    return test.partition("::")[0]


def function_of(test: str) -> str:
    """Return a test's id without its parameters."""
    file, separator, name = test.partition("::")
    return file + separator + name.partition("[")[0]
