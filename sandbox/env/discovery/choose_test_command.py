"""Chooses the test command, with its variables and what is installed for it, from all calls."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from proofmill.sandbox.env.discovery.installs import Installs, installs_of
from proofmill.sandbox.env.discovery.model import TestCommand
from proofmill.sandbox.env.discovery.recognise_test_calls import (
    as_test_command,
    may_run_tests,
    runs_tests,
    with_coverage,
)
from proofmill.sandbox.env.discovery.test_arguments import (
    Arguments,
    SuiteFiles,
    cleaned,
    option_name,
    widened,
)
from proofmill.sandbox.env.discovery.traced_calls import UNKNOWN, Call, Session
from proofmill.sandbox.git.parse_project_files import read_toml
from proofmill.sandbox.git.tree import Tree

_MAX_TEST_CALLS = 1000
_MAX_WIDER = 100
_IGNORES_FILES = ("--ignore", "--ignore-glob", "--deselect")

# They steer CI's own tools and machine, or would steer the sandbox.
_NOT_FOR_TESTS = re.compile(
    r"(PIP|UV|POETRY|PDM|PIPENV|HATCH|CONDA|CARGO|GITHUB|GH|CODECOV|COVERALLS|PROOFMILL|LD)_\w*"
    r"|[TN]OX\w*|COVERAGE_(?!RCFILE)\w*|\w*COLORS?(_FORCE)?|PRE_COMMIT\w*|(?i:\w*_proxy)"
    r"|PATH|HOME|SHELL|TMPDIR|VIRTUAL_ENV|PYTHONHOME|PYTHONSTARTUP|PYTHONSAFEPATH|DISPLAY"
)
_DATABASE = re.compile(
    r"(?i)database|(^|_)db(_|$)|sqlalchemy|postg|psql|^pg|mysql|maria|oracle|mssql|cockroach"
)
_LOCAL_ADDRESS = re.compile(r"(localhost|127\.0\.0\.1):\d")
_SETTINGS_FILE = re.compile(r"(settings|config|conftest|database|\bdb)[^.]*\.py$|(^|/)\.env")
_IS_OFF = re.compile(r"(?i)0|false|no|off")
_SKIPS = re.compile(r"(?i)(^|_)(skip|no|disable|without|fake|mock)(_|$)")
# Where settings read a variable and give no default: by a call or `[]`, or as pydantic's field.
_REQUIRED = re.compile(
    r"""(?m)\b(?:environ\[|(?:env|env\.\w+|config)\()["'](\w+)["'][\])]|^ +(\w+): [\w.]+$"""
)
_MAX_FILES = 200
_MAX_READ = 100_000

_OTHER_PURPOSE = re.compile(
    # Other versions of the dependencies.
    r"nightly|dev|devdeps|devel|development|upstream|pre|prerelease|experimental|unstable|canary"
    r"|min|minimum|minimal|mindeps|minversions?|lowest|oldest|(dj|django)(main|master|dev)"
    # Other platforms.
    r"|pypy|graalpy|pyodide|emscripten|wasm|cygwin|win|windows|macos|alpine|musl|qemu|gpu|cuda"
    # Other tests.
    r"|docs?|doctests?|e2e|bench|benchmarks?|codspeed|perf|fuzz|smoke|downstream|examples?"
    r"|notebooks?|mypy|pyright|typing|asan|tsan|sanitizers?|valgrind|memray"
    r"|release|publish|deploy|wheels?|sdist"
)
_OTHER_VERSIONS = re.compile(r"^--pre$|^(--resolution=)?lowest|/archive/(main|master)\.")
_USUAL_WORDS = """yml ci cd main build run check test tests testing unit py python cpython x default
    normal latest highest stable all full cov coverage dj django sqlite linux ubuntu"""
_BRANCH = re.compile(r"main|master|head")
_SERVICE = re.compile(
    r"(?i)postgres|postgis|psql|psycopg|(?<![a-z])pg|mysql|maria|oracle|mssql|cockroach|redis"
    r"|valkey|mongo|rabbit|amqp|memcache|elastic|kafka|minio|broker"
)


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


@dataclass(frozen=True)
class ChosenTests:
    """The command that stands for a project's test calls, and what is installed for it."""

    command: TestCommand | None
    installs: Installs
    call: Call
    """The call that the command is mainly taken from."""
    other_variables: tuple[Mapping[str, str], ...] = ()


def _known(tests: Iterable[TestCall]) -> list[Arguments]:
    return [test.arguments for test in tests if test.arguments]


def _calls(sessions: list[Session], purposes: int) -> Iterator[Call]:
    """Yield the calls that a change must get past, and that have so many signs of another use."""
    for session in sessions:
        if not session.is_optional:
            count = _other_purposes(session)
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
        if len(calls) > _MAX_TEST_CALLS:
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

    def choose(self, tests: list[TestCall], python: str) -> ChosenTests:
        """Return the command that stands for these calls on this Python, and what it needs."""
        distances = {test: test.session.distance_from(python) for test in tests}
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
            return ChosenTests(None, self._installs([best]), best.call)

        others = []
        if command != best.arguments.command:
            own = best.arguments.selection
            others = [test for test in tests if test.arguments and test.arguments.selection != own]
            command = replace(command, coverage_report=None)  # Its floor was for a part.
        variables = _variables_for_tests(command.variables, best.session, self._tree)
        command = replace(command, variables=variables)
        installs = self._installs([*others, best])
        alike = [test for test in tests[:_MAX_WIDER] if self._is_variant(test, best, installs)]
        found = [variables]
        for test in alike:
            for arguments in _known([test]):
                kept = _variables_for_tests(arguments.command.variables, test.session, self._tree)
                if kept not in found:
                    found.append(kept)
        return ChosenTests(command, installs, best.call, tuple(found[1:]))

    def _is_variant(self, test: TestCall, best: TestCall, installs: Installs) -> bool:
        """Return whether a call differs from the best by its variables, and needs nothing more."""
        if test.arguments is None or best.arguments is None:
            return False
        variables = test.arguments.command.variables
        if variables == best.arguments.command.variables:
            return False
        names = [*test.session.labels, *test.session.services, *variables.values()]
        if test.arguments.selection != best.arguments.selection or _SERVICE.search(" ".join(names)):
            return False
        return installs.holds(self._installs([test]))

    def _from_other_pythons(
        self, far: list[TestCall], best: Arguments, near: list[Arguments]
    ) -> list[TestCall]:
        """Return the calls whose tests should be run on this Python too.

        Files that are ignored on this one stay so, since it may be unable to read them.
        """
        ignored = [option for option in best.options if option_name(option) in _IGNORES_FILES]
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
            return (False, self._breadth(session), -_unusual_words(session))
        command = test.arguments.command
        variables = command.variables
        names = [*session.labels, *command.args, variables.get("DJANGO_SETTINGS_MODULE", "")]
        return (
            True,
            not _SERVICE.search(" ".join(names)),
            self._files.share([test.arguments]),
            not test.arguments.leaves_out_tests(self._tree),
            command.runner == "pytest",  # It finds unittest's tests too.
            -session.distance_from(python),
            self._breadth(session),
            -_unusual_words(session),
            not _SERVICE.search(" ".join([*session.services, *variables.values()])),
            not test.arguments.targets,
            _version_numbers(session),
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


def _variables_for_tests(
    variables: Mapping[str, str], session: Session, tree: Tree
) -> dict[str, str]:
    """Return the variables that are known, and that lead to no service which only CI has.

    Those of a database stay if the project has no SQLite to fall back on, since its settings
    may not load without them. So do those that its settings read with no default.
    """
    kept = {}
    for name, written in variables.items():
        value = written
        if name == "PYTHONPATH":
            value = ":".join(path for path in written.split(":") if path and UNKNOWN not in path)
        is_known = UNKNOWN not in value and (value or not written)
        if is_known and re.fullmatch(r"[A-Za-z_]\w*", name) and not _NOT_FOR_TESTS.fullmatch(name):
            kept[name] = value
    if not kept.get("PYTHONPATH"):
        kept.pop("PYTHONPATH", None)

    of_services = {name for name in kept if _is_for_service(name, kept[name], session)}
    of_databases = {
        name for name in of_services if _DATABASE.search(name) or _DATABASE.match(kept[name])
    }
    uses_sqlite = any("sqlite" in value.lower() for value in kept.values())
    if not of_services:
        return kept
    paths = sorted(path for path in tree if _SETTINGS_FILE.search(path))
    settings = [tree.text(path)[:_MAX_READ] for path in paths[:_MAX_FILES]]
    if uses_sqlite or not any("sqlite" in text.lower() for text in settings):
        of_services -= of_databases
    required = {"".join(names).upper() for text in settings for names in _REQUIRED.findall(text)}
    of_services -= required - of_databases
    return {name: value for name, value in kept.items() if name not in of_services}


def _is_for_service(name: str, value: str, session: Session) -> bool:
    if name in ("DJANGO_SETTINGS_MODULE", "PYTHONPATH", "PYTHONWARNINGS"):
        return False
    if "sqlite" in value.lower() or _IS_OFF.fullmatch(value) or _SKIPS.search(name):
        return False  # It lets the tests do without the service.
    if _SERVICE.search(name) or _SERVICE.match(value) or _DATABASE.search(name):
        return True
    return bool(session.services) and bool(_LOCAL_ADDRESS.search(value))


def _other_purposes(session: Session) -> int:
    """Count the signs that a session is not the one that judges an ordinary change."""
    count = 0
    if re.search(r"pypy|graal|\dt\b|-dev|(?<![\d.])2\.?7", session.python or ""):
        count += 2
    for place, label in enumerate(session.labels):
        words = _words(label)
        # A job may be called `main`, but a matrix value of that name is a dependency's branch.
        is_branch = place > 1 and any(_BRANCH.fullmatch(word) for word in words)
        count += is_branch or any(_OTHER_PURPOSE.fullmatch(word) for word in words)
    installed = [
        arg for call in session.calls if call.program in ("pip", "uv") for arg in call.args
    ]
    return count + any(_OTHER_VERSIONS.search(arg) for arg in installed)


def _words(label: str) -> list[str]:
    return re.findall(r"e2e|[a-z]+", label.lower())


def _unusual_words(session: Session) -> int:
    """Count the words that make a session a variant, as in `tests-without-numpy`."""
    words = {word for label in session.labels for word in _words(label)}
    return len(words - set(_USUAL_WORDS.split()))


def _version_numbers(session: Session) -> list[int]:
    """Return the numbers in a session's labels, by which `django52` comes after `django42`."""
    versions = re.findall(r"\d[\d.]{1,8}", " ".join(session.labels))
    return [int(digit) for version in versions for digit in version.replace(".", "")]
