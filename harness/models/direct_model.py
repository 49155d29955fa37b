"""The base of models that are reached through pydantic-ai's direct requests.

The library knows each provider's wire format and quirks. Retries, the time limit, and the decision
that a tool call is whole stay with us.
"""

import asyncio
import json
import secrets
import ssl
import time
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from typing import Any

import httpx2
from pydantic_ai import exceptions, messages
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import Model as LibraryModel
from pydantic_ai.models import ModelRequestParameters, StreamedResponse
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.usage import RequestUsage

from proofmill.harness.models import failures
from proofmill.harness.models.endpoint import CONNECT_SECONDS, Provider, find_endpoint
from proofmill.harness.models.failures import RequestFailure
from proofmill.harness.models.protocol import (
    Json,
    Reply,
    ReplyStopReason,
    TokenUsage,
    ToolCall,
    ToolResult,
    ToolSpec,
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
from proofmill.harness.models.tools import inline_definitions

SILENCE_SECONDS = 900.0  # No ping comes while a model reasons, or a CPU reads a long prompt.
_IMAGE_LEFT_OUT = "\n[The picture is left out: this model takes none.]"
_USUAL_STATUS = {
    exceptions.ModelQuotaExceededError: 402,
    exceptions.ModelContextWindowExceededError: 413,
}

# These speak to the library's caller, in its terms. A model that is gone says so itself.
warnings.filterwarnings("ignore", category=exceptions.UnsupportedSettingWarning)
warnings.filterwarnings("ignore", category=exceptions.DeprecatedModelWarning)


class DirectModel(RemoteModel):
    """A model behind one of pydantic-ai's providers. A subclass connects to it."""

    protocol: str

    def __init__(
        self,
        name: str,
        served_as: str,
        provider: Provider,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        sleep: Callable[[float], object] = time.sleep,
    ) -> None:
        super().__init__(name, served_as, find_endpoint(provider, api_key, base_url), sleep)
        self._takes_images = True

    @abstractmethod
    def _connect(self, http: httpx2.AsyncClient) -> LibraryModel:
        """Return the library's model, which sends its requests through `http`."""

    def _settings(self) -> ModelSettings:
        # No limit on the reply: servers disagree on its name, and vLLM refuses one that cannot fit.
        settings = ModelSettings()
        effort = self.effort or self._default_effort
        if effort:
            settings["thinking"] = effort
        return settings

    def _http_client(self) -> httpx2.AsyncClient:
        """Return a new client. One cannot outlive the event loop of its request."""
        return httpx2.AsyncClient(
            timeout=httpx2.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS),
            verify=_ssl_context(self._endpoint.may_use_proxy),
            trust_env=self._endpoint.may_use_proxy,
            follow_redirects=True,
        )

    def _get(self, path: str, headers: dict[str, str]) -> Json:
        """Return the JSON object at a path of the service, or an empty one for any other page."""
        endpoint = self._endpoint
        response = httpx2.get(
            f"{endpoint.url.rstrip('/')}/{path}",
            headers=headers,
            timeout=VERIFY_SECONDS,
            verify=_ssl_context(endpoint.may_use_proxy),
            trust_env=endpoint.may_use_proxy,
        )
        try:
            body = response.json()
        except ValueError:
            body = response.text
        if response.is_error:
            error = failures.ErrorResponse(
                response.status_code,
                failures.message_in(body),
                failures.code_in(body),
                response.headers.get("retry-after", ""),
            )
            raise failures.classify(error, self._served_as, endpoint)
        if isinstance(body, dict):
            return body
        return {}

    def _adapt(self, failure: RequestFailure) -> bool:
        said = failure.said.lower()
        if self._takes_images and ("image" in said or "multimodal" in said):
            self._takes_images = False
            return True
        return super()._adapt(failure)

    def _send(self, request: Request, progress: StreamProgress) -> Reply:
        return asyncio.run(self._stream(request, progress))

    async def _stream(self, request: Request, progress: StreamProgress) -> Reply:
        history = _history(request, images=self._takes_images)
        tools = ModelRequestParameters(function_tools=[_definition(tool) for tool in request.tools])
        async with self._http_client() as http:
            answer = model_request_stream(
                self._connect(http),
                history,
                model_settings=self._settings(),
                model_request_parameters=tools,
                instrument=False,
            )
            with suppress(*MALFORMED_EVENT):
                async with answer as stream:
                    response = await _read(stream, progress)
                if _has_ended(response):
                    return self._reply(response)
        raise failures.broken_stream(self._endpoint, self.protocol)

    def _reply(self, response: messages.ModelResponse) -> Reply:
        """Return the reply. A call that is cut short or malformed is never offered to run."""
        early_stop = _early_stop(response)
        written = response.tool_calls
        _give_distinct_ids(written)
        calls = []
        for call in trusted_parts(written, early_stop):
            arguments = self._arguments(call)
            if arguments is not None:
                calls.append(ToolCall(call.tool_call_id, call.tool_name, arguments))
        stop = stop_reason_of(early_stop, calls, has_malformed_call=len(calls) < len(written))
        for call in written:
            if not self._arguments(call):
                call.args = "{}"  # Servers parse the arguments again, and want an object.
        _escape_surrogates(response)
        text = (response.text or "").strip()
        if not text and not written:
            response.parts = [*response.parts, messages.TextPart("(no reply)")]
        raw = messages.ModelMessagesTypeAdapter.dump_python([response], mode="json")
        return Reply(
            text, tuple(calls), stop, _usage(response.usage), raw, refusal=_refusal(response)
        )

    def _arguments(self, call: messages.ToolCallPart) -> Json | None:
        """Return a call's arguments, or None if they are not a whole JSON object."""
        if isinstance(call.args, dict):
            return parse_arguments(json.dumps(call.args))
        return parse_arguments((call.args or "").strip() or "{}")

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except exceptions.ModelConnectionError as error:
            raise failures.connection_failure(_root_cause(error), self._endpoint) from None
        except httpx2.TransportError as error:
            raise failures.connection_failure(error, self._endpoint) from None
        except exceptions.UnexpectedModelBehavior:
            raise failures.broken_stream(self._endpoint, self.protocol) from None
        except exceptions.ModelAPIError as error:
            if isinstance(error.__cause__, ValueError):  # An event that is not JSON.
                raise failures.broken_stream(self._endpoint, self.protocol) from None
            response = _error_response(error)
            raise failures.classify(response, self._served_as, self._endpoint) from None
        except exceptions.UserError as error:
            message = f"{self.name} cannot take this request. Check --model. The cause: {error}"
            raise RequestFailure("fatal", message, said=str(error)) from None


@cache
def _ssl_context(trust_env: bool) -> ssl.SSLContext:
    """Return one context for all requests, since the certificates are slow to load."""
    return httpx2.create_ssl_context(trust_env=trust_env)


def _root_cause(error: Exception) -> Exception:
    """Return the SDK's own error, whose cause says what went wrong with the connection."""
    if isinstance(error.__cause__, Exception):
        return error.__cause__
    return error


def _error_response(error: exceptions.ModelAPIError) -> failures.ErrorResponse:
    if isinstance(error, exceptions.ModelHTTPError):
        status = error.status_code
    elif isinstance(error, exceptions.ModelRequestRejectedError):
        status = 400
    else:
        status = 500
    usual_status = None
    for kind, usual in _USUAL_STATUS.items():
        if isinstance(error, kind):
            usual_status = usual
    return failures.ErrorResponse(
        status,
        failures.message_in(error.body) or error.message,
        f"{error.provider_error_type or ''} {error.provider_error_code or ''}".strip(),
        str(error.retry_after or ""),
        usual_status,
    )


async def _read(stream: StreamedResponse, progress: StreamProgress) -> messages.ModelResponse:
    """Return the response when its stream ends, or is cut off for being too long."""
    progress.has_started = True
    async for event in stream:
        progress.advance(progress.characters + _characters_in(event), _usage(stream.usage))
        if progress.is_too_long:
            details = {"finish_reason": "length"}
            return replace(stream.get(), finish_reason="length", provider_details=details)
    progress.usage = _usage(stream.usage)
    return stream.get()


def _characters_in(event: messages.ModelResponseStreamEvent) -> int:
    match event:
        case messages.PartStartEvent(part=messages.ToolCallPart(args=added)):
            return len(str(added or ""))
        case messages.PartDeltaEvent(delta=messages.ToolCallPartDelta(args_delta=added)):
            return len(str(added or ""))
        case messages.PartStartEvent(part=part):
            return len(getattr(part, "content", ""))
        case messages.PartDeltaEvent(delta=delta):
            return len(getattr(delta, "content_delta", None) or "")
    return 0


def _usage(usage: RequestUsage) -> TokenUsage:
    cached = usage.cache_read_tokens + usage.cache_write_tokens
    return TokenUsage(
        max(0, usage.input_tokens - cached),
        usage.output_tokens,
        usage.cache_read_tokens,
        usage.cache_write_tokens,
    )


def _has_ended(response: messages.ModelResponse) -> bool:
    """Return whether the service said why it stopped. The library assumes a reason if not."""
    details = response.provider_details or {}
    return response.finish_reason == "content_filter" or bool(details.get("finish_reason"))


def _early_stop(response: messages.ModelResponse) -> ReplyStopReason | None:
    if response.finish_reason == "content_filter":
        return "refused"
    if response.finish_reason in ("length", "error"):
        return "truncated"
    # A reason that is not known does not show that the last call is whole.
    if response.finish_reason is None and response.tool_calls:
        return "truncated"
    return None


def _refusal(response: messages.ModelResponse) -> str:
    if response.finish_reason != "content_filter":
        return ""
    details = response.provider_details or {}
    for name in ("refusal", "block_reason_message", "block_reason", "finish_reason"):
        if details.get(name):
            return encodable(str(details[name]))
    return NO_REASON


def _give_distinct_ids(calls: Sequence[messages.ToolCallPart]) -> None:
    seen = {""}
    for call in calls:
        if call.tool_call_id in seen:
            call.tool_call_id = secrets.token_hex(5)[:9]  # Mistral's templates want nine.
        seen.add(call.tool_call_id)


def _escape_surrogates(response: messages.ModelResponse) -> None:
    for part in response.parts:
        if isinstance(part, messages.TextPart | messages.ThinkingPart):
            part.content = encodable(part.content)


def _definition(tool: ToolSpec) -> ToolDefinition:
    # Ollama reads no `$ref`, and OpenAI refuses an object without `properties`.
    schema = {"properties": {}, **inline_definitions(tool.schema)}
    # A strict schema cannot hold a mapping with free keys, such as a plan's files.
    return ToolDefinition(
        name=tool.name, description=tool.description, parameters_json_schema=schema, strict=False
    )


def _history(request: Request, *, images: bool) -> list[messages.ModelMessage]:
    history: list[messages.ModelMessage] = []
    instructions = encodable(request.system).strip() or None
    calls: list[messages.ToolCallPart] = []
    for turn in request.turns:
        if isinstance(turn, Reply):
            [response] = messages.ModelMessagesTypeAdapter.validate_python(turn.raw)
            assert isinstance(response, messages.ModelResponse)
            history.append(response)
            calls = response.tool_calls
        else:
            parts = _user_parts(turn, calls, images)
            history.append(messages.ModelRequest(parts, instructions=instructions))
            calls = []
    return history


def _user_parts(
    turn: UserTurn, calls: Sequence[messages.ToolCallPart], images: bool
) -> list[messages.ModelRequestPart]:
    """Return a result for each call of the last reply, and then the user's text."""
    results = {result.call_id: result for result in turn.results}
    parts: list[messages.ModelRequestPart] = []
    for call in calls:
        not_run = ToolResult(call.tool_call_id, NOT_RUN, is_error=True)
        content = _result_content(results.get(call.tool_call_id, not_run), images)
        parts.append(messages.ToolReturnPart(call.tool_name, content, call.tool_call_id))
    if turn.text.strip():
        parts.append(messages.UserPromptPart(encodable(turn.text)))
    return parts or [messages.UserPromptPart("Continue.")]


def _result_content(result: ToolResult, images: bool) -> Any:
    text = result_text(result)
    if result.is_error:
        text = f"Error: {text}"
    if result.png is None:
        return text
    if not images:
        return text + _IMAGE_LEFT_OUT
    return [text, messages.BinaryImage(result.png, media_type="image/png")]
