"""`proofmill demo`: runs the whole loop on a bundled app, with replayed replies."""

from pathlib import Path

from proofmill.harness.cli.options import Json, Sandbox, SettingsFile, Timeout, build_options


def demo(
    sandbox: Sandbox = None,
    timeout: Timeout = None,
    settings: SettingsFile = None,
    as_json: Json = False,
) -> None:
    """Run the whole loop on a bundled web app. Needs no key."""
    from proofmill.harness.cli import exits
    from proofmill.harness.cli.progress import Progress
    from proofmill.harness.cli.summary import CommandOutput, output_result
    from proofmill.harness.commands.demo.replay import NOTICE, run_demo
    from proofmill.harness.report.safe_terminal_writer import Screen

    options = build_options(Path(), settings, sandbox, timeout=timeout)

    def command(screen: Screen) -> CommandOutput:
        screen.line((NOTICE, "yellow"), "\n")
        repo, result = run_demo(options, Progress(screen))
        output = output_result(screen, result, repo)
        screen.line("\n", (NOTICE, "yellow"))
        return output

    exits.finish(as_json, command)
