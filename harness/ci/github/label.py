"""Who gave the accepting label, and to which commit. Only GitHub's own records are believed."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from urllib.parse import quote

from pydantic import BaseModel

from proofmill.harness.ci.github.client import GitHub
from proofmill.harness.ci.github.event import Account, Event, Label, Pull, WorkflowRun

LABEL = "accept-test-changes"
_RUN_STARTS_WITHIN = timedelta(minutes=5)
_NEW_BASE = ("base_ref_changed", "automatic_base_change_succeeded")


class Void(Exception):
    """The label does not count. The message says why."""


@dataclass(frozen=True)
class Grant:
    login: str
    head: str


class IssueEvent(BaseModel):
    id: int
    event: str
    created_at: datetime
    actor: Account | None = None
    label: Label | None = None


class Access(BaseModel):
    permission: str


class ListedRun(WorkflowRun):
    created_at: datetime
    actor: Account | None = None


def is_labelled(pull: Pull) -> bool:
    return Label(name=LABEL) in pull.labels


def find_grant(github: GitHub, event: Event, pull: Pull) -> Grant:
    listed = github.each(IssueEvent, f"issues/{pull.number}/events")
    history = sorted(listed, key=lambda entry: (entry.created_at, entry.id))
    ours = [entry for entry in history if entry.label == Label(name=LABEL)]
    if not ours or (given := ours[-1]).event != "labeled":
        raise Void("GitHub's history of the pull request does not show it as given")
    if given.actor is None or given.actor.type != "User":
        raise Void("it was not given by a person")
    login = given.actor.login
    # `maintain` is reported as write; `triage`, which is enough to give a label, as read.
    access = github.get(Access, f"collaborators/{quote(login, safe='')}/permission")
    if access.permission not in ("admin", "write"):
        raise Void(f"{login} has no write access")
    since = history[history.index(given) :]
    if any(entry.event in _NEW_BASE for entry in since):
        raise Void("the base branch was changed since")
    payload = event.payload
    if (payload.action, payload.label, payload.sender) == ("labeled", given.label, given.actor):
        return Grant(login, pull.head.sha)
    return Grant(login, _head_when_given(github, pull, given, since))


def _head_when_given(github: GitHub, pull: Pull, given: IssueEvent, since: list[IssueEvent]) -> str:
    """A label's record names no commit, but the workflow run that it set off does.

    No author can start a run in a maintainer's name, and GitHub's clock dates it.
    """
    listed = github.each(
        ListedRun, "actions/runs", "workflow_runs", event="pull_request", branch=pull.head.ref
    )
    home = pull.head.repo
    runs = [r for r in listed if home and r.head_repository and r.head_repository.id == home.id]
    set_off = [
        run
        for run in runs
        if run.actor == given.actor
        and timedelta(0) <= run.created_at - given.created_at <= _RUN_STARTS_WITHIN
    ]
    if not set_off:
        raise Void("no workflow run shows which commit it was given to")
    first = min(set_off, key=lambda run: (run.created_at, run.id))
    head = first.head_sha
    # If the label set off no run, this one may be for an older commit that was brought back.
    if any(e.event == "head_ref_force_pushed" and e.created_at <= first.created_at for e in since):
        raise Void("the branch was force-pushed before a run showed which commit it was given to")
    was_there = any(run.head_sha == head and run.created_at < given.created_at for run in runs)
    if not was_there and pull.user != given.actor:
        raise Void(f"nothing shows that {head[:10]} was pushed before it was given")
    return head
