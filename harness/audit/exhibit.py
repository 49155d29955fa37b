"""What a labeller is shown of one case: only kinds of evidence that passes and fails both have."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from pydantic import BaseModel

from proofmill.evaluators.text import clip
from proofmill.harness.audit.cases import Case
from proofmill.harness.report.evidence import Evidence, inside
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.command import GitError
from proofmill.sandbox.git.repository import Repository
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.io import load_plan
from proofmill.tasks.plan.model import Plan, Task
from proofmill.tasks.plan.validate import ordered_tasks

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
