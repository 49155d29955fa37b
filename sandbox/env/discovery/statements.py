"""Gathers what a project states about how it is installed and tested."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from proofmill.sandbox.env.discovery.model import ProjectStatements
from proofmill.sandbox.env.discovery.test_command import parse_test_command
from proofmill.sandbox.exec.protocol import Sandbox
from proofmill.sandbox.git.tree import Tree

OpenTools = Callable[[set[str]], AbstractContextManager[Sandbox]]


def read_statements(
    tree: Tree, pythons: Sequence[str], open_tools: OpenTools, test_command: str | None = None
) -> ProjectStatements:
    """Return what a project states. Raises TestCommandError if `test_command` is unusable."""
    if test_command is None:
        return ProjectStatements()
    return ProjectStatements(test_command=parse_test_command(test_command, tree))
