"""A benchmark's folder. A trial exists once its trial.json does, so a kill spoils none."""

import io
import secrets
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from proofmill.evaluators.verdict import FrozenModel
from proofmill.harness.bench.trial import GRADING, Trial, TrialId
from proofmill.harness.bench.variants import Variant
from proofmill.harness.record.store import EVENTS, read_state
from proofmill.tasks.benchmark.model import folder_name
from proofmill.tasks.errors import InputError

DEFAULT_PARENT = Path("bench-results")
_DESIGN, _TRIAL, _LOCK, _SCRATCH = "bench.json", "trial.json", ".lock", ".work"
_OURS = {_LOCK, _SCRATCH, ".gitignore", "validation", f"{_DESIGN}.new"}


class Manifest(FrozenModel):
    """What is to be measured. It only ever grows."""

    version: Literal[1] = 1
    suite: str
    tasks: list[str] = []
    entrants: list[Variant] = []
    repeats: int = 1
    conditions: dict[str, Any] = {}
    """The caller's settings that bear on every trial, such as `timeout`."""
    wasted_usd: float = 0
    """Spent on trials that broke down or were cut off, and were begun again."""


def new_folder(suite: str) -> Path:
    name = folder_name(Path(suite).name.partition(".")[0])
    return DEFAULT_PARENT / f"{date.today():%Y%m%d}-{name}-{secrets.token_hex(2)}"


def read_design(folder: Path) -> Manifest | None:
    if (folder / _DESIGN).exists():
        try:
            return Manifest.model_validate_json((folder / _DESIGN).read_bytes())
        except ValueError:
            raise InputError(
                f"{folder / _DESIGN} is damaged, or another version of proofmill wrote it."
            ) from None
    if folder.is_file() or (folder.is_dir() and {p.name for p in folder.iterdir()} - _OURS):
        raise InputError(f"{folder} holds something else. Name a new or empty folder with --out.")
    return None


def replace_file(path: Path, text: str) -> None:
    draft = path.with_name(f"{path.name}.new")
    draft.write_bytes(text.encode(errors="backslashreplace"))
    draft.replace(path)


def spent_in(scratch: Path) -> float:
    """By the runs whose records are in one job's scratch folder."""
    usd = 0.0
    for pattern in (f"*/.git/*/runs/*/{EVENTS}", f"kept/*/{EVENTS}"):
        for events in scratch.glob(pattern):
            with suppress(InputError):
                usd += read_state(events.parent).spent.usd or 0
    return usd


class ResultStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.scratch = folder.resolve() / _SCRATCH
        self.design = read_design(folder)

    def save(self, design: Manifest) -> None:
        replace_file(self.folder / _DESIGN, design.model_dump_json(indent=2))
        self.design = design

    def waste(self, usd: float) -> None:
        if usd and self.design:
            self.save(self.design.model_copy(update={"wasted_usd": self.design.wasted_usd + usd}))

    def trial(self, slot: TrialId) -> Trial | None:
        path = self.folder / slot.folder / _TRIAL
        try:
            return Trial.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return None
        except ValueError:
            raise InputError(
                f"{path} is damaged, or another version of proofmill wrote it. "
                "Remove its folder to have the trial run again."
            ) from None

    def keep(self, trial: Trial, archive: bytes, *, regraded: bool = False) -> None:
        folder = self.folder / trial.folder
        self.unpack(archive, folder, replacing=folder / GRADING if regraded else folder)
        replace_file(folder / _TRIAL, trial.model_dump_json(indent=2))

    def unpack(self, archive: bytes, folder: Path, replacing: Path) -> None:
        shutil.rmtree(replacing, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        if archive:
            zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)

    def sweep(self) -> None:
        """Removes what killed workers left, once its cost is counted."""
        self.waste(sum(map(spent_in, self.scratch.glob("*"))))
        shutil.rmtree(self.scratch, ignore_errors=True)


@contextmanager
def open_store(folder: Path) -> Iterator[ResultStore]:
    read_design(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / _LOCK, timeout=0).acquire()
    except Timeout:
        raise InputError(f"Another bench is at work in {folder}. Wait, or stop it.") from None
    except OSError as error:
        raise InputError(f"{folder} cannot be made ({error.strerror}). Change --out.") from None
    with lock:
        if not (folder / ".gitignore").exists():
            (folder / ".gitignore").write_text("*\n")
        store = ResultStore(folder)
        store.sweep()
        store.scratch.mkdir(exist_ok=True)
        try:
            yield store
        finally:
            store.sweep()
