"""The commands for GitHub Actions. All else is imported late, so that --help answers at once."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from proofmill.harness.cli import flags


def pr(
    plan: flags.PlanFile = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="A new folder for the result, SARIF and JUnit.")
    ] = None,
    fix: Annotated[
        bool, Option("--fix", help="If it fails, leave a branch and a patch. Pushes nothing.")
    ] = False,
    model: flags.Model = None,
    max_iterations: flags.MaxIterations = None,
    max_usd: flags.MaxUsd = None,
    max_minutes: flags.MaxMinutes = None,
    agent: flags.AgentName = None,
    agent_command: flags.AgentCommand = None,
    agent_network: flags.AgentNetwork = False,
    agent_env: flags.AgentEnv = None,
    repo: flags.Repo = Path(),
    sandbox: flags.Sandbox = None,
    timeout: flags.Timeout = None,
    settings: flags.SettingsFile = None,
    accept: flags.Accept = False,
    as_json: flags.Json = False,
) -> None:
    """Judge the pull request of a GitHub Actions job. Needs no key."""
    from proofmill.harness.cli import exits, pull_commands

    caps = {"max_iterations": max_iterations, "max_usd": max_usd, "max_minutes": max_minutes}
    request = flags.request_from(repo, settings, sandbox, accept, model, timeout=timeout, **caps)
    chosen = (agent, agent_command, agent_network, agent_env or [])
    exits.finish(as_json, lambda screen: pull_commands.pr(screen, request, plan, out, fix, chosen))


def comment(
    result: Annotated[Path, Argument(help="The result.json that `pr --out` wrote.")],
    name: Annotated[
        str, Option("--name", metavar="NAME", help="Each name has a comment of its own.")
    ] = "proofmill",
    author: Annotated[
        str | None, Option(metavar="LOGIN", help="For a GitHub App's token: the app's login.")
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """Post a result on its pull request, or update the comment. Needs no checkout."""
    from proofmill.harness.cli import exits, pull_commands

    exits.finish(as_json, lambda screen: pull_commands.comment(screen, result, name, author))
