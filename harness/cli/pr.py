"""`proofmill pr` and `proofmill comment`: the commands for GitHub Actions."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from proofmill.harness.cli.options import (
    Accept,
    AcceptAll,
    AgentCommand,
    AgentEnv,
    AgentName,
    AgentNetwork,
    Json,
    MaxIterations,
    MaxMinutes,
    MaxUsd,
    Model,
    PlanFile,
    Repo,
    Sandbox,
    SettingsFile,
    Strength,
    Timeout,
    build_options,
)

if TYPE_CHECKING:  # These are slow to import, and --help should answer at once.
    from proofmill.harness.ci.evaluate import PullJob
    from proofmill.harness.ci.result import PullResult
    from proofmill.harness.report.safe_terminal_writer import Screen

# The reason itself can quote a hidden check, so it is not published.
_INPUT_REFUSED = "proofmill refused its flags, its settings or the plan. The job's log says why."


def pr(
    plan: PlanFile = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="A new folder for the result, SARIF and JUnit.")
    ] = None,
    fix: Annotated[
        bool, Option("--fix", help="If it fails, leave a branch and a patch. Pushes nothing.")
    ] = False,
    model: Model = None,
    max_iterations: MaxIterations = None,
    max_usd: MaxUsd = None,
    max_minutes: MaxMinutes = None,
    agent: AgentName = None,
    agent_command: AgentCommand = None,
    agent_network: AgentNetwork = False,
    agent_env: AgentEnv = None,
    repo: Repo = Path(),
    sandbox: Sandbox = None,
    timeout: Timeout = None,
    settings: SettingsFile = None,
    accept: Accept = None,
    accept_all: AcceptAll = False,
    strength: Strength = False,
    as_json: Json = False,
) -> None:
    """Evaluate the pull request of a GitHub Actions job. Needs no key."""
    from proofmill.harness.agents.agent_command import DEFAULT
    from proofmill.harness.agents.agent_flags import agent_from_flags
    from proofmill.harness.ci.evaluate import PullJob
    from proofmill.harness.ci.github.approval_label import find_label_approvals
    from proofmill.harness.ci.github.event import WORKFLOW_FOLDERS, read_event
    from proofmill.harness.ci.github.outputs import create_output_folder
    from proofmill.harness.cli import exits
    from proofmill.harness.config import strength_flag
    from proofmill.tasks.errors import InputError

    options = build_options(
        repo,
        settings,
        sandbox,
        accept=accept,
        accept_all=accept_all,
        model=model,
        timeout=timeout,
        max_iterations=max_iterations,
        max_usd=max_usd,
        max_minutes=max_minutes,
        checks=strength_flag(strength),
    )

    def command(screen: "Screen") -> tuple[int, object]:
        fix_agent = agent_from_flags(agent, agent_command, agent_network, agent_env or [])
        if fix_agent != DEFAULT and not fix:
            raise InputError("--agent and --agent-command go with --fix.")
        event = read_event("pull_request", "merge_group")
        if out:
            create_output_folder(out)
        job = PullJob(
            pull=event.pull_request(),
            find_labels=partial(find_label_approvals, event),
            workflow_folders=WORKFLOW_FOLDERS,
            options=options,
            plan_file=plan,
            fix_agent=fix_agent if fix else None,
        )
        result = _evaluate_and_publish(screen, job, out)
        _show_pull_result(screen, result)
        return result.exit_code, result.model_dump(mode="json")

    exits.finish(as_json, command)


def _evaluate_and_publish(screen: "Screen", job: "PullJob", out: Path | None) -> "PullResult":
    """Evaluate the pull request, and publish a result however that ends."""
    from proofmill.harness.ci.evaluate import evaluate_pull_request
    from proofmill.harness.ci.github.outputs import publish
    from proofmill.harness.ci.result import PullDetails, PullResult
    from proofmill.harness.cli.progress import Progress
    from proofmill.harness.errors import INFRASTRUCTURE_ERRORS, INPUT_ERRORS, describe_error
    from proofmill.tasks.errors import InputError

    progress = Progress(screen, public=True)
    details = PullDetails(number=job.pull.number, head=job.pull.head)
    try:
        result, may_hold_hidden = evaluate_pull_request(job, progress)
    except KeyboardInterrupt:
        result_so_far = progress.interrupted()
        if result_so_far is None:
            raise
        result = PullResult(**dict(result_so_far), pull_request=details)
        may_hold_hidden = True  # It is not known here, so the report is not uploaded.
    except (*INPUT_ERRORS, *INFRASTRUCTURE_ERRORS) as error:
        # Published too, or the comment would go on showing the verdict on an earlier push.
        message = _INPUT_REFUSED if isinstance(error, InputError) else describe_error(error)
        failure = PullResult(outcome="error", stop="error", error=message, pull_request=details)
        publish(failure, out, with_report=False)
        raise
    publish(result, out, with_report=not may_hold_hidden)
    return result


def _show_pull_result(screen: "Screen", result: "PullResult") -> None:
    from proofmill.harness.ci.github.outputs import render_annotations
    from proofmill.harness.cli.summary import show_result
    from proofmill.harness.report.safe_terminal_writer import STYLES

    show_result(screen, result)
    fix = result.pull_request.fix
    if fix and fix.patch:
        screen.line("\nWith the fix: ", (fix.outcome.upper(), STYLES[fix.outcome]))
        screen.line(f"  Branch: {fix.branch}\n  Patch:  {fix.patch}")
    for annotation in render_annotations(result):
        screen.runner_command(annotation)


def comment(
    result: Annotated[Path, Argument(help="The result.json that `pr --out` wrote.")],
    name: Annotated[
        str, Option("--name", metavar="NAME", help="Each name has a comment of its own.")
    ] = "proofmill",
    author: Annotated[
        str | None, Option(metavar="LOGIN", help="For a GitHub App's token: the app's login.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Post a result on its pull request, or update the comment. Needs no checkout."""
    from proofmill.harness.ci.github.client import GitHubClient
    from proofmill.harness.ci.github.comment import load_result, post_comment
    from proofmill.harness.ci.github.event import read_event
    from proofmill.harness.cli import exits
    from proofmill.harness.record.result import ExitCode

    def command(screen: "Screen") -> tuple[int, object]:
        event = read_event("pull_request", "workflow_run")
        posted = post_comment(GitHubClient(), event, load_result(result), name, author)
        screen.line(posted.message)
        return ExitCode.PASSED, {"version": 1, **asdict(posted)}

    exits.finish(as_json, command)
