"""What every kind of grading works with."""

from dataclasses import dataclass
from pathlib import Path

from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.verdict import Check
from proofmill.harness.bench.start import Start


@dataclass(frozen=True)
class Evidence:
    """A folder of its own, apart from the run's record."""

    folder: Path

    def checked(self, check: Check) -> None:
        pass

    def keep(self, name: str, content: str | bytes) -> str:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
        return name


@dataclass(frozen=True)
class Desk:
    runtime: EvaluationRuntime
    start: Start
    tree: str
    """The id of the tree to grade."""
    evidence: Evidence
