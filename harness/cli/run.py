"""`proofmill run`, and its two partial forms: `plan` stops early, and `resume` continues."""

import shlex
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
    PlanFile,
    Repo,
    Sandbox,
    SettingsFile,
    Timeout,
    Yes,
    build_options,
)

_SPEC_HELP = "What to build: a file, a folder of them, or - for standard input."
_Prompt = Annotated[str | None, Option(metavar="TEXT", help="What to build, in place of a file.")]
_Issue = Annotated[
    int | None, Option(metavar="N", min=1, help="Take this GitHub issue as the spec.")
]
_FromWorkingTree = Annotated[
    bool, Option("--from-working-tree", help="Start from your uncommitted work, not from HEAD.")
]


def run(
    spec: Annotated[Path | None, Argument(help=_SPEC_HELP)] = None,
    plan: PlanFile = None,
    prompt: _Prompt = None,
    issue: _Issue = None,
    from_working_tree: _FromWorkingTree = False,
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
    init: Annotated[bool, Option("--init", help="Make the repository if there is none.")] = False,
    repo: Repo = Path(),
    sandbox: Sandbox = None,
    timeout: Timeout = None,
    settings: SettingsFile = None,
    accept: Accept = None,
    accept_all: AcceptAll = False,
    as_json: Json = False,
) -> None:
    """Plan a spec, then build and evaluate it task by task."""
    from proofmill.harness.agents.agent_flags import agent_from_flags
    from proofmill.harness.cli import exits
    from proofmill.harness.cli.progress import Progress
    from proofmill.harness.cli.prompter import find_prompter
    from proofmill.harness.cli.summary import CommandOutput, output_result
    from proofmill.harness.report.safe_terminal_writer import Screen
    from proofmill.harness.run import runner
    from proofmill.harness.run.finish_hook import FinishHook
    from proofmill.harness.run.request_and_manifest import RunSpec
    from proofmill.harness.spec_source import SpecSource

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
        run_spec = RunSpec(
            SpecSource(spec, prompt, issue).load_unless(plan, repo, screen.line),
            chosen_agent,
            init=init,
            from_working_tree=from_working_tree,
            plan_file=plan,
            spec_file=spec,
            prompter=find_prompter(screen, yes, spec),
        )
        result = runner.run(options, run_spec, Progress(screen), on_finish)
        return output_result(screen, result, repo)

    exits.finish(as_json, command, on_finish)


def resume(
    run: Annotated[str, Argument(help="The run's name, as `proofmill runs` shows it.")],
    note: Annotated[str | None, Option(metavar="TEXT", help="A hint for the generator.")] = None,
    accept_revision: Annotated[
        bool, Option("--accept-revision", help="Accept a revision that weakened the plan.")
    ] = False,
    jobs: Jobs = None,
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
    accept: Accept = None,
    accept_all: AcceptAll = False,
    as_json: Json = False,
) -> None:
    """Go on with a run that was cut short. Flags left out stay as they were."""
    from proofmill.harness.cli import exits
    from proofmill.harness.cli.progress import Progress
    from proofmill.harness.cli.prompter import find_prompter
    from proofmill.harness.cli.summary import CommandOutput, output_result
    from proofmill.harness.report.safe_terminal_writer import Screen
    from proofmill.harness.run.finish_hook import FinishHook
    from proofmill.harness.run.resume import ResumeSpec
    from proofmill.harness.run.resume import resume as resume_run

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
        request = ResumeSpec(run, note, accept_revision, find_prompter(screen, yes))
        result = resume_run(options, request, Progress(screen), on_finish)
        return output_result(screen, result, repo)

    exits.finish(as_json, command, on_finish)


def plan(
    out: Annotated[Path, Option(metavar="PLAN", help="The plan file to write.")],
    spec: Annotated[Path | None, Argument(help=_SPEC_HELP)] = None,
    prompt: _Prompt = None,
    issue: _Issue = None,
    from_working_tree: _FromWorkingTree = False,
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
    from proofmill.harness.cli import exits
    from proofmill.harness.cli.progress import Progress
    from proofmill.harness.cli.prompter import find_prompter
    from proofmill.harness.cli.show_plan import show_plan
    from proofmill.harness.cli.summary import CommandOutput, format_cost, output_result
    from proofmill.harness.record.result import ExitCode
    from proofmill.harness.report.safe_terminal_writer import Screen
    from proofmill.harness.run import runner
    from proofmill.harness.run.request_and_manifest import RunSpec
    from proofmill.harness.spec_source import SpecSource, check_plan_destination
    from proofmill.tasks.plan.io import dump_plan

    options = build_options(
        repo,
        settings,
        sandbox,
        model=model,
        timeout=timeout,
        max_usd=max_usd,
        max_minutes=max_minutes,
    )

    def command(screen: Screen) -> CommandOutput:
        run_spec = RunSpec(
            SpecSource(spec, prompt, issue).load(repo, screen.line),
            from_working_tree=from_working_tree,
            prompter=find_prompter(screen, yes, spec),
        )
        check_plan_destination(out)
        new_plan, result = runner.plan(options, run_spec, Progress(screen))
        if new_plan is None:
            return output_result(screen, result)

        screen.idle()
        out.write_text(dump_plan(new_plan), encoding="utf-8")
        show_plan(screen, new_plan)
        screen.line(f"\nCost: {format_cost(result.usage, result.replayed)}.")
        screen.line(f"Read and edit {out}, then build it:")
        build_command = ["proofmill", "run", "--plan", str(out)]
        if from_working_tree:
            build_command.append("--from-working-tree")
        if repo != Path():
            build_command += ["--repo", str(repo)]
        screen.line("  ", shlex.join(build_command))
        fields = {"version", "run", "base", "usage", "record"}
        return ExitCode.PASSED, result.model_dump(mode="json", include=fields) | {"plan": str(out)}

    exits.finish(as_json, command)
