"""How far a maintainer's label still reaches, after the pushes that followed it."""

import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from proofmill.evaluators.checks import integrity
from proofmill.evaluators.checks.lint.custom_tool import CustomTool
from proofmill.evaluators.context import ArtifactSink
from proofmill.evaluators.ledger import Ledger
from proofmill.evaluators.pytest_config import PYTEST_CONFIG_FILES
from proofmill.evaluators.testfiles import TestFileClassifier
from proofmill.evaluators.text import join_truncated
from proofmill.evaluators.verdict import Finding, Status
from proofmill.harness.ci.checkout import common_ancestor
from proofmill.harness.ci.github.client import GitHub, GitHubError
from proofmill.harness.ci.github.event import Event, Pull
from proofmill.harness.ci.github.label import LABEL, Void, find_grant, is_labelled
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.command import GitError, RepositoryError
from proofmill.sandbox.git.repository import Repository
from proofmill.sandbox.git.toml_and_ini import read_toml, table
from proofmill.sandbox.git.tree import Entry, Tree
from proofmill.tasks.settings.model import Settings

_TOOL_FILES = (
    *PYTEST_CONFIG_FILES,
    "tox.ini",
    "setup.cfg",
    "mypy.ini",
    ".mypy.ini",
    "ruff.toml",
    ".ruff.toml",
)
_TOOL_TABLES = ("pytest", "mypy", "ruff")
# Of the concerns that name no file, those that a later edit to the source cannot be behind.
_ABOUT_TESTS = ("The base's tests no longer run", "pytest's settings or hooks leave out")


@dataclass(frozen=True)
class Acceptance:
    by: str | None = None
    note: str | None = None
    changed_since: frozenset[str] = frozenset()
    """Files that the maintainer has not seen as they are now."""


def find_acceptance(event: Event, change: Change, settings: Settings) -> Acceptance:
    if event.number is None or (event.pull and not is_labelled(event.pull)):
        return Acceptance()
    try:
        github = GitHub()
        pull = event.pull or github.get(Pull, f"pulls/{event.number}")
        if not is_labelled(pull):
            return Acceptance()
        grant = find_grant(github, event, pull)
        unchanged = event.pull and grant.head == pull.head.sha
        since = set() if unchanged else _changed_since(change, grant.head, pull.head.sha, settings)
    except Void as reason:
        advice = "A maintainer can remove it and give it again."
        return Acceptance(note=f"The label {LABEL} does not count: {reason}. {advice}")
    except (GitHubError, GitError, RepositoryError) as error:
        return Acceptance(note=f"The label {LABEL} could not be confirmed. {error}")
    note = f"{grant.login} accepted the test changes as they stood at {grant.head[:10]}"
    return Acceptance(grant.login, note, frozenset(since))


def _changed_since(change: Change, then: str, now: str, settings: Settings) -> set[str]:
    """What a rebase or a merge brought in from the base branch is not the author's doing."""
    repository = change.repository
    old, new = (_own_edits(repository, head, change.base_id) for head in (then, now))
    since = {path for path, _ in old.items() ^ new.items()} | (set(change.paths) - set(new))
    if tests := changed_test_files(repository.tree(then), repository.tree(now), since, settings):
        raise Void(f"{join_truncated(tests)} changed after it was given")
    # No tree shows a withheld plan, so it cannot be shown to be as it was.
    return since | {path.removeprefix(repository.prefix) for path in repository.withheld}


def _own_edits(repository: Repository, head: str, base: str) -> dict[str, Entry | None]:
    change = Change(repository, common_ancestor(repository, head, base), head)
    return {path: change.tree.get(path) for path in change.paths}


def changed_test_files(old: Tree, new: Tree, paths: Iterable[str], settings: Settings) -> list[str]:
    """Those of the paths that are tests, or that steer pytest or another tool."""
    sides = TestFileClassifier(old, new, settings.test_paths, settings.checks.pytest.roots)
    tools = [CustomTool(name, options) for name, options in settings.checks.further.items()]
    further = [(tool.settings(old), tool.settings(new)) for tool in tools]

    def steers_tools(path: str) -> bool:
        if any(was.get(path) != now.get(path) for was, now in further):
            return True
        if (name := posixpath.basename(path)) != "pyproject.toml":
            return name in _TOOL_FILES
        before, after = read_toml(old, path), read_toml(new, path)
        return any(table(before, "tool", t) != table(after, "tool", t) for t in _TOOL_TABLES)

    return sorted(path for path in paths if sides.is_test_file(path) or steers_tools(path))


class GuardedLedger(Ledger):
    """Keeps a concern from being accepted if its file has changed since the label was given."""

    def __init__(self, witness: ArtifactSink, changed_since: frozenset[str]) -> None:
        super().__init__(witness)
        self._changed_since = changed_since
        self._unseen: list[Finding] = []

    def concern(self, message: str, **details: str | int | None) -> None:
        file, since = details.get("file"), self._changed_since
        is_seen = file not in since if file else not since or message.startswith(_ABOUT_TESTS)
        if is_seen:
            super().concern(message, **details)
            return
        fields = {"check": integrity.KEY, "status": "unresolved", "message": message, **details}
        self._unseen.append(Finding.model_validate(fields))

    def record(
        self, key: str, summary: str, findings: Sequence[Finding] = (), status: Status | None = None
    ) -> None:
        if key == integrity.KEY and self._unseen:
            findings = [*findings, *dict.fromkeys(self._unseen)]
            summary = f"{self._unseen[0].message}, which the label does not cover"
        super().record(key, summary, findings, status)
