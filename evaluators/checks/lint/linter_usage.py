"""Whether a project uses a linter, as its CI and its tasks show."""

import re
from collections.abc import Sequence
from enum import Enum, auto

from proofmill.evaluators.checks.lint.stated_lint_calls import LintCall
from proofmill.sandbox.env.discovery.model import (
    FROM_DEFAULT,
)
from proofmill.sandbox.git.parse_project_files import read_toml, table
from proofmill.sandbox.git.tree import Tree

_CI_FILE = re.compile(
    r"(\.(github|gitea|forgejo)/workflows/|\.circleci/|\.woodpecker|\.gitlab-ci|\.travis"
    r"|azure-pipelines|bitbucket-pipelines).*\.ya?ml"
)
# What CI may run in turn.
_TASK_FILE = re.compile(
    r"(?i)(\.github|\.?ci|scripts?|bin|tools)/.*(?<!\.md)|[^/]*\.(sh|mk)|\.pre-commit-config\.yaml"
    r"|tox\.(ini|toml)|hatch\.toml|(noxfile|toxfile|tasks|dodo|duties)\.py|\.?mise\.toml"
    r"|(gnu)?makefile|\.?justfile|taskfile\.ya?ml|lefthook\.ya?ml|pytest\.ini"
)
TASK_TABLES = ("tox", "hatch", "poe", "pdm", "rye", "taskipy", "pixi", "pytest")
# CI that has one of these may run any linter without naming it.
_RUNS_ANY_LINTER = (
    r"proofmill|super-linter|megalinter|trunk-action"
    r"|uses: *[\w-]+/[\w.-]+/\.github/\S*(lint|python)"
)
_COMMENT = re.compile(r"(?m)(^|\s)#.*")


class LinterUsage(Enum):
    """How a project uses a linter."""

    USED = auto()
    """It runs the tool, or has settings for it and nothing shows that it does not."""
    UNUSED = auto()
    """It has no settings for the tool, and we know of no call."""
    SETTINGS_ONLY = auto()
    """It has settings for the tool, and CI, but neither that nor any task names the tool."""
    NOT_IN_CI = auto()
    """It has no settings for the tool, and has CI, and neither that nor any task names the tool."""


def usage_of(tool: str, tree: Tree, calls: Sequence[LintCall], is_configured: bool) -> LinterUsage:
    """Return how a tree uses a tool."""
    if any(call.source != FROM_DEFAULT for call in calls):
        return LinterUsage.USED
    has_ci = any(_CI_FILE.fullmatch(path) for path in tree)
    if has_ci and not is_named_in_tasks(f"({tool}|{_RUNS_ANY_LINTER})", tree):
        if is_configured:
            return LinterUsage.SETTINGS_ONLY
        return LinterUsage.NOT_IN_CI
    if is_configured:
        return LinterUsage.USED
    return LinterUsage.UNUSED


def is_task_file(path: str) -> bool:
    """Return whether a file defines CI, or is something that CI may run."""
    return bool(_CI_FILE.fullmatch(path) or _TASK_FILE.fullmatch(path))


def is_named_in_tasks(tool: str, tree: Tree) -> bool:
    """Return whether CI, or something that it may run, names a tool other than as a formatter.

    `tool` is a regular expression.
    """
    # Not a dotfile, and not a plugin of pytest's, whose findings are tests.
    name = re.compile(rf"(?<!\w)(?<!\W\.)(?<!--)(?<!pytest-){tool}(?!\w|[ -]format|-pre-commit)")
    tools = table(read_toml(tree, "pyproject.toml"), "tool")
    if any(name.search(str(tools.get(key, "")).replace("\\n", " ")) for key in TASK_TABLES):
        return True
    for path in tree:
        if is_task_file(path) and name.search(_COMMENT.sub("", tree.text(path))):
            return True
    return False
