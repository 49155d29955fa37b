"""`mine`: walks the history, and writes each task as soon as it is proved."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal, Protocol

from filelock import Timeout
from pydantic import BaseModel

from proofmill.harness.bench.mine.candidates import Commit, commits
from proofmill.harness.bench.mine.miner import Choices, Miner
from proofmill.harness.bench.mine.skips import Skip
from proofmill.harness.bench.mine.suite_writer import FORMATS, Output
from proofmill.harness.config import Options, SettingsLayers
from proofmill.sandbox import cache
from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.git.repository import open_repository
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.errors import InputError


@dataclass(frozen=True)
class MineOptions:
    out: Path
    format: str
    revisions: str
    since: datetime | None
    max_tasks: int
    choices: Choices


class Found(BaseModel):
    commit: str
    subject: str
    name: str
    new: bool = False
    """The rest is known only for a task that this run wrote."""
    fail_to_pass: int | None = None
    pass_to_pass: int | None = None
    flaky: list[str] = []
    names_given: list[str] = []


class Skipped(BaseModel):
    commit: str
    subject: str
    reason: str
    message: str


class MiningResult(BaseModel):
    version: Literal[1] = 1
    out: str
    format: str
    sandbox: str
    commits: int
    """In the range. Those after the last task that was asked for are not looked at."""
    tasks: list[Found] = []
    skipped: list[Skipped] = []


class Watcher(Protocol):
    def say(self, text: str) -> None: ...

    def looking_at(self, commit: Commit, so_far: MiningResult) -> None: ...

    def decided(self, entry: Found | Skipped) -> None: ...


def mine(request: Options, order: MineOptions, watcher: Watcher) -> MiningResult:
    sandbox = SettingsLayers.read(request, Tree()).settings().sandbox
    with open_repository(request.repo) as repository, _output(order) as output:
        history = commits(repository, order.revisions, order.since)
        with closing(open_backend(sandbox, watcher.say)) as backend:
            miner = Miner(repository, backend, request, order.choices, watcher.say)
            out = str(order.out.absolute())
            found = MiningResult(
                out=out, format=order.format, sandbox=backend.name, commits=len(history)
            )
            for commit in history:
                if len(found.tasks) >= order.max_tasks:
                    break
                watcher.looking_at(commit, found)
                entry = _decide(miner, commit, output)
                if isinstance(entry, Found):
                    found.tasks.append(entry)
                else:
                    found.skipped.append(entry)
                watcher.decided(entry)
            return found


def _decide(miner: Miner, commit: Commit, output: Output) -> Found | Skipped:
    sha, subject, name = commit.sha, commit.subject[:200], miner.name_of(commit)
    if output.has(name):
        return Found(commit=sha, subject=subject, name=name)
    try:
        mined = miner.mine(commit)
    except Skip as skip:
        return Skipped(commit=sha, subject=subject, reason=skip.reason, message=str(skip))
    output.add(mined.task, mined.start)
    return Found(
        commit=sha,
        subject=subject,
        name=name,
        new=True,
        fail_to_pass=len(mined.proof.fail_to_pass),
        pass_to_pass=len(mined.proof.pass_to_pass),
        flaky=mined.proof.flaky,
        names_given=mined.given,
    )


@contextmanager
def _output(order: MineOptions) -> Iterator[Output]:
    out = order.out.resolve()
    nearest = next(path for path in (out, *out.parents) if path.exists())
    if not os.access(nearest, os.W_OK) or (nearest != out and not nearest.is_dir()):
        raise InputError(
            f"{order.out} cannot be written, because of {nearest}. Choose another --out."
        )
    try:
        held = cache.lock(cache.key_of("mine", str(out))).acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another `mine` is writing to {order.out}. Wait for it to end.") from None
    with held:
        yield FORMATS[order.format](order.out)
