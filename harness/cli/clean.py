"""`proofmill clean`: frees the disk."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from proofmill.harness.cli.options import Json, Repo

if TYPE_CHECKING:
    from proofmill.harness.commands.clean import Sweep
    from proofmill.harness.report.terminal import Screen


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
    from proofmill.harness.commands.clean import RunCleaner, Sweep, clean_home
    from proofmill.harness.record.result import ExitCode
    from proofmill.sandbox.git.command import RepositoryError
    from proofmill.sandbox.git.repository import open_repository

    def work(screen: "Screen") -> tuple[int, object]:
        sweep = Sweep(dry_run=dry_run)
        try:
            with open_repository(repo) as repository:
                RunCleaner(repository, sweep, records, unmerged).clean(runs or ())
        except RepositoryError:
            if repo != Path() or runs or records or unmerged:
                raise
            screen.line(("No repository can be read here, so only the caches are cleaned.", "dim"))
        if not runs:
            screen.busy("Cleaning the caches")
            clean_home(sweep)
            screen.idle()
        _show(screen, sweep)
        return ExitCode.ERROR if sweep.failed else ExitCode.PASSED, sweep.model_dump(mode="json")

    exits.finish(as_json, work)


def _show(screen: "Screen", sweep: "Sweep") -> None:
    from rich.filesize import decimal

    groups = (
        ("would remove" if sweep.dry_run else "removed", "green", sweep.removed),
        ("kept", "yellow", sweep.kept),
        ("failed", "bold red", sweep.failed),
    )
    width = len(groups[0][0])
    for verb, style, things in groups:
        for thing in things:
            size = decimal(thing.bytes) if thing.bytes else ""
            facts = "; ".join(filter(None, [size, thing.note]))
            about = f"{thing.name} ({facts})" if facts else thing.name
            screen.entry((f"{verb:{width}}", style), f"  {thing.kind:9}  ", text=about)
    freed = f"{'Would free' if sweep.dry_run else 'Freed'} {decimal(sweep.freed_bytes)}."
    screen.line(freed if sweep.removed or sweep.failed else "Nothing to remove.")
