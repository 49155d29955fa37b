"""Claude, through Anthropic's Messages API. Its SDK is slow to import, so that waits for use."""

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
from proofmill.harness.models.endpoint import ANTHROPIC, CONNECT_SECONDS, find_endpoint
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
from proofmill.harness.models.remote_model import (
    NOT_RUN,
    VERIFY_SECONDS,
    RemoteModel,
    encodable,
    parse_arguments,
    result_text,
    stop_reason_of,
    trusted_parts,
)

if TYPE_CHECKING:
    import anthropic

MAX_OUTPUT_TOKENS = 32_000
# The limit is on silence, not on the whole reply: each ping in a stream starts it again.
SILENCE_SECONDS = 300.0
# An error in mid-stream has status 200, so only its type tells what it is.
_STATUS_OF_ERROR_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
}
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


class AnthropicModel(RemoteModel):
    """A model that is served through the Messages API."""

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
        body = _request_body(self.name, system, turns, tools, self.context_tokens)
        with self._client.messages.create(**body, stream=True) as events:
            yield (event.to_dict(mode="json", warnings=False) for event in events)

    def _new_accumulator(self) -> "MessageAccumulator":
        return MessageAccumulator()

    def _look_up(self) -> None:
        info = self._client.models.retrieve(self.name, timeout=VERIFY_SECONDS)
        # A gateway may answer with any page, so no field is sure to be there.
        if getattr(info, "lifecycle", None) == "retired":
            raise failures.unknown_model(self.name, "It has been retired.")
        window = stated_window(getattr(info, "max_input_tokens", None))
        self.context_tokens = window or self.context_tokens

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        import anthropic

        try:
            yield
        except anthropic.APIStatusError as error:
            raise failures.classify(_error_response(error), self.name, self._endpoint) from None
        except anthropic.APIConnectionError as error:
            raise failures.connection_failure(error, self._endpoint) from None
        except (anthropic.APIResponseValidationError, json.JSONDecodeError):
            raise failures.broken_stream(self._endpoint, self.protocol) from None

    @cached_property
    def _client(self) -> "anthropic.Anthropic":
        import anthropic

        endpoint = self._endpoint
        options: Json = {}
        if endpoint.key_variable == "ANTHROPIC_AUTH_TOKEN":
            options["auth_token"] = endpoint.key
        else:
            options["api_key"] = endpoint.key
        if endpoint.isolated:
            options["open_telemetry"] = False
        client = anthropic.Anthropic(
            base_url=endpoint.url,
            max_retries=0,  # The SDK neither caps Retry-After nor retries in mid-stream.
            timeout=anthropic.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS),
            http_client=anthropic.DefaultHttpxClient(trust_env=endpoint.may_use_proxy),
            **options,
        )
        if endpoint.isolated:
            # The SDK has no option to ignore ANTHROPIC_CUSTOM_HEADERS, which can hold secrets.
            client._custom_headers = {}
        return client


class MessageAccumulator:
    """Gathers the events of a Messages stream into a reply.

    The SDK's own helper completes half-written tool input so that it looks valid, and raises on
    malformed input. Here both stay visible, so that such a call is never run and the model is told.
    """

    def __init__(self) -> None:
        self.stop_reason: str | None = None
        self.characters = 0
        self._block_starts: dict[int, Json] = {}
        self._deltas: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        self._token_counts: Json = {}

    def add(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self._add_token_counts(event["message"].get("usage", {}))
            case "content_block_start":
                self._block_starts[event["index"]] = event["content_block"]
            case "content_block_delta":
                self._add_delta(event["index"], event["delta"])
            case "message_delta":
                self.stop_reason = event["delta"].get("stop_reason")
                self._add_token_counts(event.get("usage", {}))

    def usage(self) -> TokenUsage:
        return TokenUsage(
            self._token_counts.get("input_tokens", 0),
            self._token_counts.get("output_tokens", 0),
            self._token_counts.get("cache_read_input_tokens", 0),
            self._token_counts.get("cache_creation_input_tokens", 0),
        )

    def reply(self) -> Reply:
        early_stop = _EARLY_STOPS.get(self.stop_reason or "")
        blocks = [self._block(index) for index in self._block_starts]
        calls = tuple(
            ToolCall(block["id"], block["name"], block["input"])
            for block in trusted_parts(blocks, early_stop)
            if block["type"] == "tool_use" and block["input"] is not None
        )
        texts = []
        has_malformed_call = False
        for block in blocks:
            if block["type"] == "text" and block["text"].strip():
                texts.append(block["text"])
            elif block["type"] == "tool_use" and block["input"] is None:
                has_malformed_call = True
                block["input"] = {}  # The service takes back only an object.
        stop = stop_reason_of(early_stop, calls, has_malformed_call=has_malformed_call)
        # A copy, so that a tool that edits its arguments cannot rewrite the conversation.
        raw = tuple(json.loads(json.dumps(blocks)))
        return Reply("\n\n".join(texts), calls, stop, self.usage(), raw)

    def _add_token_counts(self, counts: Json) -> None:
        self._token_counts |= {name: count for name, count in counts.items() if count is not None}

    def _add_delta(self, index: int, delta: Json) -> None:
        field = _DELTA_FIELDS.get(delta["type"])
        if field:
            self._deltas[index][field].append(delta[field])
            self.characters += len(delta[field])

    def _block(self, index: int) -> Json:
        """Return a content block with its deltas joined. Malformed tool input becomes None."""
        block = dict(self._block_starts[index])
        for field, pieces in self._deltas[index].items():
            block[field] = (block.get(field) or "") + "".join(pieces)
        arguments = block.pop("partial_json", "")
        if arguments:
            block["input"] = parse_arguments(arguments)
        return block


def _error_response(error: "anthropic.APIStatusError") -> failures.ErrorResponse:
    error_type = error.type or ""
    status = error.status_code
    if status == 200:
        status = _STATUS_OF_ERROR_TYPE.get(error_type, 529)
    return failures.ErrorResponse(
        status,
        str(error.api_message or error.message),
        f"{error_type} {error.error_code or ''}".strip(),
        error.response.headers.get("retry-after", ""),
    )


def _request_body(
    model: str,
    system: str,
    turns: Sequence[UserTurn | Reply],
    tools: Sequence[ToolSpec],
    window: int,
) -> Json:
    max_tokens = min(MAX_OUTPUT_TOKENS, window // 4)
    body: Json = {"model": model, "max_tokens": max_tokens, "messages": _messages(turns)}
    if tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
            for tool in tools
        ]
    if system.strip():
        body["system"] = [_text_block(system)]
    _mark_cache_breakpoints(body)
    return body


def _mark_cache_breakpoints(body: Json) -> None:
    user_contents = [each["content"] for each in body["messages"] if each["role"] == "user"]
    # The turn before the last is marked too: the service looks only 20 blocks back for a hit.
    marked = user_contents[-2:]
    # Tools come before the system prompt in the cache, so one breakpoint covers both.
    fixed_part = body.get("system") or body.get("tools")
    if fixed_part:
        marked.append(fixed_part)
    for blocks in marked:
        blocks[-1]["cache_control"] = {"type": "ephemeral"}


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
    """Return an error for each call that was not safe to run. The service wants all answered."""
    offered = {call.id for call in reply.calls}
    return [
        ToolResult(block["id"], NOT_RUN, is_error=True)
        for block in reply.raw
        if block["type"] == "tool_use" and block["id"] not in offered
    ]


def _assistant_content(reply: Reply) -> list[Json]:
    """Return the reply as it came, less what the service can send but will not take back."""
    blocks = []
    for block in reply.raw:
        is_blank = block["type"] == "text" and not block["text"].strip()
        is_unsigned = block["type"] == "thinking" and not block.get("signature")
        if not is_blank and not is_unsigned:
            blocks.append(block)
    if not blocks or blocks[-1]["type"] in ("thinking", "redacted_thinking"):
        blocks.append(_text_block("(no reply)"))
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
        blocks.append(_text_block(turn.text))
    return blocks or [_text_block("Continue.")]


def _result_content(result: ToolResult) -> str | list[Json]:
    text = result_text(result)
    if result.png is None:
        return text
    source = {"type": "base64", "media_type": "image/png", "data": b64encode(result.png).decode()}
    return [_text_block(text), {"type": "image", "source": source}]


def _text_block(text: str) -> Json:
    return {"type": "text", "text": encodable(text)}
