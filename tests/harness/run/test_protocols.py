"""A whole run in each protocol, from the command line."""

import pytest

from proofmill.harness.commands.live_call import tools_of
from support.chat_server import ChatServer
from support.fake_anthropic import FakeAnthropic, Stopped, scripted
from support.openai_and_gemini import GeminiServer, ResponsesServer
from support.runs import (
    DONE,
    DOUBLE,
    call,
    command,
    doubles,
    plan_of,
    task,
    write_beside,
)

pytestmark = pytest.mark.thorough

PLAN = plan_of(
    task("double", doubles("twice", 2, covers=["R1"])), requirements={"R1": "Add `double`."}
)
SUPPORTED = {
    "key": "R1",
    "status": "supported",
    "reason": "It doubles.",
    "quotes": [{"source": "calc.py", "text": "return 2 * n"}],
}
THINKING = {"type": "thinking", "thinking": "One function."}


@pytest.mark.parametrize(
    ("kind", "model", "url_variable", "key_variable"),
    [
        (FakeAnthropic, "claude-opus-5-5", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
        (ChatServer, "ollama:gpt-5", "OLLAMA_BASE_URL", "OLLAMA_API_KEY"),
        (ResponsesServer, "gpt-6.1-sol", "OPENAI_BASE_URL", "OPENAI_API_KEY"),
        (GeminiServer, "google:gemini-3.8-flash", "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY"),
    ],
)
def test_a_spec_is_planned_built_and_reviewed(repo, kind, model, url_variable, key_variable):
    spec = write_beside(repo, "spec.md", "Add `double(n)` to calc.py.")
    answers = [
        [THINKING, call("view", path="calc.py")],
        [call("submit", **PLAN)],
        Stopped([], "refusal"),  # The plan's reviewer.
        [THINKING, call("write", path="calc.py", content=DOUBLE)],
        DONE,
        [call("submit", requirements=[SUPPORTED])],
    ]
    with kind(scripted(answers)) as server:
        env = {url_variable: server.url, key_variable: server.key}
        ran = command(repo, "run", spec, "--model", model, env=env)

    assert (ran.code, ran["outcome"], ran["iterations"]) == (0, "passed", 1)
    assert "refused to answer" in ran.said
    assert "Warning" not in ran.said
    if kind is FakeAnthropic:  # `doctor --live` must offer what a run does.
        for role, number in [("planner", 0), ("generator", 3), ("reviewer", 5)]:
            offered = {
                tool["name"]: tool["input_schema"] for tool in server.requests[number]["tools"]
            }
            live = {tool.name: tool.spec().schema for tool in tools_of(role)}
            if role != "planner":  # Only the planner can browse a project that names no app.
                live.pop("browse", None)
            assert offered == live
