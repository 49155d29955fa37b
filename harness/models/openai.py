"""A conversation as the body of a Chat Completions request."""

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
from proofmill.tasks.errors import InputError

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


# A stream of chunks, gathered into a reply. A cut or malformed call is never offered to be run.

_EARLY_STOPS: dict[str, StopReason] = {
    "length": "truncated",
    "max_tokens": "truncated",
    "content_filter": "refused",
}
# Servers that show a model's reasoning want it back, under the name that they gave it.
_REASONING = ("reasoning_content", "reasoning")


@dataclass
class _Call:
    id: str
    name: str = ""
    pieces: list[str] = field(default_factory=list)

    def arguments(self) -> Json | None:
        return parse_arguments("".join(self.pieces).strip() or "{}")


class ChunkAccumulator:
    def __init__(self) -> None:
        self.stop_reason: str | None = None
        self.characters = 0
        self._said: dict[str, list[str]] = defaultdict(list)
        self._calls: list[_Call] = []
        self._open: dict[object, _Call] = {}
        self._counts: Json = {}

    def add(self, event: Json) -> None:
        self._counts = dict(event.get("usage") or self._counts)
        for choice in event.get("choices") or ():
            delta = choice.get("delta") or {}
            for name in ("content", "refusal", *_REASONING):
                if isinstance(text := delta.get(name), str) and text:
                    self._said[name].append(text)
                    self.characters += len(text)
            for piece in delta.get("tool_calls") or ():
                self._add_to_call(piece)
            self.stop_reason = choice.get("finish_reason") or self.stop_reason

    def _add_to_call(self, piece: Json) -> None:
        """Some servers give every call the index 0, or none, or the same id, or no id."""
        function, given = piece.get("function") or {}, str(piece.get("id") or "")
        call = self._open.get(piece.get("index"))
        if call is None or (function.get("name") and call.name and given != call.id):
            call = self._open[piece.get("index")] = _Call(given)
            self._calls.append(call)
        call.name = call.name or str(function.get("name") or "")
        written = function.get("arguments") or ""
        call.pieces.append(written if isinstance(written, str) else json.dumps(written))
        self.characters += len(call.pieces[-1])

    def usage(self) -> TokenUsage:
        details = self._counts.get("prompt_tokens_details")
        cached = _count(details, "cached_tokens")
        written = _count(details, "cache_write_tokens")
        fresh = max(0, _count(self._counts, "prompt_tokens") - cached - written)
        return TokenUsage(fresh, _count(self._counts, "completion_tokens"), cached, written)

    def reply(self) -> Reply:
        said = {name: encodable("".join(pieces)) for name, pieces in self._said.items()}
        stop = "refused" if "refusal" in said else _EARLY_STOPS.get(self.stop_reason or "")
        self._give_distinct_ids()
        # Input that was cut can still be valid JSON, so the last call is not trusted.
        whole = [] if stop == "refused" else self._calls[:-1] if stop else self._calls
        calls = tuple(
            ToolCall(call.id, call.name, arguments)
            for call in whole
            if (arguments := call.arguments()) is not None
        )
        is_malformed = len(calls) < len(self._calls)
        stop = stop or ("truncated" if is_malformed else "tools" if calls else "done")
        text = (said.get("refusal") or said.get("content", "")).strip()
        return Reply(text, calls, stop, self.usage(), raw=(self._message(text, said),))

    def _give_distinct_ids(self) -> None:
        seen = {""}
        for call in self._calls:
            if call.id in seen:
                call.id = secrets.token_hex(5)[:9]  # Mistral's templates want nine characters.
            seen.add(call.id)

    def _message(self, text: str, said: dict[str, str]) -> Json:
        message: Json = {"role": "assistant", "content": text or "(no reply)"}
        message |= {name: said[name] for name in _REASONING if name in said}
        if self._calls:
            # Servers parse the arguments again, and fail on any that are not an object.
            message["content"], message["tool_calls"] = text, list(map(_sent_back, self._calls))
        return message


def _sent_back(call: _Call) -> Json:
    arguments = json.dumps(call.arguments() or {}, ensure_ascii=False)
    function = {"name": call.name or "unnamed", "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}


def _count(counts: object, name: str) -> int:
    value = counts.get(name) if isinstance(counts, dict) else None
    return value if isinstance(value, int) and value > 0 else 0


# Any server that speaks OpenAI's Chat Completions: OpenAI, Ollama, vLLM, llama.cpp.

if TYPE_CHECKING:
    import openai

_NAMES_SHOWN = 8
_SILENCE_SECONDS = 900.0  # No ping comes while a model reasons, or a CPU reads a long prompt.


class OpenAIModel(RemoteModel):
    """`name` is the user's, as in `ollama:qwen3`; `served_as` is the server's."""

    protocol = "Chat Completions"

    def __init__(
        self,
        name: str,
        served_as: str,
        server: Provider = OPENAI,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        sleep: Callable[[float], object] = time.sleep,
    ) -> None:
        super().__init__(name, find_endpoint(server, api_key, base_url), sleep)
        if find_spec("openai") is None:
            raise InputError(
                f"{name} needs proofmill's `openai` extra. In a clone: pip install '.[openai]'"
            )
        self._served_as = served_as
        self._takes_pictures = True

    @contextmanager
    def _stream(
        self, system: str, turns: Sequence[UserTurn | Reply], tools: Sequence[ToolSpec]
    ) -> Iterator[Iterator[Json]]:
        with self._send(system, turns, tools) as chunks:
            yield (chunk.to_dict(mode="json", warnings=False) for chunk in chunks)

    def _send(
        self, system: str, turns: Sequence[UserTurn | Reply], tools: Sequence[ToolSpec]
    ) -> "openai.Stream[openai.types.chat.ChatCompletionChunk]":
        import openai

        body = request_body(self._served_as, system, turns, tools, pictures=self._takes_pictures)
        try:
            return self._client.chat.completions.create(**body, stream=True)
        except openai.APIStatusError as error:
            # No server says beforehand whether its model can see.
            is_blind = any(word in error.message.lower() for word in ("image", "multimodal"))
            if not (is_blind and self._takes_pictures):
                raise
        self._takes_pictures = False
        return self._send(system, turns, tools)

    def _new_draft(self) -> ChunkAccumulator:
        return ChunkAccumulator()

    def _look_up(self) -> None:
        answer = self._client.models.with_raw_response.list(timeout=VERIFY_SECONDS)
        try:
            listed = {entry["id"]: entry for entry in json.loads(answer.text)["data"]}
        except (ValueError, LookupError, TypeError):
            return  # A gateway may answer with any page.
        entry = listed.get(self._served_as) or listed.get(f"{self._served_as}:latest")
        if entry is None and len(listed) == 1 and self._endpoint.server is LLAMA_CPP:
            [entry] = listed.values()  # With one model loaded, it answers to any name.
        # A gateway may serve names that it does not list. Its first answer will tell.
        is_gateway = self._endpoint.server is OPENAI and not self._endpoint.is_official
        if entry is None and listed and not is_gateway:
            names = ", ".join(map(str, list(listed)[:_NAMES_SHOWN]))
            names += ", ..." * (len(listed) > _NAMES_SHOWN)
            raise RequestFailure(
                "fatal", f"{failures.unknown_model(self._served_as)} It has: {names}"
            )
        self.context_tokens = _window(entry or {}) or self.context_tokens

    @contextmanager
    def _translated(self) -> Iterator[None]:
        import openai

        try:
            yield
        except openai.APIConnectionError as error:
            raise failures.unreachable(error, self._endpoint) from None
        except (openai.APIResponseValidationError, json.JSONDecodeError):
            raise failures.cut_short(self._endpoint, self.protocol) from None
        except openai.APIError as error:
            raise failures.rejected(_refusal(error), self._served_as, self._endpoint) from None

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
        if endpoint.isolated or endpoint.server is not OPENAI:
            # The SDK takes these from OPENAI_* variables, which are no other server's business.
            client.organization = client.project = client.admin_api_key = None
            client._custom_headers = {}
        return client


def _window(entry: Json) -> int | None:
    """As vLLM, routers and llama.cpp state it."""
    meta = entry["meta"] if isinstance(entry.get("meta"), dict) else {}
    return stated_window(entry.get("max_model_len"), entry.get("context_length"), meta.get("n_ctx"))


def _refusal(error: "openai.APIError") -> ErrorResponse:
    import openai

    words = error.body.get("message") if isinstance(error.body, dict) else None
    code = f"{error.type or ''} {error.code or ''}".strip()
    if isinstance(error, openai.APIStatusError):
        status, wait = error.status_code, error.response.headers.get("retry-after", "")
    else:  # In mid-stream. Local servers give the status as the code.
        usual = 400 if error.type == "invalid_request_error" else 500
        status, wait = int(error.code) if error.code and error.code.isdecimal() else usual, ""
    return ErrorResponse(status, str(words or error.message), code, wait)
