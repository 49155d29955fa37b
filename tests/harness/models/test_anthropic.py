import json

import pytest

from proofmill.harness.models.prices import cost
from proofmill.harness.models.protocol import ModelError, ToolCall, ToolResult, ToolSpec, UserTurn
from proofmill.harness.models.providers import has_key, open_model
from support.fake_anthropic import BrokenStream, HttpFault, Stopped

HELLO = {"type": "text", "text": "Hello, señor. " * 5}
THINKING = {"type": "thinking", "thinking": "Let me look at the file first."}
READ = {"type": "tool_use", "name": "read", "input": {"path": "a/long/way/down/é.py"}}
TOOLS = [ToolSpec("read", "Read a file.", {"type": "object"})]
GO = UserTurn("Go.")


def ask(model, *turns):
    return model.complete("Be brief.", [GO, *turns], TOOLS)


def results_of(reply):
    return UserTurn(results=tuple(ToolResult(call.id, "ok") for call in reply.calls))


def test_a_streamed_reply_is_gathered_and_goes_back_unchanged(serve, connect):
    server = serve([THINKING, HELLO, READ, {**READ, "input": {}}], [HELLO])
    model = connect(server)
    reply = ask(model)
    assert (reply.text, reply.stop) == (HELLO["text"], "tools")
    assert reply.calls == (
        ToolCall("toolu_0001", "read", READ["input"]),
        ToolCall("toolu_0002", "read", {}),
    )
    assert reply.usage.usd == cost(model.name, reply.usage) > 0

    reply.calls[0].arguments.clear()
    assert ask(model, reply, results_of(reply)).stop == "done"
    sent_back = server.requests[1]["messages"][1]["content"]
    assert sent_back == list(reply.raw)
    assert sent_back[0]["thinking"] == THINKING["thinking"]
    assert sent_back[2]["input"] == READ["input"]


def test_each_request_reads_the_whole_of_the_last_from_the_cache(serve, connect):
    model = connect(serve([READ], [READ] * 15, [READ], [READ]))
    turns, cached = [], 0
    for _ in range(4):
        reply = ask(model, *turns)
        assert (reply.usage.input_tokens, reply.usage.cache_read_tokens) == (0, cached)
        cached += reply.usage.cache_write_tokens
        turns += [reply, results_of(reply)]


@pytest.mark.parametrize("system", ["Be brief.", ""])
def test_a_new_conversation_reads_system_and_tools_from_the_cache(serve, connect, system):
    model = connect(serve([HELLO], [HELLO]))
    first = model.complete(system, [UserTurn("One.")], TOOLS).usage
    second = model.complete(system, [UserTurn("Two.")], TOOLS).usage
    assert 0 < second.cache_read_tokens == first.cache_write_tokens - second.cache_write_tokens


def test_a_broken_stream_is_paid_for(serve, connect):
    usage = ask(connect(serve(BrokenStream(), [HELLO]))).usage
    assert usage.cache_write_tokens == usage.cache_read_tokens > 0


@pytest.mark.parametrize(
    ("reason", "stop"),
    [
        ("schema_enforcement_failed", "truncated"),
        ("model_context_window_exceeded", "context_full"),
    ],
)
def test_a_call_that_looks_whole_is_withheld_after_an_early_stop(serve, connect, reason, stop):
    reply = ask(connect(serve(Stopped([READ], reason))))
    assert (reply.stop, reply.calls) == (stop, ())


def efforts(*levels):
    return {"capabilities": {"effort": {level: {"supported": True} for level in levels}}}


@pytest.mark.parametrize(
    ("about", "window", "reply"),
    [
        ({"max_input_tokens": 1_000_000, "max_tokens": 128_000}, 1_000_000, 128_000),
        ({"max_input_tokens": 200_000, "max_tokens": 8192}, 200_000, 8192),
        ({"max_tokens": "many", "capabilities": "all"}, 200_000, 32_000),
    ],
)
def test_the_limits_are_those_that_the_service_states(serve, connect, about, window, reply):
    server = serve([HELLO], about=about)
    model = connect(server)
    model.verify()
    ask(model)
    assert (model.context_tokens, server.requests[0]["max_tokens"]) == (window, reply)


@pytest.mark.parametrize(
    ("about", "asked", "sent"),
    [
        (efforts("low", "high", "max"), None, {"effort": "high"}),
        (efforts("low", "high", "max"), "xhigh", {"effort": "max"}),
        (efforts("low", "high"), "max", {"effort": "high"}),
        (efforts(), "high", None),
    ],
)
def test_the_effort_is_the_nearest_that_the_model_has(serve, connect, about, asked, sent):
    server = serve([HELLO], about=about)
    model = connect(server)
    model.effort = asked
    model.verify()
    ask(model)
    assert server.requests[0].get("output_config") == sent


def test_a_rejected_effort_is_dropped_only_if_nobody_chose_it(serve, connect):
    words = "This model does not support effort level 'xhigh'. Supported levels: high, low, max."
    server = serve(HttpFault(400, words), [HELLO], HttpFault(400, words))
    model = connect(server)
    assert ask(model).stop == "done"
    assert ["output_config" in request for request in server.requests] == [True, False]
    model.effort = "xhigh"
    with pytest.raises(ModelError, match=r"Check `effort` in \[roles\].*Supported levels"):
        ask(model)


def test_an_empty_text_between_two_thoughts_goes_back_too(serve, connect):
    empty = {"type": "text", "text": ""}
    server = serve([empty, THINKING, empty, THINKING, empty, READ], [HELLO])
    model = connect(server)
    reply = ask(model)
    ask(model, reply, results_of(reply))
    kinds = [block["type"] for block in server.requests[1]["messages"][1]["content"]]
    assert kinds == ["thinking", "text", "thinking", "tool_use"]


def test_a_refusal_keeps_its_reason(serve, connect):
    details = {"type": "refusal", "category": "cyber", "explanation": "It looks like malware."}
    reply = ask(connect(serve(Stopped([], "refusal", details))))
    assert (reply.stop, reply.refusal) == ("refused", "cyber: It looks like malware.")


def test_an_identity_linked_key_names_its_workspace(serve, monkeypatch):
    server = serve([HELLO], workspace="wrkspc_01")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", server.key)
    for wrong, words in [("", "identity-linked API key"), ("mine", "a valid workspace ID")]:
        monkeypatch.setenv("ANTHROPIC_WORKSPACE_ID", wrong)
        with pytest.raises(ModelError, match=f"Set ANTHROPIC_WORKSPACE_ID.*{words}") as caught:
            open_model("claude-opus-5-5").verify()
        assert "--model" not in str(caught.value)
    monkeypatch.setenv("ANTHROPIC_WORKSPACE_ID", "wrkspc_01")
    assert ask(open_model("claude-opus-5-5")).stop == "done"


def test_a_profile_brings_its_token_address_and_workspace(serve, monkeypatch, tmp_path):
    server = serve([HELLO], workspace="wrkspc_01")
    profile = {"base_url": server.url, "workspace_id": "wrkspc_01"}
    files = {
        "configs": {"authentication": {"type": "user_oauth"}, **profile},
        "credentials": {"type": "oauth_token", "access_token": server.key},
    }
    for folder, content in files.items():
        (tmp_path / folder).mkdir(mode=0o700)
        (tmp_path / folder / "default.json").touch(0o600)
        (tmp_path / folder / "default.json").write_text(json.dumps(content))
    monkeypatch.setenv("ANTHROPIC_CONFIG_DIR", str(tmp_path))
    assert not has_key("claude-opus-5-5")  # A login on disk is used only when it is named.

    monkeypatch.setenv("ANTHROPIC_PROFILE", "gone")
    with pytest.raises(ModelError, match=r"Could not sign in.*Check ANTHROPIC_PROFILE.*gone"):
        open_model("claude-opus-5-5").verify()

    monkeypatch.setenv("ANTHROPIC_PROFILE", "default")
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    model = open_model("claude-opus-5-5")
    assert str(model._client.base_url).startswith(server.url)  # Before anything is sent.
    assert has_key("claude-opus-5-5")
    assert ask(model).stop == "done"


def test_half_a_federation_names_what_is_missing(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_FEDERATION_RULE_ID", "fdrl_01")
    with pytest.raises(ModelError, match="also needs ANTHROPIC_ORGANIZATION_ID"):
        open_model("claude-opus-5-5").verify()
