"""proofmill's public Python interface. Only the names in `__all__` are kept stable.

Each function does what the command of its name does, but prints nothing and asks nothing. Bad
input raises `InputError`. A sandbox, a model service or git that breaks gives an error's result.
"""

import io
from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict

from proofmill.evaluators.verdict import Check, Finding
from proofmill.harness.agents.agent_flags import agent_from_flags, agents_from_commands
from proofmill.harness.api_events import ProgressCallback, ProgressEvent, ProgressRelay, silence_log
from proofmill.harness.config import Options, approval_scopes, model_flag, strength_flag
from proofmill.harness.errors import INFRASTRUCTURE_ERRORS, INPUT_ERRORS, describe_error
from proofmill.harness.record.result import ExitCode, Result
from proofmill.harness.report.safe_terminal_writer import Screen
from proofmill.harness.run import runner
from proofmill.harness.run.amend import AmendSpec
from proofmill.harness.run.amend import amend as _amend_run
from proofmill.harness.run.check_working_tree import check as _check_working_tree
from proofmill.harness.run.request_and_manifest import RunSpec
from proofmill.harness.spec_source import SpecSource, check_plan_destination
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.io import dump_plan

__all__ = [
    "BenchResult",
    "Check",
    "Finding",
    "InputError",
    "PlanResult",
    "ProgressEvent",
    "Result",
    "amend",
    "bench",
    "check",
    "plan",
    "run",
]

_Path = str | PathLike[str]
_Names = str | Iterable[str]
_ResultT = TypeVar("_ResultT", bound=Result)

silence_log()


class PlanResult(Result):
    """The result of `plan`. Nothing was built, so its outcome is never `passed`."""

    plan: str | None = None
    """The path of the plan's file. None if no plan was made."""

    @property
    def exit_code(self) -> int:
        """The exit status that the command line gives: 0 once there is a plan."""
        if self.plan:
            return int(ExitCode.PASSED)
        return super().exit_code


class BenchResult(BaseModel):
    """The result of `bench`. Each field of the command's JSON document is an attribute."""

    model_config = ConfigDict(frozen=True, extra="allow")

    exit_code: int
    error: str | None = None
    """What broke, if that kept the benchmark from giving results."""
    folder: str | None = None
    agents: list[dict[str, Any]] = []
    trials: list[dict[str, Any]] = []


def check(
    repo: _Path = ".",
    *,
    base: str | None = None,
    plan: _Path | None = None,
    sandbox: str | None = None,
    timeout: float | None = None,
    settings: _Path | None = None,
    accept_test_changes: bool = False,
    accept: _Names = (),
    strength: bool = False,
    staged: bool = False,
    progress: ProgressCallback | None = None,
) -> Result:
    """Evaluate the working tree, or with `staged` the index, against a base."""
    options = Options(
        repo=Path(repo),
        settings_file=_optional_path(settings),
        accept=approval_scopes(_names(accept), accept_test_changes),
        flags={"sandbox": sandbox, "timeout": timeout, "checks": strength_flag(strength)},
    )

    def command(relay: ProgressRelay) -> Result:
        return _check_working_tree(options, base, _optional_path(plan), relay, staged=staged)

    return _call(command, Result, progress)


def plan(
    spec: _Path | None = None,
    *,
    out: _Path | None = None,
    prompt: str | None = None,
    issue: int | None = None,
    from_working_tree: bool = False,
    model: str | None = None,
    max_usd: float | None = None,
    max_minutes: float | None = None,
    repo: _Path = ".",
    sandbox: str | None = None,
    timeout: float | None = None,
    settings: _Path | None = None,
    progress: ProgressCallback | None = None,
) -> PlanResult:
    """Write a spec's plan to `out`, or else into the record, and build nothing."""
    flags = {"sandbox": sandbox, "timeout": timeout, "max_usd": max_usd, "max_minutes": max_minutes}
    options = Options(Path(repo), _optional_path(settings), flags=flags | model_flag(model))

    def command(relay: ProgressRelay) -> PlanResult:
        source = SpecSource(_optional_path(spec), prompt, issue).load(options.repo, relay.say)
        if out:
            check_plan_destination(Path(out))
        run_spec = RunSpec(source, from_working_tree=from_working_tree)
        new_plan, result = runner.plan(options, run_spec, relay)
        if new_plan is None:
            return PlanResult(**dict(result))
        path = Path(out or Path(result.record or "", "plan.yaml"))
        path.write_text(dump_plan(new_plan), encoding="utf-8")
        return PlanResult(**dict(result), plan=str(path))

    return _call(command, PlanResult, progress)


def run(
    spec: _Path | None = None,
    *,
    plan: _Path | None = None,
    prompt: str | None = None,
    issue: int | None = None,
    from_working_tree: bool = False,
    jobs: int | None = None,
    max_iterations: int | None = None,
    max_turns: int | None = None,
    max_usd: float | None = None,
    max_minutes: float | None = None,
    model: str | None = None,
    agent: str | None = None,
    agent_command: str | None = None,
    agent_network: bool = False,
    agent_env: _Names = (),
    init: bool = False,
    repo: _Path = ".",
    sandbox: str | None = None,
    timeout: float | None = None,
    settings: _Path | None = None,
    accept: _Names = (),
    accept_test_changes: bool = False,
    progress: ProgressCallback | None = None,
) -> Result:
    """Plan a spec, or take a plan, and build it on a new branch."""
    flags = {
        "sandbox": sandbox,
        "timeout": timeout,
        "jobs": jobs,
        "max_iterations": max_iterations,
        "max_turns": max_turns,
        "max_usd": max_usd,
        "max_minutes": max_minutes,
    }
    accepted = approval_scopes(_names(accept), accept_test_changes)
    options = Options(Path(repo), _optional_path(settings), accepted, flags | model_flag(model))

    def command(relay: ProgressRelay) -> Result:
        chosen_agent = agent_from_flags(agent, agent_command, agent_network, _names(agent_env))
        source = SpecSource(_optional_path(spec), prompt, issue)
        run_spec = RunSpec(
            source.load_unless(_optional_path(plan), options.repo, relay.say),
            chosen_agent,
            init=init,
            from_working_tree=from_working_tree,
            plan_file=_optional_path(plan),
            spec_file=_optional_path(spec),
        )
        return runner.run(options, run_spec, relay)

    return _call(command, Result, progress)


def amend(
    run: str,
    *,
    spec: _Path | None = None,
    plan: _Path | None = None,
    prompt: str | None = None,
    jobs: int | None = None,
    max_iterations: int | None = None,
    max_turns: int | None = None,
    max_usd: float | None = None,
    max_minutes: float | None = None,
    model: str | None = None,
    agent: str | None = None,
    agent_command: str | None = None,
    agent_network: bool = False,
    agent_env: _Names = (),
    repo: _Path = ".",
    sandbox: str | None = None,
    timeout: float | None = None,
    settings: _Path | None = None,
    accept: _Names = (),
    accept_test_changes: bool = False,
    progress: ProgressCallback | None = None,
) -> Result:
    """Change a run's work, and build only what differs. What is left out stays as it was."""
    flags = {
        "sandbox": sandbox,
        "timeout": timeout,
        "jobs": jobs,
        "max_iterations": max_iterations,
        "max_turns": max_turns,
        "max_usd": max_usd,
        "max_minutes": max_minutes,
    }
    accepted = approval_scopes(_names(accept), accept_test_changes)
    options = Options(Path(repo), _optional_path(settings), accepted, flags | model_flag(model))

    def command(relay: ProgressRelay) -> Result:
        chosen_agent = agent_from_flags(agent, agent_command, agent_network, _names(agent_env))
        request = AmendSpec(run, _optional_path(spec), _optional_path(plan), prompt, chosen_agent)
        return _amend_run(options, request, relay)

    return _call(command, Result, progress)


def bench(
    suite: _Path,
    *,
    agent: _Names = (),
    agent_command: _Names = (),
    agent_network: bool = False,
    agent_env: _Names = (),
    answers: _Path | Iterable[_Path] = (),
    model: _Names = (),
    strategy: _Names = (),
    task: _Names = (),
    repeats: int = 1,
    validate: bool = False,
    regrade: bool = False,
    predictions_only: bool = False,
    out: _Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    max_iterations: int | None = None,
    max_usd: float | None = None,
    max_minutes: float | None = None,
    total_usd: float | None = None,
    total_minutes: float | None = None,
    repos: _Path | None = None,
    repo: _Path = ".",
    sandbox: str | None = None,
    timeout: float | None = None,
    settings: _Path | None = None,
    progress: ProgressCallback | None = None,
) -> BenchResult:
    """Compare agents, models and strategies on a suite, or validate its tasks."""
    # Imported here, so that a caller of `check` does not wait for it.
    from proofmill.harness.bench import command_setup, measure_command, validate_command, variants  # noqa: PLC0415

    if isinstance(answers, str | PathLike):
        answers = [answers]
    flags = {
        "sandbox": sandbox,
        "timeout": timeout,
        "max_iterations": max_iterations,
        "max_usd": max_usd,
        "max_minutes": max_minutes,
    }
    relay = ProgressRelay(progress)
    options = command_setup.BenchOptions(
        suite=str(suite),
        task_patterns=_names(task),
        choices=variants.VariantChoices(
            agents=_names(agent),
            programs=agents_from_commands(_names(agent_command), agent_network, _names(agent_env)),
            answers=[Path(path) for path in answers],
            models=_names(model),
            strategies=_names(strategy),
        ),
        repeats=repeats,
        regrade=regrade,
        predictions_only=predictions_only,
        repos=_optional_path(repos),
        common=Options(Path(repo), _optional_path(settings), flags=flags),
        out=_optional_path(out),
        jobs=jobs,
        scheduler=scheduler,
        total_usd=total_usd,
        total_minutes=total_minutes,
        worker_setup=silence_log,
        on_job=relay.trial_ended,
    )
    relay.send(ProgressEvent(kind="started", text=f"Started the benchmark {suite}"))
    work = validate_command.validate if validate else measure_command.measure
    try:
        code, document = work(Screen(io.StringIO()), options)
        assert isinstance(document, dict)
        result = BenchResult(exit_code=int(code), **document)
    except INPUT_ERRORS as error:
        raise InputError(str(error)) from None
    except INFRASTRUCTURE_ERRORS as error:
        result = BenchResult(exit_code=int(ExitCode.ERROR), error=describe_error(error))
    if result.exit_code == ExitCode.INTERRUPTED:
        raise KeyboardInterrupt
    relay.ended(ExitCode(result.exit_code).name.lower())
    return result


def _call(
    command: Callable[[ProgressRelay], _ResultT],
    result_type: type[_ResultT],
    progress: ProgressCallback | None,
) -> _ResultT:
    """Call a command that keeps a record. Ctrl-C is raised again once that is written."""
    relay = ProgressRelay(progress)
    try:
        result = command(relay)
    except INPUT_ERRORS as error:
        raise InputError(str(error)) from None
    except INFRASTRUCTURE_ERRORS as error:
        result = result_type(outcome="error", stop="error", error=describe_error(error))
    if result.stop == "interrupted":
        raise KeyboardInterrupt
    relay.ended(result.outcome)
    return result


def _names(names: _Names) -> list[str]:
    if isinstance(names, str):
        return [names]
    return list(names)


def _optional_path(path: _Path | None) -> Path | None:
    if not path:
        return None
    return Path(path)
