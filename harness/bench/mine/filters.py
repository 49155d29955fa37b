"""What can be told from a commit's diff and message alone, the cheapest test first."""

import re
from dataclasses import dataclass
from functools import cached_property

from proofmill.evaluators.testfiles import TestFileClassifier
from proofmill.harness.bench.grading.task_tests import sides_of
from proofmill.harness.bench.mine.candidates import Commit
from proofmill.harness.bench.mine.commit_message import spec_from
from proofmill.harness.bench.mine.required_names import Wording
from proofmill.harness.bench.mine.skips import Skip
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.repository import Repository
from proofmill.tasks.settings.model import Settings

MAX_FILES = 50
MAX_BYTES = 8 * 2**20


@dataclass(frozen=True)
class Candidate:
    commit: Commit
    change: Change
    sides: TestFileClassifier

    @property
    def tests(self) -> list[str]:
        return self.sides.changed

    @cached_property
    def source(self) -> list[str]:
        return sorted(set(self.change.paths) - set(self.tests))

    @cached_property
    def spec(self) -> str:
        added = []
        for path in (path for path in self.source if path.endswith(".py")):
            numbers = self.change.added_lines(path)
            lines = enumerate(self.change.tree.text(path).split("\n"), 1)
            added += [line for number, line in lines if number in numbers]
        return spec_from(self.commit.message, added)

    @cached_property
    def wording(self) -> Wording:
        base = self.change.base
        code = (path for path in base if path.endswith((".py", ".pyi")))
        return Wording.of(self.change, self.source, self.tests, "\n".join(map(base.text, code)))


def check_shape(repository: Repository, commit: Commit) -> None:
    """Needs no settings, and reads no tree."""
    if len(commit.parents) > 1:
        raise Skip("merge")
    if not commit.parents:
        raise Skip("no_parent")
    paths = list(_sizes(repository, commit))
    if len(paths) > MAX_FILES:
        raise Skip("too_large", f"{len(paths)} files, and the limit is {MAX_FILES}")
    if not any(path.endswith(".py") for path in paths):
        raise Skip("no_source")


def sift(commit: Commit, change: Change, settings: Settings, max_lines: int) -> Candidate:
    candidate = Candidate(commit, change, sides_of(change.base, change.tree, settings))
    if not any(path in change.tree for path in candidate.tests):
        raise Skip("no_tests")
    if not any(path.endswith(".py") for path in candidate.source):
        raise Skip("no_source")
    sizes = _sizes(change.repository, commit)
    if any(path not in sizes for path in change.paths):
        raise Skip("submodule")
    if (lines := sum(sizes[path] for path in candidate.source)) > max_lines:
        raise Skip("too_large", f"{lines} lines beside its tests, and --max-lines is {max_lines}")
    if any(len(change.tree.read(path) or b"") > MAX_BYTES for path in change.paths):
        raise Skip("too_large", "it writes a file of more than 8 MiB")
    return candidate


def _sizes(repository: Repository, commit: Commit) -> dict[str, int]:
    """The lines added and removed in each of the project's files."""
    options = ("-r", "-z", "--numstat", "--no-renames", f"--relative={repository.prefix}")
    rows = repository.git.fields("diff-tree", *options, commit.parents[0], commit.sha)
    cells = (row.split("\t", 2) for row in rows)
    return {path: sum(map(int, re.findall(r"\d+", f"{new} {old}"))) for new, old, path in cells}
