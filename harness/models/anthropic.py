"""A conversation as the body of a Messages request."""

import json
import time
from base64 import b64encode
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from proofmill.harness.models import failures
from proofmill.harness.models.context_window import stated_window
from proofmill.harness.models.endpoint import (
    ANTHROPIC,
    CONNECT_SECONDS,
    SILENCE_SECONDS,
    find_endpoint,
)
from proofmill.harness.models.failures import ErrorResponse, RequestFailure
from proofmill.harness.models.protocol import (
    Json,
    Reply,
    StopReason,
    TokenUsage,
    ToolCall,
    ToolResult,
    ToolSpec,
    UserTurn,
)
from proofmill.harness.models.remote import (
    NOT_RUN,
    VERIFY_SECONDS,
    RemoteModel,
    encodable,
    parse_arguments,
    result_text,
)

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


# A stream of events, gathered into a reply.
#
# The SDK's own helper completes half-written tool input so that it looks valid, and raises on
# malformed input. Here both stay visible, so that such a call is never run and the model is told.

_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_EARLY_STOPS: dict[str, StopReason] = {
    "max_tokens": "truncated",
    "pause_turn": "truncated",
    "schema_enforcement_failed": "truncated",
    "refusal": "refused",
    "model_context_window_exceeded": "context_full",
}


class MessageAccumulator:
    """What has arrived of one reply."""

    def __init__(self) -> None:
        self.stop_reason: str | None = None
        self.characters = 0
        self._starts: dict[int, Json] = {}
        self._pieces: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        self._counts: Json = {}

    def add(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self._counts |= event["message"].get("usage", {})
            case "content_block_start":
                self._starts[event["index"]] = event["content_block"]
            case "content_block_delta" if field := _DELTA_FIELDS.get(event["delta"]["type"]):
                self._pieces[event["index"]][field].append(event["delta"][field])
                self.characters += len(event["delta"][field])
            case "message_delta":
                self.stop_reason = event["delta"].get("stop_reason")
                self._counts |= {k: v for k, v in event.get("usage", {}).items() if v is not None}

    def usage(self) -> TokenUsage:
        return TokenUsage(
            self._counts.get("input_tokens") or 0,
            self._counts.get("output_tokens") or 0,
            self._counts.get("cache_read_input_tokens") or 0,
            self._counts.get("cache_creation_input_tokens") or 0,
        )

    def reply(self) -> Reply:
        stop = _EARLY_STOPS.get(self.stop_reason or "")
        blocks = [self._block(index) for index in self._starts]
        # Input that was cut can still be valid JSON, so the last block is not trusted.
        whole = blocks[:-1] if stop else blocks
        if stop in ("refused", "context_full"):
            whole = []
        calls = tuple(
            ToolCall(block["id"], block["name"], block["input"])
            for block in whole
            if block["type"] == "tool_use" and block["input"] is not None
        )
        malformed = [b for b in blocks if b["type"] == "tool_use" and b["input"] is None]
        for block in malformed:
            block["input"] = {}  # The service takes back only an object.
        stop = stop or ("truncated" if malformed else "tools" if calls else "done")
        text = "\n\n".join(b["text"] for b in blocks if b["type"] == "text" and b["text"].strip())
        # Parsed again, so that a tool that edits its arguments cannot rewrite the history.
        return Reply(text, calls, stop, self.usage(), raw=tuple(json.loads(json.dumps(blocks))))

    def _block(self, index: int) -> Json:
        block = dict(self._starts[index])
        for field, pieces in self._pieces[index].items():
            block[field] = (block.get(field) or "") + "".join(pieces)
        if written := block.pop("partial_json", ""):
            block["input"] = parse_arguments(written)
        return block


# Claude, through Anthropic's SDK, which is slow to import and so waits for the first request.

if TYPE_CHECKING:
    import anthropic

# An error in mid-stream has status 200, so only its type tells what it is.
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
}


class AnthropicModel(RemoteModel):
    protocol = "Messages"

    def __init__(
        self,
        name: str,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        sleep: Callable[[float], object] = time.sleep,
    ) -> None:
        super().__init__(name, find_endpoint(ANTHROPIC, api_key, base_url), sleep)

    @contextmanager
    def _stream(
        self, system: str, turns: Sequence[UserTurn | Reply], tools: Sequence[ToolSpec]
    ) -> Iterator[Iterator[Json]]:
        body = request_body(self.name, system, turns, tools, self.context_tokens)
        with self._client.messages.create(**body, stream=True) as events:
            yield (event.to_dict(mode="json", warnings=False) for event in events)

    def _new_draft(self) -> MessageAccumulator:
        return MessageAccumulator()

    def _look_up(self) -> None:
        info = self._client.models.retrieve(self.name, timeout=VERIFY_SECONDS)
        if getattr(info, "lifecycle", None) == "retired":  # A gateway may answer with any page.
            raise RequestFailure(
                "fatal", f"{failures.unknown_model(self.name)} It has been retired."
            )
        stated = stated_window(getattr(info, "max_input_tokens", None))
        self.context_tokens = stated or self.context_tokens

    @contextmanager
    def _translated(self) -> Iterator[None]:
        import anthropic

        try:
            yield
        except anthropic.APIStatusError as error:
            status, kind = error.status_code, error.type or ""
            refusal = ErrorResponse(
                _STATUS_OF_TYPE.get(kind, 529) if status == 200 else status,
                str(error.api_message or error.message),
                f"{kind} {error.error_code or ''}".strip(),
                error.response.headers.get("retry-after", ""),
            )
            raise failures.rejected(refusal, self.name, self._endpoint) from None
        except anthropic.APIConnectionError as error:
            raise failures.unreachable(error, self._endpoint) from None
        except (anthropic.APIResponseValidationError, json.JSONDecodeError):
            raise failures.cut_short(self._endpoint, self.protocol) from None

    @cached_property
    def _client(self) -> "anthropic.Anthropic":
        import anthropic

        endpoint = self._endpoint
        is_token = endpoint.key_variable == "ANTHROPIC_AUTH_TOKEN"
        client = anthropic.Anthropic(
            api_key=None if is_token else endpoint.key,
            auth_token=endpoint.key if is_token else None,
            base_url=endpoint.url,
            max_retries=0,  # The SDK neither caps Retry-After nor retries in mid-stream.
            timeout=anthropic.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS),
            http_client=anthropic.DefaultHttpxClient(trust_env=endpoint.may_use_proxy),
            open_telemetry=False if endpoint.isolated else None,
        )
        if endpoint.isolated:
            # The SDK has no option to ignore ANTHROPIC_CUSTOM_HEADERS, which can hold secrets.
            client._custom_headers = {}
        return client
