"""Real sandboxes for tests. One that this machine lacks is skipped, with the reason."""

import os
from functools import cache

import pytest

from proofmill.sandbox.backends.local_base import find_chromium
from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.exec.protocol import SandboxError

ISOLATED = ("docker", "bwrap")


@cache
def _why_unavailable(name):
    """Return why a back end cannot be used here, or None."""
    try:
        open_backend(name, print).close()
    except SandboxError as error:
        return str(error).splitlines()[0]
    return None


def require(name, *, browser=False):
    """Return the back end's name, or skip the test if this machine lacks it."""
    reason = _why_unavailable(name)
    if reason:
        pytest.skip(f"MISSING {name}: {reason}")
    if browser and name != "docker" and find_chromium() is None:
        pytest.skip("MISSING browser: Chromium was not found")
    return name


def use_podman(monkeypatch):
    """Point the Docker back end at the Podman service in CONTAINER_HOST, or skip the test."""
    address = os.environ.get("CONTAINER_HOST")
    if not address:
        pytest.skip("MISSING podman: CONTAINER_HOST does not name a `podman system service`")
    monkeypatch.setenv("DOCKER_HOST", address)
    return "docker"


def quickest(*, browser=False):
    """Return the quickest isolated back end. The contract suite shows that they behave alike."""
    return require("docker" if _why_unavailable("bwrap") else "bwrap", browser=browser)
