"""`report`: writes the HTML report or the description of the run that a user names."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from proofmill.harness.errors import is_disk_full
from proofmill.harness.record.build_result import REPORT_FILE
from proofmill.harness.record.events import Started
from proofmill.harness.record.store import EVENTS, UNREADABLE, find_run, read_events, record_folders
from proofmill.harness.report.html.page import render_page, save_page
from proofmill.harness.report.stored_run import StoredRun, load_run
from proofmill.harness.run.describe_run import describe_run
from proofmill.sandbox.git.read_repository import open_repository
from proofmill.tasks.errors import InputError


def rebuild_report(
    repo: Path, run_name: str | None, out: Path | None, with_hidden: bool
) -> tuple[StoredRun, Path]:
    """Write the report of the run that a user names, or of the newest run.

    Return the run and the report's path.
    """
    with open_repository(repo) as repository:
        folder = _find_record(repository.common_dir, run_name)
    if out and out.resolve() == (folder / REPORT_FILE).resolve():
        out = None
    if out:
        _check_destination(out, runs_folder=folder.parent)
    elif with_hidden:
        raise InputError(
            "--with-hidden needs --out FILE, outside the record: "
            "the record's own report never shows hidden checks."
        )
    run = load_run(folder)
    page = render_page(run, with_hidden=with_hidden)
    with _refusing_unwritable(out or folder / REPORT_FILE):
        return run, save_page(page, folder, out)


def rebuild_description(
    repo: Path, run_name: str | None, out: Path | None
) -> tuple[StoredRun, str]:
    """Return a run and its description, which is also written to `out` if that is given."""
    with open_repository(repo) as repository:
        run = load_run(_find_record(repository.common_dir, run_name))
        text = describe_run(repository, run)
    if out:
        _check_destination(out, runs_folder=run.folder.parent)
        with _refusing_unwritable(out):
            out.write_text(text, encoding="utf-8")
    return run, text


@contextmanager
def _refusing_unwritable(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if is_disk_full(error):
            raise  # An infrastructure error, not a wrong argument.
        raise InputError(
            f"{path} cannot be written ({error.strerror}). Name another file with --out."
        ) from None


def _check_destination(out: Path, runs_folder: Path) -> None:
    """Raise InputError unless a report can be written to the file that --out names."""
    if out.is_dir():
        problem = "is a folder"
    elif not out.parent.is_dir():
        problem = "is in a folder that does not exist"
    elif out.resolve().is_relative_to(runs_folder.resolve()):
        problem = "is inside a run's record"
    else:
        return
    raise InputError(f"{out} {problem}. Name another file with --out.")


def _find_record(git_common_dir: Path, run_name: str | None) -> Path:
    """Return the folder of the run that a user names, or of the newest run."""
    folders = record_folders(git_common_dir)
    if not folders:
        raise InputError("This repository has no runs yet. `proofmill check` or `run` makes one.")
    if run_name is None:
        return max(folders, key=_last_start_time)
    return find_run(git_common_dir, run_name)


def _last_start_time(folder: Path) -> float:
    """Return when a run last started, which is the order of `proofmill runs`.

    A damaged record gets its file's time, so that if it is the newest it is reported, not skipped.
    """
    try:
        starts = [event.time for event in read_events(folder) if isinstance(event, Started)]
        return max(starts).timestamp()
    except UNREADABLE:
        return (folder / EVENTS).stat().st_mtime
