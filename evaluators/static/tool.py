"""What a tool that reads code must offer."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from pydantic import BaseModel

from proofmill.sandbox.protocol import Sandbox
from proofmill.sandbox.tree import Tree


class Issue(BaseModel, frozen=True):
    file: str
    line: int
    code: str
    message: str


class Scan(BaseModel):
    issues: list[Issue] = []
    left_out: list[str] = []
    """Files and folders that the tool could not take together with the rest."""
    failure: str | None = None


@dataclass(frozen=True)
class Request:
    sandbox: Sandbox
    environment: str
    tree: Tree
    args: Sequence[str]
    seconds: float
    is_auxiliary: Callable[[str], bool]
    as_written: Tree
    """`tree` with its own settings, in place of those that judge it."""


class StaticTool(Protocol):
    name: str
    suppression: re.Pattern[str]
    """Matches a comment that silences the tool."""

    def settings(self, tree: Tree) -> dict[str, object]:
        """Each file that configures the tool, with the part of it that does."""

    def scan(self, request: Request) -> Scan: ...

    def other_suppressions(self, base: Tree, tree: Tree) -> dict[str, str | None]:
        """An overlay that undoes what the change, comments aside, did to silence the tool."""

    def excuses(self, issue: Issue, old: Scan, request: Request) -> bool:
        """Whether a new issue says more about how we run the tool than about the change."""
