"""`proofmill comment`: post a result as one pull request comment, which is updated in place.

The result's file may come from a fork, so it decides the comment's words and nothing else.
"""

import re
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from proofmill.harness.ci.github.client import ForbiddenError, GitHubClient
from proofmill.harness.ci.github.event import (
    GitHubEvent,
    GitHubPull,
    GitHubUser,
    WorkflowRun,
    require_variable,
    workflow_run_url,
)
from proofmill.harness.ci.github.outputs import render_summary
from proofmill.harness.ci.result import MAX_RESULT_BYTES, PullResult
from proofmill.tasks.errors import InputError

# GitHub allows 65,536 characters. Counting bytes is safe however it counts them.
MAX_COMMENT_BYTES = 60_000
_ACTIONS_BOT = "github-actions[bot]"
_VALID_NAME = re.compile(r"\w[\w.-]{0,63}", re.ASCII)
_MARKER = re.compile(
    r"<!-- proofmill name=(?P<name>\S+) head=(?P<head>\w+) "
    r"run=(?P<run>\d{1,20})\.(?P<attempt>\d{1,9}) -->"
)


class GitHubComment(BaseModel):
    """A comment on a pull request."""

    id: int
    body: str = ""
    user: GitHubUser | None = None


@dataclass(frozen=True)
class CommentResult:
    """What `comment` did."""

    status: Literal["created", "updated", "stale", "forbidden", "skipped"]
    message: str
    number: int | None = None


@dataclass(frozen=True)
class _CommentTarget:
    """The pull request to comment on, and the commit and the workflow run of the result."""

    number: int
    head: str
    run_id: int
    run_attempt: int


def load_result(file: Path) -> PullResult:
    """Read the file that `pr --out` wrote. It is untrusted, so no message here quotes it."""
    try:
        if not stat.S_ISREG(file.lstat().st_mode):
            raise InputError(f"{file} is not a plain file.")
        with file.open("rb") as stream:
            content = stream.read(MAX_RESULT_BYTES + 1)
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}.") from None
    if len(content) > MAX_RESULT_BYTES:
        raise InputError(f"{file} is larger than any result of `proofmill pr --out`.")
    try:
        return PullResult.model_validate_json(content)
    except ValueError:
        raise InputError(f"{file} is not a result of `proofmill pr --out`.") from None


def post_comment(
    client: GitHubClient, event: GitHubEvent, result: PullResult, name: str, author: str | None
) -> CommentResult:
    """Create or update the comment called `name` on the event's pull request."""
    if not _VALID_NAME.fullmatch(name):
        raise InputError("--name takes up to 64 letters, digits, dots, dashes and underscores.")
    try:
        target = _find_target(client, event)
        if isinstance(target, CommentResult):
            return target
        return _write_comment(client, target, result, name, author)
    except ForbiddenError as error:
        advice = "It needs `pull-requests: write`; for a fork, post from a workflow_run workflow."
        return CommentResult("forbidden", f"This token cannot comment. {advice} {error}")


def _find_target(client: GitHubClient, event: GitHubEvent) -> _CommentTarget | CommentResult:
    """Return where to comment, or the result that says why there is no such place."""
    if event.pull:
        run_id = int(require_variable("GITHUB_RUN_ID"))
        run_attempt = int(require_variable("GITHUB_RUN_ATTEMPT"))
        return _CommentTarget(event.pull.number, event.pull.head.sha, run_id, run_attempt)
    run = event.workflow_run
    assert run is not None
    if run.event != "pull_request":
        return CommentResult("skipped", f"A run for {run.event} has no pull request to comment on.")
    numbers = _open_pulls_of_run(client, run)
    if len(numbers) != 1:
        return CommentResult("skipped", f"{len(numbers)} open pull requests have this run's head.")
    return _CommentTarget(numbers[0], run.head_sha, run.id, run.run_attempt)


def _open_pulls_of_run(client: GitHubClient, run: WorkflowRun) -> list[int]:
    """Ask the API for the run's pull requests. The event's own list is empty for a fork."""
    repo = run.head_repository
    if repo is None:
        return []
    numbers = []
    branch = f"{repo.owner.login}:{run.head_branch}"
    for pull in client.paginate(GitHubPull, "pulls", state="open", head=branch):
        head = pull.head
        is_same_repo = head.repo is not None and head.repo.id == repo.id
        if is_same_repo and head.ref == run.head_branch and head.sha == run.head_sha:
            numbers.append(pull.number)
    return numbers


def _write_comment(
    client: GitHubClient, target: _CommentTarget, result: PullResult, name: str, author: str | None
) -> CommentResult:
    number = target.number
    existing = _find_own_comment(client, number, name, author or client.login() or _ACTIONS_BOT)
    # Asked last, to leave a push the least time to slip in before the comment is written.
    if client.get(GitHubPull, f"pulls/{number}").head.sha != target.head:
        return CommentResult("stale", "The pull request has a newer commit.", number)
    if existing and _is_from_later_run(existing, target):
        return CommentResult("stale", "The comment holds the result of a later run.", number)

    run = f"{target.run_id}.{target.run_attempt}"
    marker = f"<!-- proofmill name={name} head={target.head} run={run} -->\n"
    room = MAX_COMMENT_BYTES - len(marker)
    body = marker + render_summary(result, target.head, room, workflow_run_url(target.run_id))
    if existing:
        client.send("PATCH", f"issues/comments/{existing.id}", body=body)
        return CommentResult("updated", f"Updated the comment on pull request {number}.", number)
    client.send("POST", f"issues/{number}/comments", body=body)
    return CommentResult("created", f"Commented on pull request {number}.", number)


def _find_own_comment(
    client: GitHubClient, number: int, name: str, login: str
) -> GitHubComment | None:
    """Return our comment of that name. Anyone can copy the marker, so the author must match."""
    for comment in client.paginate(GitHubComment, f"issues/{number}/comments"):
        marker = _MARKER.match(comment.body)
        if marker and marker["name"] == name and comment.user and comment.user.login == login:
            return comment
    return None


def _is_from_later_run(comment: GitHubComment, target: _CommentTarget) -> bool:
    marker = _MARKER.match(comment.body)
    if marker is None or marker["head"] != target.head:
        return False
    return (int(marker["run"]), int(marker["attempt"])) > (target.run_id, target.run_attempt)
