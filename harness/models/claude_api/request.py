"""A conversation as the body of a Messages request."""

from base64 import b64encode
from collections.abc import Sequence

from proofmill.harness.models.protocol import Json, Reply, ToolResult, ToolSpec, UserTurn
from proofmill.harness.models.service.wire import NOT_RUN, encodable, result_text

MAX_OUTPUT_TOKENS = 32_000


def request_body(
    model: str,
    system: str,
    turns: Sequence[UserTurn | Reply],
    tools: Sequence[ToolSpec],
    window: int,
) -> Json:
    longest = min(MAX_OUTPUT_TOKENS, window // 4)
    body: Json = {"model": model, "max_tokens": longest, "messages": _messages(turns)}
    if tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
            for tool in tools
        ]
    if system.strip():
        body["system"] = [_text(system)]
    # Tools come before the system prompt in the cache, so one breakpoint covers both.
    fixed_part = body.get("system") or body.get("tools", [])
    # The turn before the last is marked too: the service looks only 20 blocks back for a hit.
    latest = [message["content"] for message in body["messages"] if message["role"] == "user"][-2:]
    for blocks in filter(None, [fixed_part, *latest]):
        blocks[-1]["cache_control"] = {"type": "ephemeral"}
    return body


def _messages(turns: Sequence[UserTurn | Reply]) -> list[Json]:
    messages: list[Json] = []
    not_run: list[ToolResult] = []
    for turn in turns:
        if isinstance(turn, Reply):
            messages.append({"role": "assistant", "content": _assistant_content(turn)})
            not_run = _results_of_withheld_calls(turn)
        else:
            messages.append({"role": "user", "content": _user_content(turn, not_run)})
            not_run = []
    return messages


def _results_of_withheld_calls(reply: Reply) -> list[ToolResult]:
    offered = {call.id for call in reply.calls}
    return [
        ToolResult(block["id"], NOT_RUN, is_error=True)
        for block in reply.raw
        if block["type"] == "tool_use" and block["id"] not in offered
    ]


def _assistant_content(reply: Reply) -> list[Json]:
    """The reply as it came, less what the service can send but will not take back."""
    blocks = [
        block
        for block in reply.raw
        if not (block["type"] == "text" and not block["text"].strip())
        and not (block["type"] == "thinking" and not block.get("signature"))
    ]
    if not blocks or blocks[-1]["type"] in ("thinking", "redacted_thinking"):
        blocks.append(_text("(no reply)"))
    return blocks


def _user_content(turn: UserTurn, not_run: Sequence[ToolResult]) -> list[Json]:
    blocks: list[Json] = [
        {
            "type": "tool_result",
            "tool_use_id": result.call_id,
            "content": _result_content(result),
            "is_error": result.is_error,
        }
        for result in (*turn.results, *not_run)
    ]
    if turn.text.strip():
        blocks.append(_text(turn.text))
    return blocks or [_text("Continue.")]


def _result_content(result: ToolResult) -> str | list[Json]:
    text = result_text(result)
    if result.png is None:
        return text
    source = {"type": "base64", "media_type": "image/png", "data": b64encode(result.png).decode()}
    return [_text(text), {"type": "image", "source": source}]


def _text(text: str) -> Json:
    return {"type": "text", "text": encodable(text)}
