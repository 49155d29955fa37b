"""What is to be judged, and by which criteria."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from proofmill.evaluators.testfiles import TestFileClassifier
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.plan.model import Item, Plan, Task
from proofmill.tasks.settings.model import Settings


def _without_bytecode(tree: Tree) -> Tree:
    """Python can be made to run a cached file without comparing it with its source."""
    return tree.overlay({path: None for path in tree if "/__pycache__/" in f"/{path}"})


@dataclass(frozen=True)
class EvaluationInput:
    change: Change
    settings: Settings
    plan: Plan | None = None
    tasks: Sequence[Task] = ()
    """The tasks that are due. The last is the one in hand."""
    accept_test_changes: bool = False
    with_hidden: bool = True
    task_start: Tree | None = None
    """In a run: the tree that the generator was given for the task in hand."""
    ignored_files: Sequence[str] = ()

    @property
    def is_final(self) -> bool:
        return self.plan is None or len(self.tasks) == len(self.plan.tasks)

    @property
    def has_baseline(self) -> bool:
        """With no difference, every fault would be an old one and anything would pass."""
        return bool(self.change.paths)

    @property
    def items(self) -> list[Item]:
        return [item for task in self.tasks for item in task.checklist]

    @cached_property
    def locked_files(self) -> dict[str, str]:
        return self.plan.files_for(list(self.tasks)) if self.plan else {}

    @cached_property
    def tree(self) -> Tree:
        """The change, with the plan's files as they were locked."""
        return _without_bytecode(self.change.tree).overlay(self.locked_files)

    @cached_property
    def base(self) -> Tree:
        return _without_bytecode(self.change.base)

    @cached_property
    def sides(self) -> TestFileClassifier:
        settings = self.settings
        return TestFileClassifier(
            self.base, self.tree, settings.test_paths, settings.checks.pytest.roots
        )

    @cached_property
    def changed_source(self) -> dict[str, list[int]]:
        """The new and edited lines of each Python file that is not part of the tests."""
        change = self.change
        paths = [p for p in change.paths if p.endswith(".py") and p in change.tree]
        source = [p for p in paths if not self.sides.is_test_file(p) and p != "setup.py"]
        return {path: sorted(lines) for path in source if (lines := change.added_lines(path))}
