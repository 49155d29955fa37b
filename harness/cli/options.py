"""The flags that commands share."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from proofmill.harness.config import Options


class SandboxName(StrEnum):
    docker = "docker"
    bwrap = "bwrap"
    none = "none"


Repo = Annotated[Path, Option(metavar="DIR", help="The repository, or a project folder in it.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document; all else goes to stderr.")]
Sandbox = Annotated[SandboxName | None, Option(help="Default: docker, or bwrap if no engine runs.")]
Timeout = Annotated[float | None, Option(metavar="SECONDS", help="The time limit for one check.")]
SettingsFile = Annotated[Path | None, Option(metavar="FILE", help="Settings that beat the base's.")]
Accept = Annotated[
    bool,
    Option("--accept-test-changes", help="Allow changed tests, suppressions and protected paths."),
]
PlanFile = Annotated[Path | None, Option(metavar="PLAN", help="A plan file, in YAML or JSON.")]
Model = Annotated[
    str | None, Option(metavar="NAME", help="For every role: claude-*, gpt-*, ollama:NAME, ...")
]
MaxIterations = Annotated[
    int | None, Option(metavar="N", min=1, help="Attempts for one task. Default: 5.")
]
MaxTurns = Annotated[
    int | None, Option(metavar="N", min=2, help="Model replies in one attempt. Default: 80.")
]
Yes = Annotated[bool, Option("--yes", help="Ask nothing about the spec or the plan.")]
MaxUsd = Annotated[
    float | None, Option(metavar="X", help="Stop once this much is spent. Default: 25.")
]
MaxMinutes = Annotated[
    float | None, Option(metavar="N", help="Stop once this time is used. Default: 480.")
]
AgentName = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="builtin, claude, codex, aider, mini-swe-agent, or your own.",
    ),
]
AgentCommand = Annotated[
    str | None, Option(metavar="CMD", help="A program to use as the generator.")
]
AgentNetwork = Annotated[bool, Option("--agent-network", help="Give that program the network.")]
AgentEnv = Annotated[
    list[str] | None, Option(metavar="NAME", help="Give that program this variable.")
]


def build_options(
    repo: Path,
    settings: Path | None,
    sandbox: SandboxName | None,
    accept: bool = False,
    model: str | None = None,
    **flags: object,
) -> "Options":
    from proofmill.harness.config import Options
    from proofmill.tasks.settings.model import SettingsByRole

    flags["sandbox"] = sandbox and sandbox.value
    flags["roles"] = model and {role: {"model": model} for role in SettingsByRole.model_fields}
    return Options(repo, settings, accept, flags)


def with_notice(request: "Options") -> "Options":
    from dataclasses import replace

    from proofmill.harness.run.on_finish import FinishHook

    return replace(request, notice=FinishHook())
