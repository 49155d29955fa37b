"""A strict stand-in for Anthropic's Messages API, on loopback, that gives scripted answers."""

import json
import secrets
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field, replace
from email.message import Message
from functools import partial
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Literal, Self
from urllib.parse import unquote, urlsplit

from proofmill.harness.models.protocol import Json
from support import anthropic_rules
from support.anthropic_rules import ServiceState, estimate_tokens

_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_FIELDS: dict[str, dict[str, type]] = {
    "text": {"text": str},
    "thinking": {"thinking": str},
    "tool_use": {"name": str, "input": dict},
}


@dataclass(frozen=True)
class Stopped:
    """Blocks with a chosen stop reason. A call's `input` may be text, streamed as its JSON."""

    blocks: Sequence[Json]
    stop_reason: str
    stop_details: Json | None = None


@dataclass(frozen=True)
class BrokenStream:
    """Blocks, then no stop reason: the body ends, the connection drops, or an overload is sent."""

    blocks: Sequence[Json] = ()
    how: Literal["ended", "dropped", "overloaded"] = "ended"


@dataclass(frozen=True)
class HttpFault:
    status: int
    message: str = "The request failed."
    retry_after: float | None = None
    error_code: str | None = None

    def body(self) -> Json:
        usual = "api_error" if self.status >= 500 else "invalid_request_error"
        error: Json = {"type": _ERROR_TYPES.get(self.status, usual), "message": self.message}
        if self.error_code:
            error["details"] = {"error_code": self.error_code}
        return {"type": "error", "error": error}


Answer = Sequence[Json] | Stopped | BrokenStream | HttpFault
Respond = Callable[[Json], Answer]


def scripted(answers: Sequence[Answer]) -> Respond:
    """Play the answers in order, one for each accepted request."""
    remaining = deque(answers)

    def respond(request: Json) -> Answer:
        try:
            return remaining.popleft()
        except IndexError:
            return HttpFault(400, f"The script has run out: it held {len(answers)} answer(s).")

    return respond


def check_blocks(blocks: object) -> list[Json]:
    """The blocks, or a `ValueError` that says why no model could have written them."""
    if not isinstance(blocks, list | tuple):
        raise ValueError("a reply must be a JSON list of content blocks")
    for number, block in enumerate(blocks, 1):
        kind = block.get("type") if isinstance(block, dict) else None
        if not isinstance(kind, str) or kind not in _FIELDS:
            raise ValueError(f'block {number} must be an object with "type": {", ".join(_FIELDS)}')
        for name, expected in _FIELDS[kind].items():
            if not isinstance(block.get(name), expected):
                shape = "an object" if expected is dict else "a string"
                raise ValueError(f'block {number} ({kind}) needs "{name}", {shape}')
    # Python also reads NaN and half a surrogate pair, which JSON on the wire cannot hold.
    json.dumps(blocks, allow_nan=False, ensure_ascii=False).encode()
    return list(blocks)


_SMALLEST_PIECE = 16
_MOST_PIECES = 16  # The SDK is slow to parse an event, so a long block comes in long pieces.


def encode(event: Json) -> bytes:
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()


def empty_message(number: int, model: str, usage: Json) -> Json:
    return {
        "type": "message",
        "id": f"msg_{number:04}",
        "role": "assistant",
        "model": model,
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": {**usage, "output_tokens": 1},
    }


def whole_message(empty: Json, blocks: Sequence[Json], stop_reason: str) -> Json:
    usage = {**empty["usage"], "output_tokens": estimate_tokens(blocks) or 1}
    return {**empty, "content": blocks, "stop_reason": stop_reason, "usage": usage}


def content_events(blocks: Sequence[Json]) -> Iterator[Json]:
    for index, block in enumerate(blocks):
        start, deltas = _split(block)
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}


def closing_events(message: Json) -> Iterator[Json]:
    yield {
        "type": "message_delta",
        "delta": {
            name: message.get(name) for name in ("stop_reason", "stop_sequence", "stop_details")
        },
        "usage": {"output_tokens": message["usage"]["output_tokens"]},
    }
    yield {"type": "message_stop"}


def _split(block: Json) -> tuple[Json, list[Json]]:
    if block["type"] == "text":
        return {"type": "text", "text": ""}, _deltas("text_delta", "text", block["text"])
    if block["type"] == "thinking":
        deltas = _deltas("thinking_delta", "thinking", block["thinking"])
        deltas.append({"type": "signature_delta", "signature": block["signature"]})
        return {"type": "thinking", "thinking": "", "signature": ""}, deltas
    written = block["input"]
    if not isinstance(written, str):
        written = json.dumps(written) if written else ""  # No arguments stream as no text.
    start = {"type": "tool_use", "id": block["id"], "name": block["name"], "input": {}}
    return start, _deltas("input_json_delta", "partial_json", written)


def _deltas(kind: str, field: str, text: str) -> list[Json]:
    size = max(_SMALLEST_PIECE, len(text) // _MOST_PIECES)
    return [{"type": kind, field: text[at : at + size]} for at in range(0, len(text) or 1, size)]


Outcome = Stopped | BrokenStream | HttpFault


@dataclass
class Service:
    respond: Respond
    models: Collection[str]
    context_tokens: int
    ping_seconds: float
    about: Json
    workspace: str | None
    key: str = field(default_factory=lambda: f"loopback-{secrets.token_hex(12)}")
    requests: list[Json] = field(default_factory=list)
    closed: bool = False
    _state: ServiceState = field(default_factory=ServiceState)

    def check_headers(self, headers: Message) -> HttpFault | None:
        bearer = headers.get("authorization", "").removeprefix("Bearer ")
        if self.key not in (bearer, headers.get("x-api-key")):
            return HttpFault(401, "missing or invalid API key")
        if not headers.get("anthropic-version"):
            return HttpFault(400, "anthropic-version: header is required")
        if self.workspace and not headers.get("anthropic-workspace-id"):
            return HttpFault(
                400,
                "anthropic-workspace-id is required when authenticating with an identity-linked "
                "API key; send the id of the workspace this request acts in.",
            )
        if self.workspace and headers["anthropic-workspace-id"] != self.workspace:
            return HttpFault(400, "anthropic-workspace-id header must be a valid workspace ID.")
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
        opening = empty_message(len(self.requests), request["model"], self._state.charge(request))
        outcome: Future[Outcome] = Future()
        # A daemon, so that an answer that never comes cannot keep the process alive.
        threading.Thread(
            target=lambda: outcome.set_result(self._answer(request)), daemon=True
        ).start()
        return opening, outcome

    def _check_request(self, request: Json) -> HttpFault | None:
        if problem := anthropic_rules.first_problem(request):
            return HttpFault(400, problem)
        if self._state.thinking_was_altered(request):
            return HttpFault(400, "`thinking` blocks cannot be modified or left out")
        size = estimate_tokens(anthropic_rules.prompt_blocks(request))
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
            return replace(answer, blocks=self._state.issue(answer.blocks))
        except BaseException as error:  # pytest.fail raises no Exception.
            # A 400 is not retried, so the caller sees the cause at once.
            return HttpFault(400, f"The loopback server's `respond` failed: {error!r}")


_OVERLOADED = HttpFault(529, "Overloaded")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, service: Service, *connection: Any) -> None:
        self._service = service
        super().__init__(*connection)

    def handle(self) -> None:
        with suppress(ConnectionError):  # The client may leave at any time.
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """Stay silent: the console belongs to the run."""

    def do_GET(self) -> None:
        route, _, model = urlsplit(self.path).path.rpartition("/")
        model = unquote(model)
        if fault := self._gate(route == "/v1/models") or self._service.check_model(model):
            self._send_fault(fault)
            return
        about = {"display_name": model, "created_at": "1970-01-01T00:00:00Z", "lifecycle": "active"}
        self._send_json(200, {"type": "model", "id": model, **about, **self._service.about})

    def do_POST(self) -> None:
        length = self.headers.get("content-length", "")
        body = self.rfile.read(int(length) if length.isdecimal() else 0)
        fault = self._gate(urlsplit(self.path).path == "/v1/messages")
        request = fault or self._service.admit(body)
        if isinstance(request, HttpFault):
            self._send_fault(request)
            return
        opening, coming = self._service.begin(request)
        # The status waits a while for the answer, which may be an HTTP fault.
        wait([coming], self._service.ping_seconds if request.get("stream") else None)
        outcome = coming.result() if coming.done() else None
        if isinstance(outcome, HttpFault):
            self._send_fault(outcome)
        elif request.get("stream"):
            self._send_stream(opening, coming)
        elif isinstance(outcome, Stopped):
            self._send_json(200, whole_message(opening, outcome.blocks, outcome.stop_reason))
        else:
            self._send_fault(_OVERLOADED)  # There is no stream to break.

    def _gate(self, known_route: bool) -> HttpFault | None:
        if not known_route:
            return HttpFault(404, "Not found")
        return self._service.check_headers(self.headers)

    def _send_stream(self, opening: Json, coming: Future[Outcome]) -> None:
        self._send_head(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        self._send_events({"type": "message_start", "message": opening}, {"type": "ping"})
        while not wait([coming], self._service.ping_seconds).done:
            if self._service.closed:
                return
            self._send_events({"type": "ping"})
        match coming.result():
            case Stopped(blocks, stop_reason, details):
                message = whole_message(opening, blocks, stop_reason) | {"stop_details": details}
                self._send_events(*content_events(blocks), *closing_events(message))
            case BrokenStream(blocks, how):
                self._send_events(*content_events(blocks))
                if how == "dropped":
                    return
                if how == "overloaded":
                    self._send_events(_OVERLOADED.body())
            case HttpFault() as fault:
                self._send_events(fault.body())
        self.wfile.write(b"0\r\n\r\n")

    def _send_events(self, *events: Json) -> None:
        for data in map(encode, events):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def _send_fault(self, fault: HttpFault) -> None:
        wait_header = {} if fault.retry_after is None else {"retry-after": f"{fault.retry_after:g}"}
        self._send_json(fault.status, fault.body(), wait_header)

    def _send_json(self, status: int, body: Json, headers: dict[str, str] | None = None) -> None:
        data = json.dumps(body).encode()
        content = {"content-type": "application/json", "content-length": str(len(data))}
        self._send_head(status, content | (headers or {}))
        self.wfile.write(data)

    def _send_head(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        # No connection is kept, so none outlives the server.
        for name, value in {**headers, "connection": "close"}.items():
            self.send_header(name, value)
        self.end_headers()


KNOWN_MODELS = (
    "claude-opus-5-6",
    "claude-opus-5-5",
    "claude-sonnet-5-6",
    "claude-sonnet-5-5",
    "claude-haiku-5-5",
)
_STOP_POLL_SECONDS = 0.02


class _Listener(ThreadingTCPServer):
    """Not `HTTPServer`, which looks up the host's name, and can hang doing so when offline."""

    daemon_threads = True
    request_queue_size = 64


class FakeAnthropic:
    """`respond` is called once for each accepted request, on a thread of its own, and may block.

    `requests` holds the bodies of those requests, and `key` is the only key that is accepted.
    `about` is what the service states of each model. With `workspace`, the key must name it.
    """

    url: str

    def __init__(
        self,
        respond: Respond,
        *,
        models: Collection[str] = KNOWN_MODELS,
        context_tokens: int = 1_000_000,
        ping_seconds: float = 10.0,
        about: Json | None = None,
        workspace: str | None = None,
    ) -> None:
        self._service = Service(
            respond, models, context_tokens, ping_seconds, about or {}, workspace
        )
        self.key = self._service.key
        self.requests = self._service.requests

    def __enter__(self) -> Self:
        self._listener = _Listener(("127.0.0.1", 0), partial(Handler, self._service))
        self.url = f"http://127.0.0.1:{self._listener.server_address[1]}"
        serve = partial(self._listener.serve_forever, _STOP_POLL_SECONDS)
        threading.Thread(target=serve, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._service.closed = True
        self._listener.shutdown()
        self._listener.server_close()
