"""Claude, through Anthropic's SDK, which is slow to import and so waits for the first request."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from proofmill.harness.models.claude_api.reply import Draft
from proofmill.harness.models.claude_api.request import request_body
from proofmill.harness.models.protocol import Json, Reply, ToolSpec, UserTurn
from proofmill.harness.models.service import failures
from proofmill.harness.models.service.endpoint import (
    ANTHROPIC,
    CONNECT_SECONDS,
    SILENCE_SECONDS,
    find_endpoint,
)
from proofmill.harness.models.service.failures import Failure, Refusal
from proofmill.harness.models.service.remote import VERIFY_SECONDS, RemoteModel
from proofmill.harness.models.sizes import stated_window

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


class Claude(RemoteModel):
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

    def _new_draft(self) -> Draft:
        return Draft()

    def _look_up(self) -> None:
        info = self._client.models.retrieve(self.name, timeout=VERIFY_SECONDS)
        if getattr(info, "lifecycle", None) == "retired":  # A gateway may answer with any page.
            raise Failure("fatal", f"{failures.unknown_model(self.name)} It has been retired.")
        stated = stated_window(getattr(info, "max_input_tokens", None))
        self.context_tokens = stated or self.context_tokens

    @contextmanager
    def _translated(self) -> Iterator[None]:
        import anthropic

        try:
            yield
        except anthropic.APIStatusError as error:
            status, kind = error.status_code, error.type or ""
            refusal = Refusal(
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
