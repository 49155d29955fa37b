"""Claude, through Anthropic's SDK, which is slow to import and so waits for the first request."""

import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from proofmill.harness.models.claude_api import failures
from proofmill.harness.models.claude_api.endpoint import find_endpoint
from proofmill.harness.models.claude_api.failures import Failure
from proofmill.harness.models.claude_api.reply import Draft
from proofmill.harness.models.claude_api.request import request_body
from proofmill.harness.models.protocol import ModelError, Reply, ToolSpec, Usage, UserTurn

if TYPE_CHECKING:
    import anthropic

T = TypeVar("T")

# Seconds before each retry. Retry-After can lengthen a wait, up to the cap.
WAITS = (1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 60.0)
VERIFY_WAITS = (1.0, 2.0)  # Someone is watching a pre-flight.
LONGEST_WAIT = 60.0
VERIFY_SECONDS = 20.0


class Claude:
    def __init__(
        self,
        name: str,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        sleep: Callable[[float], object] = time.sleep,
    ) -> None:
        self.name = name
        self._endpoint = find_endpoint(api_key, base_url)
        self._sleep = sleep

    def complete(
        self, system: str, turns: Sequence[UserTurn | Reply], tools: Sequence[ToolSpec]
    ) -> Reply:
        body = request_body(self.name, system, turns, tools)
        drafts: list[Draft] = []

        def stream() -> Reply:
            drafts.append(draft := Draft(self.name))
            with self._client.messages.create(**body, stream=True) as events:
                # A gateway's events can have any shape. They count as a stream that broke.
                with suppress(ValueError, LookupError, TypeError, AttributeError):
                    for event in events:
                        draft.add(event.to_dict(mode="json", warnings=False))
                    if draft.stop_reason is not None:
                        return draft.reply()
                raise failures.cut_short(self._endpoint)

        try:
            reply = self._retry(stream, WAITS)
        except Failure as failure:
            if failure.kind != "context_full":
                raise ModelError(failure.message) from None
            reply = Reply("", (), "context_full", Usage(), ())
        # A stream that broke may be billed too, so the budget hears of every attempt.
        return replace(reply, usage=sum((draft.usage() for draft in drafts), Usage()))

    def verify(self) -> None:
        try:
            info = self._retry(
                lambda: self._client.models.retrieve(self.name, timeout=VERIFY_SECONDS),
                VERIFY_WAITS,
            )
        except Failure as failure:
            if failure.kind == "no_such_route":
                return
            raise ModelError(failure.message) from None
        if getattr(info, "lifecycle", None) == "retired":  # A gateway may answer with any page.
            raise ModelError(f"{failures.unknown_model(self.name)} It has been retired.")

    @cached_property
    def _client(self) -> "anthropic.Anthropic":
        return self._endpoint.connect()

    def _retry(self, request: Callable[[], T], waits: Sequence[float]) -> T:
        remaining = list(waits)
        while True:
            try:
                return self._attempt(request)
            except Failure as failure:
                if failure.kind != "passing":
                    raise
                if not remaining:
                    message = f"Gave up after {len(waits) + 1} tries. {failure.message}"
                    raise Failure("fatal", message) from None
                self._sleep(min(max(remaining.pop(0), failure.retry_after), LONGEST_WAIT))

    def _attempt(self, request: Callable[[], T]) -> T:
        import anthropic

        try:
            return request()
        except anthropic.APIStatusError as error:
            raise failures.rejected(error, self.name, self._endpoint) from None
        except anthropic.APIConnectionError as error:
            raise failures.unreachable(error, self._endpoint) from None
        except (anthropic.APIResponseValidationError, json.JSONDecodeError):
            raise failures.cut_short(self._endpoint) from None
