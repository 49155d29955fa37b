"""Who gets which role, and with which variables. Nothing here starts a program."""

import pytest

from proofmill.harness.agents.cli_agent import DEFAULT, choose_agent, configure_cli_agent
from proofmill.harness.agents.generator import parse_disputes, sanitize_changes
from proofmill.harness.run.assign_roles import assign_generator_only, assign_roles
from proofmill.harness.run.spec import RunSpec
from proofmill.sandbox.exec.collect_changes import CollectedChanges
from proofmill.sandbox.git.tree import Entry, Tree
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.settings.layers import merge
from proofmill.tasks.settings.model import AgentSettings
from proofmill.tasks.spec.model import Spec
from support.chat_server import ChatServer
from support.fake_anthropic import FakeAnthropic, scripted

SPEC, PLAN = Spec("Title", "Text."), Plan(version=1, tasks=[])
MINE = AgentSettings(command="mine")
TOKEN = "dummy-token-of-some-length"


@pytest.fixture(autouse=True)
def _usual_address(monkeypatch):
    """Only looked at: no test here that has a key for Anthropic sends to it."""
    monkeypatch.delenv("ANTHROPIC_BASE_URL")


def players(command, order, **settings):
    cast = assign_roles(command, order, merge(settings))
    agents = {role: program.agent for role, program in cast.programs.items()}
    agents |= {"generator": cast.agent} if cast.agent else {}
    named = {role: agent.preset or agent.command for role, agent in agents.items()}
    return named | {role: model.name for role, model in cast.models.items()}


def everyone(player):
    return dict.fromkeys(("planner", "generator", "reviewer"), player)


def test_with_no_key_the_agent_plays_every_role(monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", TOKEN)
    assert players("run", RunSpec(SPEC, "claude")) == everyone("claude")
    assert players("run", RunSpec(PLAN, "claude")) == everyone("claude")
    assert players("run", RunSpec(SPEC, MINE)) == everyone("mine")
    assert players("run", RunSpec(PLAN, MINE)) == {"generator": "mine"}
    assert "reviewer" not in players("run", RunSpec(SPEC, MINE), review=False)
    assert players("run", RunSpec(PLAN, "claude"), review=False, max_revisions=0) == {
        "generator": "claude"
    }


def test_an_agent_that_stands_in_keeps_the_generators_model(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", TOKEN)
    settings = merge({"roles": {"generator": {"agent": "aider", "model": "gpt-5"}}})
    programs = assign_roles("run", RunSpec(SPEC), settings).programs
    assert [program.model for program in programs.values()] == ["openai/gpt-5"] * 2


def test_a_resumed_run_keeps_its_agent_in_every_role():
    kept = assign_roles("run", RunSpec(SPEC, MINE), merge()).agent.model_dump_json()
    assert players("run", RunSpec(PLAN, AgentSettings.model_validate_json(kept))) == everyone(
        "mine"
    )


def test_each_role_can_have_its_own_server_or_agent(monkeypatch):
    with FakeAnthropic(scripted([])) as claude, ChatServer(None, models=["qwen"]) as local:
        for prefix, server in (("ANTHROPIC", claude), ("VLLM", local)):
            monkeypatch.setenv(f"{prefix}_BASE_URL", server.url)
            monkeypatch.setenv(f"{prefix}_API_KEY", server.key)
        roles = {
            "generator": {"model": "vllm:qwen", "context_tokens": 9000},
            "reviewer": {"agent": "mine"},
        }
        settings = {"roles": roles, "agents": {"mine": {"command": "mine"}}}
        expected = {"planner": "claude-opus-5-5", "generator": "vllm:qwen", "reviewer": "mine"}
        assert players("run", RunSpec(SPEC), **settings) == expected
        cast = assign_roles("run", RunSpec(SPEC), merge(settings))
        for each in (cast, assign_generator_only(None, merge(settings))):
            assert each.models["generator"].context_tokens == 9000
        assert players("run", RunSpec(SPEC, MINE)) == everyone("claude-opus-5-5") | {
            "generator": "mine"
        }
        assert players("check", None) == {"reviewer": "claude-opus-5-5"}


@pytest.mark.parametrize("command", ["check", "pr"])
def test_a_verdict_is_owed_without_any_key(command):
    assert players(command, None) == {}
    assert players(command, None, roles={"reviewer": {"agent": "claude"}}) == {}


def test_the_settings_can_name_the_generator():
    settings = merge({"roles": {"generator": {"agent": "m"}}, "agents": {"m": {"command": "m"}}})
    assert choose_agent(DEFAULT, settings).command == "m"
    assert choose_agent("builtin", settings) is None


@pytest.mark.parametrize(
    ("agent", "settings", "message"),
    [
        ("builtin", {}, "Set ANTHROPIC_API_KEY"),
        ("claude", {}, "CLAUDE_CODE_OAUTH_TOKEN or ANTHROPIC_API_KEY.*setup-token"),
        ("codex", {}, "CODEX_API_KEY or OPENAI_API_KEY"),
        ("aider", {}, "ANTHROPIC_API_KEY.*--model"),
        ("ader", {}, "no agent named 'ader'.*aider, mini-swe-agent"),
        ("a", {"agents": {"a": {"env": []}}}, r"\[agents.a\] needs a `command`"),
        ("a", {"agents": {"a": {"command": "a", "preset": "aider"}}}, "both"),
        (MINE, {"roles": {"reviewer": {"agent": "nobody"}}}, "no agent named 'nobody'"),
    ],
)
def test_what_is_missing_is_named(agent, settings, message):
    with pytest.raises(InputError, match=message):
        players("run", RunSpec(SPEC, agent), **settings)


@pytest.mark.parametrize(
    ("name", "model", "told", "given"),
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
def test_a_preset_is_given_only_its_own_servers_key(monkeypatch, name, model, told, given):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a")
    monkeypatch.setenv("OPENAI_API_KEY", "o")
    monkeypatch.setenv("OLLAMA_BASE_URL", "http://127.0.0.1:9/v1")
    agent = choose_agent(name, merge())
    program = configure_cli_agent(agent, model)
    assert (program.model, program.passed, agent.network) == (told, given, True)


def test_droppings_and_keys_stay_out_of_an_attempt(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", TOKEN)
    before = Tree().overlay({"a.py": Entry.of(b"old")})
    files = {"a.py": TOKEN, "b.py": "new", ".aider.tags.cache.v4/cache.db": "", TOKEN: ""}
    after = before.overlay({path: Entry.of(text.encode()) for path, text in files.items()})
    kept = sanitize_changes(
        CollectedChanges(after), before, configure_cli_agent(AgentSettings(preset="aider"), None)
    )
    assert {path: kept.tree.text(path) for path in kept.tree} == {"a.py": "old", "b.py": "new"}
    why = "it holds the value of ANTHROPIC_API_KEY"
    assert kept.left_out == {"a.py": why, "$ANTHROPIC_API_KEY": why}


def test_disputes_are_read_as_agents_write_them():
    text = "Hello.\r\n- `one`: It says 2.\r\nNote: the goal says 3.\r\n**two:** No.\nthree:\n"
    assert parse_disputes(text, {"one", "two", "three"}) == {
        "one": "It says 2.\nNote: the goal says 3.",
        "two": "No.",
    }
