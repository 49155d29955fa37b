"""Find who gave each approval label, and to which commit. Only GitHub's own records are trusted."""

from datetime import datetime, timedelta
from typing import get_args
from urllib.parse import quote

from pydantic import BaseModel

from proofmill.evaluators.codes import Code
from proofmill.evaluators.inputs import Approval, ApprovalScope
from proofmill.evaluators.verdict import Note
from proofmill.harness.ci.approval_after_pushes import (
    InvalidApproval,
    LabelApproval,
    changed_since_approval,
)
from proofmill.harness.ci.github.client import GitHubClient, GitHubError
from proofmill.harness.ci.github.event import (
    GitHubEvent,
    GitHubLabel,
    GitHubPull,
    GitHubUser,
    WorkflowRun,
)
from proofmill.harness.config import approval_label
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.command import GitError, RepositoryError
from proofmill.tasks.settings.model import ApprovalKind, Settings

_SCOPES: tuple[ApprovalScope, ...] = ("all", *get_args(ApprovalKind))
_MAX_DELAY_OF_RUN = timedelta(minutes=5)
_BASE_CHANGE_EVENTS = ("base_ref_changed", "automatic_base_change_succeeded")


class IssueEvent(BaseModel):
    """An entry in a pull request's history."""

    id: int
    event: str
    created_at: datetime
    actor: GitHubUser | None = None
    label: GitHubLabel | None = None


class CollaboratorPermission(BaseModel):
    """A user's access to the repository."""

    permission: str


class ListedWorkflowRun(WorkflowRun):
    """A workflow run as the API lists it."""

    created_at: datetime
    actor: GitHubUser | None = None


def find_label_approvals(
    event: GitHubEvent, change: Change, settings: Settings
) -> list[LabelApproval]:
    """Return what each approval label on the pull request amounts to."""
    number = event.pull_request().number
    if number is None:
        return []
    try:
        pull = event.pull or GitHubClient().get(GitHubPull, f"pulls/{number}")
    except GitHubError as error:
        return [_invalid(f"The approval labels could not be confirmed. {error}")]

    labels = []
    for scope in _SCOPES:
        name = approval_label(scope)
        if GitHubLabel(name=name) not in pull.labels:
            continue
        try:
            labels.append(_confirm_label(scope, event, pull, change, settings))
        except InvalidApproval as reason:
            advice = "A maintainer can remove it and give it again."
            labels.append(_invalid(f"The label {name} does not count: {reason}. {advice}"))
        except (GitHubError, GitError, RepositoryError) as error:
            labels.append(_invalid(f"The label {name} could not be confirmed. {error}"))
    return labels


def _invalid(text: str) -> LabelApproval:
    return LabelApproval(Note(code=Code.APPROVAL_INVALID, text=text))


def _confirm_label(
    scope: ApprovalScope, event: GitHubEvent, pull: GitHubPull, change: Change, settings: Settings
) -> LabelApproval:
    label = GitHubLabel(name=approval_label(scope))
    client = GitHubClient()
    history = _history_since_label(client, pull, label)
    labelling = history[0]
    maintainer = _require_maintainer(client, labelling.actor)
    if any(entry.event in _BASE_CHANGE_EVENTS for entry in history):
        raise InvalidApproval("the base branch was changed after it was given")

    started_this_job = (
        event.action == "labeled" and event.label == label and event.sender == maintainer
    )
    if started_this_job:
        approved_head = pull.head.sha
    else:
        approved_head = _head_when_labelled(client, pull, history)

    changed: frozenset[str] = frozenset()
    if event.merge_group or approved_head != pull.head.sha:
        changed = changed_since_approval(change, approved_head, pull.head.sha, settings)
    text = f"{maintainer.login} gave the label {label.name} at {approved_head[:10]}"
    note = Note(code=Code.APPROVAL_GIVEN, text=text)
    return LabelApproval(note, maintainer.login, Approval(scope, changed))


def _history_since_label(
    client: GitHubClient, pull: GitHubPull, label: GitHubLabel
) -> list[IssueEvent]:
    """Return the pull request's history, starting with the entry that last gave the label."""
    entries = client.paginate(IssueEvent, f"issues/{pull.number}/events")
    history = sorted(entries, key=lambda entry: (entry.created_at, entry.id))
    positions = [index for index, entry in enumerate(history) if entry.label == label]
    if not positions or history[positions[-1]].event != "labeled":
        raise InvalidApproval("GitHub's history of the pull request does not show it as given")
    return history[positions[-1] :]


def _require_maintainer(client: GitHubClient, actor: GitHubUser | None) -> GitHubUser:
    """Return the actor, who must be a person with write access."""
    if actor is None or actor.type != "User":
        raise InvalidApproval("it was not given by a person")
    path = f"collaborators/{quote(actor.login, safe='')}/permission"
    # `maintain` is reported as write. `triage`, which is enough to give a label, as read.
    if client.get(CollaboratorPermission, path).permission not in ("admin", "write"):
        raise InvalidApproval(f"{actor.login} has no write access")
    return actor


def _head_when_labelled(client: GitHubClient, pull: GitHubPull, history: list[IssueEvent]) -> str:
    """Return the commit that the label was given to.

    A label's entry names no commit, but the workflow run that it started does. No author can
    start a run in a maintainer's name, and GitHub's clock dates it.
    """
    labelling = history[0]
    runs = _runs_of_branch(client, pull)
    started_by_label = []
    for run in runs:
        delay = run.created_at - labelling.created_at
        if run.actor == labelling.actor and timedelta(0) <= delay <= _MAX_DELAY_OF_RUN:
            started_by_label.append(run)
    if not started_by_label:
        raise InvalidApproval("no workflow run shows which commit it was given to")
    first = min(started_by_label, key=lambda run: (run.created_at, run.id))
    head = first.head_sha

    # If the label started no run, this one may be for an older commit that was brought back.
    for entry in history:
        if entry.event == "head_ref_force_pushed" and entry.created_at <= first.created_at:
            raise InvalidApproval(
                "the branch was force-pushed before a run showed which commit it was given to"
            )
    was_pushed_earlier = any(
        run.head_sha == head and run.created_at < labelling.created_at for run in runs
    )
    if not was_pushed_earlier and pull.user != labelling.actor:
        raise InvalidApproval(f"nothing shows that {head[:10]} was pushed before it was given")
    return head


def _runs_of_branch(client: GitHubClient, pull: GitHubPull) -> list[ListedWorkflowRun]:
    """Return the runs for the pull request's branch, and not for another fork's of that name."""
    if pull.head.repo is None:
        return []
    runs = client.paginate(
        ListedWorkflowRun,
        "actions/runs",
        list_field="workflow_runs",
        event="pull_request",
        branch=pull.head.ref,
    )
    repo_id = pull.head.repo.id
    return [run for run in runs if run.head_repository and run.head_repository.id == repo_id]
