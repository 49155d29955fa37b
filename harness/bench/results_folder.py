"""A benchmark's results folder: its manifest (bench.json) and its trials.

A trial exists only once its trial.json does, so killing `bench` leaves no partial trial.
"""

import io
import re
import secrets
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import Field

from proofmill.harness.bench.trial_record import (
    GRADING_FOLDER,
    TRIAL_FILE,
    StoredModel,
    Trial,
    TrialId,
)
from proofmill.harness.bench.variants import Variant
from proofmill.harness.record.store import EVENTS, read_state
from proofmill.tasks.benchmark.model import folder_name
from proofmill.tasks.errors import InputError
from proofmill.tasks.text_files import write_atomically

DEFAULT_PARENT = Path("bench-results")
VALIDATION_FOLDER = "validation"
JOB_OUTPUT_FOLDER = "kept"
"""The folder, in a job's scratch folder, for the files that go into the results."""

_MANIFEST_FILE = "bench.json"
_LOCK_FILE = ".lock"
_SCRATCH_FOLDER = ".work"
_OWN_NAMES = {_LOCK_FILE, _SCRATCH_FOLDER, VALIDATION_FOLDER, ".gitignore"}
# The temporary file of a killed write: from `write_atomically`, or from an earlier version.
_UNFINISHED_WRITE = re.compile(r"\.[0-9a-f]+\.tmp|bench\.json\.new")


class Manifest(StoredModel):
    """What a benchmark measures. Later invocations can add to it, but never remove."""

    version: Literal[1] = 1
    suite: str
    tasks: list[str] = []
    variants: list[Variant] = Field(default=[], alias="entrants")
    repeats: int = 1
    conditions: dict[str, Any] = {}
    """The caller's settings that affect every trial, such as `timeout`."""
    wasted_usd: float = 0
    """Spent on trials that ended in an error or were killed, and were run again."""


def extend_manifest(old: Manifest | None, new: Manifest) -> Manifest:
    """Add the tasks, variants and repeats of `new` to `old`.

    Raise InputError if the new trials would not be comparable with the stored ones.
    """
    if old is None:
        return new
    variants = {variant.key: variant for variant in old.variants}
    for variant in new.variants:
        if variant.key in variants and variants[variant.key] != variant:
            raise InputError(
                f"These results hold {variant.agent} with another command, version or budget. To "
                "continue with that one, name no agent. To measure this one, name another --out."
            )
        variants.setdefault(variant.key, variant)

    common = [variant.common_settings for variant in variants.values() if not variant.answers]
    if new.conditions != old.conditions or any(other != common[0] for other in common):
        raise InputError(
            "These results were made with other caps, roles or settings, which bench.json lists. "
            "Pass the same, or name another --out."
        )
    return old.model_copy(
        update={
            "variants": list(variants.values()),
            "repeats": max(old.repeats, new.repeats),
            "tasks": list(dict.fromkeys([*old.tasks, *new.tasks])),
        }
    )


def read_manifest(folder: Path) -> Manifest | None:
    """Return the folder's manifest, or None if it is new. Reject a folder with other content."""
    path = folder / _MANIFEST_FILE
    if path.exists():
        try:
            return Manifest.model_validate_json(path.read_bytes())
        except ValueError:
            raise InputError(
                f"{path} is damaged, or another version of proofmill wrote it."
            ) from None
    if folder.is_file() or (folder.is_dir() and not all(map(_is_ours, folder.iterdir()))):
        raise InputError(f"{folder} holds something else. Name a new or empty folder with --out.")
    return None


def _is_ours(path: Path) -> bool:
    """Return True for what `bench` may leave in a folder before it has written a manifest."""
    return path.name in _OWN_NAMES or _UNFINISHED_WRITE.fullmatch(path.name) is not None


def new_results_folder(suite: str) -> Path:
    """Return a new name for the results folder, for use when `--out` is not given."""
    name = folder_name(Path(suite).name.partition(".")[0])
    return DEFAULT_PARENT / f"{date.today():%Y%m%d}-{name}-{secrets.token_hex(2)}"


def write_result_file(path: Path, text: str) -> None:
    """Write a file atomically. Lone surrogates, which file names can bring, are escaped."""
    write_atomically(path, text.encode(errors="backslashreplace"))


def usd_spent_in(scratch: Path) -> float:
    """Return what the runs recorded in one job's scratch folder have spent."""
    usd = 0.0
    for pattern in (f"*/.git/*/runs/*/{EVENTS}", f"{JOB_OUTPUT_FOLDER}/*/{EVENTS}"):
        for events in scratch.glob(pattern):
            with suppress(InputError):
                usd += read_state(events.parent).usage.usd or 0
    return usd


def zip_folder(folder: Path) -> bytes:
    """Return the folder's regular files as a zip archive, which a worker can send back."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", strict_timestamps=False) as archive:
        for path in sorted(folder.rglob("*")):
            if path.is_file() and not path.is_symlink():
                archive.write(path, path.relative_to(folder))
    return buffer.getvalue()


def _extract(archive: bytes, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if archive:
        with zipfile.ZipFile(io.BytesIO(archive)) as files:
            files.extractall(folder)


class ResultStore:
    """Reads and writes one results folder. Get one from `open_store`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.scratch = folder.resolve() / _SCRATCH_FOLDER
        self.manifest = read_manifest(folder)

    def save_manifest(self, manifest: Manifest) -> None:
        write_result_file(self.folder / _MANIFEST_FILE, manifest.model_dump_json(indent=2))
        self.manifest = manifest

    def add_wasted_usd(self, usd: float) -> None:
        """Record spending that belongs to no stored trial."""
        if usd and self.manifest:
            wasted = self.manifest.wasted_usd + usd
            self.save_manifest(self.manifest.model_copy(update={"wasted_usd": wasted}))

    def load_trial(self, trial_id: TrialId) -> Trial | None:
        path = self.folder / trial_id.folder / TRIAL_FILE
        try:
            return Trial.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return None
        except ValueError:
            raise InputError(
                f"{path} is damaged, or another version of proofmill wrote it. "
                "Remove its folder to have the trial run again."
            ) from None

    def save_trial(self, trial: Trial, archive: bytes, *, regraded: bool) -> None:
        """Store a trial and its files. After a regrade, only the grading files are replaced."""
        folder = self.folder / trial.folder
        outdated = folder / GRADING_FOLDER if regraded else folder
        shutil.rmtree(outdated, ignore_errors=True)
        _extract(archive, folder)
        write_result_file(folder / TRIAL_FILE, trial.model_dump_json(indent=2))

    def save_validation(self, task: str, archive: bytes) -> None:
        """Store the evidence from validating a task."""
        folder = self.folder / VALIDATION_FOLDER / folder_name(task)
        shutil.rmtree(folder, ignore_errors=True)
        _extract(archive, folder)

    def clear_scratch(self) -> None:
        """Count the cost of what killed workers left behind, and then remove it."""
        self.add_wasted_usd(sum(usd_spent_in(job) for job in self.scratch.glob("*")))
        shutil.rmtree(self.scratch, ignore_errors=True)


@contextmanager
def open_store(folder: Path) -> Iterator[ResultStore]:
    """Create and lock a results folder."""
    read_manifest(folder)  # Rejects someone else's folder before anything is written to it.
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / _LOCK_FILE, timeout=0).acquire()
    except Timeout:
        raise InputError(f"Another bench is running in {folder}. Wait, or stop it.") from None
    except OSError as error:
        raise InputError(f"{folder} cannot be made ({error.strerror}). Change --out.") from None
    with lock:
        gitignore = folder / ".gitignore"
        if not gitignore.exists():
            gitignore.write_text("*\n")
        store = ResultStore(folder)
        store.clear_scratch()
        store.scratch.mkdir(exist_ok=True)
        try:
            yield store
        finally:
            store.clear_scratch()
