"""One HTTP exchange."""

import json
from concurrent.futures import Future, wait
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import unquote, urlsplit

from proofmill.harness.models.loopback import stream
from proofmill.harness.models.loopback.answers import BrokenStream, HttpFault, Stopped
from proofmill.harness.models.loopback.service import Outcome, Service
from proofmill.harness.models.protocol import Json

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
        self._send_json(200, {"type": "model", "id": model, **about})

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
            self._send_json(200, stream.whole_message(opening, outcome.blocks, outcome.stop_reason))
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
            case Stopped(blocks, stop_reason):
                message = stream.whole_message(opening, blocks, stop_reason)
                self._send_events(*stream.content_events(blocks), *stream.closing_events(message))
            case BrokenStream(blocks, how):
                self._send_events(*stream.content_events(blocks))
                if how == "dropped":
                    return
                if how == "overloaded":
                    self._send_events(_OVERLOADED.body())
            case HttpFault() as fault:
                self._send_events(fault.body())
        self.wfile.write(b"0\r\n\r\n")

    def _send_events(self, *events: Json) -> None:
        for data in map(stream.encode, events):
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
