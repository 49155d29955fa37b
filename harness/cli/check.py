"""What `check` does. It stands apart, so that it loads nothing that only a run needs."""

from pathlib import Path

from proofmill.harness.cli.progress import Progress
from proofmill.harness.cli.summary import CommandOutput, ending_with
from proofmill.harness.config import Options
from proofmill.harness.report.terminal import Screen
from proofmill.harness.run import check as checking


def check(screen: Screen, request: Options, base: str | None, plan: Path | None) -> CommandOutput:
    progress = Progress(screen)
    try:
        return ending_with(screen, checking.check(request, base, plan, progress))
    except KeyboardInterrupt:
        if (result := progress.interrupted()) is None:
            raise
        return ending_with(screen, result)
