import json
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace

import pytest

from proofmill.harness.models.protocol import ToolResult, ToolSpec, UserTurn
from support.fake_anthropic import FakeAnthropic, HttpFault

RELAY = Path(__file__).parents[3] / "scripts/relay.py"

TOOLS = [ToolSpec("read", "Read a file.", {"type": "object", "required": ["path"]})]


def read_when(path, holding=""):
    deadline = time.monotonic() + 60
    while not (path.exists() and holding in path.read_text()):
        assert time.monotonic() < deadline, f"{path.name} never held {holding!r}"
        time.sleep(0.01)
    return path.read_text()


def ask(model, *turns):
    reply = Future()

    def wait_for_reply():
        reply.set_result(model.complete("Be brief.", turns, TOOLS))

    threading.Thread(target=wait_for_reply, daemon=True).start()
    return reply


@pytest.fixture
def relay(tmp_path):
    (tmp_path / "006.request.json").write_text("{}")  # Left by an earlier run.
    command = [sys.executable, RELAY, str(tmp_path)]
    with subprocess.Popen(command) as process:
        try:
            lines = read_when(tmp_path / "server.env").splitlines()
            settings = dict(line.removeprefix("export ").split("=") for line in lines)
            url, key = settings["ANTHROPIC_BASE_URL"], settings["ANTHROPIC_API_KEY"]
            yield SimpleNamespace(url=url, key=key, process=process)
        finally:
            process.kill()


def test_a_conversation_is_held_through_files(relay, connect, tmp_path):
    model, prompt = connect(relay), UserTurn("Fix the bug.")
    coming = ask(model, prompt)
    page = read_when(tmp_path / "007.request.md")
    for part in ("Be brief.", "Read a file.", '"required": ["path"]', "Fix the", "007.reply.json"):
        assert part in page
    assert json.loads((tmp_path / "007.request.json").read_text())["model"] == model.name

    for written, complaint in [
        ('[{"type": "tool_use", "na', "Unterminated string"),
        ('{"type": "text", "text": "Hello."}', "must be a JSON list"),
        ('[{"type": "tool_use", "name": "read", "input": "a"}]', 'needs "input", an object'),
        (r'[{"type": "text", "text": "\ud83d"}]', "surrogates not allowed"),
    ]:
        (tmp_path / "007.reply.json").write_text(written)
        read_when(tmp_path / "007.error.txt", complaint)
    read = {"type": "tool_use", "name": "read", "input": {"path": "a.py"}}
    (tmp_path / "007.reply.json").write_text(json.dumps([read]), encoding="utf-8-sig")
    reply = coming.result(60)
    assert reply.calls[0].arguments == {"path": "a.py"}
    assert not (tmp_path / "007.error.txt").exists()

    other = ask(model, UserTurn("Another matter."))
    assert "starts a new conversation" in read_when(tmp_path / "008.request.md")
    coming = ask(model, prompt, reply, UserTurn(results=(ToolResult(reply.calls[0].id, "```"),)))
    assert read_when(tmp_path / "009.request.md").startswith(
        "# Request 009\n\nThis continues request 007. Only what is new is shown.\n\n"
        "## User\n\n### Result of call 1, `read`\n\n````\n```\n````\n\n## How to reply"
    )
    for number, waiting in (("009", coming), ("008", other)):
        answer = [{"type": "text", "text": number}]
        (tmp_path / f"{number}.reply.json").write_text(json.dumps(answer))
        assert waiting.result(60).text == number


def open_stream(server):
    turn = {"role": "user", "content": "Go."}
    body = {"model": "claude-opus-5-5", "max_tokens": 9, "stream": True, "messages": [turn]}
    headers = {"x-api-key": server.key, "anthropic-version": "2026-10-21"}
    connection = HTTPConnection(server.url.removeprefix("http://"), timeout=60)
    connection.request("POST", "/v1/messages", json.dumps(body), headers)
    return connection


def test_sigterm_ends_a_relay_that_is_waiting(relay, tmp_path):
    connection = open_stream(relay)
    read_when(tmp_path / "007.request.md")
    relay.process.terminate()
    assert relay.process.wait(60) == 0
    assert not (tmp_path / "server.env").exists()
    connection.close()


@pytest.mark.parametrize(
    ("answer", "last_event"), [([], b"event: message_stop"), (HttpFault(529), b"event: error")]
)
def test_pings_fill_a_long_wait(answer, last_event):
    coming = Future()
    with (
        FakeAnthropic(lambda request: coming.result(60), ping_seconds=0.01) as server,
        open_stream(server).getresponse() as response,
    ):
        pings = (line for line in response if line == b"event: ping\n")
        for _ in range(5):
            next(pings)
        coming.set_result(answer)
        assert response.read().splitlines()[-3] == last_event
