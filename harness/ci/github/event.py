"""What GitHub Actions says set this job off."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, StringConstraints

from proofmill.tasks.errors import InputError

Sha = Annotated[str, StringConstraints(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")]
_QUEUED = re.compile(r"/pr-(\d+)-[0-9a-f]+$")
_TARGET_REFUSED = (
    "proofmill does not run on pull_request_target, which would put a fork's code beside your "
    "secrets and a token that can write. Use `on: pull_request`, and post the comment from a "
    "second workflow with `on: workflow_run`."
)


class Account(BaseModel):
    login: str
    type: str = ""


class Label(BaseModel):
    name: str


class Home(BaseModel):
    id: int
    owner: Account


class Side(BaseModel):
    sha: Sha
    ref: str
    repo: Home | None = None
    """None once a fork is deleted."""


class Pull(BaseModel):
    number: int
    title: str = ""
    body: str | None = None
    user: Account | None = None
    labels: list[Label] = []
    head: Side
    base: Side


class MergeGroup(BaseModel):
    head_sha: Sha
    base_sha: Sha
    head_ref: str


class WorkflowRun(BaseModel):
    id: int
    run_attempt: int = 1
    event: str
    head_sha: Sha
    head_branch: str | None = None
    head_repository: Home | None = None


class Payload(BaseModel):
    action: str = ""
    sender: Account | None = None
    label: Label | None = None
    pull_request: Pull | None = None
    merge_group: MergeGroup | None = None
    workflow_run: WorkflowRun | None = None


@dataclass(frozen=True)
class Event:
    name: str
    payload: Payload

    @property
    def pull(self) -> Pull | None:
        return self.payload.pull_request if self.name == "pull_request" else None

    @property
    def group(self) -> MergeGroup | None:
        return self.payload.merge_group if self.name == "merge_group" else None

    @property
    def number(self) -> int | None:
        """A merge group names its pull request only in the name of its branch."""
        if self.pull:
            return self.pull.number
        queued = _QUEUED.search(self.group.head_ref) if self.group else None
        return int(queued[1]) if queued else None

    @property
    def head(self) -> str:
        if self.pull:
            return self.pull.head.sha
        assert self.group is not None
        return self.group.head_sha


def variable(name: str) -> str:
    if value := os.environ.get(name, "").strip():
        return value
    raise InputError(
        f"{name} is not set, so this is not a GitHub Actions job. "
        "On your own machine, use `proofmill check --base REF`."
    )


def read_event(*served: str) -> Event:
    name = variable("GITHUB_EVENT_NAME")
    if name == "pull_request_target":
        raise InputError(_TARGET_REFUSED)
    if name not in served:
        raise InputError(f"This command serves {' and '.join(served)} events, not {name}.")
    path = Path(variable("GITHUB_EVENT_PATH"))
    try:
        fields: Any = json.loads(path.read_bytes())
        payload = Payload.model_validate(fields)
    except (OSError, ValueError):
        payload = Payload()
    if getattr(payload, name) is None:
        raise InputError(f"{path} (GITHUB_EVENT_PATH) does not hold a {name} event.")
    return Event(name, payload)


def run_address(run_id: int | str) -> str:
    server = os.environ.get("GITHUB_SERVER_URL") or "https://github.com"
    return f"{server}/{variable('GITHUB_REPOSITORY')}/actions/runs/{run_id}"
