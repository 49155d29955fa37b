import json
from http.client import HTTPConnection

import anthropic
import pytest

from support.fake_anthropic import FakeAnthropic

MODEL = "claude-sonnet-5-5"
TEXT = {"type": "text", "text": "Hello."}
USE = {"type": "tool_use", "id": "t1", "name": "read", "input": {"path": "a/long/way/down.py"}}
RESULT = {"type": "tool_result", "tool_use_id": "t1", "content": "ok"}
THINKING = {"type": "thinking", "thinking": "Let me see."}


def messages(*contents):
    roles = ("user", "assistant")
    return {"messages": [{"role": roles[n % 2], "content": c} for n, c in enumerate(contents)]}


def tool(name="read", **schema):
    return {"name": name, "input_schema": {"type": "object", **schema}}


REQUEST = {"model": MODEL, "max_tokens": 100, **messages("Go.")}


def post(server, body=REQUEST, without=None):
    """Plain HTTP, since the SDK will not send most of what must be refused."""
    headers = {"x-api-key": server.key, "anthropic-version": "2026-10-21"}
    headers.pop(without, None)
    connection = HTTPConnection(server.url.removeprefix("http://"))
    connection.request("POST", "/v1/messages", json.dumps(body), headers)
    with connection.getresponse() as response:
        return response.status, json.load(response)


@pytest.fixture(scope="module")
def server():
    with FakeAnthropic(lambda request: [THINKING, TEXT, USE], context_tokens=1000) as server:
        yield server


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"temperature": 0}, "temperature"),
        ({"top_p": 1}, "top_p"),
        ({"top_k": 1}, "top_k"),
        ({"tool_choice": {"type": "any"}}, "forced"),
        ({"tool_choice": {"type": "tool", "name": "read"}}, "forced"),
        ({"thinking": {"type": "disabled"}}, "adaptive"),
        ({"max_tokens": 21_334}, "streaming is required"),
        ({"max_tokens": None}, "max_tokens: Field required"),
        ({"messages": ["Go."]}, "not a Messages request"),
        ({"messages": [{"role": "system", "content": "Go."}]}, "role"),
        (messages("Go.", "The answer is"), "prefill"),
        (messages("Go.", [USE], "And?"), "tool_use without a tool_result"),
        (messages("Go.", [TEXT], [RESULT]), "tool_result without a tool_use"),
        (messages("Go.", [USE], [RESULT, RESULT]), "a single result"),
        (messages("Go.", [USE], [TEXT, RESULT]), "must come first"),
        (messages("Go.", [USE], [{**RESULT, "content": "", "is_error": True}]), "cannot be empty"),
        (messages("Go.", [{**USE, "input": "{"}], [RESULT]), "must be an object"),
        (messages("Go.", [], "And?"), "non-empty content"),
        (messages("Go.", [THINKING], "And?"), "final block"),
        (messages([{**TEXT, "text": ""}]), "text content blocks must be non-empty"),
        (messages([{**TEXT, "cache_control": {"type": "ephemeral"}}] * 5), "found 5"),
        (messages("Go. " * 1000), "prompt is too long"),
        ({"tools": [tool(type="array")]}, "must be 'object'"),
        *[({"tools": [tool(**{word: []})]}, "top level") for word in ("anyOf", "oneOf", "allOf")],
        *[({"tools": [tool(name)]}, "tools.0.name") for name in ("read file", "", "a" * 129)],
        ({"tools": [tool(), tool()]}, "unique"),
    ],
)
def test_what_the_real_service_refuses_is_refused(server, change, message):
    accepted = len(server.requests)
    status, body = post(server, REQUEST | change)
    assert (status, body["error"]["type"]) == (400, "invalid_request_error")
    assert message in body["error"]["message"]
    assert len(server.requests) == accepted


def test_a_request_at_the_limits_is_accepted(server):
    marked = messages([{**TEXT, "cache_control": {"type": "ephemeral"}}] * 4)
    request = REQUEST | marked | {"max_tokens": 21_333, "tool_choice": {"type": "auto"}}
    assert post(server, request)[0] == 200
    assert server.requests[-1] == request


def test_key_version_and_model_are_required(server):
    assert post(server, without="x-api-key")[0] == 401
    assert post(server, without="anthropic-version")[0] == 400
    assert post(server, REQUEST | {"model": "claude-nope"})[0] == 404


def test_thinking_must_come_back_as_it_was_written(server):
    thinking, text, use = post(server)[1]["content"]

    def send_back(*blocks):
        result = {**RESULT, "tool_use_id": use["id"]}
        return post(server, REQUEST | messages("Go.", [*blocks, text, use], [result]))

    assert send_back(thinking)[0] == 200
    for blocks in ([{**thinking, "thinking": "Edited."}], [{**thinking, "signature": "x"}], []):
        assert "cannot be modified" in send_back(*blocks)[1]["error"]["message"]


def test_the_sdks_own_stream_helper_reads_the_stream(server):
    http = anthropic.DefaultHttpxClient(trust_env=False)
    client = anthropic.Anthropic(api_key=server.key, base_url=server.url, http_client=http)
    with client, client.messages.stream(**REQUEST) as stream:
        pieces = [event.partial_json for event in stream if event.type == "input_json"]
        message = stream.get_final_message()
    assert pieces == ['{"path": "a/long', '/way/down.py"}']
    assert [block.type for block in message.content] == ["thinking", "text", "tool_use"]
    assert (message.stop_reason, message.content[2].input) == ("tool_use", USE["input"])


def test_nothing_is_cached_without_a_breakpoint(server):
    first, second = post(server)[1]["usage"], post(server)[1]["usage"]
    assert first == second
    assert (first["input_tokens"], first["cache_read_input_tokens"]) == (7, 0)


def test_a_script_that_runs_out_says_so(serve):
    server = serve([TEXT])
    assert post(server)[1]["stop_reason"] == "end_turn"
    status, body = post(server)
    assert (status, body["error"]["message"]) == (
        400,
        "The script has run out: it held 1 answer(s).",
    )


def test_a_faulty_script_is_reported_to_the_caller(serve):
    status, body = post(serve([{"type": "tool_use", "name": "read"}]))
    assert status == 400
    assert 'block 1 (tool_use) needs "input"' in body["error"]["message"]
