"""Gathers what a project states about how it is installed and tested."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from proofmill.sandbox.env.discovery import pythons as stated_pythons
from proofmill.sandbox.env.discovery.calls import Call
from proofmill.sandbox.env.discovery.choose_linters import as_tool_command, linter_calls
from proofmill.sandbox.env.discovery.choose_tests import TestChooser
from proofmill.sandbox.env.discovery.installs import installs_of
from proofmill.sandbox.env.discovery.model import ProjectStatements, Sourced
from proofmill.sandbox.env.discovery.pythons import Versions
from proofmill.sandbox.env.discovery.sources import Sources
from proofmill.sandbox.env.discovery.task_runners.tox_reader import OpenTools, ToxReader
from proofmill.sandbox.env.discovery.test_command import parse_test_command
from proofmill.sandbox.git.read_toml_and_ini import read_toml
from proofmill.sandbox.git.tree import Tree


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
        statements = _for_tests(ProjectStatements(pythons=versions), chooser, sources, python)
        statements = _for_linters(statements, tree, sources, python)
    return replace(statements, test_command=from_settings or statements.test_command)


def _stated_versions(tree: Tree, sources: Sources, chooser: TestChooser) -> Iterator[Versions]:
    """Yield each statement of Python versions, the most binding first."""
    yield from stated_pythons.for_development(tree)
    in_ci = chooser.main_calls(sources.in_ci())
    yield from stated_pythons.of_sessions(test.session for test in in_ci)
    yield from stated_pythons.for_deployment(tree)
    outside_ci = chooser.main_calls(sources.outside_ci("tests"))
    yield from stated_pythons.of_sessions(test.session for test in outside_ci)
    for sessions in sources.in_ci():  # Jobs whose tests could not be followed.
        required = [session for session in sessions if not session.is_optional]
        named_test = [session for session in required if "test" in " ".join(session.labels).lower()]
        yield from stated_pythons.of_sessions(named_test)


def _choose_versions(statements: Iterable[Versions], at_hand: Sequence[str]) -> Versions | None:
    """Return the first statement that names a version at hand, or else the very first."""
    first = None
    for versions in statements:
        if set(versions.value).intersection(at_hand):
            return versions
        first = first or versions
    return first


def _for_tests(
    statements: ProjectStatements, chooser: TestChooser, sources: Sources, python: str
) -> ProjectStatements:
    tests = chooser.main_calls(itertools.chain(sources.in_ci(), sources.outside_ci("tests")))
    if not tests:
        return statements
    command, installs = chooser.choose(tests, python)
    return replace(
        statements,
        test_command=command,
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
    return re.split(r" *[=<>~!;]", line.value)[0].lower()


def _names(sources_by_name: dict[str, str]) -> Sourced[tuple[str, ...]] | None:
    if not sources_by_name:
        return None
    return Sourced(tuple(sorted(sources_by_name)), next(iter(sources_by_name.values())))
