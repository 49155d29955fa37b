"""The locked plan as the hook finds it, and what has happened to it since the last stop."""

from dataclasses import dataclass
from pathlib import Path

from proofmill.harness.hook.locked_plan import (
    DamagedLock,
    note_items_met,
    read_lock,
    stored_plans,
    unlock_if_met,
)
from proofmill.harness.hook.session import HookSession, Judgement
from proofmill.sandbox.git.read_repository import Repository


@dataclass(frozen=True)
class FoundPlan:
    """The state of the working tree's lock. The default is that no plan is locked."""

    file: Path | None = None
    met_by: str | None = None
    damage: str = ""
    """Why the locked plan cannot be read."""

    @property
    def name(self) -> str:
        """The file's name, which follows from its content, or "" if there is none."""
        if self.file is None:
            return ""
        return self.file.name


def find_plan(repository: Repository) -> FoundPlan:
    """Return the state of the lock."""
    try:
        lock = read_lock(repository)
    except DamagedLock as error:
        return FoundPlan(damage=str(error))
    if lock is None:
        return FoundPlan()
    return FoundPlan(lock.file, lock.met_by)


def start_watching_plan(repository: Repository, session: HookSession) -> list[str]:
    """End a lock that has done its work, and return a notice of one that stays."""
    unlock_if_met(repository)
    plan = find_plan(repository)
    session.plans = stored_plans(repository)
    session.unmet_plan = plan.name
    if plan.damage:
        return [f"proofmill: {plan.damage}"]
    if plan.file:
        return [
            "proofmill: a plan that was locked earlier is not met yet, and judges this session "
            "too. `proofmill unlock` ends that."
        ]
    return []


def watch_plan(
    repository: Repository, session: HookSession, plan: FoundPlan, tree: str, judgement: Judgement
) -> list[str]:
    """Record whether the plan is met, and return a notice if one was removed or replaced."""
    met_by = None
    if judgement.meets_plan:
        met_by = tree
    if plan.file and judgement.is_complete and met_by != plan.met_by:
        note_items_met(repository, plan.file, met_by)

    plans = stored_plans(repository)
    had_plan = bool(session.unmet_plan or set(plans) - set(session.plans))
    notices = []
    if had_plan and plan == FoundPlan():
        notices.append(
            "proofmill: a plan was locked, and its lock was ended before the hook saw it met. "
            "If that was not you, the agent has dropped its own checklist."
        )
    elif plan.file and session.unmet_plan not in ("", plan.name):
        notices.append(f"proofmill: the locked plan was replaced, by {plan.file}.")
    session.plans = plans
    session.unmet_plan = "" if judgement.meets_plan else plan.name
    return notices
