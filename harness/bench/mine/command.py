"""What `proofmill mine` does: walk the history, write each task, and show the progress."""

import shlex
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from proofmill.evaluators.formatting import join_truncated, pluralize
from proofmill.harness.bench.command_setup import BenchOptions
from proofmill.harness.bench.mine.candidates import (
    SKIP_REASONS,
    HistoryCommit,
    SkipCommit,
    list_commits,
)
from proofmill.harness.bench.mine.harbor.container import unexportable_settings
from proofmill.harness.bench.mine.miner import Miner, MinerOptions
from proofmill.harness.bench.mine.suite_writer import SuiteWriter, open_suite_writer
from proofmill.harness.bench.validate_command import validate
from proofmill.harness.config import Options, SettingsLayers
from proofmill.harness.record.result import ExitCode
from proofmill.harness.report.safe_terminal_writer import Screen
from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.git.read_repository import open_repository
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.errors import InputError

# Most commits are skipped for these reasons, and a line for each would bury the rest.
_ONLY_COUNTED = ("merge", "no_parent", "no_tests", "no_source")
_SETTINGS_HINT = "--settings FILE with an [environment] table may help"
_HINTS = {
    "unnamed": "--give-names keeps these",
    "environment": _SETTINGS_HINT,
    "pytest": _SETTINGS_HINT,
}


@dataclass(frozen=True)
class MineOptions:
    """The flags of `mine`."""

    out: Path
    format: str
    revisions: str
    since: datetime | None
    max_tasks: int
    miner: MinerOptions
    validate: bool
    common: Options
    """The flags that `mine` shares with other commands."""


class MinedCommit(BaseModel):
    """A commit whose task is in the suite."""

    commit: str
    subject: str
    name: str
    new: bool = False
    """This invocation wrote the task. Only then are the fields below known."""
    fail_to_pass: int | None = None
    pass_to_pass: int | None = None
    flaky: list[str] = []
    names_given: list[str] = []


class SkippedCommit(BaseModel):
    """A commit that did not become a task."""

    commit: str
    subject: str
    reason: str
    message: str


class MiningResult(BaseModel):
    """What `mine --json` prints."""

    version: Literal[1] = 1
    out: str
    format: str
    sandbox: str
    commits: int
    """The number in the range, including those that were not examined because of `--max-tasks`."""
    tasks: list[MinedCommit] = []
    skipped: list[SkippedCommit] = []

    @property
    def examined(self) -> int:
        return len(self.tasks) + len(self.skipped)


def mine(screen: Screen, options: MineOptions) -> tuple[int, dict[str, object]]:
    """Mine a suite, and validate it if asked to. Return the exit code and the JSON document."""
    if options.validate and options.format == "harbor":
        raise InputError(
            "--validate uses `bench`, which does not run Harbor tasks. Leave it out, and check "
            "them with `harbor run --agent oracle`."
        )
    try:
        result = _walk_history(screen, options)
    except KeyboardInterrupt:
        screen.line("The tasks so far are kept. The same command continues from here.")
        raise
    screen.idle()
    _show_summary(screen, options, result)
    document = result.model_dump(mode="json")
    if not result.tasks:
        return ExitCode.UNRESOLVED, document
    if not options.validate:
        return ExitCode.PASSED, document

    repos = None
    if options.format == "swebench":
        repos = options.common.repo
    screen.line()
    code, validation = validate(screen, BenchOptions(str(options.out), options.common, repos=repos))
    return code, document | {"validation": validation}


def _walk_history(screen: Screen, options: MineOptions) -> MiningResult:
    def say(text: str) -> None:
        screen.line((text, "dim"))

    settings = SettingsLayers.read(options.common, Tree()).settings()
    sandbox = settings.sandbox
    unexportable = unexportable_settings(settings)
    if options.format == "harbor" and unexportable:
        raise InputError(
            f"A Harbor task cannot be written with {unexportable}. Remove that from the settings, "
            "or pass --format folders."
        )
    with (
        open_repository(options.common.repo) as repository,
        open_suite_writer(options.out, options.format, sandbox) as suite,
    ):
        commits = list_commits(repository, options.revisions, options.since)
        with closing(open_backend(sandbox, say)) as backend:
            miner = Miner(repository, backend, options.common, options.miner, say)
            result = MiningResult(
                out=str(options.out.absolute()),
                format=options.format,
                sandbox=backend.name,
                commits=len(commits),
            )
            for commit in commits:
                if len(result.tasks) >= options.max_tasks:
                    break
                _show_status(screen, commit, result)
                entry = _mine_commit(miner, commit, suite)
                if isinstance(entry, MinedCommit):
                    result.tasks.append(entry)
                else:
                    result.skipped.append(entry)
                _show_entry(screen, entry)
            return result


def _mine_commit(
    miner: Miner, commit: HistoryCommit, suite: SuiteWriter
) -> MinedCommit | SkippedCommit:
    """Add the commit's task to the suite, unless it is already there or the commit is skipped."""
    subject = commit.subject[:200]
    name = miner.task_name(commit)
    if suite.has(name):
        return MinedCommit(commit=commit.sha, subject=subject, name=name)
    try:
        mined = miner.mine(commit)
        suite.add(mined.task, mined.starting_files)
    except SkipCommit as skip:
        return SkippedCommit(
            commit=commit.sha, subject=subject, reason=skip.reason, message=str(skip)
        )
    return MinedCommit(
        commit=commit.sha,
        subject=subject,
        name=name,
        new=True,
        fail_to_pass=len(mined.tests.fail_to_pass),
        pass_to_pass=len(mined.tests.pass_to_pass),
        flaky=mined.tests.flaky,
        names_given=mined.names_given,
    )


def _show_status(screen: Screen, commit: HistoryCommit, result: MiningResult) -> None:
    position = f"Commit {result.examined + 1} of {result.commits}"
    tasks = pluralize(len(result.tasks), "task")
    screen.busy(f"{position}, {tasks} so far: {commit.sha[:10]} {commit.subject}")


def _show_entry(screen: Screen, entry: MinedCommit | SkippedCommit) -> None:
    if isinstance(entry, MinedCommit):
        label = ("task    ", "green")
        detail = _describe_task(entry)
    elif entry.reason in _ONLY_COUNTED:
        return
    else:
        label = ("skipped ", "dim")
        detail = entry.message
    screen.entry(label, f"{entry.commit[:10]}  ", text=f"{entry.subject[:72]}\n{detail}")


def _describe_task(entry: MinedCommit) -> str:
    if not entry.new:
        return "already in the suite"
    text = (
        f"{pluralize(entry.fail_to_pass or 0, 'test')} to make pass, {entry.pass_to_pass} to keep"
    )
    if entry.flaky:
        text += f"; flaky, and left out: {join_truncated(entry.flaky)}"
    if entry.names_given:
        text += f"; added to the spec: {join_truncated(entry.names_given)}"
    return text


def _show_summary(screen: Screen, options: MineOptions, result: MiningResult) -> None:
    tasks = pluralize(len(result.tasks), "task")
    screen.line()
    screen.line((f"{tasks} from {pluralize(result.examined, 'commit')}", "bold"))
    for reason, count in Counter(entry.reason for entry in result.skipped).most_common():
        hint = ""
        if reason in _HINTS:
            hint = f" ({_HINTS[reason]})"
        screen.line(f"{count:>6} skipped: {SKIP_REASONS[reason]}", (hint, "dim"))

    remaining = result.commits - result.examined
    if remaining:
        screen.line(f"Stopped at --max-tasks, with {pluralize(remaining, 'commit')} left.")
    if result.tasks and options.format == "harbor":
        screen.line(f"Next: harbor run --path {shlex.quote(str(options.out))} --agent oracle")
    elif result.tasks and not options.validate:
        command = ["proofmill", "bench", str(options.out)]
        if options.format == "swebench":
            command += ["--repos", str(options.common.repo)]
        screen.line(f"Next: {shlex.join(command)} --validate")
