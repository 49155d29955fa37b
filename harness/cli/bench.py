"""The flags of `bench`."""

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
)

Names = list[str] | None


def bench(
    suite: Annotated[
        str, Argument(help="`builtin`, a folder of tasks, or SWE-bench or HumanEval JSONL.")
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
    validate: Annotated[bool, Option("--validate", help="Prove the tasks themselves.")] = False,
    regrade: Annotated[
        bool, Option("--regrade", help="Grade the answers in --out again, and run no agent.")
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
    from proofmill.harness.bench.lineup import VariantChoices
    from proofmill.harness.bench.workers import TotalBudget
    from proofmill.harness.cli import bench_measure, bench_validate, exits
    from proofmill.harness.cli.bench_asked import BenchOptions, programs_of
    from proofmill.harness.report.terminal import Screen

    def command(screen: Screen) -> tuple[int, object]:
        caps = {"max_iterations": max_iterations, "max_usd": max_usd, "max_minutes": max_minutes}
        request = build_options(repo, settings, sandbox, False, None, timeout=timeout, **caps)
        programs = programs_of(agent_command or [], agent_network, agent_env or [])
        choices = VariantChoices(agent or (), programs, answers or (), model or (), strategy or ())
        purse = TotalBudget(total_usd, total_minutes)
        asked = BenchOptions(suite, task or [], repos, request, out, jobs, scheduler, purse)
        if validate:
            return bench_validate.validate(screen, asked, choices, regrade)
        return bench_measure.measure(screen, asked, choices, repeats, regrade)

    exits.finish(as_json, command)
