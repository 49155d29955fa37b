"""Finds the run that a person names, and writes its report where they ask."""

from pathlib import Path

from proofmill.harness.errors import is_disk_full
from proofmill.harness.record.events import Started
from proofmill.harness.record.outcome import REPORT_FILE
from proofmill.harness.record.store import EVENTS, UNREADABLE, find_run, read_events, record_folders
from proofmill.harness.report.html.page import render, save
from proofmill.harness.report.stored_run import StoredRun, load_run
from proofmill.sandbox.git.repository import open_repository
from proofmill.tasks.errors import InputError


def rebuild(
    repo: Path, name: str | None, out: Path | None, with_hidden: bool
) -> tuple[StoredRun, Path]:
    with open_repository(repo) as repository:
        folder = _find(repository.common_dir, name)
    if out and out.resolve() == (folder / REPORT_FILE).resolve():
        out = None
    if out:
        _check_destination(out, folder.parent)
    elif with_hidden:
        raise InputError(
            "--with-hidden needs --out FILE, outside the record: "
            "the record's own report never shows hidden checks."
        )
    source = load_run(folder)
    page = render(source, with_hidden=with_hidden)
    try:
        return source, save(page, folder, out)
    except OSError as error:
        if is_disk_full(error):
            raise  # A breakdown, not a wrong argument.
        raise InputError(
            f"{out or folder / REPORT_FILE} cannot be written ({error.strerror}). "
            "Name another file with --out."
        ) from None


def _check_destination(out: Path, runs: Path) -> None:
    causes = {
        "is a folder": out.is_dir(),
        "is in a folder that does not exist": not out.parent.is_dir(),
        "is inside a run's record": out.resolve().is_relative_to(runs.resolve()),
    }
    if cause := next((cause for cause, holds in causes.items() if holds), None):
        raise InputError(f"{out} {cause}. Name another file with --out.")


def _find(git_common_dir: Path, name: str | None) -> Path:
    if not (folders := record_folders(git_common_dir)):
        raise InputError("This repository has no runs yet. `proofmill check` or `run` makes one.")
    return max(folders, key=_last_start) if name is None else find_run(git_common_dir, name)


def _last_start(folder: Path) -> float:
    """The order of `proofmill runs`. A damaged record that is newest is named, not passed over."""
    try:
        return max(e.time for e in read_events(folder) if isinstance(e, Started)).timestamp()
    except UNREADABLE:
        return (folder / EVENTS).stat().st_mtime
