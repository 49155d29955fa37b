"""`proofmill check`: evaluates the working tree against a base."""

from pathlib import Path
from typing import Annotated

from typer import Option

from proofmill.harness.cli.options import (
    Accept,
    AcceptAll,
    Json,
    PlanFile,
    Repo,
    Sandbox,
    SettingsFile,
    Strength,
    Timeout,
    build_options,
)


def check(
    base: Annotated[
        str | None, Option(metavar="REF", help="Default: origin/HEAD, main or master, else HEAD.")
    ] = None,
    plan: PlanFile = None,
    repo: Repo = Path(),
    sandbox: Sandbox = None,
    timeout: Timeout = None,
    settings: SettingsFile = None,
    accept: Accept = None,
    accept_all: AcceptAll = False,
    strength: Strength = False,
    staged: Annotated[
        bool, Option("--staged", help="Evaluate the index, by default against HEAD.")
    ] = False,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Write JUnit XML.")] = None,
    sarif: Annotated[Path | None, Option(metavar="FILE", help="Write SARIF.")] = None,
    markdown: Annotated[Path | None, Option(metavar="FILE", help="Write Markdown.")] = None,
    as_json: Json = False,
) -> None:
    """Evaluate the working tree against a base. Needs no key."""
    from proofmill.evaluators.checks.closest_tests import SECONDS_FOR_CLOSEST_TESTS
    from proofmill.harness.cli import exits
    from proofmill.harness.cli.progress import Progress
    from proofmill.harness.cli.summary import CommandOutput, output_result
    from proofmill.harness.config import strength_flag
    from proofmill.harness.record.result import Result
    from proofmill.harness.report.report_files import ReportFiles
    from proofmill.harness.report.safe_terminal_writer import Screen
    from proofmill.harness.run.check_working_tree import check as check_working_tree

    options = build_options(
        repo,
        settings,
        sandbox,
        accept=accept,
        accept_all=accept_all,
        timeout=timeout,
        checks=strength_flag(strength),
    )

    def evaluate(screen: Screen) -> Result:
        progress = Progress(screen)
        try:
            return check_working_tree(
                options,
                base,
                plan,
                progress,
                staged=staged,
                seconds_for_closest_tests=SECONDS_FOR_CLOSEST_TESTS,
            )
        except KeyboardInterrupt:
            result = progress.interrupted()
            if result is None:
                raise
            return result

    def command(screen: Screen) -> CommandOutput:
        paths = {"junit": junit, "sarif": sarif, "markdown": markdown}
        reports = ReportFiles.prepare(repo, paths, inputs=[plan, settings])
        try:
            result = evaluate(screen)
        except Exception as error:
            reports.write_failure(error)
            raise
        output = output_result(screen, result)
        reports.write(result)
        return output

    exits.finish(as_json, command)
