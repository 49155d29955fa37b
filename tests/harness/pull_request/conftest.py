import os
from functools import partial

import pytest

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
