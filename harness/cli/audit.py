"""`proofmill audit`: label a blind sample of verdicts, and see how often they were wrong."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from proofmill.harness.cli.options import Json, Repo

_Name = str | None


def audit(
    count: Annotated[int, Option(metavar="N", min=1, help="How many verdicts to draw.")] = 10,
    seed: Annotated[int, Option(metavar="N", help="The same seed draws the same ones.")] = 0,
    label: Annotated[
        list[str] | None, Option(metavar="ID=LABEL", help="Store right, wrong or unsure.")
    ] = None,
    note: Annotated[str, Option(metavar="TEXT", help="Why. Goes with --label.")] = "",
    by: Annotated[_Name, Option(metavar="NAME", help="The person who labels.")] = None,
    by_model: Annotated[_Name, Option(metavar="NAME", help="The model that labels.")] = None,
    report: Annotated[bool, Option("--report", help="Show the rates, and draw nothing.")] = False,
    repo: Repo = Path(),
    as_json: Json = False,
) -> None:
    """Label a blind sample of verdicts, and see how often they were wrong."""
    from proofmill.harness.cli import exits
    from proofmill.harness.commands.audit import command
    from proofmill.harness.commands.audit.command import Audit, show_report
    from proofmill.harness.report.terminal import Screen
    from proofmill.sandbox.git.repository import open_repository
    from proofmill.tasks.errors import InputError

    def carry_out(screen: Screen) -> object:
        named = command.named_labeller(by, by_model)
        if note and not label:
            raise InputError("--note goes with --label ID=LABEL. Add one, or drop the note.")
        with open_repository(repo) as repository:
            work = Audit(repository, lambda warning: screen.line((warning, "yellow")))
            stored = command.store(screen, work, named, label, note) if label else None
            if report:
                show_report(screen, work)
                return work.report()
            if stored:
                return stored
            labeller = named or command.git_user(repository)
            cases = work.sample(labeller, count, seed)
            if as_json or not (screen.is_terminal and sys.stdin and sys.stdin.isatty()):
                return command.print_sample(screen, work, cases, as_json=as_json)
            command.interview(screen, work, labeller, cases)
            return None

    exits.finish(as_json, lambda screen: (0, carry_out(screen)))
