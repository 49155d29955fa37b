"""A strict stand-in for a Chat Completions server. It plays the loopback server's answers."""

import json
import re
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from itertools import count

from support.fake_anthropic import BrokenStream, HttpFault, Stopped
from support.local_server import serving

_FINISH = {
    "end_turn": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "refusal": "content_filter",
}


def problems(request):
    """What OpenAI, or a local server's chat template, refuses with a 400."""
    if "max_tokens" in request:
        yield "Unsupported parameter: 'max_tokens'"
    if "stream_options" in request and not request.get("stream"):
        yield "'stream_options' is only allowed when 'stream' is enabled"
    if request.get("tools") and request["model"].startswith(("gpt-5.6", "gpt-6")):
        yield (
            f"Function tools with reasoning_effort are not supported for {request['model']} in "
            "/v1/chat/completions. To use function tools, use /v1/responses or set "
            "reasoning_effort to 'none'."
        )
    if request.get("tools") == []:
        yield "Invalid 'tools': empty array"
    for tool in (tool["function"] for tool in request.get("tools", [])):
        if not re.fullmatch(r"[\w-]{1,64}", tool["name"]) or "properties" not in tool["parameters"]:
            yield f"Invalid schema for function {tool['name']!r}"
    yield from _message_problems(request["messages"])


def _message_problems(messages):
    asked = []
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in asked or "image_url" in str(message["content"]):
                yield "A message with role 'tool' must be text, in answer to a call"
            asked.remove(message["tool_call_id"])
            continue
        if asked:
            yield f"These calls have no answer: {asked}"
        calls = message.get("tool_calls", [])
        asked = [call["id"] for call in calls]
        if not (calls or message.get("content")) or len(set(asked) - {""}) < len(asked):
            yield "A message needs content, or calls with distinct ids"
        if not all(isinstance(json.loads(call["function"]["arguments"]), dict) for call in calls):
            yield "A call's arguments must be an object"
    if messages[-1]["role"] == "assistant":
        yield "The last message cannot be the assistant's"


class ChatServer:
    """`rewrite` may alter each chunk, to imitate a server's quirk.

    A subclass speaks another protocol. `root` is the path that its API is under.
    """

    key = "loopback-chat-key"
    route = "/chat/completions"

    def __init__(
        self,
        respond,
        *,
        models=("gpt-5", "gpt-6.1-sol"),
        context_tokens=10**6,
        about=(),
        rewrite=None,
        root="/v1",
    ):
        self.respond, self.context_tokens, self.rewrite = respond, context_tokens, rewrite
        self.models = [{"id": name, "object": "model", **dict(about)} for name in models]
        self.requests, self.headers, self.paths, self.numbers = [], [], [], count(1)
        self.root = root

    def __enter__(self):
        self._serving = serving(_Handler, chat=self)
        self.url = self._serving.__enter__() + self.root
        return self

    def __exit__(self, *exception):
        self._serving.__exit__(*exception)

    def check_key(self, headers):
        if headers["authorization"] != f"Bearer {self.key}":
            return HttpFault(401, "Incorrect API key provided")
        return None

    def get(self, path):
        if path == f"{self.root}/models":
            return {"object": "list", "data": self.models}
        return HttpFault(404, f"Invalid URL {path}")

    def post(self, path, request, size):
        if path != self.root + self.route:
            return HttpFault(404, f"Invalid URL {path}")
        return self.answer(request, request["model"], size)

    def answer(self, request, model, size):
        if model not in [entry["id"] for entry in self.models]:
            return HttpFault(404, f"The model `{model}` does not exist")
        try:
            if problem := next(self.problems(request), None):
                return HttpFault(400, problem)
        except (ValueError, LookupError) as error:
            return HttpFault(400, repr(error))
        if size > self.context_tokens:
            return self.too_long(size)
        self.requests.append(request)
        answer = self.respond(request)
        if isinstance(answer, list):
            has_call = any(block["type"] == "tool_use" for block in answer)
            return Stopped(answer, "tool_use" if has_call else "end_turn")
        return answer

    def problems(self, request):
        return problems(request)

    def too_long(self, size):
        return HttpFault(400, "Too many tokens.", error_code="context_length_exceeded")

    def error(self, fault):
        kind = "server_error" if fault.status >= 500 else "invalid_request_error"
        return {"error": {"message": fault.message, "type": kind, "code": fault.error_code}}

    def events(self, request, answer, size):
        """The stream's events. Those that end it are left out if it is to break."""
        for delta in [{"role": "assistant", "content": ""}, *self.deltas(answer.blocks)]:
            yield _chunk([{"index": 0, "delta": delta, "finish_reason": None}])
        if isinstance(answer, BrokenStream):
            return
        finish = _FINISH.get(answer.stop_reason, answer.stop_reason)
        yield _chunk([{"index": 0, "delta": {}, "finish_reason": finish}])
        if request.get("stream_options", {}).get("include_usage"):
            usage = {"prompt_tokens": size, "completion_tokens": 9, "total_tokens": size + 9}
            yield _chunk([], usage=usage | {"prompt_tokens_details": {"cached_tokens": size // 2}})

    def deltas(self, blocks):
        index = count()
        for block in blocks:
            if block["type"] != "tool_use":
                name = "content" if block["type"] == "text" else "reasoning_content"
                yield from ({name: half} for half in halves(block[block["type"]]))
                continue
            at, written = next(index), block["input"]
            function = {"name": block["name"], "arguments": ""}
            call = {"id": f"call_{next(self.numbers)}", "type": "function", "function": function}
            yield {"tool_calls": [{"index": at, **call}]}
            for half in halves(written if isinstance(written, str) else json.dumps(written)):
                yield {"tool_calls": [{"index": at, "function": {"arguments": half}}]}


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _chunk(choices, **more):
    chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return {**chunk, "choices": choices, **more}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with suppress(ConnectionError):  # The client may leave at any time.
            super().handle()

    def log_message(self, *words):
        pass

    def do_GET(self):
        answer = self._check_key() or self.server.chat.get(self.path)
        if isinstance(answer, HttpFault):
            self._send_fault(answer)
        else:
            self._send_json(200, answer)

    def do_POST(self):
        body, chat = self.rfile.read(int(self.headers["content-length"])), self.server.chat
        request, size = json.loads(body), len(body) // 4
        answer = self._check_key() or chat.post(self.path, request, size)
        if isinstance(answer, HttpFault):
            self._send_fault(answer)
            return
        self._send_head(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for event in chat.events(request, answer, size):
            if chat.rewrite:
                chat.rewrite(event)
            self._send_event(json.dumps(event))
        if isinstance(answer, BrokenStream) and answer.how == "dropped":
            return
        if isinstance(answer, BrokenStream) and answer.how == "overloaded":
            self._send_event(json.dumps(chat.error(HttpFault(503, "Overloaded"))))
        self.wfile.write(b"0\r\n\r\n")

    def _check_key(self):
        self.server.chat.headers.append(str(self.headers))
        self.server.chat.paths.append(self.path)
        return self.server.chat.check_key(self.headers)

    def _send_fault(self, fault):
        self._send_json(fault.status, self.server.chat.error(fault), fault.retry_after)

    def _send_event(self, text):
        data = f"data: {text}\n\n".encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def _send_json(self, status, body, wait=None):
        data = json.dumps(body).encode()
        headers = {"content-type": "application/json", "content-length": len(data)}
        self._send_head(status, headers | ({} if wait is None else {"retry-after": wait}))
        self.wfile.write(data)

    def _send_head(self, status, headers):
        self.send_response(status)
        for name, value in {**headers, "connection": "close"}.items():
            self.send_header(name, str(value))
        self.end_headers()
