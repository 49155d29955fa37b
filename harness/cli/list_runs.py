"""`proofmill runs`: lists the repository's runs."""

from pathlib import Path

from proofmill.harness.cli.options import Json, Repo


def runs(repo: Repo = Path(), as_json: Json = False) -> None:
    """List the repository's runs, newest first."""
    from proofmill.harness.cli import exits
    from proofmill.harness.cli.summary import CommandOutput, show_runs
    from proofmill.harness.record.list_runs import list_runs
    from proofmill.harness.record.result import ExitCode
    from proofmill.harness.report.safe_terminal_writer import Screen

    def command(screen: Screen) -> CommandOutput:
        listed = list_runs(repo, lambda warning: screen.line((warning, "yellow")))
        show_runs(screen, listed)
        documents = []
        for run in listed:
            document = run.result.model_dump(mode="json")
            document["running"] = run.running
            if run.running:
                document["stop"] = None
            documents.append(document)
        return ExitCode.PASSED, documents

    exits.finish(as_json, command)
