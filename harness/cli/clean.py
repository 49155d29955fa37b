"""`proofmill clean`: free the disk space that runs have used."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from proofmill.harness.cli.options import Json, Repo


def clean(
    runs: Annotated[
        list[str] | None,
        Argument(metavar="[RUN]...", help="Only these runs, and no caches. Default: everything."),
    ] = None,
    records: Annotated[
        bool, Option("--records", help="Remove run records too. That ends `resume` and `report`.")
    ] = False,
    unmerged: Annotated[
        bool, Option("--unmerged", help="Remove runs' branches even if their work is unmerged.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would go.")] = False,
    repo: Repo = Path(),
    as_json: Json = False,
) -> None:
    """Remove worktrees, merged branches, containers, images and caches."""
    from proofmill.harness.cli import exits
    from proofmill.harness.commands.clean import run_clean
    from proofmill.harness.record.result import ExitCode
    from proofmill.harness.report.safe_terminal_writer import Screen

    def command(screen: Screen) -> tuple[int, object]:
        cleanup = run_clean(
            screen, repo, runs or [], records=records, unmerged=unmerged, dry_run=dry_run
        )
        code = ExitCode.ERROR if cleanup.failed else ExitCode.PASSED
        return code, cleanup.model_dump(mode="json")

    exits.finish(as_json, command)
