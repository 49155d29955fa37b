"""What a report withholds. People share reports, and a hidden check that was read is spent."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from proofmill.harness.errors import NO_VALID_PLAN, PLAN_WARNING
from proofmill.harness.record.events import Replied
from proofmill.harness.report.stored_run import StoredRun

# As YAML, JSON or a Python repr spells them.
_HIDDEN_FIELD = re.compile(
    r"""\bhidden["']?\s*:\s*true|\bhidden_files["']?\s*:(?!\s*(\{\s*\}|null|None))""", re.IGNORECASE
)
_PLAN_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True)
class Secrecy:
    applies: bool = False
    checks: frozenset[str] = frozenset()
    files: frozenset[str] = frozenset()

    @staticmethod
    def of(source: StoredRun) -> "Secrecy":
        """Where the plan cannot be read, it is taken to have hidden checks."""
        plan = source.plan
        replies = [e for e in source.events if isinstance(e, Replied) and e.role == "planner"]
        if plan is None:
            return Secrecy(bool(replies or source.history.locked))
        checks = frozenset(item.key for item in plan.items if plan.is_hidden(item))
        drafted = any(_HIDDEN_FIELD.search(f"{reply.text} {reply.calls}") for reply in replies)
        return Secrecy(plan.has_hidden or drafted, checks, frozenset(plan.hidden_files))

    def covers_evidence(self, name: str) -> bool:
        """At any depth, so that no command's layout can give one away."""
        return self.applies and "hidden" in PurePosixPath(name).parts

    def covers_file(self, path: str, patch: str) -> bool:
        """A change can hold a hidden test, or the plan itself."""
        if not self.applies:
            return False
        if not path.endswith(_PLAN_SUFFIXES):
            return path in self.files
        is_plan = "plan" in path.lower() or _HIDDEN_FIELD.search(patch) or self._is_named(patch)
        return bool(is_plan) or path in self.files

    def note(self, text: str) -> str:
        """What is wrong with a plan can quote its hidden checks."""
        if self.applies and text.startswith(NO_VALID_PLAN):
            return f"{NO_VALID_PLAN} The reasons can quote hidden checks, and are in result.json."
        if text.startswith(PLAN_WARNING) and self._is_named(text):
            return f"{PLAN_WARNING} it concerns a hidden check, and is in result.json."
        return text

    def _is_named(self, text: str) -> bool:
        return not self.checks.isdisjoint(re.findall(r"[\w.-]+", text))
