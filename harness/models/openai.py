"""Models behind OpenAI's two APIs: OpenAI, Azure, OpenRouter, Ollama, vLLM and llama.cpp."""

import time
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import replace
from typing import cast
from urllib.parse import urlsplit

import httpx2
import openai
from openai.types.chat import ChatCompletionChunk
from openai.types.responses import ResponseFunctionToolCall, ResponseStreamEvent
from pydantic_ai.messages import ModelResponseStreamEvent, ToolCallPart
from pydantic_ai.models import Model as LibraryModel
from pydantic_ai.models.openai import (
    OpenAIChatModel,
    OpenAIResponsesModel,
    OpenAIResponsesModelSettings,
    OpenAIResponsesStreamedResponse,
    OpenAIStreamedResponse,
)
from pydantic_ai.models.openrouter import OpenRouterModel
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers import Provider as LibraryProvider
from pydantic_ai.providers.azure import AzureProvider
from pydantic_ai.providers.ollama import OllamaProvider
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider
from pydantic_ai.providers.openrouter import OpenRouterProvider
from pydantic_ai.providers.vllm import VLLMProvider
from pydantic_ai.settings import ModelSettings

from proofmill.harness.models import failures
from proofmill.harness.models.context_window import stated_window
from proofmill.harness.models.direct_model import DirectModel
from proofmill.harness.models.endpoint import (
    AZURE,
    LLAMA_CPP,
    OLLAMA,
    OPENAI,
    OPENROUTER,
    VLLM,
    Provider,
)
from proofmill.harness.models.failures import RequestFailure
from proofmill.harness.models.prices import listed_window
from proofmill.harness.models.protocol import Json, Reply
from proofmill.harness.models.remote_model import Request, StreamProgress
from proofmill.tasks.errors import InputError

CHAT = "Chat Completions"
RESPONSES = "Responses"
_PROTOCOL_OF_PREFIX = {"openai-chat": CHAT, "openai-responses": RESPONSES}
_NAMES_SHOWN = 8


class OpenAIModel(DirectModel):
    """A model that is served through Responses or Chat Completions."""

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
        super().__init__(name, served_as, provider, api_key=api_key, base_url=base_url, sleep=sleep)
        if provider is AZURE:
            self._endpoint = replace(self._endpoint, url=_azure_url(self._endpoint.url))
        endpoint = self._endpoint
        self._is_gateway = provider is OPENAI and not endpoint.is_official
        self._is_openrouter = (
            provider is OPENROUTER or endpoint.host == urlsplit(OPENROUTER.url).netloc
        )
        named_protocol = _PROTOCOL_OF_PREFIX.get(name.partition(":")[0])
        self.protocol = named_protocol or self._usual_protocol()
        # A gateway may speak either. Its first answer will tell.
        self._may_switch_protocol = self._is_gateway and named_protocol is None
        if self.protocol == CHAT and not self._is_openrouter:
            self._default_effort = None  # Such a server has its own default, and may know no other.

    def _usual_protocol(self) -> str:
        if self._endpoint.provider not in (OPENAI, AZURE):
            return CHAT
        if self._is_gateway and not _refuses_tools_in_chat(self._served_as):
            return CHAT
        return RESPONSES

    def _send(self, request: Request, progress: StreamProgress) -> Reply:
        reply = super()._send(request, progress)
        self._may_switch_protocol = False
        return reply

    def _adapt(self, failure: RequestFailure) -> bool:
        if failure.kind != "no_such_route" or not self._may_switch_protocol:
            return super()._adapt(failure)
        self._may_switch_protocol = False
        if self.protocol == CHAT:
            self.protocol = RESPONSES
        else:
            self.protocol = CHAT
        return True

    def _arguments(self, call: ToolCallPart) -> Json | None:
        if self.protocol == RESPONSES and not call.args:
            return None  # Here no arguments are `{}`, so these never arrived.
        return super()._arguments(call)

    def _connect(self, http: httpx2.AsyncClient) -> LibraryModel:
        client = self._client(http)
        name = self._served_as
        if self._is_openrouter and self.protocol == CHAT:
            return OpenRouterModel(name, provider=OpenRouterProvider(openai_client=client))
        provider = self._library_provider(client)
        if self.protocol == RESPONSES:
            return _ResponsesModel(name, provider=provider)
        # A gateway may pass such a request on through Responses, so let the server decide.
        profile = OpenAIModelProfile(openai_chat_function_tools_require_reasoning_off=False)
        return _ChatModel(name, provider=provider, profile=profile)

    def _library_provider(self, client: openai.AsyncOpenAI) -> LibraryProvider[openai.AsyncOpenAI]:
        provider = self._endpoint.provider
        if provider is AZURE:
            # Its v1 API takes the plain client, as the library itself does for such an address.
            return AzureProvider(openai_client=cast(openai.AsyncAzureOpenAI, client))
        if provider is OLLAMA:
            return OllamaProvider(openai_client=client)
        if provider is VLLM:
            return VLLMProvider(openai_client=client)
        if provider is LLAMA_CPP:
            return OpenAICompatibleProvider("llama.cpp", openai_client=client)
        return OpenAIProvider(openai_client=client)

    def _settings(self) -> ModelSettings:
        settings = super()._settings()
        if self.protocol == RESPONSES:
            # Unlike Chat Completions, it would keep the conversation, and so the project's code.
            settings.update(OpenAIResponsesModelSettings(openai_store=False))
        if self._is_openrouter:
            settings["cache"] = True  # Claude caches only where a request marks it.
        return settings

    def _client(self, http: httpx2.AsyncClient) -> openai.AsyncOpenAI:
        endpoint = self._endpoint
        client = openai.AsyncOpenAI(
            api_key=endpoint.key,
            base_url=endpoint.url,
            max_retries=0,
            timeout=http.timeout,
            http_client=http,
        )
        if endpoint.isolated or endpoint.provider is not OPENAI:
            # The SDK takes these from OPENAI_* variables, which no other server should see.
            client.organization = None
            client.project = None
            client.admin_api_key = None
            client._custom_headers = {}
        return client

    def _look_up(self) -> None:
        if self._endpoint.provider is AZURE or self._endpoint.is_official:
            self.context_tokens = listed_window(self.name) or self.context_tokens
        self._find_in_list()
        if self._is_openrouter:
            self._get("key", self._headers())  # Its list of models is open to anyone.

    def _find_in_list(self) -> None:
        provider = self._endpoint.provider
        try:
            listed = {entry["id"]: entry for entry in self._get("models", self._headers())["data"]}
        except (LookupError, TypeError):
            return  # A gateway may answer with any page.
        entry = listed.get(self._served_as) or listed.get(f"{self._served_as}:latest")
        if entry is None and len(listed) == 1 and provider is LLAMA_CPP:
            [entry] = listed.values()  # With one model loaded, it answers to any name.
        if entry is not None:
            self.context_tokens = _window_of(entry) or self.context_tokens
            return
        # These serve names that they do not list: aliases, deployments and variants.
        if listed and not (self._is_gateway or provider in (AZURE, OPENROUTER)):
            names = [str(name) for name in listed]
            if len(names) > _NAMES_SHOWN:
                names[_NAMES_SHOWN:] = ["..."]
            raise failures.unknown_model(self._served_as, f"It has: {', '.join(names)}")

    def _headers(self) -> dict[str, str]:
        """Return the headers that the SDK sends: the key, the organisation and the caller's own."""
        client = self._client(self._http_client())
        headers = {**client.auth_headers, **client.default_headers}
        return {name: value for name, value in headers.items() if isinstance(value, str)}


class _RenumberedCalls(OpenAIStreamedResponse):
    """Keeps calls apart for servers that give every call of a reply the same index."""

    async def validate_chunks(self) -> AsyncIterator[ChatCompletionChunk]:
        ids: list[str | None] = []
        numbers: dict[object, int] = {}  # For each of the server's indexes, its latest call.
        async for chunk in super().validate_chunks():
            deltas = [choice.delta for choice in chunk.choices or () if choice.delta]
            for piece in (piece for delta in deltas for piece in delta.tool_calls or ()):
                number = numbers.get(piece.index)
                has_name = bool(piece.function and piece.function.name)
                if number is None or (has_name and piece.id != ids[number]):
                    number = numbers[piece.index] = len(ids)
                    ids.append(piece.id)
                elif piece.function and piece.id:
                    piece.function.name = None  # Some repeat the name, which would be appended.
                piece.index = number
            yield chunk


class _ChatModel(OpenAIChatModel):
    @property
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        return _RenumberedCalls


class _IdentifiedCalls(OpenAIResponsesStreamedResponse):
    """Gives an id to a call that has none, as llama.cpp's do. Its arguments would be dropped."""

    def _map_event(self, chunk: ResponseStreamEvent) -> Iterator[ModelResponseStreamEvent]:
        item = getattr(chunk, "item", None)
        if isinstance(item, ResponseFunctionToolCall) and not item.id:
            item.id = item.call_id
        return super()._map_event(chunk)


class _ResponsesModel(OpenAIResponsesModel):
    @property
    def _streamed_response_cls(self) -> type[OpenAIResponsesStreamedResponse]:
        return _IdentifiedCalls


def _refuses_tools_in_chat(model: str) -> bool:
    profile = OpenAIProvider.model_profile(model) or {}
    return bool(profile.get("openai_chat_function_tools_require_reasoning_off"))


def _azure_url(address: str) -> str:
    """Return the address of a resource's v1 API, from any address that Azure's portal shows."""
    if not address:
        raise InputError(
            f"Azure needs {AZURE.url_variable}, such as https://RESOURCE.openai.azure.com."
        )
    parts = urlsplit(address)
    root = f"{parts.path}/".partition("/openai/")[0].rstrip("/")
    return f"{parts.scheme}://{parts.netloc}{root}/openai/v1"


def _window_of(entry: Json) -> int | None:
    """Return a listed model's context window, as vLLM, routers or llama.cpp state it."""
    values = [entry.get("max_model_len"), entry.get("context_length")]
    if isinstance(entry.get("meta"), dict):
        values.append(entry["meta"].get("n_ctx"))
    return stated_window(*values)
