"""Store the audit's labels, in one append-only file beside the run records."""

import os
from codecs import BOM_UTF8
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import Field

from proofmill.evaluators.verdict import FrozenModel
from proofmill.harness.commands.audit.blind_sample import DecidedOutcome
from proofmill.sandbox.git.command import OWN_FOLDER
from proofmill.tasks.errors import InputError

LabelValue = Literal["right", "wrong", "unsure"]
LABEL_VALUES: tuple[LabelValue, ...] = ("right", "wrong", "unsure")


class Labeller(FrozenModel):
    """The person or model that gives labels."""

    name: str
    kind: Literal["person", "model"]


class Label(FrozenModel):
    """One labeller's answer for one case."""

    version: Literal[1] = 1
    case: str
    run: str
    verdict: DecidedOutcome
    label: LabelValue
    """Whether the change is right. The labeller has not seen the verdict."""
    by: Labeller
    note: str = ""
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))

    @property
    def contradicts_verdict(self) -> bool:
        return (self.verdict, self.label) in (("passed", "wrong"), ("failed", "right"))


class LabelStore:
    """The labels of one repository."""

    def __init__(self, git_common_dir: Path) -> None:
        self.file = git_common_dir / OWN_FOLDER / "audit" / "labels.jsonl"

    def read(self) -> list[Label]:
        """Return each labeller's latest label for each case."""
        if not self.file.exists():
            return []
        lines = self.file.read_bytes().split(b"\n")
        latest = {}
        for number, line in enumerate(lines, 1):
            label = _parse_label(line)
            if label:
                latest[label.by, label.case] = label
            elif line.strip() and number < len(lines):  # A kill may have cut the last line short.
                raise InputError(
                    f"{self.file}:{number}: this label is damaged, or a later proofmill "
                    "wrote it. Fix or remove the line, or upgrade."
                )
        return list(latest.values())

    def add(self, labels: list[Label]) -> None:
        """Append labels, after repairing a last line that has no line end."""
        self.file.parent.mkdir(parents=True, exist_ok=True)
        new_lines = b"".join(label.model_dump_json().encode() + b"\n" for label in labels)
        with FileLock(self.file.with_suffix(".lock")), self.file.open("a+b") as file:
            file.seek(0)
            last_line = file.read().rpartition(b"\n")[2]
            if _parse_label(last_line):  # An editor dropped only the line end.
                new_lines = b"\n" + new_lines
            elif last_line:  # A kill cut it short.
                file.truncate(file.tell() - len(last_line))
            file.write(new_lines)
            file.flush()
            os.fsync(file.fileno())


def _parse_label(line: bytes) -> Label | None:
    try:
        return Label.model_validate_json(line.removeprefix(BOM_UTF8))
    except ValueError:
        return None
