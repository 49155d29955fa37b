"""What the test check needs from a test framework.

To support another framework, implement `TestRunner`, and write a function that returns the
`TestRunners` of an evaluation. `runners.pytest` is the example.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from proofmill.evaluators.codes import Code
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.runners.results import InlineTest, TestRun
from proofmill.evaluators.verdict import Check, Note
from proofmill.sandbox.env.environments import Environment
from proofmill.sandbox.env.workspace import Workspace
from proofmill.sandbox.git.tree import Tree

LineRecording = Literal["markers", "none", "tracer"]
"""How Python before 3.12 finds the lines that run. A tracer can change a test's outcome."""


@dataclass(frozen=True, kw_only=True)
class MutantJob:
    """What to do with a tree whose source holds mutants, each behind a switch with a number."""

    seconds: float
    """The time limit, in place of all others."""
    numbers: Sequence[int] = ()
    """The mutants to try, one at a time. With none, the tests run once as usual."""
    first: Sequence[str] = ()
    """Selectors of the tests to try them against first."""
    share_for_others: float = 0
    """How long the other tests may take for what the first miss, in runs of all of them."""
    most: int | None = None
    """Try no more than so many of those that a test reaches."""
    stops_at_first: bool = True
    """False to learn of every test that catches a mutant."""
    always_on: int = -1
    """A mutant that is on from the start, so that it can act while the source is imported."""


@dataclass(frozen=True)
class RunOptions:
    """What to run, and how. The defaults run every test once."""

    places: Sequence[str] | None = None
    """The files and folders to collect, instead of those that the project's settings name."""
    only: Collection[str] | None = None
    """Run only the tests that one of these selectors includes."""
    narrows_collection: bool = False
    """With `only`, pytest collects nothing else. That is quicker, and can change an outcome."""
    skip: Collection[str] = ()
    """Leave out these tests, functions or files."""
    collect_only: bool = False
    inline_tests: Mapping[str, InlineTest] = field(default_factory=dict)
    """Run these versions of inline tests, instead of those in the source."""
    changed_lines: Mapping[str, list[int]] = field(default_factory=dict)
    """The lines whose coverage to measure, by file."""
    line_recording: LineRecording = "markers"
    seed: int = 0
    """Seeds what the language would leave to chance, such as the order of a set."""
    restarts: int = 0
    """How many times to go on after a test that hangs or ends the process."""
    parallel: bool = True
    """False ignores the project's setting for worker processes."""
    with_log_names: bool = False
    """Fill the run's `log_names`. Only the unittest runner takes this."""
    mutants: MutantJob | None = None
    """Only the runners of Python tests take this."""
    progress: Callable[[int, int], None] | None = field(default=None, compare=False)
    """Is told now and then, from any thread, how many tests are done, and how many there are.

    Both are 0 until the tests have been collected.
    """
    on_failure: Callable[[str, str], None] | None = field(default=None, compare=False)
    """Is told the id and the message of a test soon after it fails. Only Python's runners tell."""


@dataclass(frozen=True)
class TracedChange:
    """A function, a class or a file that the change touches, with the tests that lead to it.

    A test is given by its id without parameters, or by its file.
    """

    file: str
    name: str = ""
    """Empty for a whole file."""
    lines: range = range(0)
    """Where it stands in the changed file."""
    tests: Sequence[str] = ()
    """Every test that may run it."""
    closest: Sequence[str] = ()
    """Those that name it, or come to it in the fewest calls. Empty if that cannot be told."""
    is_guess: bool = False
    """True if no name leads to it, so that its tests are only those of its module."""


class TestRunner(Protocol):
    """Runs the tests of one tree under one configuration."""

    @property
    def tree(self) -> Tree:
        """The files that the workspace must hold."""

    @property
    def time_limit(self) -> float:
        """The seconds that one run may take. It follows from the settings alone."""

    def run(self, workspace: Workspace, options: RunOptions) -> TestRun:
        """Run tests in a fresh sandbox. A pass needs a report: an exit status shows nothing."""

    def fingerprint(self) -> str:
        """Return a key for all that the runner adds to a result: code, arguments and limits."""

    def defines_tests(self, path: str) -> bool:
        """Return True if a test module of the tree appears to hold tests."""

    def command_for(self, test: str) -> str:
        """Return the shell command by which a person runs a test, or all tests for ""."""


@dataclass(frozen=True)
class TestRunners:
    """One framework's runners for the three trees of a change."""

    __test__ = False  # pytest would take the class for a test, by its name.

    name: str
    """The framework's name, which is also the key of its check."""
    head: TestRunner
    """The change's tests on the change's source."""
    regression: TestRunner
    """The base's tests on the change's source. It is `head` itself if the trees are identical."""
    base: TestRunner | None
    """The base's tests on the base's source. None if the base has no code in this language."""
    notes: Sequence[Note] = ()
    """What the settings keep the runners from reaching."""
    head_under_base_gates: TestRunner | None = None
    """The change's tests and source, under the base's settings. None if those are `head`'s too."""
    trace_changes: Callable[[EvaluationInput, Tree], Sequence[TracedChange]] | None = None
    """Finds a tree's tests that lead to each part of the change. By default, file names do."""


RunnerChoice = TestRunners | Check
"""The runners of an evaluation, or the check to report if the framework does not apply to it."""
RunnerFactory = Callable[[EvaluationInput, Environment, Environment], RunnerChoice]
"""Chooses the runners, given the base's environment and then the change's."""


def not_applicable(key: str, code: Code, summary: str) -> Check:
    """Return the `RunnerChoice` of a check that has no tests to run."""
    return Check(key=key, code=code, status="not_applicable", summary=summary)
