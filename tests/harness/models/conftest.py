from contextlib import ExitStack

import pytest

from proofmill.harness.models.claude import Claude
from proofmill.harness.models.loopback import LoopbackServer, scripted


@pytest.fixture
def serve():
    """Start a server that plays the given answers."""
    with ExitStack() as servers:
        yield lambda *answers, **options: servers.enter_context(
            LoopbackServer(scripted(answers), **options)
        )


@pytest.fixture
def waits():
    """The seconds that a model would have slept."""
    return []


@pytest.fixture
def connect(waits):
    def connect(server, name="claude-sonnet-5-5", key=None):
        return Claude(name, api_key=key or server.key, base_url=server.url, sleep=waits.append)

    return connect
