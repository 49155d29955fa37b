"""Any server that speaks OpenAI's Chat Completions: OpenAI, Ollama, vLLM, llama.cpp."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING

from proofmill.harness.models.openai_api.reply import Draft
from proofmill.harness.models.openai_api.request import request_body
from proofmill.harness.models.protocol import Json, Reply, ToolSpec, UserTurn
from proofmill.harness.models.service import failures
from proofmill.harness.models.service.endpoint import (
    CONNECT_SECONDS,
    LLAMA_CPP,
    OPENAI,
    Server,
    find_endpoint,
)
from proofmill.harness.models.service.failures import Failure, Refusal
from proofmill.harness.models.service.remote import VERIFY_SECONDS, RemoteModel
from proofmill.harness.models.sizes import stated_window
from proofmill.tasks.errors import InputError

if TYPE_CHECKING:
    import openai

_NAMES_SHOWN = 8
_SILENCE_SECONDS = 900.0  # No ping comes while a model reasons, or a CPU reads a long prompt.


class OpenAICompatible(RemoteModel):
    """`name` is the user's, as in `ollama:qwen3`; `served_as` is the server's."""

    protocol = "Chat Completions"

    def __init__(
        self,
        name: str,
        served_as: str,
        server: Server = OPENAI,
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

    def _new_draft(self) -> Draft:
        return Draft()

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
            raise Failure("fatal", f"{failures.unknown_model(self._served_as)} It has: {names}")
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


def _refusal(error: "openai.APIError") -> Refusal:
    import openai

    words = error.body.get("message") if isinstance(error.body, dict) else None
    code = f"{error.type or ''} {error.code or ''}".strip()
    if isinstance(error, openai.APIStatusError):
        status, wait = error.status_code, error.response.headers.get("retry-after", "")
    else:  # In mid-stream. Local servers give the status as the code.
        usual = 400 if error.type == "invalid_request_error" else 500
        status, wait = int(error.code) if error.code and error.code.isdecimal() else usual, ""
    return Refusal(status, str(words or error.message), code, wait)
