"""`proofmill report`: a run's HTML report, made again from its record."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from proofmill.harness.cli.options import Json, Repo


def report(
    run: Annotated[
        str | None, Argument(help="As `proofmill runs` shows it. Default: the newest.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Default: report.html in the run's record.")
    ] = None,
    with_hidden: Annotated[
        bool, Option("--with-hidden", help="Show hidden checks too. Needs --out.")
    ] = False,
    repo: Repo = Path(),
    as_json: Json = False,
) -> None:
    """Write a run's report, as one HTML file."""
    from proofmill.harness.cli import exits
    from proofmill.harness.record.result import ExitCode
    from proofmill.harness.report.rebuilding import rebuild
    from proofmill.harness.report.terminal import Screen

    def write(screen: Screen) -> tuple[int, object]:
        source, path = rebuild(repo, run, out, with_hidden)
        running = source.state == "running"
        if running:
            screen.line(f"{source.result.run} is still running. The report shows it so far.")
        screen.line(f"Report: {path}")
        return ExitCode.PASSED, {
            "version": 1,
            "run": source.result.run,
            "outcome": source.result.outcome,
            "running": running,
            "record": str(source.folder),
            "report": str(path.absolute()),
        }

    exits.finish(as_json, write)
