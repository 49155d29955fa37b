"""`proofmill doctor`: tests the set-up, and shows each check as it finishes."""

from pathlib import Path
from typing import Annotated

from typer import Option

from proofmill.harness.cli.options import Json, Model, Repo, Sandbox, SettingsFile, build_options


def doctor(
    model: Model = None,
    repo: Repo = Path(),
    sandbox: Sandbox = None,
    settings: SettingsFile = None,
    live: Annotated[
        bool, Option("--live", help="Have each role's model call a tool. This costs a little.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Test the set-up, and name the fix for what fails."""
    from proofmill.harness.cli import exits
    from proofmill.harness.cli.progress import show_check
    from proofmill.harness.cli.summary import CommandOutput
    from proofmill.harness.commands.doctor import diagnose
    from proofmill.harness.record.result import ExitCode
    from proofmill.harness.report.safe_terminal_writer import Screen

    options = build_options(repo, settings, sandbox, model=model)

    def command(screen: Screen) -> CommandOutput:
        checks = []
        for check in diagnose(options, lambda text: screen.line((text, "dim")), live=live):
            show_check(screen, check, whole=True)
            checks.append(check)
        document = {"version": 1, "checks": [check.model_dump() for check in checks]}
        if any(check.status == "failed" for check in checks):
            return ExitCode.ERROR, document
        return ExitCode.PASSED, document

    exits.finish(as_json, command)
