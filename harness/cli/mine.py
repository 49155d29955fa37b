"""`proofmill mine`: a benchmark suite from a repository's own history."""

from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from proofmill.harness.cli.options import Json, Repo, Sandbox, SettingsFile, Timeout, build_options


class Format(StrEnum):
    folders = "folders"
    swebench = "swebench"


def mine(
    out: Annotated[Path, Option(metavar="PATH", help="The suite: a folder, or a .jsonl file.")],
    revisions: Annotated[
        str, Argument(metavar="[RANGE]", help="A branch, or a range such as v1.0..main.")
    ] = "HEAD",
    since: Annotated[
        datetime | None,
        Option(metavar="YYYY-MM-DD", formats=["%Y-%m-%d"], help="Leave out older commits."),
    ] = None,
    max_tasks: Annotated[int, Option(metavar="N", min=1, help="Stop at this many tasks.")] = 50,
    format: Annotated[
        Format | None, Option(help="Default: swebench for a .jsonl file, else folders.")
    ] = None,
    max_lines: Annotated[
        int, Option(metavar="N", min=1, help="Skip commits that change more, tests aside.")
    ] = 500,
    give_names: Annotated[
        bool,
        Option(
            "--give-names", help="Add names that the tests need to the spec, and keep the task."
        ),
    ] = False,
    reruns: Annotated[
        int, Option(metavar="N", min=1, help="Further runs that look for flaky tests.")
    ] = 2,
    changed_tests_only: Annotated[
        bool, Option("--changed-tests-only", help="Grade by the commit's own test files alone.")
    ] = False,
    repo: Repo = Path(),
    sandbox: Sandbox = None,
    timeout: Timeout = None,
    settings: SettingsFile = None,
    as_json: Json = False,
) -> None:
    """Make a benchmark suite from the repository's history. Needs no key.

    Stopped halfway, the same command goes on where it was.
    """
    from proofmill.harness.bench.mine.command import MineOptions
    from proofmill.harness.bench.mine.fail_to_pass import ValidationOptions
    from proofmill.harness.bench.mine.miner import Choices
    from proofmill.harness.cli import exits, mine_progress

    request = build_options(repo, settings, sandbox, timeout=timeout)
    format = format or (Format.swebench if out.suffix.lower() == ".jsonl" else Format.folders)
    choices = Choices(max_lines, give_names, ValidationOptions(reruns, changed_tests_only))
    order = MineOptions(out, format.value, revisions, since, max_tasks, choices)
    exits.finish(as_json, lambda screen: mine_progress.mine_on(screen, request, order))
