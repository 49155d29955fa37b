"""The `mine` command: its flags, and their translation into options."""

from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from proofmill.harness.cli.options import Json, Repo, Sandbox, SettingsFile, Timeout, build_options


class SuiteFormat(StrEnum):
    """The values of `--format`."""

    folders = "folders"
    swebench = "swebench"
    harbor = "harbor"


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
        SuiteFormat | None, Option(help="Default: swebench for a .jsonl file, else folders.")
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
    validate: Annotated[
        bool, Option("--validate", help="Then check the suite, as `bench --validate` does.")
    ] = False,
    repo: Repo = Path(),
    sandbox: Sandbox = None,
    timeout: Timeout = None,
    settings: SettingsFile = None,
    as_json: Json = False,
) -> None:
    """Make a benchmark suite from the repository's history. Needs no key.

    If it is interrupted, the same command continues where it stopped.
    """
    from proofmill.harness.bench.mine import command
    from proofmill.harness.bench.mine.fail_to_pass import ClassifyOptions
    from proofmill.harness.bench.mine.miner import MinerOptions
    from proofmill.harness.cli import exits

    if format is None:
        format = SuiteFormat.folders
        if out.suffix.lower() == ".jsonl":
            format = SuiteFormat.swebench
    options = command.MineOptions(
        out=out,
        format=format.value,
        revisions=revisions,
        since=since,
        max_tasks=max_tasks,
        miner=MinerOptions(max_lines, give_names, ClassifyOptions(reruns, changed_tests_only)),
        validate=validate,
        common=build_options(repo, settings, sandbox, timeout=timeout),
    )
    exits.finish(as_json, lambda screen: command.mine(screen, options))
