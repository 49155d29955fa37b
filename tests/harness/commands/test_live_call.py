"""The small tool call of `doctor --live`."""

from contextlib import contextmanager

import pytest

from proofmill.harness.commands.live_call import LiveCall, tools_of
from proofmill.harness.models.anthropic import AnthropicModel
from proofmill.harness.models.protocol import ModelError
from support.fake_anthropic import FakeAnthropic, HttpFault, Stopped, scripted
from support.runs import DONE, call

VIEW = [call("view", path="notes.txt")]


@contextmanager
def live_call(role, *answers):
    with FakeAnthropic(scripted(answers)) as server:
        model = AnthropicModel("claude-opus-5-5", api_key=server.key, base_url=server.url)
        yield server, LiveCall(role, model)


@pytest.mark.parametrize("role", ["planner", "generator", "reviewer"])
def test_a_call_is_made_and_answered_and_its_cost_is_told(role):
    with live_call(role, VIEW, DONE) as (server, live):
        summary = live.run()
    first, second = server.requests
    assert [tool["name"] for tool in first["tools"]] == [tool.name for tool in tools_of(role)]
    assert second["messages"][-1]["content"][0]["type"] == "tool_result"
    assert live.usage.usd > 0
    assert f"called `view` and took its result, for ${live.usage.usd:.4f}" in summary


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ([DONE], r"made no whole tool call.*roles\.planner\.model.*Done"),
        ([[call("view")]], "not valid.*path: Field required"),
        ([Stopped([], "refusal", {"category": "cyber"})], "refused to answer: cyber"),
        ([Stopped([], "model_context_window_exceeded")], "tools do not fit"),
        ([VIEW, HttpFault(400, "Invalid `signature` in `thinking` block")], "Invalid `signature`"),
    ],
)
def test_a_failure_says_why_and_what_it_cost(answers, message):
    failure = pytest.raises(ModelError, match=rf"(?s){message}.*This cost \$0\.0")
    with live_call("planner", *answers) as (_, live), failure:
        live.run()
