"""The service's decisions, apart from HTTP: which requests it accepts, and what it answers."""

import json
import secrets
import threading
from collections.abc import Collection
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from email.message import Message

from proofmill.harness.models.loopback import rules
from proofmill.harness.models.loopback.answers import (
    BrokenStream,
    HttpFault,
    Respond,
    Stopped,
    check_blocks,
)
from proofmill.harness.models.loopback.ledger import Ledger, estimate_tokens
from proofmill.harness.models.loopback.stream import empty_message
from proofmill.harness.models.protocol import Json

Outcome = Stopped | BrokenStream | HttpFault


@dataclass
class Service:
    respond: Respond
    models: Collection[str]
    context_tokens: int
    ping_seconds: float
    key: str = field(default_factory=lambda: f"loopback-{secrets.token_hex(12)}")
    requests: list[Json] = field(default_factory=list)
    closed: bool = False
    _ledger: Ledger = field(default_factory=Ledger)

    def check_headers(self, headers: Message) -> HttpFault | None:
        bearer = headers.get("authorization", "").removeprefix("Bearer ")
        if self.key not in (bearer, headers.get("x-api-key")):
            return HttpFault(401, "missing or invalid API key")
        if not headers.get("anthropic-version"):
            return HttpFault(400, "anthropic-version: header is required")
        return None

    def check_model(self, model: str) -> HttpFault | None:
        return None if model in self.models else HttpFault(404, f"model: {model}")

    def admit(self, body: bytes) -> Json | HttpFault:
        try:
            request: Json = json.loads(body)
            return self._check_request(request) or request
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            return HttpFault(400, f"The body is not a Messages request: {error!r}")

    def begin(self, request: Json) -> tuple[Json, Future[Outcome]]:
        """The message's opening, and its answer to come, which may take any time."""
        self.requests.append(request)
        opening = empty_message(len(self.requests), request["model"], self._ledger.charge(request))
        outcome: Future[Outcome] = Future()
        # A daemon, so that an answer that never comes cannot keep the process alive.
        threading.Thread(
            target=lambda: outcome.set_result(self._answer(request)), daemon=True
        ).start()
        return opening, outcome

    def _check_request(self, request: Json) -> HttpFault | None:
        if problem := rules.first_problem(request):
            return HttpFault(400, problem)
        if self._ledger.thinking_was_altered(request):
            return HttpFault(400, "`thinking` blocks cannot be modified or left out")
        size = estimate_tokens(rules.prompt_blocks(request))
        if size > self.context_tokens:
            limit = self.context_tokens
            return HttpFault(400, f"prompt is too long: {size} tokens > {limit} maximum")
        return self.check_model(request["model"])

    def _answer(self, request: Json) -> Outcome:
        try:
            answer = self.respond(request)
            if isinstance(answer, HttpFault):
                return answer
            if not isinstance(answer, Stopped | BrokenStream):
                blocks = check_blocks(answer)
                has_call = any(block["type"] == "tool_use" for block in blocks)
                answer = Stopped(blocks, "tool_use" if has_call else "end_turn")
            json.dumps(answer.blocks)  # Fail here, where the cause can be told, not in mid-stream.
            return replace(answer, blocks=self._ledger.issue(answer.blocks))
        except BaseException as error:  # pytest.fail raises no Exception.
            # A 400 is not retried, so the caller sees the cause at once.
            return HttpFault(400, f"The loopback server's `respond` failed: {error!r}")
