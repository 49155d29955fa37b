"""The two inputs of an evaluation: what is evaluated, and under which policy."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from proofmill.evaluators.testfiles import TestFileClassifier, classify_change
from proofmill.evaluators.verdict import Finding, Note
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.tree import Entry, Tree
from proofmill.tasks.plan.model import Item, Plan, Task
from proofmill.tasks.settings.model import ApprovalKind, Settings


@dataclass(frozen=True)
class EvaluationInput:
    """A change, with the settings and the plan to evaluate it by."""

    change: Change
    settings: Settings
    plan: Plan | None = None
    tasks: Sequence[Task] = ()
    """The plan's tasks that are due, in order. In a run, the last is the current one."""
    task_start: Tree | None = None
    """In a run: the tree that the generator was given for the current task."""
    ignored_files: Sequence[str] = ()
    """Files that git ignores, which are therefore missing from the change."""
    runner_files: TestFileClassifier | None = None
    """For the check of a test runner that has test files of its own: which files those are."""
    mutated_files: Mapping[str, Entry] = field(default_factory=dict)
    """Files that `tree` has in place of the change's: a mutant, or those of standing checks."""
    replaced_checks: Sequence[str] = ()
    """In a run that amends another: the ids of the standing checks that its plan replaces."""
    deferred_items: Collection[str] = ()
    """In a run: the keys of items that are due, and wait for a later task. None do at the last."""
    is_being_committed: bool = False
    """True in a git hook, where a commit that leaves the project alone is blamed for nothing."""

    @property
    def is_run(self) -> bool:
        """True if the change is an attempt of a run's generator."""
        return self.task_start is not None

    @property
    def is_final(self) -> bool:
        """True if no task of the plan is still to come."""
        return self.plan is None or len(self.tasks) == len(self.plan.tasks)

    @property
    def has_baseline(self) -> bool:
        """True if problems that the base has too are excused.

        With no difference from the base, every problem would be old and anything would pass.
        """
        return bool(self.change.paths) or self.is_being_committed

    @property
    def items(self) -> list[Item]:
        """The checklist items of the tasks that are due, without the deferred ones."""
        items = [item for task in self.tasks for item in task.checklist]
        if self.is_final:
            return items
        deferred = set(self.deferred_items)
        if self.settings.min_changed_coverage:  # The plan's tests count towards it.
            deferred -= {item.key for item in items if item.pytest}
        return [item for item in items if item.key not in deferred]

    @property
    def retired(self) -> list[str]:
        """The ids of the tests that the plan, or a task that is due, retires."""
        if self.plan is None:
            return []
        return self.plan.retired_by(self.tasks)

    @cached_property
    def locked_files(self) -> dict[str, str]:
        """The text of each file that the plan brings for the tasks that are due."""
        if self.plan is None:
            return {}
        return self.plan.files_for(list(self.tasks))

    @cached_property
    def tree(self) -> Tree:
        """The changed tree, with the plan's files as they were locked."""
        return self.change.tree.without_bytecode().overlay(
            {**self.locked_files, **self.mutated_files}
        )

    @cached_property
    def base(self) -> Tree:
        """The base's tree."""
        return self.change.base.without_bytecode()

    @cached_property
    def test_files(self) -> TestFileClassifier:
        """Tells test files from source files, in both trees."""
        return self.runner_files or classify_change(self.settings, self.base, self.tree)

    @cached_property
    def changed_source(self) -> dict[str, list[int]]:
        """The new and edited lines of each Python file that is not a test file."""
        changed = {}
        for path in self.change.paths:
            if not path.endswith(".py") or path not in self.change.tree:
                continue
            if path == "setup.py" or self.test_files.is_test_file(path):
                continue
            lines = self.change.added_lines(path)
            if lines:
                changed[path] = sorted(lines)
        return changed


@dataclass(frozen=True)
class UntrustedPlan:
    """A plan that comes from the change's author, or from the author's words.

    Its items run last. The project-wide checks never see the plan or its settings, so it can add
    a failure and cannot excuse one.
    """

    plan: Plan
    settings: Settings
    """The settings for the plan's items, with its `app` and `env`."""
    counts_as_evidence: bool = False
    """True if its items are known to fail on the base. Otherwise a pass proves nothing."""


@dataclass(frozen=True)
class MissingCriteria:
    """Why there is no checklist although there should be one. It prevents a pass."""

    summary: str
    error: str | None = None
    """Set if the cause is a breakdown, such as a model service that did not answer."""


ApprovalScope = ApprovalKind | Literal["all"]


@dataclass(frozen=True)
class Approval:
    """A person's acceptance of one kind of integrity finding, or of all that can be accepted."""

    scope: ApprovalScope
    changed_since: frozenset[str] = frozenset()
    """Files that changed after it was given. It does not cover them."""


@dataclass(frozen=True)
class RememberedApproval:
    """An approval that a person gave in a run, for as much of the change as is still the same."""

    scope: ApprovalScope
    source: str
    """Who gave it, and where."""
    files: frozenset[str]
    """The changed files that are exactly as they were approved, before and after the change."""
    is_whole: bool
    """True if the change is the very one that the run made."""

    def covers(self, finding: Finding) -> bool:
        """Return True if nothing but what was approved can have caused the finding."""
        if self.scope not in (finding.accept, "all"):
            return False
        return self.is_whole or (finding.accept is not None and finding.file in self.files)


def approvals_for(scopes: Iterable[ApprovalScope]) -> list[Approval]:
    """Return approvals of the change as it is now."""
    return [Approval(scope) for scope in sorted(scopes)]


def approvals_needed(findings: Iterable[Finding]) -> list[ApprovalScope]:
    """Return the narrowest approvals that lift every finding which a person can accept."""
    scopes: set[ApprovalScope] = set()
    for finding in findings:
        if finding.can_be_accepted:
            scopes.add(finding.accept or "all")
    if "all" in scopes:
        return ["all"]
    return sorted(scopes)


@dataclass(frozen=True)
class Policy:
    """How `check`, `pr`, `run` and `bench` differ in the way they evaluate a change."""

    enabled: bool = True
    """If false, nothing runs and the outcome is `unresolved`."""
    include_hidden: bool = True
    """False for the generator's own checks, which get no hidden item and no reviewer."""
    tells_hidden_failures: bool = True
    """If false, a hidden item gives only its status, and not the kind of its failure."""
    only_check: str | None = None
    """If set, just what the check with this key needs is run, and the outcome is never `passed`."""
    seconds_for_closest_tests: float = 0
    """If set, the tests closest to the change run beside the others, to show a failure early."""
    confirms_closest_tests: bool = False
    """If true, such a failure is confirmed and reported, for a caller that may stop early."""
    approvals: Sequence[Approval] = ()
    """They turn the integrity findings that they cover into notes."""
    remembered: Sequence[RememberedApproval] = ()
    """Likewise. Only `check` has them."""
    settings_fit_base: bool = False
    """If true, a change that removes what the settings name fails, and is no usage error."""
    change_may_install: bool = False
    """If true, the standing checks that the change brings may have `setup` and the like."""
    blocked_items: Mapping[str, Finding] = field(default_factory=dict)
    """Items that only a person can settle. The finding replaces each item's own result."""
    disputed_findings: Sequence[Finding] = ()
    """Project-wide findings that only a person can settle. Each replaces its live form."""
    awaiting_confirmation: Note | None = None
    """Keeps `integrity` unresolved, but without a finding, so that no attempt is spent on it."""
    integrity_findings: Sequence[Finding] = ()
    """What the caller found itself. They are accepted or reported like any others."""
    notes: Sequence[Note] = ()
    """The caller's notes. They come first in the verdict."""
    untrusted_plan: UntrustedPlan | None = None
    missing_criteria: MissingCriteria | None = None

    def approvals_of(self, kind: ApprovalKind | None) -> list[Approval]:
        """Return the approvals for findings of this kind. None is a finding of no kind."""
        return [approval for approval in self.approvals if approval.scope in (kind, "all")]

    def accepts(self, kind: ApprovalKind) -> bool:
        """Return True if a person has accepted this kind of change."""
        return bool(self.approvals_of(kind))

    def remembers_tests_in(self, path: str) -> bool:
        """Return True if a person approved, in a run, the change to this test file as it is."""
        return any(
            approval.scope in ("tests", "all") and path in approval.files
            for approval in self.remembered
        )

    def accepts_as_it_is(self, kind: ApprovalKind) -> bool:
        """Return True if that approval covers the whole change, with no edit since."""
        return any(not approval.changed_since for approval in self.approvals_of(kind))
