"""What a tool that reads code must offer."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from pydantic import BaseModel

from proofmill.evaluators.checks.lint.suppressions import Overlays, without_changed_suppressions
from proofmill.sandbox.exec.protocol import Sandbox
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.tree import Tree


class LintIssue(BaseModel, frozen=True):
    file: str
    line: int
    code: str
    message: str


class Scan(BaseModel):
    issues: list[LintIssue] = []
    left_out: list[str] = []
    """Files and folders that the tool could not take together with the rest."""
    failure: str | None = None


class UnreadableOutput(Exception):
    """What a tool printed is no report. The text completes "The tool exited and ..."."""


@dataclass(frozen=True)
class ScanRequest:
    sandbox: Sandbox
    environment: str
    tree: Tree
    args: Sequence[str]
    seconds: float
    is_auxiliary: Callable[[str], bool]
    as_written: Tree
    """`tree` with its own settings, in place of those that judge it."""


class Linter(Protocol):
    name: str

    def applies_to(self, tree: Tree) -> bool: ...

    def reproduce(self, file: str) -> str:
        """A command line that shows the issues in this file."""

    def settings(self, tree: Tree) -> dict[str, object]:
        """Each file that configures the tool, with the part of it that does."""

    def scan(self, request: ScanRequest) -> Scan: ...

    def without_suppressions(self, change: Change, tree: Tree) -> Overlays:
        """For the base and for `tree`: their files less the comments that the change touched."""

    def other_suppressions(self, base: Tree, tree: Tree) -> dict[str, str | None]:
        """An overlay that undoes what the change, comments aside, did to silence the tool."""

    def excuses(self, issue: LintIssue, old: Scan, request: ScanRequest) -> bool:
        """Whether a new issue says more about how we run the tool than about the change."""


class ForPython:
    """What mypy and ruff have in common."""

    suppression: re.Pattern[str]
    """Matches a comment that silences the tool."""
    command: str

    def applies_to(self, tree: Tree) -> bool:
        return any(path.endswith((".py", ".pyi")) for path in tree)

    def reproduce(self, file: str) -> str:
        return f"{self.command} {file}"

    def without_suppressions(self, change: Change, tree: Tree) -> Overlays:
        return without_changed_suppressions(change, tree, self.suppression)
