"""The server's life: a free port on 127.0.0.1 for the length of a `with` block."""

import threading
from collections.abc import Collection
from functools import partial
from socketserver import ThreadingTCPServer
from typing import Self

from proofmill.harness.models.loopback.answers import Respond
from proofmill.harness.models.loopback.handler import Handler
from proofmill.harness.models.loopback.service import Service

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


class LoopbackServer:
    """`respond` is called once for each accepted request, on a thread of its own, and may block.

    `requests` holds the bodies of those requests, and `key` is the only key that is accepted.
    """

    url: str

    def __init__(
        self,
        respond: Respond,
        *,
        models: Collection[str] = KNOWN_MODELS,
        context_tokens: int = 1_000_000,
        ping_seconds: float = 10.0,
    ) -> None:
        self._service = Service(respond, models, context_tokens, ping_seconds)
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
