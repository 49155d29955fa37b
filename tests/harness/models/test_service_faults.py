"""What goes wrong with a model service, in every protocol."""

import threading
import traceback

import pytest

from proofmill.harness.models.protocol import ModelError, ToolResult, ToolSpec, UserTurn
from support.fake_anthropic import BrokenStream, HttpFault, Stopped

HELLO = {"type": "text", "text": "Hello, señor."}
THINKING = {"type": "thinking", "thinking": "Let me look at the file first."}
READ = {"type": "tool_use", "name": "read", "input": {"path": "é.py"}}
TOOLS = [ToolSpec("read", "Read a file.", {"type": "object"})]


@pytest.fixture(params=["messages", "chat", "responses", "gemini"])
def protocol(request):
    return request.param


def ask(model, *turns, **limit):
    return model.complete("Be brief.", [UserTurn("Go."), *turns], TOOLS, **limit)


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
def test_a_passing_fault_is_retried(either, waits, fault, wait):
    server, model = either(fault, [HELLO])
    reply = ask(model)
    assert (reply.text, reply.calls, waits) == (HELLO["text"], (), [wait])
    assert server.requests[0] == server.requests[1]


def test_retries_are_bounded_and_broken_streams_are_paid_for(either, waits):
    server, model = either(BrokenStream([HELLO]), *[HttpFault(529, "Overloaded")] * 20)
    with pytest.raises(ModelError, match=r"Gave up after 8 tries.*Overloaded") as caught:
        ask(model)
    assert (len(server.requests), waits) == (8, [1, 2, 4, 8, 16, 32, 60])
    assert caught.value.usage.usd > 0


def test_no_wait_outlasts_the_time_that_is_left(either, waits):
    server, model = either(HttpFault(429, retry_after=60), [HELLO])
    assert ask(model, seconds=50).stop == "out_of_time"
    assert len(server.requests) == len(waits) == 1
    assert 0 < waits[0] < 50


def test_a_reply_that_never_comes_is_given_up_when_the_time_is(either):
    released = threading.Event()
    _, model = either(respond=lambda request: released.wait() and HttpFault(500))
    try:
        assert ask(model, seconds=0.3).stop == "out_of_time"
    finally:
        released.set()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (HttpFault(401), "rejected the key.*{key}"),
        (HttpFault(402), "no credit.*{key}"),
        (HttpFault(400, "Your credit balance is too low"), "no credit.*{key}"),
        (HttpFault(400, "You have reached your specified API usage limits."), "no credit.*limits"),
        (HttpFault(403), "may not use.*{key} and --model"),
        (HttpFault(404, "Not found"), "_BASE_URL"),
        (HttpFault(400, "max_tokens: too large"), r"the request\. It said.*max_tokens: too large"),
    ],
)
def test_a_lasting_fault_stops_at_once(either, waits, fault, message):
    with pytest.raises(ModelError, match=message.format(key=either.key_variable)):
        ask(either(fault, [HELLO])[1])
    assert waits == []


@pytest.mark.parametrize("protocol", ["messages", "chat", "responses"])
@pytest.mark.parametrize("code", ["enforced_spend_limit_reached", "insufficient_quota"])
def test_a_spend_limit_is_not_waited_for(either, waits, code):
    with pytest.raises(ModelError, match=f"no credit.*{either.key_variable}"):
        ask(either(HttpFault(429, error_code=code), [HELLO])[1])
    assert waits == []


@pytest.mark.parametrize("protocol", ["messages", "chat", "gemini"])
@pytest.mark.parametrize("use", [ask, lambda model: model.verify()], ids=["complete", "verify"])
def test_a_wrong_key_or_model_names_its_setting(either, waits, use):
    with pytest.raises(ModelError, match=f"Check {either.key_variable}"):
        use(either(key="wrong")[1])
    with pytest.raises(ModelError, match=r"does not serve 'nope'.*--model"):
        use(either(name="nope")[1])
    assert waits == []


def test_verify_sends_no_message(either):
    server, model = either()
    model.verify()
    assert server.requests == []


@pytest.mark.parametrize("padding", [0, 390], ids=["whole", "where the quote is cut"])
def test_an_echoed_key_is_not_repeated(either, padding):
    server, model = either(respond=lambda request: HttpFault(401, "x" * padding + server.key))
    with pytest.raises(ModelError, match=r"\[key\]") as caught:
        ask(model)
    assert server.key[:8] not in "".join(traceback.format_exception(caught.value))


def test_a_prompt_that_is_too_long_fills_the_context(either, waits):
    reply = ask(either(context_tokens=5)[1])
    assert (reply.stop, reply.usage.tokens, waits) == ("context_full", 0, [])


@pytest.mark.parametrize(("reason", "stop"), [("max_tokens", "truncated"), ("refusal", "refused")])
def test_a_call_that_looks_whole_is_withheld_after_an_early_stop(either, reason, stop):
    reply = ask(either(Stopped([READ], reason))[1])
    assert (reply.stop, reply.calls) == (stop, ())


@pytest.mark.parametrize("protocol", ["chat", "responses"])
@pytest.mark.parametrize("written", ['{"path": "a', '{"path": "a"} x', "[]"])
def test_a_malformed_call_is_answered_but_never_offered(either, written):
    server, model = either(Stopped([READ, {**READ, "input": written}], "tool_use"), [HELLO])
    reply = ask(model)
    [whole] = reply.calls
    assert (reply.stop, whole.arguments) == ("truncated", READ["input"])
    assert ask(model, reply, UserTurn(results=(ToolResult(whole.id, "ok"),))).stop == "done"
    assert "This call was not run" in str(server.requests[1])


@pytest.mark.parametrize("protocol", ["chat", "gemini"])
def test_a_call_is_withheld_after_a_reason_that_is_not_known(either):
    reply = ask(either(Stopped([READ], "OTHER"))[1])
    assert (reply.stop, reply.calls) == ("truncated", ())


def test_a_result_goes_back_with_what_the_model_signed(either):
    server, model = either([THINKING, HELLO, READ, READ], [HELLO])
    reply = ask(model)
    assert (reply.stop, reply.text, len(reply.calls)) == ("tools", HELLO["text"], 2)
    assert reply.usage.usd > 0
    results = tuple(ToolResult(call.id, f"result of {call.id}") for call in reply.calls)
    assert ask(model, reply, UserTurn(results=results)).stop == "done"
    assert all(result.text in str(server.requests[1]) for result in results)


def test_a_reply_without_end_is_cut_off(either):
    reply = ask(either([{"type": "text", "text": "again " * 200_000}, READ])[1])
    assert (reply.stop, reply.calls) == ("truncated", ())
    assert len(reply.text) <= 600_000


@pytest.mark.parametrize(
    "blocks", [[], [{"type": "text", "text": ""}], [{"type": "text", "text": "\n"}], [THINKING]]
)
def test_an_empty_reply_does_not_break_the_next_request(either, blocks):
    _, model = either(blocks, [HELLO])
    empty = ask(model)
    assert (empty.text, empty.stop) == ("", "done")
    assert ask(model, empty, UserTurn()).text == HELLO["text"]


@pytest.mark.parametrize(("text", "sent"), [("", "(no output)"), ("caf\udce9", r"caf\\udce9")])
def test_any_tool_output_can_be_sent(either, text, sent):
    server, model = either([READ], [HELLO])
    reply = ask(model)
    ask(model, reply, UserTurn(results=(ToolResult(reply.calls[0].id, text, is_error=True),)))
    assert sent in str(server.requests[1])
