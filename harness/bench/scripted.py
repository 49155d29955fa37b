"""Generators that need no model: `oracle`, `nop`, and an answer that was written beforehand."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pathspec import GitIgnoreSpec

from proofmill.harness.judge import unjudged
from proofmill.harness.roles.generator_attempt import AttemptContext, Generator
from proofmill.sandbox.exec.collect_changes import CollectedChanges
from proofmill.sandbox.git.tree import Entry


@dataclass(frozen=True)
class Scripted:
    changes: dict[str, Entry | None]
    disputes: Sequence[str] = ()

    def attempt(self, brief: AttemptContext) -> CollectedChanges:
        """Each task gets those of the changes that its scope allows."""
        for item in brief.task.checklist:
            if item.key in self.disputes:
                brief.dispute(item.key, "It contradicts the spec.")
        scope = GitIgnoreSpec.from_lines(brief.task.scope or ["*"])
        allowed = {
            path: entry
            for path, entry in self.changes.items()
            if scope.match_file(path) and path not in brief.plan.files
        }
        return CollectedChanges(brief.progress.tree.overlay(allowed))


@dataclass(frozen=True)
class Unaided:
    """A generator that cannot consult the judge while it works."""

    generator: Generator

    def attempt(self, brief: AttemptContext) -> CollectedChanges:
        return self.generator.attempt(
            replace(brief, run_visible_checks=lambda brief, _: unjudged(brief))
        )
