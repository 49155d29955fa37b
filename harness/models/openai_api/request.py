"""A conversation as the body of a Chat Completions request."""

from base64 import b64encode
from collections.abc import Iterator, Sequence

from proofmill.harness.models.protocol import Json, Reply, ToolResult, ToolSpec, UserTurn
from proofmill.harness.models.service.wire import NOT_RUN, encodable, result_text

_UNSEEN = "\n[The picture is left out: this model takes none.]"


def request_body(
    model: str,
    system: str,
    turns: Sequence[UserTurn | Reply],
    tools: Sequence[ToolSpec],
    *,
    pictures: bool,
) -> Json:
    """With no output limit: servers disagree on its name, and vLLM refuses one that cannot fit."""
    messages = [{"role": "system", "content": encodable(system)}] if system.strip() else []
    asked: list[str] = []
    for turn in turns:
        if isinstance(turn, Reply):
            messages += turn.raw
            asked = [call["id"] for said in turn.raw for call in said.get("tool_calls", ())]
        else:
            messages += _user_messages(turn, asked, pictures)
            asked = []
    body: Json = {"model": model, "messages": messages, "stream_options": {"include_usage": True}}
    if tools:
        body["tools"] = [{"type": "function", "function": _function(tool)} for tool in tools]
    return body


def _function(tool: ToolSpec) -> Json:
    # OpenAI refuses an object without `properties`.
    parameters = {"properties": {}, **tool.schema}
    return {"name": tool.name, "description": tool.description, "parameters": parameters}


def _user_messages(turn: UserTurn, asked: Sequence[str], pictures: bool) -> Iterator[Json]:
    results = {result.call_id: result for result in turn.results}
    for call in asked:
        result = results.get(call) or ToolResult(call, NOT_RUN, is_error=True)
        text = "Error: " * result.is_error + result_text(result)
        text += _UNSEEN if result.png and not pictures else ""
        yield {"role": "tool", "tool_call_id": call, "content": text}
    # A tool's message can hold only text.
    shown = [_picture(result.png) for result in turn.results if result.png and pictures]
    if shown:
        text = f"These are the pictures from those calls, in order.\n\n{turn.text}".strip()
        yield {"role": "user", "content": [{"type": "text", "text": encodable(text)}, *shown]}
    elif turn.text.strip():
        yield {"role": "user", "content": encodable(turn.text)}
    elif not asked:
        yield {"role": "user", "content": "Continue."}


def _picture(png: bytes) -> Json:
    url = f"data:image/png;base64,{b64encode(png).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}
