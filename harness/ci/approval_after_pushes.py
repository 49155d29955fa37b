"""Work out how much of a maintainer's approval of test changes is left after later pushes."""

import posixpath
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from proofmill.evaluators.checks.lint.check import BUILT_IN_LINTERS
from proofmill.evaluators.checks.lint.custom_tool import CustomTool
from proofmill.evaluators.checks.lint.linter_usage import TASK_TABLES, is_task_file
from proofmill.evaluators.checks.lint.stated_lint_calls import LintCall
from proofmill.evaluators.formatting import join_truncated
from proofmill.evaluators.inputs import Approval
from proofmill.evaluators.runners.junit.find_tests_and_settings import RunnerFiles
from proofmill.evaluators.testfiles import classify_change
from proofmill.evaluators.verdict import Note
from proofmill.harness.ci.checkout import common_ancestor
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.parse_project_files import PYTEST_CONFIG_FILES, read_toml, table
from proofmill.sandbox.git.read_repository import Repository
from proofmill.sandbox.git.tree import Entry, Tree
from proofmill.tasks.plan.standing import is_standing_file
from proofmill.tasks.settings.model import Settings

_TOOL_CONFIG_FILES = (
    *PYTEST_CONFIG_FILES,
    "tox.ini",
    "setup.cfg",
    "mypy.ini",
    ".mypy.ini",
    "ruff.toml",
    ".ruff.toml",
)
_GATE_AND_IGNORE_FILES = (".coveragerc", ".coveragerc.toml", ".ignore")
_PYPROJECT_TOOLS = ("pytest", "mypy", "ruff")


class InvalidApproval(Exception):
    """The approval does not count. The message says why."""


@dataclass(frozen=True)
class LabelApproval:
    """What one approval label on a pull request amounts to."""

    note: Note
    """Who approved which commit, or why the label does not count."""
    by: str | None = None
    approval: Approval | None = None
    """None if the label does not count."""


def changed_since_approval(
    change: Change, approved_head: str, current_head: str, settings: Settings
) -> frozenset[str]:
    """Return the files that the author changed after the approval.

    What a rebase or a merge brought in from the base branch does not count. Raise
    `InvalidApproval` if a test, a tool's settings or the project's commands changed.
    """
    repository = change.repository
    approved = _authors_edits(repository, approved_head, change.base_id)
    current = _authors_edits(repository, current_head, change.base_id)
    changed = {path for path, _ in approved.items() ^ current.items()}
    changed |= set(change.paths) - set(current)

    approved_tree = repository.tree(approved_head)
    tests = files_voiding_approval(approved_tree, repository.tree(current_head), changed, settings)
    if tests:
        raise InvalidApproval(f"{join_truncated(tests)} changed after it was given")
    # A withheld plan is in no tree, so nothing shows that it is unchanged.
    changed |= {path.removeprefix(repository.prefix) for path in repository.withheld}
    return frozenset(changed)


def _authors_edits(repository: Repository, head: str, base: str) -> dict[str, Entry | None]:
    """Return each file that `head` changes since it left the base branch. None means removed."""
    change = Change(repository, common_ancestor(repository, head, base), head)
    return {path: change.tree.get(path) for path in change.paths}


def files_voiding_approval(
    old: Tree, new: Tree, paths: Collection[str], settings: Settings
) -> list[str]:
    """Return those of the changed paths that can alter what is checked in other files."""
    commands = [path for path in paths if _states_commands(old, new, path)]
    return sorted({*commands, *changed_test_files(old, new, paths, settings)})


def _states_commands(old: Tree, new: Tree, path: str) -> bool:
    """Return whether an edit may alter how the project calls its tests, gates or linters."""
    name = posixpath.basename(path)
    if name == "pyproject.toml":
        return _tables_differ(old, new, path, (*TASK_TABLES, "coverage"))
    # No command is read from the Python files in a folder of scripts.
    is_program = path.endswith(".py") and name != path
    return name in _GATE_AND_IGNORE_FILES or (is_task_file(path) and not is_program)


def changed_test_files(old: Tree, new: Tree, paths: Iterable[str], settings: Settings) -> list[str]:
    """Return those of the changed paths that are test files, or that configure a checking tool."""
    classifier = classify_change(settings, old, new)
    configs = _changed_linter_configs(old, new, settings)
    for name in settings.checks.test_runners:
        runner_files = RunnerFiles(settings, name, old, new)
        configs.update(runner_files.changed, runner_files.changed_config_files)
    return sorted(
        path
        for path in paths
        if classifier.is_test_file(path)
        or is_standing_file(path)
        or path in configs
        or _configures_built_in_tool(old, new, path)
    )


def _changed_linter_configs(old: Tree, new: Tree, settings: Settings) -> set[str]:
    """Return the changed files that the linters read as settings, or that those lead to."""
    custom = [CustomTool(name, options) for name, options in settings.checks.custom_tools.items()]
    changed = set()
    for linter in (*BUILT_IN_LINTERS, *custom):
        before = linter.settings(old, [LintCall()])
        after = linter.settings(new, [LintCall()])
        for path in {*before, *after}:
            if before.get(path) != after.get(path):
                changed.add(path)
    return changed


def _configures_built_in_tool(old: Tree, new: Tree, path: str) -> bool:
    name = posixpath.basename(path)
    if name != "pyproject.toml":
        return name in _TOOL_CONFIG_FILES
    return _tables_differ(old, new, path, _PYPROJECT_TOOLS)


def _tables_differ(old: Tree, new: Tree, path: str, tools: Iterable[str]) -> bool:
    before = read_toml(old, path)
    after = read_toml(new, path)
    return any(table(before, "tool", tool) != table(after, "tool", tool) for tool in tools)
