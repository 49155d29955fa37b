"""Every verdict in a repository's run records, and what its reviewers cost."""

import hashlib
import random
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import chain, zip_longest
from pathlib import Path, PurePosixPath
from typing import Literal

from pydantic import BaseModel

from proofmill.evaluators.text import clip
from proofmill.harness.record import events
from proofmill.harness.record.store import UNREADABLE, read_events, record_folders
from proofmill.harness.report.stored_run import Evidence, inside
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.command import GitError
from proofmill.sandbox.git.repository import Repository
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.io import load_plan
from proofmill.tasks.plan.model import Plan, Task
from proofmill.tasks.plan.validate import ordered_tasks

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


# Draws passes and fails in equal numbers, each at random from its own kind.


def draw(cases: Sequence[Case], labelled: Collection[str], count: int, seed: int) -> list[Case]:
    """The same for the same records, labels and seed. Its order tells nothing of the verdicts."""

    def rank(case: Case) -> bytes:
        return hashlib.sha256(f"{seed} {case.id}".encode()).digest()

    waiting = sorted((case for case in cases if case.id not in labelled), key=rank)
    strata = [[case for case in waiting if case.verdict == verdict] for verdict in VERDICTS]
    chance = random.Random(b"".join(map(rank, waiting)))
    chance.shuffle(strata)  # Or someone who takes one case at a time would see only passes.
    drawn = [case for case in chain(*zip_longest(*strata)) if case][:count]
    chance.shuffle(drawn)
    return drawn


# What a labeller is shown of one case: only kinds of evidence that passes and fails both have.

# An item's own log or screenshot is kept only when it fails, so showing one would tell.
_LOGS = ("pytest", "plan-tests", "mypy", "ruff")
_TRIPWIRE = "assert len('ab') == 3"
_ABOUT_TRIPWIRE = f"(proofmill adds a test with `{_TRIPWIRE}`, which must fail. Ignore that one.)"
_LONGEST_TEXT = 200_000
_LONGEST_LOG = 6000


class Asked(BaseModel):
    goal: str
    checklist: list[str]
    requirements: dict[str, str]


class Exhibit(BaseModel):
    id: str
    spec: str | None
    tasks: list[Asked]
    """What the change had to do."""
    earlier_tasks: list[Asked]
    """What it had to keep working."""
    diff: str
    output: dict[str, str]


def exhibit(case: Case, repository: Repository) -> Exhibit:
    files, plan = Evidence(case.folder), _plan(case)
    due = ordered_tasks(plan) if plan else []
    keys = [task.key for task in due]
    first = keys.index(case.setting.task) if case.setting.task in keys else None
    asked = [_asked(plan, task) for task in due if plan]
    spec = files.text("spec.md")
    return Exhibit(
        id=case.id,
        spec=spec and clip(spec, _LONGEST_TEXT),
        tasks=asked if first is None else [asked[first]],
        earlier_tasks=asked[: first or 0],
        diff=clip(_diff(case, repository, files), _LONGEST_TEXT),
        output={name: clip(text, _LONGEST_LOG) for name, text in _output(case, files)},
    )


def _plan(case: Case) -> Plan | None:
    if (locked := case.setting.plan) and (file := inside(case.folder, locked.file)):
        with suppress(InputError):
            return load_plan(file)
    return None


def _asked(plan: Plan, task: Task) -> Asked:
    covered = {key: plan.requirements[key] for item in task.checklist for key in item.covers}
    return Asked(goal=task.goal, checklist=[i.text for i in task.checklist], requirements=covered)


def _diff(case: Case, repository: Repository, files: Evidence) -> str:
    """From the task's start. One attempt's own diff would show that those before it failed."""
    if case.setting.task:
        with suppress(GitError):  # Git may have dropped the attempts of a run that was cleaned.
            return Change(repository, case.setting.start, case.tree).patch()
    return "\n".join(files.text(name) or "" for name in case.setting.diffs)


def _output(case: Case, files: Evidence) -> Iterator[tuple[str, str]]:
    stage = PurePosixPath(case.setting.diffs[-1]).parent if case.setting.task else "evidence"
    for name in _LOGS:
        versions = sorted((case.folder / stage).glob(f"{name}.*log"))
        if len(versions) > 1:  # The attempt was judged more than once.
            since, until = case.setting.since, case.time.timestamp()
            window = since.timestamp() if since else 0, until
            versions = [path for path in versions if window[0] < path.stat().st_mtime <= window[1]]
        texts = [files.text(str(path.relative_to(case.folder))) or "" for path in versions]
        if text := "\n".join(texts):
            yield name, f"{_ABOUT_TRIPWIRE}\n{text}" if _TRIPWIRE in text else text
