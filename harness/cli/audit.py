"""`proofmill audit`: label a blind sample of verdicts, and see how often they were wrong."""

from pathlib import Path
from typing import Annotated

from typer import Option

from proofmill.harness.cli.options import Json, Repo


def audit(
    count: Annotated[int, Option(metavar="N", min=1, help="How many verdicts to draw.")] = 10,
    seed: Annotated[int, Option(metavar="N", help="The same seed draws the same ones.")] = 0,
    label: Annotated[
        list[str] | None, Option(metavar="ID=LABEL", help="Store right, wrong or unsure.")
    ] = None,
    note: Annotated[str, Option(metavar="TEXT", help="Why. Goes with --label.")] = "",
    by: Annotated[str | None, Option(metavar="NAME", help="The person who labels.")] = None,
    by_model: Annotated[str | None, Option(metavar="NAME", help="The model that labels.")] = None,
    report: Annotated[bool, Option("--report", help="Show the rates, and draw nothing.")] = False,
    repo: Repo = Path(),
    as_json: Json = False,
) -> None:
    """Label a blind sample of verdicts, and see how often they were wrong."""
    from proofmill.harness.cli import exits
    from proofmill.harness.commands.audit.command import AuditOptions, run_audit
    from proofmill.harness.record.result import ExitCode

    options = AuditOptions(
        repo=repo,
        count=count,
        seed=seed,
        labels=label or [],
        note=note,
        person=by,
        model=by_model,
        report=report,
        as_json=as_json,
    )
    exits.finish(as_json, lambda screen: (ExitCode.PASSED, run_audit(screen, options)))
