"""How an agent's settings become a command and its variables. Nothing here starts an agent."""

import pytest

from proofmill.harness.agents.agent_command import DEFAULT, choose_agent, configure_cli_agent
from proofmill.tasks.settings.layers import merge
from proofmill.tasks.settings.model import AgentSettings

TOKEN = "dummy-token-of-some-length"


def test_the_settings_can_name_the_generator():
    settings = merge({"roles": {"generator": {"agent": "m"}}, "agents": {"m": {"command": "m"}}})
    assert choose_agent(DEFAULT, settings).command == "m"
    assert choose_agent("builtin", settings) is None


@pytest.mark.parametrize(
    ("name", "model", "agent_model", "forwarded"),
    [
        ("claude", None, None, {"ANTHROPIC_API_KEY": "a"}),
        ("claude", "opus", "opus", {"ANTHROPIC_API_KEY": "a"}),
        ("codex", "claude-opus-5-5", None, {"CODEX_API_KEY": "o"}),
        ("codex", "openai:o9", "o9", {"CODEX_API_KEY": "o"}),
        ("aider", None, "anthropic/claude-sonnet-5-5", {"ANTHROPIC_API_KEY": "a"}),
        ("mini-swe-agent", "gpt-5", "openai/gpt-5", {"OPENAI_API_KEY": "o"}),
        (
            "aider",
            "ollama:qwen3:8b",
            "openai/qwen3:8b",
            {"OPENAI_API_KEY": "no-key-needed", "OPENAI_API_BASE": "http://127.0.0.1:9/v1"},
        ),
    ],
)
def test_a_preset_is_given_only_its_own_servers_key(
    monkeypatch, name, model, agent_model, forwarded
):
    monkeypatch.delenv("ANTHROPIC_BASE_URL")  # No request is sent.
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a")
    monkeypatch.setenv("OPENAI_API_KEY", "o")
    monkeypatch.setenv("OLLAMA_BASE_URL", "http://127.0.0.1:9/v1")
    settings = choose_agent(name, merge())
    agent = configure_cli_agent(settings, model)
    assert (agent.model, agent.forwarded, settings.network) == (agent_model, forwarded, True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_output_is_decoded_and_then_redacted(monkeypatch, encoding):
    monkeypatch.setenv("MY_KEY", TOKEN)
    agent = configure_cli_agent(AgentSettings(command="mine", env=["MY_KEY"]), None)

    assert agent.decode_output(f"Le café: {TOKEN}".encode(encoding)) == "Le café: $MY_KEY"


def test_binary_output_is_no_error_and_is_redacted(monkeypatch):
    monkeypatch.setenv("MY_KEY", TOKEN)
    agent = configure_cli_agent(AgentSettings(command="mine", env=["MY_KEY"]), None)

    assert agent.decode_output(b"\x00\xff\x01 " + TOKEN.encode()).endswith(" $MY_KEY")
