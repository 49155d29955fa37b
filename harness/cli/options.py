"""The options that commands share, and what each of them turns into."""

import logging
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

if TYPE_CHECKING:
    from proofmill.harness.config import Options


class SandboxName(StrEnum):
    """The values of --sandbox."""

    docker = "docker"
    bwrap = "bwrap"
    none = "none"


class ApprovalName(StrEnum):
    """The values of --accept."""

    tests = "tests"
    skips = "skips"
    suppressions = "suppressions"
    protected = "protected"


def _reject_empty(value: str | None) -> str | None:
    """Refuse an empty value, as from an unset shell variable. It must not mean the default."""
    if value == "":
        raise BadParameter("it is empty.")
    return value


Repo = Annotated[Path, Option(metavar="DIR", help="The repository, or a project folder in it.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document; all else goes to stderr.")]
Verbose = Annotated[bool, Option("--verbose", help="Log what proofmill does, to stderr.")]
Sandbox = Annotated[SandboxName | None, Option(help="Default: docker, or bwrap if no engine runs.")]
Timeout = Annotated[float | None, Option(metavar="SECONDS", help="The time limit for one check.")]
SettingsFile = Annotated[Path | None, Option(metavar="FILE", help="Settings that beat the base's.")]
Accept = Annotated[
    list[ApprovalName] | None,
    Option(metavar="KIND", help="Allow tests, skips, suppressions or protected. Repeatable."),
]
Strength = Annotated[
    bool, Option("--strength", help="Try mutants of the change even if no test changed.")
]
AcceptAll = Annotated[
    bool, Option("--accept-test-changes", help="Accept every finding that a person can.")
]
PlanFile = Annotated[Path | None, Option(metavar="PLAN", help="A plan file, in YAML or JSON.")]
Model = Annotated[
    str | None,
    Option(
        metavar="NAME",
        callback=_reject_empty,
        help="For every role: claude-*, gpt-*, ollama:NAME, ...",
    ),
]
MaxIterations = Annotated[
    int | None, Option(metavar="N", min=1, help="Attempts for one task. Default: 5.")
]
MaxTurns = Annotated[
    int | None, Option(metavar="N", min=2, help="Model replies in one attempt. Default: 80.")
]
Jobs = Annotated[
    int | None, Option(metavar="N", min=1, help="Tasks to build side by side. Default: 1.")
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
    *,
    accept: list[ApprovalName] | None = None,
    accept_all: bool = False,
    model: str | None = None,
    **flags: object,
) -> "Options":
    """Return a command's options. A flag that is not None overrides the setting of its name."""
    from proofmill.harness.config import Options, approval_scopes, model_flag

    if sandbox:
        flags["sandbox"] = sandbox.value
    flags |= model_flag(model)
    kinds = [name.value for name in accept or ()]
    return Options(repo, settings, approval_scopes(kinds, accept_all), flags)


class _StderrHandler(logging.Handler):
    """Writes log lines to standard error, escaped like all other output.

    They quote file names and commands, which a terminal or a CI runner must not obey.
    """

    def emit(self, record: logging.LogRecord) -> None:
        from proofmill.harness.report.safe_terminal_writer import Screen

        try:
            # The stream is looked up each time, because the progress display replaces it.
            Screen(sys.stderr).line(self.format(record))
        except Exception:
            self.handleError(record)


_HANDLER = _StderrHandler()


def enable_logging(verbose: bool = True) -> None:
    """Send proofmill's warnings to standard error, or with `verbose` its whole log.

    Libraries stay silent, since their logs can hold keys.
    """
    level = logging.WARNING
    line = "Warning: %(message)s"
    if verbose:
        level = logging.DEBUG
        line = "%(asctime)s.%(msecs)03d %(levelname)s %(name)s: %(message)s"
    _HANDLER.setFormatter(logging.Formatter(line, datefmt="%H:%M:%S"))
    logger = logging.getLogger("proofmill")
    logger.setLevel(level)
    logger.addHandler(_HANDLER)
