"""The Chat Completions wire format, and the ways in which servers depart from it."""

import struct
from contextlib import ExitStack

import pytest

from proofmill.harness.models.protocol import ModelError, ToolResult, ToolSpec, UserTurn
from proofmill.harness.models.providers import has_key, open_model
from proofmill.harness.run.assign_roles import check_model
from proofmill.tasks.errors import InputError
from proofmill.tasks.settings.model import Settings
from support.chat_server import ChatServer
from support.fake_anthropic import HttpFault, scripted

HELLO = {"type": "text", "text": "Hello."}
THINKING = {"type": "thinking", "thinking": "Both files, then."}
READS = [{"type": "tool_use", "name": "read", "input": {"path": path}} for path in ("a", "é")]
TOOLS = [ToolSpec("read", "Read a file.", {"type": "object"})]
PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 1, 1)
VARIABLES = {"ollama": "OLLAMA", "vllm": "VLLM", "llamacpp": "LLAMA"}


@pytest.fixture
def opened(monkeypatch):
    """A model as a user gets it: by its name, and through the variables."""
    with ExitStack() as servers:

        def opened(*answers, name="gpt-5", **options):
            server = servers.enter_context(ChatServer(scripted(answers), **options))
            prefix = VARIABLES.get(name.partition(":")[0], "OPENAI")
            monkeypatch.setenv(f"{prefix}_BASE_URL", server.url)
            monkeypatch.setenv(f"{prefix}_API_KEY", server.key)
            return server, open_model(name)

        yield opened


def ask(model, *turns):
    return model.complete("Be brief.", [UserTurn("Go."), *turns], TOOLS)


def results_of(reply, **more):
    return UserTurn(results=tuple(ToolResult(call.id, "ok", **more) for call in reply.calls))


def calls_in(chunk):
    return [call for choice in chunk["choices"] for call in choice["delta"].get("tool_calls", [])]


def same_index(chunk):
    for call in calls_in(chunk):
        call["index"] = 0


def no_ids(chunk):
    for call in calls_in(chunk):
        call.pop("id", None)


def same_id(chunk):
    for call in calls_in(chunk):
        call["id"] = "call_0"


def plain_stop(chunk):
    for choice in chunk["choices"]:
        choice["finish_reason"] = choice["finish_reason"] and "stop"


def no_usage(chunk):
    chunk.pop("usage", None)


@pytest.mark.parametrize("quirk", [None, same_index, no_ids, same_id, plain_stop, no_usage])
def test_calls_are_gathered_answered_and_paid_for(opened, quirk):
    server, model = opened([THINKING, HELLO, *READS], [HELLO], rewrite=quirk)
    reply = ask(model)
    assert (reply.text, reply.stop) == ("Hello.", "tools")
    assert [call.arguments for call in reply.calls] == [{"path": "a"}, {"path": "é"}]
    assert reply.usage.usd > 0
    assert ask(model, reply, results_of(reply)).stop == "done"
    first, second = (request["messages"] for request in server.requests)
    assert second[: len(first)] == first  # So the server's prefix cache holds.
    assert second[2]["reasoning_content"] == THINKING["thinking"]


def test_cached_tokens_are_counted_once(opened):
    usage = ask(opened([HELLO])[1]).usage
    assert usage.input_tokens - usage.cache_read_tokens in (0, 1)
    assert (usage.cache_read_tokens > 0, usage.output_tokens) == (True, 9)


@pytest.mark.parametrize("is_blind", [False, True])
def test_a_picture_follows_the_results_unless_the_model_takes_none(opened, is_blind):
    refusal = [HttpFault(500, "image input is not supported")] * is_blind
    server, model = opened(READS[:1], *refusal, [HELLO])
    reply = ask(model)
    assert ask(model, reply, results_of(reply, png=PNG)).text == "Hello."
    last = str(server.requests[-1]["messages"][-1])
    assert ("data:image/png;base64," in last, "takes none" in last) == (not is_blind, is_blind)


@pytest.mark.parametrize(
    ("name", "listed", "about", "window"),
    [
        ("ollama:qwen3", "qwen3:latest", {}, 32_768),
        ("vllm:Qwen/Qwen3", "Qwen/Qwen3", {"max_model_len": 9000}, 9000),
        ("llamacpp:any", "a.gguf", {"meta": {"n_ctx": 4096, "n_ctx_train": 8192}}, 4096),
        ("openai:a-deployment", "its-model", {"max_model_len": 9000}, 32_768),
        ("openai:gpt-5", "gpt-5", {"context_length": "long"}, 128_000),
    ],
)
def test_a_server_is_asked_for_its_model_and_window(opened, name, listed, about, window):
    _, model = opened(name=name, models=[listed], about=about)
    model.verify()
    assert model.context_tokens == window


def test_an_unknown_model_is_told_what_the_server_has(opened):
    with pytest.raises(ModelError, match=r"does not serve 'qwen'.*It has: a, b"):
        opened(name="ollama:qwen", models=["a", "b"])[1].verify()


@pytest.mark.parametrize("name", ["ollama:gpt-5", "vllm:claude-opus-5-5", "openai:in-house"])
def test_a_model_without_a_price_is_never_free(opened, name):
    server, model = opened([HELLO], name=name, models=[name.partition(":")[2]])
    with pytest.raises(InputError, match=r"No price is known.*--max-minutes"):
        check_model(model, Settings(max_usd=5))
    assert server.headers == []
    assert ask(model).usage.usd is None


def test_a_local_server_needs_no_key_and_is_shown_none_of_openais(opened, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: private")
    server, _ = opened([HELLO], name="ollama:gpt-5")
    monkeypatch.delenv("OLLAMA_API_KEY")
    server.key = "no-key-needed"
    assert has_key("ollama:gpt-5")
    assert ask(open_model("ollama:gpt-5")).text == "Hello."
    assert "private" not in str(server.headers)


def test_openai_needs_its_key():
    assert not has_key("gpt-5")
    with pytest.raises(InputError, match="Set OPENAI_API_KEY"):
        open_model("gpt-5")
