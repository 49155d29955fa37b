"""The commands. All else is imported late, so that --help answers at once."""

import atexit
import gc
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from proofmill.harness.cli import audit, bench, clean, mine, pr, report, schema
from proofmill.harness.cli.options import (
    Accept,
    AgentCommand,
    AgentEnv,
    AgentName,
    AgentNetwork,
    Json,
    MaxIterations,
    MaxMinutes,
    MaxTurns,
    MaxUsd,
    Model,
    PlanFile,
    Repo,
    Sandbox,
    SettingsFile,
    Timeout,
    Yes,
    build_options,
    with_notice,
)

_SPEC = "What to build: a file, a folder of them, or - for standard input."

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"proofmill {version('proofmill')}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """A spec goes in, a checked branch comes out.

    Exit codes: 0 passed, 1 failed, 2 bad input, 3 unresolved, 4 error, 130 interrupted.
    """


@app.command()
def demo(
    sandbox: Sandbox = None,
    timeout: Timeout = None,
    settings: SettingsFile = None,
    as_json: Json = False,
) -> None:
    """Run the whole loop on a bundled web app. Needs no key."""
    from proofmill.harness.cli import commands, exits

    request = build_options(Path(), settings, sandbox, timeout=timeout)
    exits.finish(as_json, lambda screen: commands.demo(screen, request))


@app.command()
def check(
    base: Annotated[
        str | None, Option(metavar="REF", help="Default: origin/HEAD, main or master, else HEAD.")
    ] = None,
    plan: PlanFile = None,
    repo: Repo = Path(),
    sandbox: Sandbox = None,
    timeout: Timeout = None,
    settings: SettingsFile = None,
    accept: Accept = False,
    as_json: Json = False,
) -> None:
    """Judge the working tree against a base. Needs no key."""
    from proofmill.harness.cli import check as check_command
    from proofmill.harness.cli import exits

    request = build_options(repo, settings, sandbox, accept, timeout=timeout)
    exits.finish(as_json, lambda screen: check_command.check(screen, request, base, plan))


@app.command()
def run(
    spec: Annotated[Path | None, Argument(help=_SPEC)] = None,
    plan: PlanFile = None,
    max_iterations: MaxIterations = None,
    max_turns: MaxTurns = None,
    max_usd: MaxUsd = None,
    max_minutes: MaxMinutes = None,
    model: Model = None,
    agent: AgentName = None,
    agent_command: AgentCommand = None,
    agent_network: AgentNetwork = False,
    agent_env: AgentEnv = None,
    yes: Yes = False,
    init: Annotated[bool, Option("--init", help="Make the repository if there is none.")] = False,
    repo: Repo = Path(),
    sandbox: Sandbox = None,
    timeout: Timeout = None,
    settings: SettingsFile = None,
    accept: Accept = False,
    as_json: Json = False,
) -> None:
    """Plan a spec, then build and judge it task by task."""
    from proofmill.harness.cli import commands, exits

    caps = {"max_iterations": max_iterations, "max_usd": max_usd, "max_minutes": max_minutes}
    request = build_options(
        repo, settings, sandbox, accept, model, timeout=timeout, max_turns=max_turns, **caps
    )
    request = with_notice(request)
    chosen = (agent, agent_command, agent_network, agent_env or [])
    exits.finish(
        as_json,
        lambda screen: commands.run(
            screen, request, spec, plan, commands.agent_of(*chosen), init, yes
        ),
        request.notice,
    )


@app.command()
def resume(
    run: Annotated[str, Argument(help="The run's name, as `proofmill runs` shows it.")],
    note: Annotated[str | None, Option(metavar="TEXT", help="A hint for the generator.")] = None,
    accept_revision: Annotated[
        bool, Option("--accept-revision", help="Accept a revision that weakened the plan.")
    ] = False,
    max_iterations: MaxIterations = None,
    max_turns: MaxTurns = None,
    max_usd: MaxUsd = None,
    max_minutes: MaxMinutes = None,
    model: Model = None,
    yes: Yes = False,
    repo: Repo = Path(),
    sandbox: Sandbox = None,
    timeout: Timeout = None,
    settings: SettingsFile = None,
    accept: Accept = False,
    as_json: Json = False,
) -> None:
    """Go on with a run that was cut short. Flags left out stay as they were."""
    from proofmill.harness.cli import commands, exits

    caps = {"max_iterations": max_iterations, "max_usd": max_usd, "max_minutes": max_minutes}
    request = build_options(
        repo, settings, sandbox, accept, model, timeout=timeout, max_turns=max_turns, **caps
    )
    request = with_notice(request)
    exits.finish(
        as_json,
        lambda screen: commands.resume(screen, request, run, yes, note, accept_revision),
        request.notice,
    )


@app.command()
def runs(repo: Repo = Path(), as_json: Json = False) -> None:
    """List the repository's runs, newest first."""
    from proofmill.harness.cli import commands, exits

    exits.finish(as_json, lambda screen: commands.runs(screen, repo))


@app.command()
def plan(
    spec: Annotated[Path, Argument(help=_SPEC)],
    out: Annotated[Path, Option(metavar="PLAN", help="The plan file to write.")],
    model: Model = None,
    max_usd: MaxUsd = None,
    max_minutes: MaxMinutes = None,
    yes: Yes = False,
    repo: Repo = Path(),
    sandbox: Sandbox = None,
    timeout: Timeout = None,
    settings: SettingsFile = None,
    as_json: Json = False,
) -> None:
    """Write a spec's plan, for you to read and edit."""
    from proofmill.harness.cli import commands, exits

    caps = {"max_usd": max_usd, "max_minutes": max_minutes}
    request = build_options(repo, settings, sandbox, False, model, timeout=timeout, **caps)
    exits.finish(as_json, lambda screen: commands.plan(screen, request, spec, out, yes))


@app.command()
def doctor(
    model: Model = None,
    repo: Repo = Path(),
    sandbox: Sandbox = None,
    settings: SettingsFile = None,
    as_json: Json = False,
) -> None:
    """Test the set-up, and name the fix for what fails."""
    from proofmill.harness.cli import commands, exits

    request = build_options(repo, settings, sandbox, model=model)
    exits.finish(as_json, lambda screen: commands.doctor(screen, request))


app.command()(report.report)
app.command()(audit.audit)
app.command()(clean.clean)
app.command()(bench.bench)
app.command()(mine.mine)
app.command()(schema.schema)
app.command()(pr.pr)
app.command()(pr.comment)


def collect_garbage_seldom() -> None:
    """Imports and big trees make objects by the hundred thousand, and nearly all of them stay."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def main() -> None:
    collect_garbage_seldom()
    try:
        app()
    except SystemExit as ending:
        # The parser has shown its message. A script that asked for JSON is still owed a document.
        if (
            describe := getattr(ending.__context__, "format_message", None)
        ) and "--json" in sys.argv:
            from proofmill.harness.cli import exits

            exits.print_document(exits.refusal(describe()))
        raise
