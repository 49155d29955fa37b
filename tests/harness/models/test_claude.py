import traceback

import pytest

from proofmill.harness.models.loopback import BrokenStream, HttpFault, LoopbackServer, Stopped
from proofmill.harness.models.prices import cost
from proofmill.harness.models.protocol import ModelError, ToolCall, ToolResult, ToolSpec, UserTurn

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


@pytest.mark.parametrize(
    ("fault", "wait"),
    [
        (HttpFault(429), 1),
        (HttpFault(429, retry_after=7), 7),
        (HttpFault(429, retry_after=86_400), 60),
        (HttpFault(500), 1),
        (HttpFault(529), 1),
        (BrokenStream([READ], "ended"), 1),
        (BrokenStream([READ], "dropped"), 1),
        (BrokenStream([READ], "overloaded"), 1),
    ],
)
def test_a_passing_fault_is_retried(serve, connect, waits, fault, wait):
    server = serve(fault, [HELLO])
    reply = ask(connect(server))
    assert (reply.text, reply.calls, waits) == (HELLO["text"], (), [wait])
    assert server.requests[0] == server.requests[1]


def test_a_broken_stream_is_paid_for(serve, connect):
    usage = ask(connect(serve(BrokenStream(), [HELLO]))).usage
    assert usage.cache_write_tokens == usage.cache_read_tokens > 0


def test_retries_are_bounded(serve, connect, waits):
    server = serve(*[HttpFault(529, "Overloaded")] * 20)
    with pytest.raises(ModelError, match=r"Gave up after 8 tries.*Overloaded"):
        ask(connect(server))
    assert (len(server.requests), waits) == (8, [1, 2, 4, 8, 16, 32, 60])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (HttpFault(401), "rejected the key.*ANTHROPIC_API_KEY"),
        (HttpFault(402), "no credit.*ANTHROPIC_API_KEY"),
        (HttpFault(400, "Your credit balance is too low"), "no credit.*ANTHROPIC_API_KEY"),
        (HttpFault(429, error_code="enforced_spend_limit_reached"), "no credit"),
        (HttpFault(403), "may not use.*ANTHROPIC_API_KEY and --model"),
        (HttpFault(404, "Not found"), "ANTHROPIC_BASE_URL"),
        (HttpFault(400, "max_tokens: too large"), "max_tokens: too large"),
    ],
)
def test_a_lasting_fault_stops_at_once(serve, connect, waits, fault, message):
    with pytest.raises(ModelError, match=message):
        ask(connect(serve(fault, [HELLO])))
    assert waits == []


@pytest.mark.parametrize("use", [ask, lambda model: model.verify()], ids=["complete", "verify"])
def test_a_wrong_key_or_model_names_its_setting(serve, connect, waits, use):
    server = serve()
    with pytest.raises(ModelError, match="Check ANTHROPIC_API_KEY"):
        use(connect(server, key="wrong"))
    with pytest.raises(ModelError, match=r"does not serve 'claude-nope'.*--model"):
        use(connect(server, "claude-nope"))
    assert (waits, server.requests) == ([], [])


def test_verify_sends_no_message(serve, connect):
    server = serve()
    connect(server).verify()
    assert server.requests == []


def test_an_echoed_key_is_not_repeated(connect):
    with (
        LoopbackServer(lambda request: HttpFault(401, f"bad key: {server.key}")) as server,
        pytest.raises(ModelError, match=r"bad key: \[key\]") as caught,
    ):
        ask(connect(server))
    assert server.key not in "".join(traceback.format_exception(caught.value))


def test_a_prompt_that_is_too_long_fills_the_context(serve, connect, waits):
    reply = ask(connect(serve(context_tokens=5)))
    assert (reply.stop, reply.usage.tokens, waits) == ("context_full", 0, [])


@pytest.mark.parametrize(
    ("reason", "stop"),
    [
        ("max_tokens", "truncated"),
        ("schema_enforcement_failed", "truncated"),
        ("refusal", "refused"),
        ("model_context_window_exceeded", "context_full"),
    ],
)
def test_a_call_that_looks_whole_is_withheld_after_an_early_stop(serve, connect, reason, stop):
    reply = ask(connect(serve(Stopped([READ], reason))))
    assert (reply.stop, reply.calls) == (stop, ())


@pytest.mark.parametrize(
    "blocks", [[], [{"type": "text", "text": ""}], [{"type": "text", "text": "\n"}], [THINKING]]
)
def test_an_empty_reply_does_not_break_the_next_request(serve, connect, blocks):
    model = connect(serve(blocks, [HELLO]))
    empty = ask(model)
    assert (empty.text, empty.stop) == ("", "done")
    assert ask(model, empty, UserTurn()).text == HELLO["text"]


@pytest.mark.parametrize(("text", "sent"), [("", "(no output)"), ("caf\udce9", r"caf\udce9")])
def test_any_tool_output_can_be_sent(serve, connect, text, sent):
    server = serve([READ], [HELLO])
    model = connect(server)
    reply = ask(model)
    ask(model, reply, UserTurn(results=(ToolResult("toolu_0001", text, is_error=True),)))
    assert server.requests[1]["messages"][2]["content"][0]["content"] == sent
