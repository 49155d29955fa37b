"""Real sandboxes for tests. One that this machine lacks is skipped, with the reason."""

from functools import cache

import pytest

from proofmill.sandbox.backends.local import find_chromium
from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.exec.protocol import SandboxError

ISOLATED = ("docker", "bwrap")


@cache
def _why_not(name):
    try:
        open_backend(name, print).close()
    except SandboxError as error:
        return str(error).splitlines()[0]
    return None


def require(name, *, browser=False):
    if reason := _why_not(name):
        pytest.skip(f"MISSING {name}: {reason}")
    if browser and name != "docker" and find_chromium() is None:
        pytest.skip("MISSING browser: Chromium was not found")
    return name


def quickest(*, browser=False):
    """For tests of what lies above the sandbox, which the contract suite makes all alike."""
    return require("docker" if _why_not("bwrap") else "bwrap", browser=browser)
