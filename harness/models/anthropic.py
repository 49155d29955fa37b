"""Claude, through Anthropic's Messages API. Its SDK is slow to import, so that waits for use."""

import json
import os
import time
from base64 import b64encode
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from proofmill.harness.models import failures
from proofmill.harness.models.context_window import stated_window
from proofmill.harness.models.endpoint import (
    ANTHROPIC,
    BEDROCK,
    CONNECT_SECONDS,
    FOUNDRY,
    VERTEX,
    Endpoint,
    Provider,
    find_endpoint,
)
from proofmill.harness.models.failures import RequestFailure
from proofmill.harness.models.prices import listed_window
from proofmill.harness.models.protocol import (
    Json,
    Reply,
    ReplyStopReason,
    TokenUsage,
    ToolCall,
    ToolResult,
    UserTurn,
)
from proofmill.harness.models.remote_model import (
    MALFORMED_EVENT,
    NO_REASON,
    NOT_RUN,
    VERIFY_SECONDS,
    RemoteModel,
    Request,
    StreamProgress,
    encodable,
    parse_arguments,
    result_text,
    stop_reason_of,
    trusted_parts,
)
from proofmill.tasks.settings.model import EFFORTS, Effort

if TYPE_CHECKING:
    import anthropic

    _Client = anthropic.Anthropic | anthropic.AnthropicBedrock | anthropic.AnthropicVertex

_PROTOCOL = "Messages"
UNSTATED_REPLY_TOKENS = 32_000
# Every Claude with a window this large allows a reply at least this long.
_LARGE_WINDOW = 1_000_000
_REPLY_TOKENS_WITH_LARGE_WINDOW = 64_000
_INCOMPLETE_FEDERATION = (
    "Federation also needs ANTHROPIC_ORGANIZATION_ID, and ANTHROPIC_IDENTITY_TOKEN_FILE or "
    "ANTHROPIC_IDENTITY_TOKEN."
)
_THINKING = ("thinking", "redacted_thinking")
# The limit is on silence, not on the whole reply: each ping in a stream starts it again.
SILENCE_SECONDS = 300.0
# An error in mid-stream has status 200, so only its type tells what it is.
_STATUS_OF_ERROR_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "validationException": 400,
}
# Bedrock rejects credentials with a 403, as it does a model that they may not use.
_BAD_AWS_CREDENTIALS = (
    "ExpiredTokenException",
    "InvalidSignatureException",
    "UnrecognizedClientException",
)
_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_EARLY_STOPS: dict[str, ReplyStopReason] = {
    "max_tokens": "truncated",
    "pause_turn": "truncated",
    "schema_enforcement_failed": "truncated",
    "refusal": "refused",
    "model_context_window_exceeded": "context_full",
}


class AnthropicModel(RemoteModel):
    """A model that is served through the Messages API: by Anthropic, a cloud or a gateway."""

    def __init__(
        self,
        name: str,
        served_as: str | None = None,
        provider: Provider = ANTHROPIC,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        sleep: Callable[[float], object] = time.sleep,
    ) -> None:
        endpoint = find_endpoint(provider, api_key, base_url)
        super().__init__(name, served_as or name, endpoint, sleep)
        self._reply_tokens = UNSTATED_REPLY_TOKENS
        self._supported_efforts = EFFORTS
        if provider is ANTHROPIC and "claude" not in name:  # Another server, with its own default.
            self._default_effort = None

    def _send(self, request: Request, progress: StreamProgress) -> Reply:
        body = _request_body(request)
        body["model"] = self._served_as
        body["max_tokens"] = min(self._reply_tokens, self.context_tokens // 4)
        effort = _nearest_effort(self.effort or self._default_effort, self._supported_efforts)
        if effort:
            body["output_config"] = {"effort": effort}
        message = MessageAccumulator()
        with self._signing_in():
            events = self._client.messages.create(**body, stream=True)
        with events, suppress(*MALFORMED_EVENT):
            progress.has_started = True
            for event in events:
                message.add(event.to_dict(mode="json", warnings=False))
                progress.advance(message.characters, message.usage())
                if progress.is_too_long:
                    message.stop_reason = "max_tokens"
                    break
            if message.stop_reason is not None:
                return message.reply()
        raise failures.broken_stream(self._endpoint, _PROTOCOL)

    def _look_up(self) -> None:
        import anthropic

        client = self._client
        if self._endpoint.provider is not ANTHROPIC:
            self._look_up_in_cloud()
            return
        assert isinstance(client, anthropic.Anthropic)
        with self._signing_in():
            info = client.models.retrieve(self._served_as, timeout=VERIFY_SECONDS)
        # A gateway may answer with any page, so no field is sure to be there.
        if getattr(info, "lifecycle", None) == "retired":
            raise failures.unknown_model(self._served_as, "It has been retired.")
        window = stated_window(getattr(info, "max_input_tokens", None))
        self.context_tokens = window or self.context_tokens
        self._reply_tokens = stated_window(getattr(info, "max_tokens", None)) or self._reply_tokens
        efforts = getattr(getattr(info, "capabilities", None), "effort", None)
        if efforts is not None:
            self._supported_efforts = tuple(
                level
                for level in EFFORTS
                if getattr(getattr(efforts, level, None), "supported", False)
            )

    def _look_up_in_cloud(self) -> None:
        """Try the credentials on a free request. No cloud describes its models."""
        self.context_tokens = listed_window(self.name) or self.context_tokens
        if self.context_tokens >= _LARGE_WINDOW:
            self._reply_tokens = _REPLY_TOKENS_WITH_LARGE_WINDOW
        try:
            with self._translating_errors(), self._signing_in():
                self._client.messages.count_tokens(
                    model=self._served_as,
                    messages=[{"role": "user", "content": "Hello."}],
                    timeout=VERIFY_SECONDS,
                )
        except RequestFailure as failure:
            # Counting is not offered for every model, and has its own permission.
            if failure.kind == "bad_credentials" or not failure.said:
                raise

    @contextmanager
    def _signing_in(self) -> Iterator[None]:
        """Report what goes wrong as the SDK fetches credentials, at the start of a request."""
        import anthropic

        try:
            yield
        except (anthropic.APIError, json.JSONDecodeError, RequestFailure):
            raise
        except Exception as error:  # Each cloud's library has its own errors, and RuntimeError.
            if self._endpoint.key:
                raise
            raise failures.login_failure(error, self._endpoint) from None

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        import anthropic

        try:
            yield
        except anthropic.APIStatusError as error:
            response = _error_response(error)
            raise failures.classify(response, self._served_as, self._endpoint) from None
        except anthropic.APIConnectionError as error:
            raise failures.connection_failure(error, self._endpoint) from None
        except (anthropic.APIResponseValidationError, json.JSONDecodeError):
            raise failures.broken_stream(self._endpoint, _PROTOCOL) from None

    @cached_property
    def _client(self) -> "_Client":
        with self._signing_in():
            client = _open_client(self._endpoint)
        # The address may have come from a region or a profile. Errors name it.
        self._endpoint = replace(self._endpoint, url=str(client.base_url).rstrip("/"))
        return client


def _open_client(endpoint: Endpoint) -> "_Client":
    import anthropic

    options: Json = {
        "base_url": endpoint.url or None,
        "max_retries": 0,  # The SDK neither caps Retry-After nor retries in mid-stream.
        "timeout": anthropic.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS),
        "http_client": anthropic.DefaultHttpxClient(trust_env=endpoint.may_use_proxy),
    }
    key = endpoint.key or None
    if endpoint.provider is BEDROCK:
        try:
            return anthropic.AnthropicBedrock(api_key=key, **options)
        except ValueError:
            raise _missing_setting("Bedrock", "AWS_REGION") from None
    if endpoint.provider is VERTEX:
        for variable in ("CLOUD_ML_REGION", "ANTHROPIC_VERTEX_PROJECT_ID"):
            if not os.environ.get(variable):
                raise _missing_setting("Vertex AI", variable)
        return anthropic.AnthropicVertex(access_token=key, **options)
    if endpoint.provider is FOUNDRY:
        if not endpoint.url and not os.environ.get("ANTHROPIC_FOUNDRY_RESOURCE"):
            raise _missing_setting("Foundry", "ANTHROPIC_FOUNDRY_RESOURCE")
        return anthropic.AnthropicFoundry(api_key=key, **options)
    return _open_anthropic_client(endpoint, options)


def _open_anthropic_client(endpoint: Endpoint, options: Json) -> "anthropic.Anthropic":
    import anthropic

    if endpoint.isolated:
        client = anthropic.Anthropic(api_key=endpoint.key, open_telemetry=False, **options)
        # The SDK has no option to ignore ANTHROPIC_CUSTOM_HEADERS, which can hold secrets.
        client._custom_headers = {}
        return client
    if not endpoint.key:
        if ANTHROPIC.url_variable not in os.environ:
            del options["base_url"]  # A profile may have its own.
        # With half of these, the SDK would go on to whichever profile is on disk.
        if endpoint.key_variable == "ANTHROPIC_FEDERATION_RULE_ID" and not _is_federated():
            raise RequestFailure("fatal", _INCOMPLETE_FEDERATION)
        return anthropic.Anthropic(**options)
    # The SDK reads this variable for a profile, but not for a key.
    workspace = os.environ.get("ANTHROPIC_WORKSPACE_ID", "").strip()
    if not (workspace.isascii() and workspace.isprintable()):
        raise RequestFailure("fatal", "ANTHROPIC_WORKSPACE_ID holds characters that no id has.")
    if workspace:
        options["default_headers"] = {"anthropic-workspace-id": workspace}
    if endpoint.key_variable == "ANTHROPIC_AUTH_TOKEN":
        return anthropic.Anthropic(auth_token=endpoint.key, **options)
    return anthropic.Anthropic(api_key=endpoint.key, **options)


def _is_federated() -> bool:
    variables = os.environ
    token = variables.get("ANTHROPIC_IDENTITY_TOKEN_FILE") or variables.get(
        "ANTHROPIC_IDENTITY_TOKEN"
    )
    return bool(token and variables.get("ANTHROPIC_ORGANIZATION_ID"))


def _missing_setting(service: str, variable: str) -> RequestFailure:
    return RequestFailure("fatal", f"{service} needs {variable}, which is not set.")


def _nearest_effort(wanted: Effort | None, supported: Sequence[Effort]) -> Effort | None:
    """Return the lowest supported effort that is no lower than `wanted`, or else the highest."""
    if wanted is None or not supported:
        return None
    for level in EFFORTS[EFFORTS.index(wanted) :]:
        if level in supported:
            return level
    return supported[-1]


class MessageAccumulator:
    """Gathers the events of a Messages stream into a reply.

    The SDK's own helper completes half-written tool input so that it looks valid, and raises on
    malformed input. Here both stay visible, so that such a call is never run and the model is told.
    """

    def __init__(self) -> None:
        self.stop_reason: str | None = None
        self.characters = 0
        self._stop_details: Json = {}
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
                self._stop_details = event["delta"].get("stop_details") or {}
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
        return Reply("\n\n".join(texts), calls, stop, self.usage(), raw, refusal=self._refusal())

    def _refusal(self) -> str:
        if self.stop_reason != "refusal":
            return ""
        details = [self._stop_details.get(name) for name in ("category", "explanation")]
        return encodable(": ".join(str(detail) for detail in details if detail)) or NO_REASON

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
    headers = error.response.headers
    error_type = error.type or headers.get("x-amzn-errortype", "").partition(":")[0]
    status = error.status_code
    if status == 200:
        status = _STATUS_OF_ERROR_TYPE.get(error_type, 529)
    usual_status = None
    if error_type in _BAD_AWS_CREDENTIALS:
        usual_status = 401
    return failures.ErrorResponse(
        status,
        failures.message_in(error.body) or error.message,
        f"{error_type} {error.error_code or failures.code_in(error.body)}".strip(),
        headers.get("retry-after", ""),
        usual_status,
    )


def _request_body(request: Request) -> Json:
    body: Json = {"messages": _messages(request.turns)}
    if request.tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
            for tool in request.tools
        ]
    if request.system.strip():
        body["system"] = [_text_block(request.system)]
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
    signed = [block for block in reply.raw if block["type"] != "thinking" or block.get("signature")]
    thinking_at = [index for index, block in enumerate(signed) if block["type"] in _THINKING]
    blocks = []
    for index, block in enumerate(signed):
        is_blank = block["type"] == "text" and not block["text"].strip()
        # Without such a block, the signatures on both sides of it no longer hold.
        is_between_thinking = thinking_at and thinking_at[0] < index < thinking_at[-1]
        if not is_blank or is_between_thinking:
            blocks.append(block)
    if not blocks or blocks[-1]["type"] in _THINKING:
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
