"""Chooses one test command, and what is installed for it, from all that a project runs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from proofmill.sandbox.env.discovery import ranking, test_variables
from proofmill.sandbox.env.discovery.calls import UNKNOWN, Call, Session
from proofmill.sandbox.env.discovery.installs import Installs, installs_of
from proofmill.sandbox.env.discovery.model import TestCommand
from proofmill.sandbox.env.discovery.test_arguments import Arguments, cleaned, name_of
from proofmill.sandbox.env.discovery.test_command import (
    as_test_command,
    may_run_tests,
    runs_tests,
    with_coverage,
)
from proofmill.sandbox.env.discovery.test_selection import SuiteFiles, widened
from proofmill.sandbox.git.read_toml_and_ini import read_toml
from proofmill.sandbox.git.tree import Tree

_MAX_CALLS = 1000
_MAX_WIDER = 100
_IGNORES_FILES = ("--ignore", "--ignore-glob", "--deselect")


@dataclass(frozen=True, eq=False)
class TestCall:
    """A call that runs tests."""

    __test__ = False

    call: Call
    arguments: Arguments | None
    """None if it cannot be repeated here."""

    @property
    def session(self) -> Session:
        return self.call.context.session


def _known(tests: Iterable[TestCall]) -> list[Arguments]:
    return [test.arguments for test in tests if test.arguments]


def _calls(sessions: list[Session], purposes: int) -> Iterator[Call]:
    """Yield the calls that a change must get past, and that have so many signs of another use."""
    for session in sessions:
        if not session.is_optional:
            count = ranking.other_purposes(session)
            yield from (call for call in session.calls if count + call.context.may_fail == purposes)


def _is_understood(call: Call, tree: Tree) -> bool:
    return call.program == "pytest" or runs_tests(call, tree)


class TestChooser:
    """Chooses among the test calls of one tree."""

    __test__ = False

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._files = SuiteFiles(tree)
        self._pyproject = read_toml(tree, "pyproject.toml")
        self._breadths: dict[Session, int] = {}

    def main_calls(self, sources: Iterable[list[Session]]) -> list[TestCall]:
        """Return the test calls of the first source that has plain, main sessions.

        Failing that, sessions with one sign of another purpose will do.
        """
        second_best: list[TestCall] = []
        passed_over: list[TestCall] = []
        for sessions in sources:
            tests = list(self._test_calls(sessions, purposes=0))
            lesser = list(self._test_calls(sessions, purposes=1))
            passed_over += lesser
            if tests and not self._are_side_checks(tests, has_other_purpose=False):
                return tests + self._rest_of_suite(tests, passed_over, sessions)
            if not second_best and not self._are_side_checks(lesser, has_other_purpose=True):
                second_best = lesser
        return second_best

    def _rest_of_suite(
        self, tests: list[TestCall], passed_over: list[TestCall], sessions: list[Session]
    ) -> list[TestCall]:
        """Return the calls that seem to run the suite, if these run only a small part of it."""
        known = _known(tests)
        if len(known) < len(tests) or not self._files.is_small(known):
            return []
        wider = [
            TestCall(call, None)
            for call in _calls(sessions, purposes=0)
            if may_run_tests(call, self._tree) and not _is_understood(call, self._tree)
        ]
        unpicked = [each for each in known if not each.picks_tests]
        for test in passed_over[:_MAX_WIDER]:
            own = _known([test])
            holds_them = self._files.share(own) == self._files.share([*own, *unpicked])
            if holds_them and not self._files.is_small(own):
                wider.append(test)
        return wider[:_MAX_WIDER]

    def _test_calls(self, sessions: list[Session], purposes: int) -> Iterator[TestCall]:
        calls = [call for call in _calls(sessions, purposes) if runs_tests(call, self._tree)]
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
        known = _known(tests)
        if len(known) < len(tests):
            return False
        share = self._files.share(known)
        if share == 0 and all(each.command.runner == "pytest" for each in known):
            return True
        is_small = share < 0.5
        if all(each.picks_tests for each in known) and len({each.filters for each in known}) == 1:
            return has_other_purpose
        if has_other_purpose:
            return is_small
        return is_small and all(self._files.names_files_only(each) for each in known)

    def choose(self, tests: list[TestCall], python: str) -> tuple[TestCommand | None, Installs]:
        """Return the command that stands for these calls on this Python, and what it needs."""
        distances = {test: ranking.python_distance(test.session, python) for test in tests}
        repeatable = [test for test in tests if test.arguments] or tests
        limit = max(1, min(distances[test] for test in repeatable))
        far = [test for test in tests if distances[test] > limit]
        tests = [test for test in tests if distances[test] <= limit]
        best = max(tests, key=lambda test: self._rank(test, python))
        command = None
        if best.arguments:
            far = self._from_other_pythons(far, best.arguments, _known(tests))
            command = self._for_whole_suite(best.arguments, tests + far)
        if best.arguments is None or command is None:
            return None, self._installs([best])

        others = []
        if command != best.arguments.command:
            own = best.arguments.selection
            others = [test for test in tests if test.arguments and test.arguments.selection != own]
            command = replace(command, coverage_report=None)  # Its floor was for a part.
        variables = test_variables.for_tests(command.variables, best.session, self._tree)
        return replace(command, variables=variables), self._installs([*others, best])

    def _from_other_pythons(
        self, far: list[TestCall], best: Arguments, near: list[Arguments]
    ) -> list[TestCall]:
        """Return the calls whose tests should be run on this Python too.

        Files that are ignored on this one stay so, since it may be unable to read them.
        """
        ignored = [option for option in best.options if name_of(option) in _IGNORES_FILES]
        is_small = self._files.is_small(near)
        tests = []
        for test in far:
            own = test.arguments
            if own and own.runner == best.runner and not own.is_discovery:
                own = own.with_words([*own.options, *ignored], own.targets)
                tests.append(TestCall(test.call, own))
            elif is_small:
                tests.append(test)
        return tests

    def _installs(self, tests: Sequence[TestCall]) -> Installs:
        calls = [call for test in reversed(tests) for call in reversed(test.call.earlier_calls())]
        return installs_of(reversed(dict.fromkeys(calls)), self._tree, self._pyproject)

    def _breadth(self, session: Session) -> int:
        """Return how much a session installs."""
        if session not in self._breadths:
            tests = (call for call in reversed(session.calls) if runs_tests(call, self._tree))
            last = next(tests, session.calls[-1])
            self._breadths[session] = self._installs([TestCall(last, None)]).breadth
        return self._breadths[session]

    def _rank(self, test: TestCall, python: str) -> tuple[object, ...]:
        """Return a key by which the greatest call runs the most tests, in the plainest way."""
        session = test.session
        if test.arguments is None:
            return (False, self._breadth(session), -ranking.unusual_words(session))
        command = test.arguments.command
        variables = command.variables
        names = [*session.labels, *command.args, variables.get("DJANGO_SETTINGS_MODULE", "")]
        return (
            True,
            not ranking.SERVICE.search(" ".join(names)),
            self._files.share([test.arguments]),
            not test.arguments.filters,
            command.runner == "pytest",  # It finds unittest's tests too.
            -ranking.python_distance(session, python),
            self._breadth(session),
            -ranking.unusual_words(session),
            not ranking.SERVICE.search(" ".join([*session.services, *variables.values()])),
            not test.arguments.targets,
            ranking.version_numbers(session),
        )

    def _for_whole_suite(self, best: Arguments, tests: list[TestCall]) -> TestCommand | None:
        """Return a command that runs all that these calls run, or None if no one command can."""
        alike = [each for each in _known(tests) if each.runner == best.runner]
        whole = widened(best, alike, self._tree)
        elsewhere = [each for each in _known(tests) if each.command.folder != best.command.folder]
        if whole is None or not self._files.holds(whole, elsewhere):
            return None
        if len(alike) == len(tests) or (self._files.share([whole]) > 0.9 and not whole.filters):
            return whole.command
        # The other calls may run what this one's paths and filters leave out.
        if best.command.folder or best.is_discovery or self._files.is_one_script(best):
            return None
        options = [option for option in best.options if option not in best.filters]
        return best.with_words(options, ()).command
