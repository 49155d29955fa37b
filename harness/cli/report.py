"""`proofmill report`: write a run's HTML report or its pull request's description."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from proofmill.harness.cli.options import Json, Repo

if TYPE_CHECKING:
    from proofmill.harness.report.stored_run import StoredRun


class ReportFormat(StrEnum):
    """The values of --format."""

    html = "html"
    markdown = "markdown"


def report(
    run: Annotated[
        str | None, Argument(help="As `proofmill runs` shows it. Default: the newest.")
    ] = None,
    report_format: Annotated[
        ReportFormat, Option("--format", help="markdown is a pull request's description.")
    ] = ReportFormat.html,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Default: the run's record. Markdown is printed."),
    ] = None,
    with_hidden: Annotated[
        bool, Option("--with-hidden", help="Show hidden checks too. Needs --out.")
    ] = False,
    repo: Repo = Path(),
    as_json: Json = False,
) -> None:
    """Write a run's report, as one HTML file or as Markdown."""
    from proofmill.harness.cli import exits
    from proofmill.harness.record.result import ExitCode
    from proofmill.harness.report.safe_terminal_writer import Screen
    from proofmill.harness.run.rebuild_report import rebuild_description, rebuild_report
    from proofmill.tasks.errors import InputError

    def write_html(screen: Screen) -> tuple[int, object]:
        stored, path = rebuild_report(repo, run, out, with_hidden)
        if stored.status == "running":
            screen.line(f"{stored.result.run} is still running. The report shows it so far.")
        screen.line(f"Report: {path}")
        return ExitCode.PASSED, _document(stored, path)

    def write_markdown(screen: Screen) -> tuple[int, object]:
        if with_hidden:
            raise InputError("A description never shows hidden checks. Leave out --with-hidden.")
        stored, text = rebuild_description(repo, run, out)
        if out:
            screen.line(f"Description: {out}")
        elif not as_json:
            screen.line(text.removesuffix("\n"))
        return ExitCode.PASSED, _document(stored, out) | {"markdown": text}

    exits.finish(as_json, write_html if report_format == ReportFormat.html else write_markdown)


def _document(stored: "StoredRun", path: Path | None) -> dict[str, object]:
    return {
        "version": 1,
        "run": stored.result.run,
        "outcome": stored.result.outcome,
        "running": stored.status == "running",
        "record": str(stored.folder),
        "report": str(path.absolute()) if path else None,
    }
