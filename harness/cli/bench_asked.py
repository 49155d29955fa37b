"""What the flags of `bench` ask for, whether it measures or validates."""

import glob
import math
from dataclasses import dataclass
from pathlib import Path

from proofmill.harness.bench.clones import with_clones
from proofmill.harness.bench.secrecy import check_sandbox
from proofmill.harness.bench.workers import TotalBudget
from proofmill.harness.cli.options import parse_agent
from proofmill.harness.config import Options
from proofmill.harness.report.terminal import Screen
from proofmill.tasks.benchmark.load import load_suite
from proofmill.tasks.benchmark.model import BenchTask
from proofmill.tasks.errors import InputError
from proofmill.tasks.settings.model import AgentSettings, Settings


@dataclass(frozen=True)
class BenchOptions:
    suite: str
    patterns: list[str]
    repos: Path | None
    request: Options
    out: Path | None
    jobs: int | None
    scheduler: str | None
    purse: TotalBudget

    def __post_init__(self) -> None:
        for unit, total in (("usd", self.purse.usd), ("minutes", self.purse.minutes)):
            if total is not None and not 0 < total < math.inf:
                raise InputError(f"--total-{unit} must be a number above 0, not {total:g}.")

    def tasks(self, screen: Screen, names: list[str] | None = None) -> list[BenchTask]:
        patterns = list(map(glob.escape, names)) if names else self.patterns
        return with_clones(load_suite(self.suite, patterns, self.repos), self.repos, screen.line)

    def check_sandbox(self, screen: Screen, settings: Settings, secrets: list[Path]) -> None:
        if not self.scheduler:
            check_sandbox(settings.sandbox, secrets, lambda text: screen.line((text, "dim")))


def programs_of(commands: list[str], network: bool, env: list[str]) -> list[AgentSettings]:
    chosen = [parse_agent(None, command, network, env) for command in commands]
    chosen = chosen or [parse_agent(None, None, network, env)]
    return [agent for agent in chosen if isinstance(agent, AgentSettings)]
