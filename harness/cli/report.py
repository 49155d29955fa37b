"""`proofmill report`: write a run's HTML report again, from its record."""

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
    from proofmill.harness.report.html.page import rebuild_report
    from proofmill.harness.report.safe_terminal_writer import Screen

    def command(screen: Screen) -> tuple[int, object]:
        stored, path = rebuild_report(repo, run, out, with_hidden)
        is_running = stored.status == "running"
        if is_running:
            screen.line(f"{stored.result.run} is still running. The report shows it so far.")
        screen.line(f"Report: {path}")
        document = {
            "version": 1,
            "run": stored.result.run,
            "outcome": stored.result.outcome,
            "running": is_running,
            "record": str(stored.folder),
            "report": str(path.absolute()),
        }
        return ExitCode.PASSED, document

    exits.finish(as_json, command)
