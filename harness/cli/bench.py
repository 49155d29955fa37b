"""The `bench` command: its flags, and their translation into options."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from proofmill.harness.cli.options import (
    AgentEnv,
    AgentNetwork,
    Json,
    MaxIterations,
    Sandbox,
    SettingsFile,
    Timeout,
    build_options,
    enable_logging,
)

logger = logging.getLogger(__name__)

Names = list[str] | None


def bench(
    suite: Annotated[
        str, Argument(help="`builtin`, a folder of tasks or exercises, or a JSONL or Parquet file.")
    ],
    agent: Annotated[
        Names, Option(metavar="NAME", help="builtin, oracle, nop, a preset or [agents.NAME].")
    ] = None,
    agent_command: Annotated[Names, Option(metavar="CMD", help="A program to measure.")] = None,
    agent_network: AgentNetwork = False,
    agent_env: AgentEnv = None,
    answers: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Grade SWE-bench predictions or HumanEval samples."),
    ] = None,
    model: Annotated[Names, Option(metavar="NAME", help="The generator's model.")] = None,
    strategy: Annotated[
        Names, Option(metavar="NAME", help="single, best-of-N, no-review, loop or planned.")
    ] = None,
    task: Annotated[Names, Option(metavar="NAME", help="Only this task; * is a wildcard.")] = None,
    repeats: Annotated[int, Option(metavar="N", min=1, max=1000, help="Trials of each task.")] = 1,
    validate: Annotated[bool, Option("--validate", help="Check the tasks themselves.")] = False,
    regrade: Annotated[
        bool, Option("--regrade", help="Grade the answers in --out again, and run no agent.")
    ] = False,
    predictions_only: Annotated[
        bool, Option("--predictions-only", help="Write the answers to predictions/. Grade nothing.")
    ] = False,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The results' folder. Name it again to resume.")
    ] = None,
    jobs: Annotated[int | None, Option(metavar="N", min=1, help="Trials at a time.")] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run the trials on this Dask cluster.")
    ] = None,
    max_iterations: MaxIterations = None,
    max_usd: Annotated[float | None, Option(metavar="X", help="For one trial.")] = None,
    max_minutes: Annotated[float | None, Option(metavar="N", help="For one trial.")] = None,
    total_usd: Annotated[
        float | None, Option(metavar="X", help="For all trials together. Needs --max-usd.")
    ] = None,
    total_minutes: Annotated[
        float | None, Option(metavar="N", help="Start no trial after this time.")
    ] = None,
    repos: Annotated[
        Path | None, Option(metavar="DIR", help="Repositories outside the suite that it may use.")
    ] = None,
    repo: Annotated[
        Path, Option(metavar="DIR", help="The project whose settings define agents and roles.")
    ] = Path(),
    sandbox: Sandbox = None,
    timeout: Timeout = None,
    settings: SettingsFile = None,
    as_json: Json = False,
) -> None:
    """Compare agents, models and strategies on a suite.

    Flags that name agents, answers, models, strategies or tasks can be given several times.
    """
    from proofmill.harness.agents.agent_flags import agents_from_commands
    from proofmill.harness.bench import command_setup, measure_command, validate_command
    from proofmill.harness.bench.variants import VariantChoices
    from proofmill.harness.cli import exits
    from proofmill.harness.report.safe_terminal_writer import Screen

    def run(screen: Screen) -> tuple[int, object]:
        common = build_options(
            repo,
            settings,
            sandbox,
            timeout=timeout,
            max_iterations=max_iterations,
            max_usd=max_usd,
            max_minutes=max_minutes,
        )
        choices = VariantChoices(
            agents=agent or [],
            programs=agents_from_commands(agent_command or [], agent_network, agent_env or []),
            answers=answers or [],
            models=model or [],
            strategies=strategy or [],
        )
        options = command_setup.BenchOptions(
            suite=suite,
            task_patterns=task or [],
            choices=choices,
            repeats=repeats,
            regrade=regrade,
            predictions_only=predictions_only,
            repos=repos,
            common=common,
            out=out,
            jobs=jobs,
            scheduler=scheduler,
            total_usd=total_usd,
            total_minutes=total_minutes,
            # A worker process does not inherit the logging that --verbose set up.
            worker_setup=enable_logging if logger.isEnabledFor(logging.DEBUG) else None,
        )
        if validate:
            return validate_command.validate(screen, options)
        return measure_command.measure(screen, options)

    exits.finish(as_json, run)
