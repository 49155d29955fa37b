"""Models behind OpenAI's Chat Completions API: OpenAI, Ollama, vLLM and llama.cpp."""

import json
import secrets
import time
from base64 import b64encode
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING

from proofmill.harness.models import failures
from proofmill.harness.models.context_window import stated_window
from proofmill.harness.models.endpoint import (
    CONNECT_SECONDS,
    LLAMA_CPP,
    OPENAI,
    Provider,
    find_endpoint,
)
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
from proofmill.tasks.errors import InputError

if TYPE_CHECKING:
    import openai

_NAMES_SHOWN = 8
_SILENCE_SECONDS = 900.0  # No ping comes while a model reasons, or a CPU reads a long prompt.
_IMAGE_LEFT_OUT = "\n[The picture is left out: this model takes none.]"
_EARLY_STOPS: dict[str, StopReason] = {
    "length": "truncated",
    "max_tokens": "truncated",
    "content_filter": "refused",
}
# Servers that show a model's reasoning want it back, under the name that they gave it.
_REASONING_FIELDS = ("reasoning_content", "reasoning")


class OpenAIModel(RemoteModel):
    """A model that is served through Chat Completions.

    `name` is the user's name for it, such as `ollama:qwen3`. `served_as` is the server's.
    """

    protocol = "Chat Completions"

    def __init__(
        self,
        name: str,
        served_as: str,
        provider: Provider = OPENAI,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        sleep: Callable[[float], object] = time.sleep,
    ) -> None:
        super().__init__(name, find_endpoint(provider, api_key, base_url), sleep)
        if find_spec("openai") is None:
            raise InputError(
                f"{name} needs proofmill's `openai` extra. In a clone: pip install '.[openai]'"
            )
        self._served_as = served_as
        self._takes_images = True

    @contextmanager
    def _stream(
        self, system: str, turns: Sequence[UserTurn | Reply], tools: Sequence[ToolSpec]
    ) -> Iterator[Iterator[Json]]:
        with self._send(system, turns, tools) as chunks:
            yield (chunk.to_dict(mode="json", warnings=False) for chunk in chunks)

    def _send(
        self, system: str, turns: Sequence[UserTurn | Reply], tools: Sequence[ToolSpec]
    ) -> "openai.Stream[openai.types.chat.ChatCompletionChunk]":
        """Send the request, and again without images if the model turns out to take none."""
        import openai

        body = _request_body(self._served_as, system, turns, tools, images=self._takes_images)
        try:
            return self._client.chat.completions.create(**body, stream=True)
        except openai.APIStatusError as error:
            message = error.message.lower()
            is_about_images = "image" in message or "multimodal" in message
            if not (is_about_images and self._takes_images):
                raise
        self._takes_images = False
        return self._send(system, turns, tools)

    def _new_accumulator(self) -> "ChunkAccumulator":
        return ChunkAccumulator()

    def _look_up(self) -> None:
        response = self._client.models.with_raw_response.list(timeout=VERIFY_SECONDS)
        try:
            listed = {entry["id"]: entry for entry in json.loads(response.text)["data"]}
        except (ValueError, LookupError, TypeError):
            return  # A gateway may answer with any page.
        provider = self._endpoint.provider
        entry = listed.get(self._served_as) or listed.get(f"{self._served_as}:latest")
        if entry is None and len(listed) == 1 and provider is LLAMA_CPP:
            [entry] = listed.values()  # With one model loaded, it answers to any name.
        if entry is not None:
            self.context_tokens = _window_of(entry) or self.context_tokens
            return
        # A gateway may serve names that it does not list. Its first answer will tell.
        is_gateway = provider is OPENAI and not self._endpoint.is_official
        if listed and not is_gateway:
            names = [str(name) for name in listed]
            if len(names) > _NAMES_SHOWN:
                names[_NAMES_SHOWN:] = ["..."]
            raise failures.unknown_model(self._served_as, f"It has: {', '.join(names)}")

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        import openai

        try:
            yield
        except openai.APIConnectionError as error:
            raise failures.connection_failure(error, self._endpoint) from None
        except (openai.APIResponseValidationError, json.JSONDecodeError):
            raise failures.broken_stream(self._endpoint, self.protocol) from None
        except openai.APIError as error:
            response = _error_response(error)
            raise failures.classify(response, self._served_as, self._endpoint) from None

    @cached_property
    def _client(self) -> "openai.OpenAI":
        import openai

        endpoint = self._endpoint
        client = openai.OpenAI(
            api_key=endpoint.key,
            base_url=endpoint.url,
            max_retries=0,
            timeout=openai.Timeout(_SILENCE_SECONDS, connect=CONNECT_SECONDS),
            http_client=openai.DefaultHttpxClient(trust_env=endpoint.may_use_proxy),
        )
        if endpoint.isolated or endpoint.provider is not OPENAI:
            # The SDK takes these from OPENAI_* variables, which no other server should see.
            client.organization = None
            client.project = None
            client.admin_api_key = None
            client._custom_headers = {}
        return client


@dataclass
class _StreamedCall:
    """A tool call, as far as it has arrived."""

    id: str
    name: str = ""
    pieces: list[str] = field(default_factory=list)

    def arguments(self) -> Json | None:
        return parse_arguments("".join(self.pieces).strip() or "{}")

    def to_json(self) -> Json:
        # Servers parse the arguments again, and fail on any that are not an object.
        arguments = json.dumps(self.arguments() or {}, ensure_ascii=False)
        function = {"name": self.name or "unnamed", "arguments": arguments}
        return {"id": self.id, "type": "function", "function": function}


class ChunkAccumulator:
    """Gathers a stream's chunks into a reply. A cut or malformed call is never offered to run."""

    def __init__(self) -> None:
        self.stop_reason: str | None = None
        self.characters = 0
        self._text_pieces: dict[str, list[str]] = defaultdict(list)
        self._calls: list[_StreamedCall] = []
        self._calls_by_index: dict[object, _StreamedCall] = {}
        self._token_counts: Json = {}

    def add(self, event: Json) -> None:
        if event.get("usage"):
            self._token_counts = dict(event["usage"])
        for choice in event.get("choices") or ():
            delta = choice.get("delta") or {}
            for name in ("content", "refusal", *_REASONING_FIELDS):
                text = delta.get(name)
                if isinstance(text, str) and text:
                    self._text_pieces[name].append(text)
                    self.characters += len(text)
            for piece in delta.get("tool_calls") or ():
                self._add_to_call(piece)
            self.stop_reason = choice.get("finish_reason") or self.stop_reason

    def usage(self) -> TokenUsage:
        details = self._token_counts.get("prompt_tokens_details")
        cache_read = _count(details, "cached_tokens")
        cache_write = _count(details, "cache_write_tokens")
        uncached = max(0, _count(self._token_counts, "prompt_tokens") - cache_read - cache_write)
        output = _count(self._token_counts, "completion_tokens")
        return TokenUsage(uncached, output, cache_read, cache_write)

    def reply(self) -> Reply:
        texts = {name: encodable("".join(pieces)) for name, pieces in self._text_pieces.items()}
        early_stop = _EARLY_STOPS.get(self.stop_reason or "")
        if "refusal" in texts:
            early_stop = "refused"
        self._give_distinct_ids()
        calls = []
        for call in trusted_parts(self._calls, early_stop):
            arguments = call.arguments()
            if arguments is not None:
                calls.append(ToolCall(call.id, call.name, arguments))
        stop = stop_reason_of(early_stop, calls, has_malformed_call=len(calls) < len(self._calls))
        text = (texts.get("refusal") or texts.get("content", "")).strip()
        return Reply(text, tuple(calls), stop, self.usage(), raw=(self._message(text, texts),))

    def _add_to_call(self, piece: Json) -> None:
        # Some servers give every call the index 0, or none, or the same id, or no id.
        function = piece.get("function") or {}
        call_id = str(piece.get("id") or "")
        call = self._calls_by_index.get(piece.get("index"))
        if call is None or (function.get("name") and call.name and call_id != call.id):
            call = _StreamedCall(call_id)
            self._calls_by_index[piece.get("index")] = call
            self._calls.append(call)
        call.name = call.name or str(function.get("name") or "")
        arguments = function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments)
        call.pieces.append(arguments)
        self.characters += len(arguments)

    def _give_distinct_ids(self) -> None:
        seen = {""}
        for call in self._calls:
            if call.id in seen:
                call.id = secrets.token_hex(5)[:9]  # Mistral's templates want nine characters.
            seen.add(call.id)

    def _message(self, text: str, texts: dict[str, str]) -> Json:
        """Return the reply as the assistant message that later requests repeat."""
        message: Json = {"role": "assistant", "content": text}
        message |= {name: texts[name] for name in _REASONING_FIELDS if name in texts}
        if self._calls:
            message["tool_calls"] = [call.to_json() for call in self._calls]
        elif not text:
            message["content"] = "(no reply)"
        return message


def _count(counts: object, name: str) -> int:
    """Return a token count, or 0 if the server sent anything but a positive number."""
    if not isinstance(counts, dict):
        return 0
    value = counts.get(name)
    if isinstance(value, int) and value > 0:
        return value
    return 0


def _window_of(entry: Json) -> int | None:
    """Return a listed model's context window, as vLLM, routers or llama.cpp state it."""
    values = [entry.get("max_model_len"), entry.get("context_length")]
    if isinstance(entry.get("meta"), dict):
        values.append(entry["meta"].get("n_ctx"))
    return stated_window(*values)


def _error_response(error: "openai.APIError") -> failures.ErrorResponse:
    import openai

    message = error.message
    if isinstance(error.body, dict):
        message = str(error.body.get("message") or message)
    code = f"{error.type or ''} {error.code or ''}".strip()
    if isinstance(error, openai.APIStatusError):
        retry_after = error.response.headers.get("retry-after", "")
        return failures.ErrorResponse(error.status_code, message, code, retry_after)
    # The error came in mid-stream. Local servers then give the status as the code.
    if error.code and error.code.isdecimal():
        status = int(error.code)
    elif error.type == "invalid_request_error":
        status = 400
    else:
        status = 500
    return failures.ErrorResponse(status, message, code)


def _request_body(
    model: str,
    system: str,
    turns: Sequence[UserTurn | Reply],
    tools: Sequence[ToolSpec],
    *,
    images: bool,
) -> Json:
    messages: list[Json] = []
    if system.strip():
        messages.append({"role": "system", "content": encodable(system)})
    call_ids: list[str] = []
    for turn in turns:
        if isinstance(turn, Reply):
            messages += turn.raw
            call_ids = [call["id"] for sent in turn.raw for call in sent.get("tool_calls", ())]
        else:
            messages += _user_messages(turn, call_ids, images)
            call_ids = []
    # No output limit: servers disagree on its name, and vLLM refuses one that cannot fit.
    body: Json = {"model": model, "messages": messages, "stream_options": {"include_usage": True}}
    if tools:
        body["tools"] = [{"type": "function", "function": _function(tool)} for tool in tools]
    return body


def _function(tool: ToolSpec) -> Json:
    # OpenAI refuses an object without `properties`.
    parameters = {"properties": {}, **tool.schema}
    return {"name": tool.name, "description": tool.description, "parameters": parameters}


def _user_messages(turn: UserTurn, call_ids: Sequence[str], images: bool) -> Iterator[Json]:
    """Yield a tool message for each call of the last reply, and then the user's message."""
    results = {result.call_id: result for result in turn.results}
    for call_id in call_ids:
        result = results.get(call_id) or ToolResult(call_id, NOT_RUN, is_error=True)
        text = result_text(result)
        if result.is_error:
            text = f"Error: {text}"
        if result.png and not images:
            text += _IMAGE_LEFT_OUT
        yield {"role": "tool", "tool_call_id": call_id, "content": text}
    # A tool message can hold only text.
    image_parts = [_image_part(result.png) for result in turn.results if result.png and images]
    if image_parts:
        text = f"These are the pictures from those calls, in order.\n\n{turn.text}".strip()
        yield {"role": "user", "content": [{"type": "text", "text": encodable(text)}, *image_parts]}
    elif turn.text.strip():
        yield {"role": "user", "content": encodable(turn.text)}
    elif not call_ids:
        yield {"role": "user", "content": "Continue."}


def _image_part(png: bytes) -> Json:
    url = f"data:image/png;base64,{b64encode(png).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}
