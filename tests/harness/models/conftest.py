from contextlib import ExitStack

import pytest

from proofmill.harness.models.anthropic import AnthropicModel
from proofmill.harness.models.endpoint import GOOGLE, VLLM
from proofmill.harness.models.google import GeminiModel
from proofmill.harness.models.openai import OpenAIModel
from support.chat_server import ChatServer
from support.fake_anthropic import FakeAnthropic, scripted
from support.openai_and_gemini import GeminiServer, ResponsesServer


@pytest.fixture(autouse=True)
def no_certificate_file(monkeypatch):
    """Google's SDK would load it twice for each request, and no server here has TLS."""
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)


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


# For each protocol: its server, a model's name, and the key's variable.
PROTOCOLS = {
    "messages": (FakeAnthropic, "claude-sonnet-5-5", "ANTHROPIC_API_KEY"),
    "chat": (ChatServer, "gpt-5", "OPENAI_API_KEY"),
    "responses": (ResponsesServer, "gpt-6.1-sol", "OPENAI_API_KEY"),
    "gemini": (GeminiServer, "gemini-3.8-flash", "GEMINI_API_KEY"),
}


@pytest.fixture(params=["messages", "chat"])
def protocol(request):
    """One protocol of each library. A module whose tests depend on the wire format has all."""
    return request.param


@pytest.fixture
def either(protocol, waits):
    """For each protocol: a server that plays the answers, and a model that is connected to it."""
    kind, usual_name, key_variable = PROTOCOLS[protocol]
    with ExitStack() as servers:

        def either(*answers, respond=None, key=None, name=usual_name, **options):
            server = servers.enter_context(kind(respond or scripted(answers), **options))
            reach = {"api_key": key or server.key, "base_url": server.url, "sleep": waits.append}
            if kind is FakeAnthropic:
                return server, AnthropicModel(name, **reach)
            if kind is GeminiServer:
                return server, GeminiModel(f"google:{name}", name, GOOGLE, **reach)
            # Only a server whose list is complete can refuse a name beforehand.
            if name != usual_name and kind is ChatServer:
                return server, OpenAIModel(f"vllm:{name}", name, VLLM, **reach)
            return server, OpenAIModel(f"openai-{protocol}:{name}", name, **reach)

        either.key_variable = key_variable
        yield either
