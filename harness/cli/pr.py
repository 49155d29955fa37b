"""The commands for GitHub Actions. All else is imported late, so that --help answers at once."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from proofmill.harness.cli import options


def pr(
    plan: options.PlanFile = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="A new folder for the result, SARIF and JUnit.")
    ] = None,
    fix: Annotated[
        bool, Option("--fix", help="If it fails, leave a branch and a patch. Pushes nothing.")
    ] = False,
    model: options.Model = None,
    max_iterations: options.MaxIterations = None,
    max_usd: options.MaxUsd = None,
    max_minutes: options.MaxMinutes = None,
    agent: options.AgentName = None,
    agent_command: options.AgentCommand = None,
    agent_network: options.AgentNetwork = False,
    agent_env: options.AgentEnv = None,
    repo: options.Repo = Path(),
    sandbox: options.Sandbox = None,
    timeout: options.Timeout = None,
    settings: options.SettingsFile = None,
    accept: options.Accept = False,
    as_json: options.Json = False,
) -> None:
    """Judge the pull request of a GitHub Actions job. Needs no key."""
    from proofmill.harness.cli import exits, pull_commands

    caps = {"max_iterations": max_iterations, "max_usd": max_usd, "max_minutes": max_minutes}
    request = options.build_options(repo, settings, sandbox, accept, model, timeout=timeout, **caps)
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
    as_json: options.Json = False,
) -> None:
    """Post a result on its pull request, or update the comment. Needs no checkout."""
    from proofmill.harness.cli import exits, pull_commands

    exits.finish(as_json, lambda screen: pull_commands.comment(screen, result, name, author))
