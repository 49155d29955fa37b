"""Gathers what a project states about how it is installed and tested."""

import itertools
import logging
import re
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from proofmill.sandbox.env.discovery import package_managers
from proofmill.sandbox.env.discovery.build_steps import stated_locales, stated_steps
from proofmill.sandbox.env.discovery.choose_linter_calls import as_tool_command, linter_calls
from proofmill.sandbox.env.discovery.choose_test_command import TestChooser
from proofmill.sandbox.env.discovery.github_workflows import follow_workflows
from proofmill.sandbox.env.discovery.gitlab_circle_travis import (
    follow_circle,
    follow_gitlab,
    follow_travis,
)
from proofmill.sandbox.env.discovery.installs import installs_of
from proofmill.sandbox.env.discovery.model import FROM_DEFAULT, ProjectStatements, Sourced, minor_of
from proofmill.sandbox.env.discovery.recognise_test_calls import parse_test_command
from proofmill.sandbox.env.discovery.task_runners import hatch, just, make, nox, pre_commit, tox
from proofmill.sandbox.env.discovery.task_runners.tox import OpenTools, ToxReader
from proofmill.sandbox.env.discovery.traced_calls import Call, Session, TooComplex, cpython_version
from proofmill.sandbox.env.discovery.tracer import MAX_STEPS, Follower, Tracer
from proofmill.sandbox.git.parse_project_files import read_toml, table, texts
from proofmill.sandbox.git.tree import Tree

logger = logging.getLogger(__name__)

Versions = Sourced[tuple[str, ...]]

_MAX_READ = 100_000
# The files that say which Python to develop on, each with a pattern for the version in it.
_FOR_DEVELOPMENT = {
    ".python-version": r"^(\S+)",
    ".tool-versions": r"^python +(\S+)",
    "mise.toml": r"""^python *= *\[?["']([\d.]+)""",
    ".mise.toml": r"""^python *= *\[?["']([\d.]+)""",
}
# Those that say which Python it is locked for, or deployed on.
_FOR_DEPLOYMENT = {
    "Pipfile": r"""^python_(?:full_)?version *= *["']([\d.]+)""",
    "Pipfile.lock": r'"python_version": "([\d.]+)"',
    "runtime.txt": r"^python-([\d.]+)",
    "environment.yml": r"^ *- *python *==? *([\d.]+)",
    "requirements.txt": r"^#.{0,80}(?:pip-compile with [Pp]ython|--python-version)[ =]([\d.]+)",
    "Dockerfile": r"^FROM +\S{0,80}python:([\d.]+)",
}


# What projects call the task that does each job, the likeliest first.
_TASK_NAMES = {
    "tests": ("test", "tests", "pytest", "unittest", "unittests", "check", "coverage", "cov"),
    "mypy": ("mypy", "typecheck", "type-check", "typing", "types", "type", "lint", "check"),
    "ruff": ("lint", "ruff", "check", "style", "lint-check"),
}
_SCRIPT_TOOLS = {
    ("pdm", "scripts"): ("pdm", "run"),
    ("rye", "scripts"): ("rye", "run"),
    ("poe", "tasks"): ("poe",),
    ("taskipy", "tasks"): ("task",),
    ("pixi", "tasks"): ("pixi", "run"),
}


class Sources:
    """Follows each source when it is first needed."""

    def __init__(self, tree: Tree, python: str, tox_reader: ToxReader) -> None:
        """`python` is the version to assume where the project names none."""
        self._tree = tree
        self._python = python
        self._followers: dict[str, Follower] = {
            **package_managers.FOLLOWERS,
            "tox": partial(tox.follow_tox, tox_reader),
            "nox": nox.follow_nox,
            "hatch": hatch.follow_hatch,
            "make": make.follow_make,
            "just": just.follow_just,
            "pre-commit": pre_commit.follow_pre_commit,
            "prek": pre_commit.follow_pre_commit,
        }
        self._sessions: dict[object, list[Session]] = {}
        self._files = Tracer(tree, {})
        self._steps_left = 3 * MAX_STEPS  # For all sources together.

    def in_ci(self) -> Iterator[list[Session]]:
        """Yield the sessions of each CI service that is in common use."""
        for follow in (follow_workflows, follow_gitlab, follow_circle):
            yield self._follow(follow, follow)

    def outside_ci(self, job: str) -> Iterator[list[Session]]:
        """Yield the sessions of each command that may do a job: "tests", "mypy" or "ruff"."""
        try:
            for argv in self._commands(job):
                yield self._follow(argv, partial(_follow_command, argv))
        except (TooComplex, RecursionError):
            logger.debug("Stopped looking for tasks at the limit on work")
        # A `.travis.yml` is most often left over from the past.
        yield self._follow(follow_travis, follow_travis)

    def _commands(self, job: str) -> Iterator[tuple[str, ...]]:
        files = self._files
        names = _TASK_NAMES[job]
        if job != "tests":
            yield ("pre-commit", "run")
        config = tox.find_config(files, "")
        if config and job == "tests":
            yield ("tox",)
        elif config and job in files.text(config):
            yield ("tox", "-e", "ALL")
        yield ("nox",)
        yield ("nox", "-s", *names)

        _, environments = hatch.read_environments(files, "")
        if job == "tests" and "hatch-test" in environments:
            yield ("hatch", "test")
        for environment in environments:
            for name, script in table(environments, environment, "scripts").items():
                is_named = name in names or environment in names
                if is_named and re.search(job.rstrip("s"), " ".join(texts(script))):
                    yield ("hatch", "run", f"{environment}:{name}")
        tools = table(files.parsed("pyproject.toml", read_toml), "tool")
        for name in names:
            yield from ((program, name) for program in ("make", "just"))
            for keys, runner in _SCRIPT_TOOLS.items():
                if name in table(tools, *keys):
                    yield (*runner, name)
            if name in table(files.parsed("Pipfile", read_toml), "scripts"):
                yield ("pipenv", "run", name)
            scripts = [f"scripts/{name}", f"scripts/{name}.sh", f"script/{name}", f"{name}.sh"]
            yield from ((f"./{path}",) for path in scripts if path in self._tree)

    def _follow(self, key: object, follow: Callable[[Tracer], None]) -> list[Session]:
        if key not in self._sessions:
            steps = min(MAX_STEPS, self._steps_left)
            tracer = Tracer(self._tree, self._followers, self._python, steps)
            try:
                tracer.spend()
                follow(tracer)
            except (TooComplex, RecursionError):
                # What has been read may be a part of the suite, so none of it is believed.
                logger.debug("Stopped following %s at the limit on work", key)
                tracer.sessions.clear()
            self._steps_left -= steps - max(tracer.steps_left, 0)
            self._sessions[key] = tracer.sessions
        return self._sessions[key]


def _follow_command(argv: Sequence[str], tracer: Tracer) -> None:
    tracer.run(argv, tracer.start(argv[0]))


def read_statements(
    tree: Tree, pythons: Sequence[str], open_tools: OpenTools, test_command: str | None = None
) -> ProjectStatements:
    """Return what a project states, for the first of `pythons` that it names, or else the first.

    `test_command` is the setting, which raises TestCommandError if it cannot be used.
    """
    from_settings = None
    if test_command is not None:
        from_settings = parse_test_command(test_command, tree)
    assumed = next(iter(pythons), "")
    chooser = TestChooser(tree)
    with closing(ToxReader(tree, open_tools)) as tox_reader:
        sources = Sources(tree, assumed, tox_reader)
        versions = _choose_versions(_stated_versions(tree, sources, chooser), pythons)
        python = next((each for each in pythons if versions and each in versions.value), assumed)
        if python != assumed:
            sources = Sources(tree, python, tox_reader)
        statements = _for_tests(ProjectStatements(pythons=versions), tree, chooser, sources, python)
        statements = _for_linters(statements, tree, sources, python)
    return replace(statements, test_command=from_settings or statements.test_command)


def _stated_versions(tree: Tree, sources: Sources, chooser: TestChooser) -> Iterator[Versions]:
    """Yield each statement of Python versions, the most binding first."""
    yield from _pinned(tree, _FOR_DEVELOPMENT)
    in_ci = chooser.main_calls(sources.in_ci())
    yield from _pythons_of_sessions(test.session for test in in_ci)
    yield from _pinned(tree, _FOR_DEPLOYMENT)
    outside_ci = chooser.main_calls(sources.outside_ci("tests"))
    yield from _pythons_of_sessions(test.session for test in outside_ci)
    for sessions in sources.in_ci():  # Jobs whose tests could not be followed.
        required = [session for session in sessions if not session.is_optional]
        named_test = [session for session in required if "test" in " ".join(session.labels).lower()]
        yield from _pythons_of_sessions(named_test)


def _choose_versions(statements: Iterable[Versions], at_hand: Sequence[str]) -> Versions | None:
    """Return the first statement that names a version at hand, or else the very first."""
    first = None
    for versions in statements:
        if set(versions.value).intersection(at_hand):
            return versions
        first = first or versions
    return first


def _for_tests(
    statements: ProjectStatements, tree: Tree, chooser: TestChooser, sources: Sources, python: str
) -> ProjectStatements:
    tests = chooser.main_calls(itertools.chain(sources.in_ci(), sources.outside_ci("tests")))
    if not tests:
        return statements
    chosen = chooser.choose(tests, python)
    installs = chosen.installs
    variables = chosen.command.variables if chosen.command else {}
    return replace(
        statements,
        test_command=chosen.command,
        other_variables=chosen.other_variables,
        locales=stated_locales(chosen.call),
        steps=stated_steps(chosen.call, variables, tree),
        extras=_names(installs.extras),
        groups=_names(installs.groups),
        requirements=tuple(installs.lines.values()),
    )


def _for_linters(
    statements: ProjectStatements, tree: Tree, sources: Sources, python: str
) -> ProjectStatements:
    def calls_of(tool: str) -> list[Call]:
        found = itertools.chain(sources.in_ci(), sources.outside_ci(tool))
        return next(filter(None, (linter_calls(tool, each, python, tree) for each in found)), [])

    mypy, ruff = calls_of("mypy"), calls_of("ruff")
    pyproject = read_toml(tree, "pyproject.toml")
    lines = []
    before_mypy = []
    for call in mypy:
        context = call.context
        before_mypy += call.earlier_calls()
        lines += [Sourced(line, context.source) for line in context.hook.packages or ()]
    installs = installs_of(before_mypy, tree, pyproject)
    lines += installs.lines.values()
    lines += [Sourced(f".[{extra}]", source) for extra, source in installs.extras.items()]
    for call in ruff:  # It needs nothing but itself.
        own = installs_of(call.context.session.calls, tree, pyproject).lines.values()
        lines += [line for line in own if line.value.startswith("ruff")]
    # Tests and linters share an environment, in which the tests' versions win.
    taken = {_package(line) for line in statements.requirements} | {".[*]"}
    return replace(
        statements,
        mypy=tuple(map(as_tool_command, mypy)),
        ruff=tuple(map(as_tool_command, ruff)),
        lint_requirements=tuple(
            line for line in dict.fromkeys(lines) if _package(line) not in taken
        ),
        lint_groups=_names(installs.groups),
    )


def _package(line: Sourced[str]) -> str:
    """Return a line without its version."""
    return re.split(r"[=<>~!;]", line.value)[0].rstrip().lower()


def _names(sources_by_name: dict[str, str]) -> Sourced[tuple[str, ...]] | None:
    if not sources_by_name:
        return None
    return Sourced(tuple(sorted(sources_by_name)), next(iter(sources_by_name.values())))


def _pinned(tree: Tree, patterns: dict[str, str]) -> Iterator[Versions]:
    """Yield the versions that each of these files names."""
    for path, pattern in patterns.items():
        versions = _in_order(re.findall(pattern, tree.text(path)[:_MAX_READ], re.MULTILINE))
        if versions:
            yield Sourced(versions, path)


def _pythons_of_sessions(sessions: Iterable[Session]) -> Iterator[Versions]:
    """Yield the versions that these sessions run on, if they name any."""
    naming = [
        session
        for session in sessions
        if cpython_version(session.python) and session.python_source != FROM_DEFAULT
    ]
    if naming:
        source = statistics.mode(session.python_source for session in naming)
        yield Sourced(_in_order(session.python for session in naming), source)


def _in_order(written: Iterable[str | None]) -> tuple[str, ...]:
    versions = {version for version in map(cpython_version, written) if version}
    return tuple(sorted(versions, key=minor_of))
