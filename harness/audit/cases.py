"""Every verdict in a repository's run records, and what its reviewers cost."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Literal

from proofmill.harness.record import events
from proofmill.harness.record.store import UNREADABLE, read_events, record_folders

Decided = Literal["passed", "failed"]
VERDICTS: tuple[Decided, ...] = ("passed", "failed")
_REVIEWERS = ("reviewer", "plan_reviewer")


@dataclass(frozen=True)
class Setting:
    """What a verdict was about, as the events before it tell."""

    start: str | None = None
    """The commit that the change starts from."""
    plan: events.PlanLocked | None = None
    task: str | None = None
    diffs: tuple[str, ...] = ("change.diff",)
    since: datetime | None = None
    """When the verdict before it was given."""


@dataclass(frozen=True)
class Case:
    id: str
    """Tells nothing of the run, the attempt or the verdict."""
    folder: Path
    verdict: Decided
    tree: str
    time: datetime
    setting: Setting


@dataclass
class Costs:
    requests: int = 0
    tokens: int = 0
    usd: float | None = 0.0
    """None once a request has no known price."""

    def add(self, reply: events.Replied) -> None:
        used = reply.usage
        self.requests += 1
        self.tokens += used.as_usage().tokens
        self.usd = None if self.usd is None or used.usd is None else self.usd + used.usd


@dataclass
class Log:
    cases: list[Case] = field(default_factory=list)
    undecided: int = 0
    """Verdicts of `unresolved` or `error`. They claim nothing, so they cannot be wrong."""
    reviewing: Costs = field(default_factory=Costs)
    all_roles: Costs = field(default_factory=Costs)


def read_log(git_common_dir: Path, warn: Callable[[str], None]) -> Log:
    log = Log()
    for folder in record_folders(git_common_dir):
        try:
            past = list(read_events(folder))
        except UNREADABLE:
            warn(f"Left out {folder.name}: its record is damaged, or from another version.")
            continue
        # A later verdict on the same work and terms, as after `resume`, replaces the earlier.
        latest = {_id(folder, judged, at): (judged, at) for judged, at in _verdicts(past)}
        for name, (judged, setting) in latest.items():
            outcome = judged.verdict.outcome
            if (outcome == "passed" or outcome == "failed") and not judged.verdict.error:
                log.cases.append(Case(name, folder, outcome, judged.tree, judged.time, setting))
            else:
                log.undecided += 1
        for reply in (event for event in past if isinstance(event, events.Replied)):
            log.all_roles.add(reply)
            if reply.role in _REVIEWERS:
                log.reviewing.add(reply)
    return log


def _verdicts(past: list[events.Event]) -> Iterator[tuple[events.Evaluated, Setting]]:
    now, tip = Setting(), None
    starts: dict[str, str | None] = {}
    diffs: dict[str | None, tuple[str, ...]] = {}
    for event in past:
        if isinstance(event, events.Started) and not event.resumed:
            now, tip = replace(now, start=event.base), event.base
        elif isinstance(event, events.PlanLocked):
            now = replace(now, plan=event)
        elif isinstance(event, events.IterationStarted):
            now = replace(now, task=event.task, start=starts.setdefault(event.task, tip))
        elif isinstance(event, events.Attempted):
            diffs[now.task] = (*diffs.get(now.task, ()), event.diff)
            now = replace(now, diffs=diffs[now.task])
        elif isinstance(event, events.TaskEnded):
            tip = event.commit
        elif isinstance(event, events.Evaluated):
            yield event, now
            now = replace(now, since=event.time)


def _id(folder: Path, judged: events.Evaluated, setting: Setting) -> str:
    subject = f"{folder.name} {setting.task} {judged.tree} {judged.plan_revision}"
    return hashlib.sha256(subject.encode(errors="replace")).hexdigest()[:10]
