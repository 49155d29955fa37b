"""`proofmill init`: writes the detected settings to proofmill.toml."""

from pathlib import Path

from proofmill.harness.cli.options import Json, Repo, Sandbox, SettingsFile, build_options


def init(
    repo: Repo = Path(),
    sandbox: Sandbox = None,
    settings: SettingsFile = None,
    as_json: Json = False,
) -> None:
    """Write the detected settings to proofmill.toml. Never overwrites."""
    from proofmill.harness.cli import exits
    from proofmill.harness.cli.summary import CommandOutput, show_environment
    from proofmill.harness.commands.init import write_settings
    from proofmill.harness.record.result import ExitCode
    from proofmill.harness.report.safe_terminal_writer import Screen

    options = build_options(repo, settings, sandbox)

    def command(screen: Screen) -> CommandOutput:
        path, chosen = write_settings(options, lambda text: screen.line((text, "dim")))
        environment = None
        if chosen:
            show_environment(screen, chosen)
            environment = chosen.model_dump()
        screen.line(f"\nWrote {path}. Read it, and commit it.")
        document = {"version": 1, "file": str(path), "environment": environment}
        return ExitCode.PASSED, document

    exits.finish(as_json, command)
