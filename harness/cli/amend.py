"""`proofmill amend`: changes what an earlier run built."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from proofmill.harness.cli.options import (
    Accept,
    AcceptAll,
    AgentCommand,
    AgentEnv,
    AgentName,
    AgentNetwork,
    Jobs,
    Json,
    MaxIterations,
    MaxMinutes,
    MaxTurns,
    MaxUsd,
    Model,
    Repo,
    Sandbox,
    SettingsFile,
    Timeout,
    Yes,
    build_options,
)


def amend(
    run: Annotated[str, Argument(help="The run's name, as `proofmill runs` shows it.")],
    spec: Annotated[Path | None, Option(metavar="FILE", help="The edited spec.")] = None,
    plan: Annotated[Path | None, Option(metavar="FILE", help="The edited plan.")] = None,
    prompt: Annotated[str | None, Option(metavar="TEXT", help="The change, in words.")] = None,
    jobs: Jobs = None,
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
    repo: Repo = Path(),
    sandbox: Sandbox = None,
    timeout: Timeout = None,
    settings: SettingsFile = None,
    accept: Accept = None,
    accept_all: AcceptAll = False,
    as_json: Json = False,
) -> None:
    """Change a run's work, and build only what differs. Its agent and flags stay."""
    from proofmill.harness.agents.agent_flags import agent_from_flags
    from proofmill.harness.cli import exits
    from proofmill.harness.cli.progress import Progress
    from proofmill.harness.cli.prompter import find_prompter
    from proofmill.harness.cli.summary import CommandOutput, output_result
    from proofmill.harness.report.safe_terminal_writer import Screen
    from proofmill.harness.run.amend import AmendSpec
    from proofmill.harness.run.amend import amend as amend_run
    from proofmill.harness.run.finish_hook import FinishHook

    options = build_options(
        repo,
        settings,
        sandbox,
        accept=accept,
        accept_all=accept_all,
        model=model,
        timeout=timeout,
        max_turns=max_turns,
        jobs=jobs,
        max_iterations=max_iterations,
        max_usd=max_usd,
        max_minutes=max_minutes,
    )
    on_finish = FinishHook()

    def command(screen: Screen) -> CommandOutput:
        chosen_agent = agent_from_flags(agent, agent_command, agent_network, agent_env or [])
        prompter = find_prompter(screen, yes, spec)
        request = AmendSpec(run, spec, plan, prompt, chosen_agent, prompter)
        result = amend_run(options, request, Progress(screen), on_finish)
        return output_result(screen, result, repo)

    exits.finish(as_json, command, on_finish)
