"""`comment`: one comment, updated in place. The result file decides its words and nothing else."""

import re
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from proofmill.harness.ci.github.client import Forbidden, GitHub
from proofmill.harness.ci.github.event import Account, Event, Pull, run_address, variable
from proofmill.harness.ci.result import MAX_RESULT_BYTES, PullResult
from proofmill.harness.report.markdown import COMMENT_BYTES, render
from proofmill.tasks.errors import InputError

_WORKFLOWS_OWN = "github-actions[bot]"
_MARK = re.compile(r"<!-- proofmill name=(\S+) head=(\w+) run=(\d{1,20})\.(\d{1,9}) -->")


class Comment(BaseModel):
    id: int
    body: str = ""
    user: Account | None = None


@dataclass(frozen=True)
class Posted:
    status: Literal["created", "updated", "stale", "forbidden", "skipped"]
    message: str
    number: int | None = None


def load_result(file: Path) -> PullResult:
    """It may come from a fork, so no message here quotes it."""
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


def post(github: GitHub, event: Event, result: PullResult, name: str, author: str | None) -> Posted:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII):
        raise InputError("--name takes up to 64 letters, digits, dots, dashes and underscores.")
    try:
        return _post(github, event, result, name, author)
    except Forbidden as error:
        advice = "It needs `pull-requests: write`; for a fork, post from a workflow_run workflow."
        return Posted("forbidden", f"This token cannot comment. {advice} {error}")


def _post(
    github: GitHub, event: Event, result: PullResult, name: str, author: str | None
) -> Posted:
    if event.pull:
        number, head = event.pull.number, event.pull.head.sha
        run = int(variable("GITHUB_RUN_ID")), int(variable("GITHUB_RUN_ATTEMPT"))
    else:
        source = event.payload.workflow_run
        assert source is not None
        if source.event != "pull_request":
            return Posted("skipped", f"A run for {source.event} has no pull request to comment on.")
        numbers = _pulls_of_run(github, event)
        if len(numbers) != 1:
            return Posted("skipped", f"{len(numbers)} open pull requests have this run's head.")
        number, head, run = numbers[0], source.head_sha, (source.id, source.run_attempt)
    own = _own_comment(github, number, name, author or github.login() or _WORKFLOWS_OWN)
    # Asked last, to leave a push the least time to slip in before the comment is written.
    if github.get(Pull, f"pulls/{number}").head.sha != head:
        return Posted("stale", "The pull request has a newer commit.", number)
    shown = _MARK.match(own.body) if own else None
    if shown and shown[2] == head and (int(shown[3]), int(shown[4])) > run:
        return Posted("stale", "The comment holds the result of a later run.", number)
    mark = f"<!-- proofmill name={name} head={head} run={run[0]}.{run[1]} -->\n"
    body = mark + render(result, head, run_address(run[0]), COMMENT_BYTES - len(mark))
    if own:
        github.send("PATCH", f"issues/comments/{own.id}", body=body)
        return Posted("updated", f"Updated the comment on pull request {number}.", number)
    github.send("POST", f"issues/{number}/comments", body=body)
    return Posted("created", f"Commented on pull request {number}.", number)


def _pulls_of_run(github: GitHub, event: Event) -> list[int]:
    """The event's own list of pull requests is empty for a fork."""
    run = event.payload.workflow_run
    if run is None or (home := run.head_repository) is None:
        return []
    pulls = github.each(Pull, "pulls", state="open", head=f"{home.owner.login}:{run.head_branch}")
    wanted = (home.id, run.head_branch, run.head_sha)
    return [
        pull.number
        for pull in pulls
        if pull.head.repo and (pull.head.repo.id, pull.head.ref, pull.head.sha) == wanted
    ]


def _own_comment(github: GitHub, number: int, name: str, login: str) -> Comment | None:
    """Anyone can copy the mark, so the comment's author has to be us too."""
    for comment in github.each(Comment, f"issues/{number}/comments"):
        mark = _MARK.match(comment.body)
        if mark and mark[1] == name and comment.user and comment.user.login == login:
            return comment
    return None
