"""Describes a run for its pull request, with the earlier rounds that its branch holds."""

import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from proofmill.evaluators.codes import Code
from proofmill.evaluators.verdict import Note
from proofmill.harness.report.pull_request import DESCRIPTION_FILE, render_description
from proofmill.harness.report.stored_run import StoredRun, load_run
from proofmill.harness.run.request_and_manifest import RunManifest
from proofmill.harness.run.working_tree_base import find_working_tree_commit
from proofmill.sandbox.git.read_and_write_trees import ProjectView
from proofmill.sandbox.git.read_repository import Repository
from proofmill.tasks.errors import InputError
from proofmill.tasks.text_files import write_atomically

logger = logging.getLogger(__name__)

_MAX_ROUNDS = 50


def describe_run(repository: Repository, run: StoredRun) -> str:
    """Return the description of a run's pull request."""
    earlier = _earlier_rounds(repository, run)
    issue = None
    for each in (*earlier, run):
        with suppress(InputError):  # The record of a check has no manifest.
            manifest = RunManifest.load(each.folder)
            repository = repository.with_view(ProjectView(manifest.prefix, frozenset()))
            if manifest.spec and manifest.spec.issue:
                issue = manifest.spec.issue
    base = (earlier[0] if earlier else run).result.base
    if base and find_working_tree_commit(repository, "--max-count=1", base):
        text = f"The commit {base[:10]}, which holds uncommitted work that the run started from"
        note = Note(code=Code.UNCOMMITTED_BASE, text=text, not_checked=True)
        run = replace(run, result=run.result.with_notes(note))
    return render_description(run, repository, issue, earlier)


def _earlier_rounds(repository: Repository, run: StoredRun) -> list[StoredRun]:
    """Return the amended runs whose unmerged work this one continues, oldest first."""
    rounds: list[StoredRun] = []
    with suppress(InputError):  # A record may have been cleaned away.
        while run.result.amends and len(rounds) < _MAX_ROUNDS:
            amended = load_run(run.folder.parent / run.result.amends)
            tip = amended.result.commit
            if tip is None or tip != run.result.base or _is_merged(repository, tip):
                break
            rounds.insert(0, amended)
            run = amended
    return rounds


def _is_merged(repository: Repository, commit: str) -> bool:
    """Return whether the default branch has the commit."""
    default = next(filter(repository.commit, ("origin/HEAD", "main", "master")), "HEAD")
    return repository.git.maybe("merge-base", "--is-ancestor", commit, default) is not None


def save_description(repository: Repository, folder: Path) -> None:
    """Write the description into the record. The outcome is settled, so nothing is raised."""
    try:
        # One from before the run was resumed must not pass for this one.
        (folder / DESCRIPTION_FILE).unlink(missing_ok=True)
        write_atomically(folder / DESCRIPTION_FILE, describe_run(repository, load_run(folder)))
    except (Exception, KeyboardInterrupt):
        logger.info("The description was not written", exc_info=True)
