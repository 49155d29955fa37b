"""What a report withholds. People share reports, and a hidden check that was read is spent."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from proofmill.harness.record.events import Replied
from proofmill.harness.report.source import Source

# As YAML, JSON or a Python repr spells them.
_HIDDEN_FIELD = re.compile(
    r"""\bhidden["']?\s*:\s*true|\bhidden_files["']?\s*:(?!\s*(\{\s*\}|null|None))""", re.IGNORECASE
)
_NO_PLAN = "The planner gave no valid plan."


@dataclass(frozen=True)
class Secrecy:
    applies: bool = False
    checks: frozenset[str] = frozenset()
    files: frozenset[str] = frozenset()

    @staticmethod
    def of(source: Source) -> "Secrecy":
        """Where the plan cannot be read, it is taken to have hidden checks."""
        plan = source.plan
        replies = [e for e in source.events if isinstance(e, Replied) and e.role == "planner"]
        if plan is None:
            return Secrecy(bool(replies or source.history.locked))
        checks = frozenset(item.key for item in plan.items if plan.is_hidden(item))
        drafted = any(_HIDDEN_FIELD.search(f"{reply.text} {reply.calls}") for reply in replies)
        applies = bool(checks or plan.hidden_files or drafted)
        return Secrecy(applies, checks, frozenset(plan.hidden_files))

    def covers_evidence(self, name: str) -> bool:
        """The evaluator keeps it in `hidden/`, under evidence/ or evidence/TASK/N/."""
        folders = PurePosixPath(name).parts[1:-1]
        in_run = len(folders) > 1 and folders[1].isdigit()
        return self.applies and folders[2 if in_run else 0 :][:1] == ("hidden",)

    def covers_file(self, path: str, patch: str) -> bool:
        """A change can hold a hidden test, or the plan itself."""
        is_data = not path.endswith((".py", ".js", ".jsx", ".ts", ".tsx", ".html", ".css"))
        is_plan = is_data and (_HIDDEN_FIELD.search(patch) or "plan" in path.lower())
        return self.applies and bool(path in self.files or is_plan)

    def note(self, text: str) -> str:
        """Why a plan was refused can quote its hidden checks."""
        if self.applies and text.startswith(_NO_PLAN):
            return f"{_NO_PLAN} The reasons can quote hidden checks, and are in result.json."
        return text
