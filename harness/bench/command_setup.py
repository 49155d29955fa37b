"""What `bench` does before any job: check its flags, load its tasks, and check the sandbox."""

import glob
import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from proofmill.harness.bench.display import JobListener
from proofmill.harness.bench.swebench_clones import attach_clones
from proofmill.harness.bench.variants import (
    VariantChoices,
)
from proofmill.harness.bench.workers import (
    WorkerSetup,
)
from proofmill.harness.config import Options
from proofmill.harness.report.safe_terminal_writer import Screen
from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.exec.protocol import SandboxOptions
from proofmill.tasks.benchmark.load import load_suite
from proofmill.tasks.benchmark.model import BenchTask
from proofmill.tasks.errors import InputError
from proofmill.tasks.settings.model import Settings

_MAX_REPEATS = 1000
# Succeeds if $1 is a file, or a folder that is not empty.
_IS_VISIBLE_SCRIPT = 'test -f "$1" || ls -A "$1" | grep -q .'


@dataclass(frozen=True)
class BenchOptions:
    """The flags of `bench`."""

    suite: str
    common: Options
    """The flags that `bench` shares with other commands."""
    task_patterns: Sequence[str] = ()
    choices: VariantChoices = field(default_factory=VariantChoices)
    repeats: int = 1
    regrade: bool = False
    repos: Path | None = None
    out: Path | None = None
    jobs: int | None = None
    scheduler: str | None = None
    total_usd: float | None = None
    total_minutes: float | None = None
    worker_setup: WorkerSetup | None = None
    on_job: JobListener | None = None
    predictions_only: bool = False

    def __post_init__(self) -> None:
        if self.predictions_only and self.regrade:
            raise InputError("--predictions-only grades nothing. Leave it out to use --regrade.")
        if not 1 <= self.repeats <= _MAX_REPEATS:
            raise InputError(f"--repeats must be from 1 to {_MAX_REPEATS}, not {self.repeats}.")
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"--jobs must be at least 1, not {self.jobs}.")
        totals = {"--total-usd": self.total_usd, "--total-minutes": self.total_minutes}
        for flag, total in totals.items():
            if total is not None and not 0 < total < math.inf:
                raise InputError(f"{flag} must be a number above 0, not {total:g}.")


def load_tasks(
    screen: Screen, options: BenchOptions, names: Sequence[str] = (), *, allow_missing: bool = False
) -> list[BenchTask]:
    """Load the tasks with these names or, without names, those that `--task` selects.

    Named tasks are those of earlier results, which one missing repository must not hold up.
    """
    patterns = [glob.escape(name) for name in names] or options.task_patterns
    tasks = load_suite(options.suite, patterns, options.repos)
    return attach_clones(
        tasks,
        options.repos,
        screen.line,
        allow_missing=allow_missing or bool(names) or options.predictions_only,
        with_ungradable=options.predictions_only,
    )


def check_isolation(screen: Screen, settings: Settings, secret_paths: Sequence[Path]) -> None:
    """Raise InputError if an agent could read one of these paths, which hold the answers.

    Opening the back end also builds its image, which each worker would otherwise try to build.
    """

    def say(text: str) -> None:
        screen.line((text, "dim"))

    with closing(open_backend(settings.sandbox, say)) as backend:
        if backend.name == "none":
            say("With --sandbox none, an agent can read the reference solutions and the grading.")
            return
        if backend.name == "docker":  # A container has none of the host's files.
            return
        sandbox = backend.open(SandboxOptions())
        for path in map(Path.resolve, secret_paths):
            if len(path.parts) <= 2:  # The sandbox has top-level folders of its own.
                continue
            if sandbox.run(["sh", "-c", _IS_VISIBLE_SCRIPT, "sh", str(path)], timeout=60).ok:
                raise InputError(
                    f"An agent in {backend.name} could read {path}, and so the answers. "
                    "Move it out of the system's folders, or use --sandbox docker."
                )
