"""The labels that were given, in one append-only file beside the run records."""

import os
from codecs import BOM_UTF8
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import Field

from proofmill.evaluators.verdict import FrozenModel
from proofmill.harness.commands.audit.cases import Decided
from proofmill.sandbox.git.repository import OWN_FOLDER
from proofmill.tasks.errors import InputError

Opinion = Literal["right", "wrong", "unsure"]
OPINIONS: tuple[Opinion, ...] = ("right", "wrong", "unsure")


class Labeller(FrozenModel):
    name: str
    kind: Literal["person", "model"]


class Label(FrozenModel):
    version: Literal[1] = 1
    case: str
    run: str
    verdict: Decided
    label: Opinion
    """Of the change, not of the verdict, which the labeller has not seen."""
    by: Labeller
    note: str = ""
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))


class Labels:
    def __init__(self, git_common_dir: Path) -> None:
        self.file = git_common_dir / OWN_FOLDER / "audit" / "labels.jsonl"

    def read(self) -> list[Label]:
        """Each labeller's latest for each case. A line that a kill cut short is passed over."""
        lines = self.file.read_bytes().split(b"\n") if self.file.exists() else [b""]
        labels = []
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    labels.append(_parse(line))
            except ValueError:
                if number < len(lines):
                    raise InputError(
                        f"{self.file}:{number}: this label is damaged, or a later proofmill "
                        "wrote it. Mend or remove the line, or upgrade."
                    ) from None
        return list({(label.by, label.case): label for label in labels}.values())

    def add(self, labels: list[Label]) -> None:
        self.file.parent.mkdir(parents=True, exist_ok=True)
        lines = b"".join(label.model_dump_json().encode() + b"\n" for label in labels)
        with FileLock(self.file.with_suffix(".lock")), self.file.open("a+b") as file:
            file.seek(0)
            unended = file.read().rpartition(b"\n")[2]
            if unended and _is_whole(unended):
                lines = b"\n" + lines
            elif unended:
                file.truncate(file.tell() - len(unended))
            file.write(lines)
            file.flush()
            os.fsync(file.fileno())


def _parse(line: bytes) -> Label:
    return Label.model_validate_json(line.removeprefix(BOM_UTF8))


def _is_whole(line: bytes) -> bool:
    """An editor may have dropped only the last line end."""
    try:
        _parse(line)
    except ValueError:
        return False
    return True
