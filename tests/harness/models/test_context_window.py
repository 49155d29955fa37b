"""Long conversations, against servers that refuse what does not fit."""

import json
import math
import struct
from itertools import count

from pydantic import BaseModel

from proofmill.harness.models.context_window import MAX_IMAGES, ContextWindow
from proofmill.harness.models.conversation import run_conversation
from proofmill.harness.models.protocol import Reply, TokenUsage, ToolCall, ToolResult, UserTurn
from proofmill.harness.models.tools import Tool

PROMPT = "Read every page. " * 50


class Page(BaseModel):
    number: int


class Witness:
    def __init__(self):
        self.replies, self.read = [], []

    def before_request(self):
        return math.inf

    def sent(self, turn):
        pass

    def received(self, reply):
        self.replies.append(reply)


def read_pages(either, pages, *, size, window, known):
    """A model that thinks, and reads one page in each reply."""
    witness, numbers = Witness(), count(1)

    def respond(request):
        if (number := next(numbers)) > pages:
            return [{"type": "text", "text": "Done."}]
        call = {"type": "tool_use", "name": "read", "input": {"number": number}}
        return [{"type": "thinking", "thinking": f"Now {number}."}, call]

    def read(page):
        witness.read.append(page.number)
        return f"top of {page.number}.{'words ' * (size // 6)}end of {page.number}."

    server, model = either(respond=respond, context_tokens=window)
    model.context_tokens = known
    tools = [Tool("read", "Read a page.", Page, read)]
    ending = run_conversation(
        model, "System.", PROMPT, tools, max_turns=pages + 5, listener=witness
    )
    assert (ending.reason, witness.read) == ("done", list(range(1, pages + 1)))
    for number, request in enumerate(server.requests[1:], 1):
        sent = json.dumps(request["messages"])
        assert all(part in sent for part in (PROMPT, f"top of {number}.", f"end of {number}."))
    return server.requests, witness.replies


def test_a_long_conversation_is_shortened_before_any_request_fails(either):
    requests, replies = read_pages(either, 30, size=2000, window=8000, known=8000)
    assert "context_full" not in [reply.stop for reply in replies]
    restarts = [request for request in requests[1:] if len(request["messages"]) <= 2]
    assert 1 <= len(restarts) <= 4  # Every other request only appends, so the cache holds.
    assert 'You called read: {\\"number\\": 5}' in json.dumps(restarts[0])


def test_results_are_cut_to_a_small_window(either):
    _, replies = read_pages(either, 6, size=29_000, window=4096, known=4096)
    assert "context_full" not in [reply.stop for reply in replies]


def test_a_window_that_is_smaller_than_was_known_is_learnt(either):
    _, replies = read_pages(either, 30, size=2000, window=6000, known=200_000)
    assert [reply.stop for reply in replies].count("context_full") == 1


def test_a_prompt_that_cannot_fit_is_never_cut(either):
    server, model = either([], context_tokens=50)
    ending = run_conversation(model, "System.", PROMPT, [], max_turns=5, listener=Witness())
    assert (ending.reason, server.requests) == ("context_full", [])


def test_pictures_do_not_pile_up():
    png = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 1, 1)
    history = ContextWindow("", [], 1_000_000)
    history.next_turn(UserTurn(PROMPT))
    for _ in range(MAX_IMAGES + 1):
        history.add_reply(Reply("", (ToolCall("1", "look", {}),), "tools", TokenUsage(), ()))
        history.next_turn(UserTurn(results=(ToolResult("1", "The page.", png=png),)))
    [turn] = history.turns
    assert "Result (its picture is left out): The page." in turn.text
