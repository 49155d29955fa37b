"""What a check is given, and what it returns."""

import re
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import clip
from proofmill.evaluators.inputs import EvaluationInput, Policy
from proofmill.evaluators.runners.results import TestRun
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.verdict import (
    Check,
    Finding,
    Note,
    Status,
    Strength,
    TestCounts,
    status_of,
)
from proofmill.sandbox.env.environments import Environment

HIDDEN_FOLDER = "hidden/"
"""Artifacts under this folder can reveal hidden checks."""

_OUTPUT_LIMIT = 8000
_MOST_FAILING_SHOWN = 5


class ArtifactSink(Protocol):
    """Receives an evaluation's progress and the files that serve as its evidence."""

    def checked(self, check: Check) -> None:
        """Report that a check has finished."""

    def advanced(self, name: str, done: int, total: int) -> None:
        """Report how many tests of a run have finished."""

    def failing(self, test: str, message: str) -> None:
        """Report that a test has just failed. Whether that counts is not yet known."""

    def rerunning(self, name: str, tests: int, attempt: int, most: int) -> None:
        """Report that so many tests of a run start again, in one of at most `most` attempts."""

    def keep(self, name: str, content: str | bytes) -> str:
        """Store an artifact and return its path in the run record."""


class DiscardingSink:
    """An `ArtifactSink` that keeps nothing, for a run whose failures are no findings."""

    def checked(self, check: Check) -> None:
        pass

    def advanced(self, name: str, done: int, total: int) -> None:
        pass

    def failing(self, test: str, message: str) -> None:
        pass

    def rerunning(self, name: str, tests: int, attempt: int, most: int) -> None:
        pass

    def keep(self, name: str, content: str | bytes) -> str:
        return name


class Artifacts:
    """Stores the checks' artifacts in a sink, and remembers the text ones for the reviewer."""

    def __init__(self, sink: ArtifactSink, folder: str = "") -> None:
        self._sink = sink
        self._folder = folder
        self._outputs: dict[str, str] = {}
        self._failing: set[str] = set()
        self._failing_lock = threading.Lock()

    def within(self, folder: str) -> "Artifacts":
        """Return a store for a second run of a check, whose names would replace the first's."""
        return Artifacts(self._sink, f"{folder}/")

    def keep(self, name: str, content: str | bytes, *, for_review: bool = True) -> str:
        """Store an artifact and return its path in the run record."""
        if for_review and isinstance(content, str) and not name.startswith(HIDDEN_FOLDER):
            self._outputs[name] = clip(content, _OUTPUT_LIMIT)
        return self._sink.keep(re.sub(r"[^\w./-]", "_", self._folder + name), content)

    def advanced(self, name: str, done: int, total: int) -> None:
        """Report how many tests of a run have finished. Never call it for hidden tests."""
        if total:
            self._sink.advanced(name, done, total)

    def failing(self, test: str, message: str) -> None:
        """Report the first few tests that fail, each once. Never call it for hidden tests."""
        with self._failing_lock:
            if test in self._failing or len(self._failing) >= _MOST_FAILING_SHOWN:
                return
            self._failing.add(test)
        self._sink.failing(test, message)

    def rerunning(self, name: str, tests: int, attempt: int, most: int) -> None:
        """Report that so many tests of a run start again, in one of at most `most` attempts."""
        self._sink.rerunning(name, tests, attempt, most)

    @property
    def outputs(self) -> Mapping[str, str]:
        """What the tools printed, by name, except for hidden checks."""
        return dict(sorted(self._outputs.items()))


@dataclass(frozen=True, kw_only=True)
class CheckResult:
    """Everything that one check found."""

    key: str
    code: Code
    summary: str
    status: Status
    findings: Sequence[Finding] = ()
    integrity_findings: Sequence[Finding] = ()
    """Findings that the `integrity` check reports, unless a person has accepted them."""
    new_skips: Mapping[Finding, Sequence[str]] = field(default_factory=dict)
    """The tests behind each of those findings that is about new tests which were skipped."""
    lifted_findings: Sequence[Finding] = ()
    """Integrity findings of earlier checks, which this one has shown not to hold."""
    notes: Sequence[Note] = ()
    test_runs: Sequence[TestRun] = ()
    """The test runs that the check made, for the `coverage` check."""
    lines_run: Mapping[str, set[int]] | None = None
    """For that check too: the lines of changed files that items ran, if they were recorded."""
    test_counts: TestCounts | None = None
    strength: Strength | None = None
    picture: str | None = None
    base_picture: str | None = None
    failed_step: int | None = None
    """For an `http` or `browser` item, the index of the step that failed. Its flows come first."""
    is_listed: bool = True
    """False if the result only carries notes, and is not among the verdict's checks."""

    @classmethod
    def from_findings(
        cls,
        key: str,
        summary: str,
        findings: Sequence[Finding] = (),
        *,
        integrity_findings: Sequence[Finding] = (),
        notes: Sequence[Note] = (),
        test_runs: Sequence[TestRun] = (),
    ) -> "CheckResult":
        """Return the result of a check that ran. Without findings, it has passed.

        Its code is that of the first finding which decides its status.
        """
        status = status_of(findings)
        codes = (finding.code for finding in findings if finding.status == status)
        return cls(
            key=key,
            code=next(codes, Code.PASSED),
            summary=summary,
            status=status,
            findings=findings,
            integrity_findings=integrity_findings,
            notes=notes,
            test_runs=test_runs,
        )

    @classmethod
    def not_applicable(
        cls, key: str, code: Code, summary: str, notes: Sequence[Note] = ()
    ) -> "CheckResult":
        """Return the result of a check that has nothing to look at."""
        return cls(key=key, code=code, summary=summary, status="not_applicable", notes=notes)

    @classmethod
    def only_notes(cls, key: str, notes: Sequence[Note]) -> "CheckResult":
        """Return a result that adds notes to the verdict, and no check."""
        return cls(
            key=key, code=Code.PASSED, summary="", status="passed", notes=notes, is_listed=False
        )

    def as_check(self) -> Check:
        """Return the result as the verdict lists it."""
        return Check(
            key=self.key,
            code=self.code,
            status=self.status,
            summary=self.summary,
            picture=self.picture,
            base_picture=self.base_picture,
        )


@dataclass(frozen=True)
class EnvironmentPair:
    """The installed dependencies of the base and of the change."""

    base: Environment
    change: Environment


class WholeRunWatcher:
    """Is told how the run of all the change's own tests goes. This one does nothing about it."""

    def advanced(self, done: int, total: int) -> None:
        """Is called several times a second, once the run's process has started."""

    def ended(self, run: TestRun) -> None:
        """Is called with the finished run."""


@dataclass(frozen=True)
class CheckContext:
    """Everything that a check may use."""

    runtime: EvaluationRuntime
    input: EvaluationInput
    policy: Policy
    artifacts: Artifacts
    environments: EnvironmentPair | None = None
    """None if they could not be prepared. Then only the final checks run."""
    earlier: Sequence[CheckResult] = ()
    """The results of the earlier stages."""
    report_early: Callable[[CheckResult], None] = lambda result: None
    """Takes a result from any thread, which stands until the check yields one with its key."""
    whole_run_watcher: WholeRunWatcher = field(default_factory=WholeRunWatcher)

    @property
    def environment(self) -> Environment:
        """The change's environment."""
        assert self.environments is not None, "a final check cannot rely on an environment"
        return self.environments.change

    @property
    def base_environment(self) -> Environment:
        """The base's environment, or the change's if the base has none."""
        assert self.environments is not None, "a final check cannot rely on an environment"
        return self.environments.base


CheckFunction = Callable[[CheckContext], Iterable[CheckResult]]


class ReviewError(Exception):
    """The reviewer broke down. The text becomes the verdict's `error`."""


ItemReview = Callable[[CheckContext], Iterable[CheckResult]]
"""Rules on the `review` items, once code has found nothing that needs work.

Each result replaces the earlier one of its item. It may raise `ReviewError` part of the way.
"""
