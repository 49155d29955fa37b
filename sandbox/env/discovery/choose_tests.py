"""Chooses one test command, and what is installed for it, from all that a project runs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from proofmill.sandbox.env.discovery import ranking, test_variables
from proofmill.sandbox.env.discovery.calls import UNKNOWN, Call, Session
from proofmill.sandbox.env.discovery.installs import Installs, installs_of
from proofmill.sandbox.env.discovery.model import TestCommand
from proofmill.sandbox.env.discovery.test_arguments import Arguments, cleaned
from proofmill.sandbox.env.discovery.test_command import as_test_command, runs_tests, with_coverage
from proofmill.sandbox.env.discovery.test_selection import SuiteFiles, widened
from proofmill.sandbox.git.read_toml_and_ini import read_toml
from proofmill.sandbox.git.tree import Tree

_MAX_CALLS = 1000


@dataclass(frozen=True)
class TestCall:
    """A call that runs tests."""

    __test__ = False

    call: Call
    arguments: Arguments | None
    """None if it cannot be repeated here."""

    @property
    def session(self) -> Session:
        return self.call.context.session


class TestChooser:
    """Chooses among the test calls of one tree."""

    __test__ = False

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._files = SuiteFiles(tree)
        self._pyproject = read_toml(tree, "pyproject.toml")

    def main_calls(self, sources: Iterable[list[Session]]) -> list[TestCall]:
        """Return the test calls of the first source that has plain, main sessions.

        Failing that, sessions with one sign of another purpose will do.
        """
        second_best: list[TestCall] = []
        for sessions in sources:
            tests = list(self._test_calls(sessions, purposes=0))
            if tests and not self._are_side_checks(tests, has_other_purpose=False):
                return tests
            tests = list(self._test_calls(sessions, purposes=1))
            if not second_best and not self._are_side_checks(tests, has_other_purpose=True):
                second_best = tests
        return second_best

    def _test_calls(self, sessions: list[Session], purposes: int) -> Iterator[TestCall]:
        calls = []
        for session in sessions:
            if not session.is_optional:
                count = ranking.other_purposes(session)
                calls += [
                    call for call in session.calls if count + call.context.may_fail == purposes
                ]
        calls = [call for call in calls if runs_tests(call, self._tree)]
        if len(calls) > _MAX_CALLS:
            return
        for call in calls:
            command = as_test_command(call, self._tree)
            if command is None or UNKNOWN in command.variables.get("DJANGO_SETTINGS_MODULE", ""):
                yield TestCall(call, None)
                continue
            arguments = cleaned(with_coverage(command, call), self._tree)
            if arguments is None or not arguments.names_documents_only:
                yield TestCall(call, arguments)

    def _are_side_checks(self, tests: list[TestCall], *, has_other_purpose: bool) -> bool:
        """Return whether these calls run so little that the suite must be run in another way."""
        known = [test.arguments for test in tests if test.arguments]
        if len(known) < len(tests):
            return False
        is_small = self._files.share(known) < 0.5
        if all(each.picks_tests for each in known) and len({each.filters for each in known}) == 1:
            return has_other_purpose
        if has_other_purpose:
            return is_small
        return is_small and all(self._files.names_files_only(each) for each in known)

    def choose(self, tests: list[TestCall], python: str) -> tuple[TestCommand | None, Installs]:
        """Return the command that stands for these calls on this Python, and what it needs."""
        limit = max(1, min(ranking.python_distance(test.session, python) for test in tests))
        tests = [test for test in tests if ranking.python_distance(test.session, python) <= limit]
        best = max(tests, key=lambda test: self._rank(test, python))
        command = None
        if best.arguments:
            command = self._for_whole_suite(best.arguments, tests)
        if best.arguments is None or command is None:
            return None, self._installs([best])

        others = []
        if command != best.arguments.command:
            own = best.arguments.selection
            others = [test for test in tests if test.arguments and test.arguments.selection != own]
            command = replace(command, coverage_report=None)  # Its floor was for a part.
        variables = test_variables.for_tests(command.variables, best.session, self._tree)
        return replace(command, variables=variables), self._installs([*others, best])

    def _installs(self, tests: Sequence[TestCall]) -> Installs:
        calls = [call for test in tests for call in test.call.earlier_calls()]
        return installs_of(calls, self._tree, self._pyproject)

    def _rank(self, test: TestCall, python: str) -> tuple[object, ...]:
        """Return a key by which the greatest call runs the most tests, in the plainest way."""
        session = test.session
        if test.arguments is None:
            return (False, self._installs([test]).breadth, -ranking.unusual_words(session))
        command = test.arguments.command
        variables = command.variables
        names = [*session.labels, *command.args, variables.get("DJANGO_SETTINGS_MODULE", "")]
        return (
            True,
            not ranking.SERVICE.search(" ".join(names)),
            self._files.share([test.arguments]),
            not test.arguments.filters,
            -ranking.python_distance(session, python),
            self._installs([test]).breadth,
            -ranking.unusual_words(session),
            not ranking.SERVICE.search(" ".join([*session.services, *variables.values()])),
            not test.arguments.targets,
            ranking.version_numbers(session),
        )

    def _for_whole_suite(self, best: Arguments, tests: list[TestCall]) -> TestCommand | None:
        """Return a command that runs all that these calls run, or None if no one command can."""
        known = [test.arguments for test in tests if test.arguments]
        alike = [each for each in known if each.runner == best.runner]
        whole = widened(best, alike, self._tree)
        if whole is None:
            return None
        if len(alike) == len(tests) or (self._files.share([whole]) > 0.9 and not whole.filters):
            return whole.command
        # The other calls may run what this one's paths and filters leave out.
        if best.command.folder or best.is_discovery or self._files.is_one_script(best):
            return None
        options = [option for option in best.options if option not in best.filters]
        return best.with_words(options, ()).command
