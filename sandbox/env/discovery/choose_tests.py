"""Chooses one test command, and what is installed for it, from all that a project runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from proofmill.sandbox.env.discovery import test_arguments, test_variables
from proofmill.sandbox.env.discovery.calls import UNKNOWN, Call, Session
from proofmill.sandbox.env.discovery.installs import Installs, installs_of
from proofmill.sandbox.env.discovery.model import TestCommand
from proofmill.sandbox.env.discovery.ranking import (
    SERVICE,
    other_purposes,
    python_distance,
    version_numbers,
)
from proofmill.sandbox.env.discovery.test_command import as_test_command, runs_tests, with_coverage
from proofmill.sandbox.git.read_toml_and_ini import read_toml
from proofmill.sandbox.git.tree import Tree

_MAX_CALLS = 300


@dataclass(frozen=True)
class TestCall:
    """A call that runs tests."""

    __test__ = False

    call: Call
    command: TestCommand | None
    """None if it cannot be repeated here."""

    @property
    def session(self) -> Session:
        return self.call.context.session


def main_test_calls(sessions: Sequence[Session], tree: Tree) -> list[TestCall]:
    """Return the test calls of the plain, main sessions. Empty if those run only a few tests."""
    purposes = {
        call: other_purposes(session) + call.context.may_fail
        for session in sessions
        for call in session.calls
        if runs_tests(call, tree)
    }
    for count in sorted(set(purposes.values())):
        calls = [call for call in purposes if purposes[call] == count][:_MAX_CALLS]
        tests = [TestCall(call, _command(call, tree)) for call in calls]
        if not _are_side_checks(tests, count > 0, tree):
            return tests
    return []


def _command(call: Call, tree: Tree) -> TestCommand | None:
    command = as_test_command(call, tree)
    if command is None or UNKNOWN in command.variables.get("DJANGO_SETTINGS_MODULE", ""):
        return None
    return test_arguments.cleaned(with_coverage(command, call), tree)


def _are_side_checks(tests: list[TestCall], has_other_purpose: bool, tree: Tree) -> bool:
    """Return whether these calls run so little that the suite must be run in some other way."""
    commands = {
        test.command.args + test.command.program: test.command for test in tests if test.command
    }
    if not commands or any(test.command is None for test in tests):
        return False
    share = sum(test_arguments.share_of_files(each, tree) for each in commands.values())
    if has_other_purpose:
        return share < 0.5 or all(test_arguments.picks_tests(c, tree) for c in commands.values())
    return share < 0.5 and all(test_arguments.names_files_only(c, tree) for c in commands.values())


def choose(tests: list[TestCall], python: str, tree: Tree) -> tuple[TestCommand | None, Installs]:
    """Return the command that stands for these calls on this Python, and what it needs."""
    nearest = min(python_distance(test.session, python) for test in tests)
    pyproject = read_toml(tree, "pyproject.toml")
    tests = [test for test in tests if python_distance(test.session, python) <= max(nearest, 1)]

    def installs(chosen: Sequence[TestCall]) -> Installs:
        calls = []
        for test in chosen:
            calls += test.session.calls[: test.session.calls.index(test.call)]
        return installs_of(calls, tree, pyproject)

    def rank(test: TestCall) -> tuple[object, ...]:
        command = test.command or TestCommand()
        words = [*test.session.labels, *command.args, *command.variables.values()]
        own = installs([test])
        return (
            test.command is not None,
            not SERVICE.search(" ".join(words)),
            test_arguments.share_of_files(command, tree),
            -sum(map(bool, test_arguments.selection(command, tree))),
            -python_distance(test.session, python),
            not test.session.services,
            len(own),
            sum(len(line.value) for line in own.lines.values() if line.value.startswith("-r")),
            version_numbers(test.session),
        )

    best = max(tests, key=rank)
    if best.command is None:
        return None, installs([best])
    command = _for_whole_suite(best.command, tests, tree)
    if command is None:
        return None, installs([best])
    contributing = [best]
    if command != best.command:
        own = test_arguments.selection(best.command, tree)
        others = [
            t for t in tests if t.command and test_arguments.selection(t.command, tree) != own
        ]
        contributing = [*others, best]
        command = replace(command, coverage_report=None)  # Its floor was for a part.
    variables = test_variables.for_tests(command.variables, best.session, tree)
    return replace(command, variables=variables), installs(contributing)


def _for_whole_suite(best: TestCommand, tests: list[TestCall], tree: Tree) -> TestCommand | None:
    """Return a command that runs all that these calls run, or None if no one command can."""
    commands = [test.command for test in tests if test.command]
    alike = [
        command
        for command in commands
        if (command.folder, command.program[-1]) == (best.folder, best.program[-1])
    ]
    if len(alike) == len(tests):
        return test_arguments.widened(best, alike, tree)

    # Some tests run in another way, so that the best call's paths and filters may leave them out.
    command = test_arguments.widened(best, alike, tree) or best
    if test_arguments.share_of_files(command, tree) > 0.9 and not any(
        test_arguments.selection(command, tree)[1]
    ):
        return command
    if best.folder or test_arguments.names_files_only(best, tree) or "discover" in best.args:
        return None
    return test_arguments.without_selection(best, tree)
