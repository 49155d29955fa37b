"""`proofmill watch`: follows a live run from another terminal."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from proofmill.harness.cli.options import Json, Repo

if TYPE_CHECKING:
    from proofmill.harness.report.safe_terminal_writer import Screen


def watch(
    run: Annotated[
        str | None, Argument(help="As `proofmill runs` shows it. Default: the one that is live.")
    ] = None,
    repo: Repo = Path(),
    as_json: Json = False,
) -> None:
    """Follow a live run to its end, and exit with its code."""
    from proofmill.harness.cli import exits
    from proofmill.harness.cli.summary import CommandOutput, output_result
    from proofmill.harness.record.result import ExitCode
    from proofmill.harness.record.store import EVENTS, find_run, is_live
    from proofmill.harness.report.stored_run import load_run
    from proofmill.sandbox.git.read_repository import open_repository
    from proofmill.tasks.errors import InputError

    def command(screen: "Screen") -> CommandOutput:
        with open_repository(repo) as repository:
            if run is None:
                folder = _only_live_record(repository.common_dir)
            else:
                folder = find_run(repository.common_dir, run)
        if is_live(folder):
            _follow(screen, folder)
        else:
            screen.line(f"{folder.name} is not running.")
        if not (folder / EVENTS).exists():
            raise InputError(f"{folder.name} was refused. Its own terminal says why.")

        stored = load_run(folder)
        result = stored.result
        if stored.status == "killed":
            screen.line(("It was killed before it could end.", "yellow"))
        if result.command == "plan" and result.stop == "done":
            screen.line("Its plan is written. Nothing was built.")
            return ExitCode.PASSED, result.model_dump(mode="json")
        return output_result(screen, result, repo)

    exits.finish(as_json, command)


def _only_live_record(git_common_dir: Path) -> Path:
    from proofmill.harness.record.store import is_live, record_folders
    from proofmill.tasks.errors import InputError

    live = [folder for folder in record_folders(git_common_dir) if is_live(folder)]
    if not live:
        raise InputError("No run is live in this repository. `proofmill runs` lists earlier ones.")
    if len(live) > 1:
        commands = [f"  proofmill watch {folder.name}" for folder in live]
        raise InputError("\n".join([f"{len(live)} runs are live. Name one:", *commands]))
    return live[0]


def _follow(screen: "Screen", folder: Path) -> None:
    """Show what the run has done, without the steps of its conversations, and then all it does."""
    from datetime import UTC, datetime

    from proofmill.harness.cli.progress import Progress
    from proofmill.harness.record.events import PlanProposed
    from proofmill.harness.record.follow_events import follow_events

    progress = Progress(screen, steps_since=datetime.now(UTC))
    try:
        for event in follow_events(folder):
            progress(event)
            if isinstance(event, PlanProposed):
                screen.line("The plan is put to the user, at the run's own terminal.")
                screen.busy("waiting for approval")
    except KeyboardInterrupt:
        screen.idle()
        screen.line("No longer watching. The run goes on.")
        raise
    screen.idle()
