"""A fake GitHub API, and pull requests against it."""

import os
from contextlib import ExitStack
from functools import partial

import pytest

from proofmill.harness.ci.evaluate import PullJob, read_pull_change
from proofmill.harness.ci.github.approval_label import find_label_approvals
from proofmill.harness.ci.github.event import WORKFLOW_FOLDERS, read_event
from proofmill.harness.config import Options
from proofmill.sandbox.git.read_repository import open_repository
from support.github_api import GitHubApi
from support.pulls import PullRequest


@pytest.fixture(autouse=True)
def _no_real_job(monkeypatch):
    """These tests may themselves be running in GitHub Actions."""
    for name in [name for name in os.environ if name.startswith("GITHUB_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def api():
    with GitHubApi() as server:
        yield server


@pytest.fixture
def open_pull(tmp_path, api):
    return partial(PullRequest, tmp_path, api)


@pytest.fixture
def read_change(monkeypatch):
    """Read a job's change with its settings, plan and approval, and evaluate nothing."""
    with ExitStack() as repositories:

        def read(job, plan=None, settings=None):
            folder = job.enter(monkeypatch).workspace
            event = read_event("pull_request")
            pull_job = PullJob(
                pull=event.pull_request(),
                find_labels=partial(find_label_approvals, event),
                workflow_folders=WORKFLOW_FOLDERS,
                options=Options(folder, settings and folder / settings),
                plan_file=plan and folder / plan,
            )
            repository = repositories.enter_context(open_repository(folder))
            _, pull_change = read_pull_change(pull_job, repository)
            return pull_change

        yield read
