import pytest

from proofmill.harness.models.prices import cost
from proofmill.harness.models.protocol import ToolCall, ToolResult, ToolSpec, UserTurn
from support.fake_anthropic import BrokenStream, Stopped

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
