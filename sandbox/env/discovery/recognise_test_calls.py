"""Recognises the calls that run tests, and converts a test command to and from a shell line."""

import posixpath
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace

from proofmill.sandbox.env.discovery.model import FROM_SETTINGS, TestCommand
from proofmill.sandbox.env.discovery.package_managers import FOLLOWERS
from proofmill.sandbox.env.discovery.shell import parse
from proofmill.sandbox.env.discovery.traced_calls import (
    SHARED_WORKFLOW,
    UNKNOWN,
    Call,
    Context,
    TooComplex,
    split_options,
)
from proofmill.sandbox.env.discovery.tracer import Tracer
from proofmill.sandbox.git.tree import Tree

_DJANGO = ("django", "django-admin", "django-admin.py")
# Their calls show which session is the tests', though we cannot repeat them.
_OTHER_RUNNERS = ("nosetests", "nose", "nose2", "trial", "twisted.trial", "green", "stestr")
_RUNS_UNITTEST = re.compile(r"\bunittest\b(?!\.mock| import mock)|get_runner|DiscoverRunner")
_RUNS_DJANGO = re.compile(r"execute_from_command_line|call_command")
_RUNS_PYTEST = re.compile(r"pytest\.main|from pytest import main")
_RUNS_NO_TEST = re.compile(
    r"-[hV]|--(version|help|co|collect-?only|markers|cache-show|setup-only|setup-plan"
    r"|fixtures|fixtures-per-test|dead-fixtures)"
)
_NAMES_A_RUNNER = re.compile(r"(?<![\w./-])(py\.?test|unittest|tox|nox|manage\.py test)(?![\w.-])")
_INSTALLS_PACKAGES = ("pip", "uv", "poetry", "pdm", "pipenv", "apt", "apt-get", "brew")
# They start tasks that a project names.
_RUNS_TASKS = re.compile(
    r"make|just|docker(-compose)?|podman|inv(oke)?|doit|duty|spin|mise|nix|bazel|pants"
)
_DEFAULT_PROGRAM = TestCommand().program


class TestCommandError(Exception):
    """`environment.test_command` is no command whose tests proofmill can report on."""

    __test__ = False


def runs_tests(call: Call, tree: Tree) -> bool:
    """Return whether a call runs tests, with whichever runner."""
    if call.program in _OTHER_RUNNERS or (call.program == "setup.py" and "test" in call.args):
        return True
    return _runner_in_script(call, tree) is not None or as_test_command(call, tree) is not None


def may_run_tests(call: Call, tree: Tree) -> bool:
    """Return whether a call that could not be followed looks as if it leads to Python tests."""
    if call.program in _INSTALLS_PACKAGES or "install" in call.args:
        return False
    line = " ".join([call.program, *call.args])
    if call.program == SHARED_WORKFLOW or _NAMES_A_RUNNER.search(line):
        return True
    is_script = call.context.path(call.program) in tree or call.program == UNKNOWN
    return bool(
        (is_script or _RUNS_TASKS.fullmatch(call.program)) and re.search("(?<!la)test", line)
    )


def _runner_in_script(call: Call, tree: Tree) -> str | None:
    """Return the runner that the called script uses, if its name says that it is about tests."""
    path = call.context.path(call.program)
    if "test" not in posixpath.basename(path) or path not in tree or call.program == "pytest":
        return None
    if _is_manage_script(call):
        return None
    return tree.derive(path, _runner_in)


def _is_manage_script(call: Call) -> bool:
    return call.program.endswith("manage.py")


def _runner_in(script: str) -> str | None:
    if _RUNS_PYTEST.search(script):
        return "pytest"
    if _RUNS_DJANGO.search(script) and re.search(r"""["']test["']""", script):
        return "unittest"
    return "unittest" if _RUNS_UNITTEST.search(script) else None


def as_test_command(call: Call, tree: Tree) -> TestCommand | None:
    """Return a call of pytest or of a runner built on unittest. Parts of it may be unknown."""
    context = call.context
    if any(map(_RUNS_NO_TEST.fullmatch, call.args)):
        return None
    program: tuple[str, ...]
    is_test_script = _runner_in_script(call, tree) == "unittest"
    if call.program in ("pytest", "unittest"):
        program = ("-m", call.program)
    elif call.program in _DJANGO and "test" in call.args[:1]:
        program = ("-m", "django")
    elif is_test_script or (_is_manage_script(call) and "test" in call.args[:1]):
        program = (posixpath.normpath(context.relative(call.program)),)
    else:
        return None
    return TestCommand(
        runner="pytest" if call.program == "pytest" else "unittest",
        # -I would make Python ignore the variables that lead it to the project.
        program=(*(option for option in context.python_options if option != "-I"), *program),
        args=_relative(call.args, context),
        variables={name: context.relative(value) for name, value in context.variables.items()},
        folder=context.folder,
        source=context.source,
    )


def _relative(args: Sequence[str], context: Context) -> tuple[str, ...]:
    return tuple(context.relative(arg) for arg in args)


def with_coverage(command: TestCommand, test: Call) -> TestCommand:
    """Add the `coverage run` around a test call, and the report after it that can fail the run."""
    context = test.context
    report = _own_report(test)
    if context.coverage_run is not None and UNKNOWN not in "".join(context.coverage_run):
        run = _relative(context.coverage_run, context)
        return replace(command, coverage_run=run, coverage_report=report)
    options = split_options(report or (), "--fail-under")
    floor = options.last("--fail-under")
    if floor and _uses_pytest_cov(test) and not options.has("--include", "--omit"):
        return replace(command, args=(*command.args, f"--cov-fail-under={floor}"))
    return command


def _uses_pytest_cov(call: Call) -> bool:
    return any(arg.partition("=")[0] == "--cov" for arg in call.args)


def _own_report(test: Call) -> tuple[str, ...] | None:
    """Return the options of a `coverage report` on this call's data alone."""
    calls = test.context.session.calls
    measured = [
        call for call in calls if call.context.coverage_run is not None or _uses_pytest_cov(call)
    ]
    # A floor for data from several runs or processes says nothing about this one.
    if len(measured) > 1 or "COVERAGE_PROCESS_START" in test.context.variables:
        return None
    reports = [
        _relative(call.args[1:], test.context)
        for call in calls[calls.index(test) :]
        if call.program == "coverage"
        and "report" in call.args[:1]
        and not call.context.may_fail
        and UNKNOWN not in "".join(call.args)
    ]
    with_floor = [args for args in reports if "--fail-under" in " ".join(args)]
    return next(iter(with_floor or reports), None)


def parse_test_command(line: str, tree: Tree) -> TestCommand:
    """Return the command that `environment.test_command` gives. Raises TestCommandError."""
    tracer = Tracer(tree, FOLLOWERS)
    context = tracer.start(FROM_SETTINGS)
    if parse(line).has_error:
        raise _error(line, "is not valid in a shell. Check its quotes")
    try:
        tracer.script(line, context)
    except (TooComplex, RecursionError):
        raise _error(line, "leads through too many scripts") from None
    calls = context.session.calls
    tests = [(call, as_test_command(call, tree)) for call in calls]
    commands = [with_coverage(command, call) for call, command in tests if command]
    if len(commands) != 1:
        raise _error(
            line,
            "should call pytest, `python -m unittest`, Django's `test` or a script built on "
            "unittest, and only once. For tox, nox or make, write the command that they run",
        )
    for call, other in tests:
        if other is None and call.program not in ("coverage", "uv"):
            raise _error(line, f"also runs {call.program}. Move that to `setup` or `build`")
    command = commands[0]
    words = [*command.program, *command.args, *command.variables.values()]
    if UNKNOWN in "".join(words) or _unset_variables(line, command.variables):
        raise _error(line, "depends on a variable or a command's output. Write the value out")
    if command.folder not in tree.folders:
        raise _error(line, "runs in a folder that git does not hold")
    return replace(command, source=FROM_SETTINGS)


def _unset_variables(line: str, variables: Mapping[str, str]) -> set[str]:
    unquoted = re.sub(r"'[^']*'", "", line)
    return set(re.findall(r"\$\{?([A-Za-z_]\w*+)(?!:?-)", unquoted)) - {"PWD", *variables}


def _error(line: str, problem: str) -> TestCommandError:
    return TestCommandError(f"environment.test_command is {line!r}, which {problem}.")


def render_test_command(command: TestCommand) -> str:
    """Return a shell line from which `parse_test_command` makes the same command."""
    options, program = command.split_program()
    if command.coverage_run is not None:
        launcher = ["python", *options, "-m"] if options else []
        argv = [*launcher, "coverage", "run", *command.coverage_run, *program]
    elif command.program == _DEFAULT_PROGRAM:
        argv = ["pytest"]
    else:
        argv = ["python", *command.program]
    assignments = [f"{name}={shlex.quote(value)}" for name, value in command.variables.items()]
    parts = [" ".join([*assignments, shlex.join([*argv, *command.args])])]
    if command.folder:
        parts.insert(0, shlex.join(["cd", command.folder]))
    if command.coverage_report is not None:
        parts.append(shlex.join(["coverage", "report", *command.coverage_report]))
    return " && ".join(parts)
