"""Reads what a small project states, with no sandbox unless one is given."""

from textwrap import dedent, indent

from proofmill.sandbox.env.discovery.read_project_statements import read_statements
from proofmill.sandbox.env.discovery.recognise_test_calls import render_test_command
from proofmill.sandbox.git.tree import Tree

WORKFLOW = ".github/workflows/ci.yml"
SUITE = {
    "tests/unit/test_a.py": "",
    "tests/unit/test_b.py": "",
    "tests/api/test_c.py": "",
    "tests/api/test_d.py": "",
}
PYPROJECT = """
    [project]
    name = "shop"
    optional-dependencies = {pdf = ["a"], xml = ["b"]}
    [dependency-groups]
    dev = ["c"]
    test = ["d"]
    docs = ["e"]
"""


def no_tools(lines):
    raise AssertionError("Only a project that uses tox needs a sandbox.")


def project(files):
    """A tree of these files, beside four test files."""
    return Tree().overlay({path: dedent(text) for path, text in {**SUITE, **files}.items()})


def stated(files, pythons=("3.10", "3.11", "3.12"), open_tools=no_tools):
    return read_statements(project(files), pythons, open_tools)


def line_of(statements):
    """The test command as a shell line, or None."""
    return statements.test_command and render_test_command(statements.test_command)


def installs_of(statements):
    """Extras, groups and requirement lines, as one list."""
    extras = statements.extras.value if statements.extras else ()
    groups = statements.groups.value if statements.groups else ()
    lines = [line.value for line in statements.requirements]
    return [*(f"extra {name}" for name in extras), *(f"group {name}" for name in groups), *lines]


def workflow(jobs, top="on: pull_request"):
    return {WORKFLOW: f"{dedent(top)}\njobs:\n{indent(dedent(jobs), '  ')}"}


def one_step(script):
    """A workflow whose only step runs this script."""
    return workflow(f"test:\n  steps:\n  - run: |\n{indent(dedent(script), ' ' * 6)}")
