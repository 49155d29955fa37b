"""What each command does, once its arguments are parsed."""

import shlex
from pathlib import Path

from proofmill.harness.agents.cli_agent import DEFAULT
from proofmill.harness.cli.asking import person_at
from proofmill.harness.cli.progress import Progress, show_check
from proofmill.harness.cli.summary import CommandOutput, cost, ending_with, show_plan, show_runs
from proofmill.harness.commands.demo.replay import NOTICE, run_demo
from proofmill.harness.commands.doctor import diagnose
from proofmill.harness.config import Options
from proofmill.harness.record.result import ExitCode
from proofmill.harness.report.terminal import Screen
from proofmill.harness.run import resume as resuming
from proofmill.harness.run import runner
from proofmill.harness.run.spec import RunSpec
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.io import dump_plan, load_plan
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.settings.model import AgentSettings
from proofmill.tasks.spec.load import Spec, load_spec


def _source_of(spec: Path | None, plan: Path | None) -> Spec | Plan:
    if spec and not plan:
        return load_spec(spec)
    if plan and not spec:
        return load_plan(plan)
    raise InputError("Give either a spec, as in `proofmill run SPEC`, or a plan with --plan PLAN.")


def agent_of(
    name: str | None, command: str | None, network: bool, env: list[str]
) -> str | AgentSettings:
    if command is not None and name:
        raise InputError("Give either --agent or --agent-command, not both.")
    if command is not None and not command.strip():
        raise InputError("--agent-command is empty. Give it the command that runs your agent.")
    if command is not None:
        return AgentSettings(command=command, network=network, env=env)
    if network or env:
        raise InputError(
            "--agent-network and --agent-env go with --agent-command. "
            "For a named agent, set network and env in its [agents.NAME] table."
        )
    return name or DEFAULT


def run(
    screen: Screen,
    request: Options,
    spec: Path | None,
    plan: Path | None,
    agent: str | AgentSettings,
    init: bool,
    yes: bool,
) -> CommandOutput:
    order = RunSpec(_source_of(spec, plan), agent, init, person_at(screen, yes), plan_file=plan)
    return ending_with(screen, runner.run(request, order, Progress(screen)), request.repo)


def resume(
    screen: Screen,
    request: Options,
    name: str,
    yes: bool,
    note: str | None,
    accepts_revisions: bool,
) -> CommandOutput:
    given = resuming.Resumption(note, accepts_revisions, person_at(screen, yes))
    result = resuming.resume(request, name, given, Progress(screen))
    return ending_with(screen, result, request.repo)


def runs(screen: Screen, repo: Path) -> CommandOutput:
    found = resuming.list_runs(repo, lambda warning: screen.line((warning, "yellow")))
    show_runs(screen, found)
    return ExitCode.PASSED, [
        listed.result.model_dump(mode="json")
        | {"running": listed.running}
        | ({"stop": None} if listed.running else {})
        for listed in found
    ]


def plan(screen: Screen, request: Options, spec: Path, out: Path, yes: bool) -> CommandOutput:
    source = load_spec(spec)
    is_taken = out.is_dir() or (out.exists() and out.stat().st_size > 0)
    if is_taken or not out.parent.is_dir():
        cause = "exists already" if is_taken else "is in a folder that does not exist"
        raise InputError(f"{out} {cause}. Name another file with --out.")
    order = RunSpec(source, person=person_at(screen, yes))
    made, result = runner.plan(request, order, Progress(screen))
    if made is None:
        return ending_with(screen, result)
    screen.idle()
    out.write_text(dump_plan(made), encoding="utf-8")
    show_plan(screen, made)
    screen.line(f"\nCost: {cost(result.usage, result.replayed)}.")
    screen.line(f"Read and edit {out}, then build it:")
    where = [] if request.repo == Path() else ["--repo", str(request.repo)]
    screen.line("  ", shlex.join(["proofmill", "run", "--plan", str(out), *where]))
    written = result.model_dump(mode="json", include={"version", "run", "base", "usage", "record"})
    return ExitCode.PASSED, written | {"plan": str(out)}


def demo(screen: Screen, request: Options) -> CommandOutput:
    screen.line((NOTICE, "yellow"), "\n")
    repo, result = run_demo(request, Progress(screen))
    ending = ending_with(screen, result, repo)
    screen.line("\n", (NOTICE, "yellow"))
    return ending


def doctor(screen: Screen, request: Options) -> CommandOutput:
    checks = []
    for found in diagnose(request, lambda text: screen.line((text, "dim"))):
        show_check(screen, found, whole=True)
        checks.append(found)
    code = ExitCode.ERROR if any(found.status == "failed" for found in checks) else ExitCode.PASSED
    return code, {"version": 1, "checks": [found.model_dump() for found in checks]}
