from contextlib import ExitStack

import pytest

from proofmill.harness.models.anthropic import AnthropicModel
from proofmill.harness.models.endpoint import VLLM
from proofmill.harness.models.openai import OpenAIModel
from support.chat_server import ChatServer
from support.fake_anthropic import FakeAnthropic, scripted


@pytest.fixture
def serve():
    """Start a server that plays the given answers."""
    with ExitStack() as servers:
        yield lambda *answers, **options: servers.enter_context(
            FakeAnthropic(scripted(answers), **options)
        )


@pytest.fixture
def waits():
    """The seconds that a model would have slept."""
    return []


@pytest.fixture
def connect(waits):
    def connect(server, name="claude-sonnet-5-5", key=None):
        return AnthropicModel(
            name, api_key=key or server.key, base_url=server.url, sleep=waits.append
        )

    return connect


@pytest.fixture(params=["anthropic", "openai"])
def either(request, waits):
    """For each protocol: a server that plays the answers, and a model that is connected to it."""
    with ExitStack() as servers:

        def either(*answers, respond=None, key=None, name=None, **options):
            kind = FakeAnthropic if request.param == "anthropic" else ChatServer
            server = servers.enter_context(kind(respond or scripted(answers), **options))
            reach = {"api_key": key or server.key, "base_url": server.url, "sleep": waits.append}
            if kind is FakeAnthropic:
                return server, AnthropicModel(name or "claude-sonnet-5-5", **reach)
            if name:  # Only a server whose list is complete can refuse a name beforehand.
                return server, OpenAIModel(f"vllm:{name}", name, VLLM, **reach)
            return server, OpenAIModel("gpt-5", "gpt-5", **reach)

        either.key_variable = f"{request.param.upper()}_API_KEY"
        yield either
