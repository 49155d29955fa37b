"""What `pr` and `comment` do, once their arguments are parsed."""

from dataclasses import asdict
from pathlib import Path

from proofmill.harness.agents.cli_agent import DEFAULT
from proofmill.harness.ci.evaluate import Job, judge_pull
from proofmill.harness.ci.github import comment as posting
from proofmill.harness.ci.github.client import GitHub
from proofmill.harness.ci.github.event import read_event
from proofmill.harness.ci.github.outputs import annotations, claim_folder, publish
from proofmill.harness.ci.result import PullFacts, PullResult
from proofmill.harness.cli.options import parse_agent
from proofmill.harness.cli.progress import Progress
from proofmill.harness.cli.summary import CommandOutput, show_result
from proofmill.harness.config import Options
from proofmill.harness.errors import INFRASTRUCTURE_ERRORS, INPUT_ERRORS, describe_error
from proofmill.harness.record import events
from proofmill.harness.record.result import ExitCode
from proofmill.harness.report.terminal import STYLES, Screen
from proofmill.tasks.errors import InputError

# The reason itself can quote a hidden check.
_REFUSED = "proofmill refused its flags, its settings or the plan. The job's log says why."


class _PublicProgress(Progress):
    """Many can read a job's log, and the reasons for refusing a plan can quote hidden checks."""

    def _plan_refused(self, event: events.PlanRefused) -> None:
        self._screen.line(("The plan goes back to the planner.", "yellow"))


def pr(
    screen: Screen,
    request: Options,
    plan: Path | None,
    out: Path | None,
    fix: bool,
    chosen: tuple[str | None, str | None, bool, list[str]],
) -> CommandOutput:
    agent = parse_agent(*chosen)
    if agent != DEFAULT and not fix:
        raise InputError("--agent and --agent-command go with --fix.")
    event = read_event("pull_request", "merge_group")
    if out:
        claim_folder(out)
    job = Job(event, request, plan, agent if fix else None)
    progress, facts = _PublicProgress(screen), PullFacts(number=event.number, head=event.head)
    try:
        result, has_hidden = judge_pull(job, progress)
    except KeyboardInterrupt:
        if (so_far := progress.interrupted()) is None:
            raise
        # Whether there are hidden checks is not known here, so the report is not uploaded.
        result, has_hidden = PullResult(**dict(so_far), pull_request=facts), True
    except (*INPUT_ERRORS, *INFRASTRUCTURE_ERRORS) as error:
        # Or the comment would go on showing the verdict on an earlier push.
        why = _REFUSED if isinstance(error, InputError) else describe_error(error)
        broken = PullResult(outcome="error", stop="error", error=why, pull_request=facts)
        publish(broken, out, with_report=False)
        raise
    publish(result, out, with_report=not has_hidden)
    show_result(screen, result)
    if (made := result.pull_request.fix) and made.patch:
        screen.line("\nWith the fix: ", (made.outcome.upper(), STYLES[made.outcome]))
        screen.line(f"  Branch: {made.branch}\n  Patch:  {made.patch}")
    for command in annotations(result):
        screen.runner_command(command)
    return result.exit_code, result.model_dump(mode="json")


def comment(screen: Screen, file: Path, name: str, author: str | None) -> CommandOutput:
    event = read_event("pull_request", "workflow_run")
    posted = posting.post(GitHub(), event, posting.load_result(file), name, author)
    screen.line(posted.message)
    return ExitCode.PASSED, {"version": 1, **asdict(posted)}
