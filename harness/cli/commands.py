"""What each command does, once its arguments are parsed."""

import shlex
from pathlib import Path

from proofmill.harness import resuming, running
from proofmill.harness.agents.cli_agent import DEFAULT
from proofmill.harness.cli.asking import person_at
from proofmill.harness.cli.progress import Progress, show_check
from proofmill.harness.cli.screen import Screen
from proofmill.harness.cli.summary import Ending, cost, ending_with, show_plan, show_runs
from proofmill.harness.commands.demo.replay import NOTICE, run_demo
from proofmill.harness.configuration import Request
from proofmill.harness.doctor import examine
from proofmill.harness.order import Order
from proofmill.harness.record.result import Exit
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
    request: Request,
    spec: Path | None,
    plan: Path | None,
    agent: str | AgentSettings,
    init: bool,
    yes: bool,
) -> Ending:
    order = Order(_source_of(spec, plan), agent, init, person_at(screen, yes), plan_file=plan)
    return ending_with(screen, running.run(request, order, Progress(screen)), request.repo)


def resume(
    screen: Screen,
    request: Request,
    name: str,
    yes: bool,
    note: str | None,
    accepts_revisions: bool,
) -> Ending:
    given = resuming.Resumption(note, accepts_revisions, person_at(screen, yes))
    result = resuming.resume(request, name, given, Progress(screen))
    return ending_with(screen, result, request.repo)


def runs(screen: Screen, repo: Path) -> Ending:
    found = resuming.list_runs(repo, lambda warning: screen.line((warning, "yellow")))
    show_runs(screen, found)
    return Exit.PASSED, [
        listed.result.model_dump(mode="json")
        | {"running": listed.running}
        | ({"stop": None} if listed.running else {})
        for listed in found
    ]


def plan(screen: Screen, request: Request, spec: Path, out: Path, yes: bool) -> Ending:
    source = load_spec(spec)
    is_taken = out.is_dir() or (out.exists() and out.stat().st_size > 0)
    if is_taken or not out.parent.is_dir():
        cause = "exists already" if is_taken else "is in a folder that does not exist"
        raise InputError(f"{out} {cause}. Name another file with --out.")
    order = Order(source, person=person_at(screen, yes))
    made, result = running.plan(request, order, Progress(screen))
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
    return Exit.PASSED, written | {"plan": str(out)}


def demo(screen: Screen, request: Request) -> Ending:
    screen.line((NOTICE, "yellow"), "\n")
    repo, result = run_demo(request, Progress(screen))
    ending = ending_with(screen, result, repo)
    screen.line("\n", (NOTICE, "yellow"))
    return ending


def doctor(screen: Screen, request: Request) -> Ending:
    checks = []
    for found in examine(request, lambda text: screen.line((text, "dim"))):
        show_check(screen, found, whole=True)
        checks.append(found)
    code = Exit.ERROR if any(found.status == "failed" for found in checks) else Exit.PASSED
    return code, {"version": 1, "checks": [found.model_dump() for found in checks]}
