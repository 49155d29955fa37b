"""A strict stand-in for a Chat Completions server. It plays the loopback server's answers."""

import json
import re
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
            if message["tool_call_id"] not in asked or not isinstance(message["content"], str):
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
    """`rewrite` may alter each chunk, to imitate a server's quirk."""

    key = "loopback-chat-key"

    def __init__(self, respond, *, models=("gpt-5",), context_tokens=10**6, about=(), rewrite=None):
        self.respond, self.context_tokens, self.rewrite = respond, context_tokens, rewrite
        self.models = [{"id": name, "object": "model", **dict(about)} for name in models]
        self.requests, self.headers, self.numbers = [], [], count(1)

    def __enter__(self):
        self._serving = serving(_Handler, chat=self)
        self.url = f"{self._serving.__enter__()}/v1"
        return self

    def __exit__(self, *exception):
        self._serving.__exit__(*exception)

    def answer(self, request, size):
        if request["model"] not in [model["id"] for model in self.models]:
            return HttpFault(404, f"The model `{request['model']}` does not exist")
        try:
            if problem := next(problems(request), None):
                return HttpFault(400, problem)
        except (ValueError, LookupError) as error:
            return HttpFault(400, repr(error))
        if size > self.context_tokens:
            return HttpFault(400, "Too many tokens.", error_code="context_length_exceeded")
        self.requests.append(request)
        answer = self.respond(request)
        if isinstance(answer, list):
            has_call = any(block["type"] == "tool_use" for block in answer)
            return Stopped(answer, "tool_use" if has_call else "end_turn")
        return answer

    def deltas(self, blocks):
        index = count()
        for block in blocks:
            if block["type"] != "tool_use":
                name = "content" if block["type"] == "text" else "reasoning_content"
                yield from ({name: half} for half in _halves(block[block["type"]]))
                continue
            at, written = next(index), block["input"]
            function = {"name": block["name"], "arguments": ""}
            call = {"id": f"call_{next(self.numbers)}", "type": "function", "function": function}
            yield {"tool_calls": [{"index": at, **call}]}
            for half in _halves(written if isinstance(written, str) else json.dumps(written)):
                yield {"tool_calls": [{"index": at, "function": {"arguments": half}}]}


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _error(fault):
    kind = "server_error" if fault.status >= 500 else "invalid_request_error"
    return {"error": {"message": fault.message, "type": kind, "code": fault.error_code}}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *words):
        pass

    def do_GET(self):
        if self._admits("/v1/models"):
            self._send_json(200, {"object": "list", "data": self.server.chat.models})

    def do_POST(self):
        body, chat = self.rfile.read(int(self.headers["content-length"])), self.server.chat
        if not self._admits("/v1/chat/completions"):
            return
        request, size = json.loads(body), len(body) // 4
        answer = chat.answer(request, size)
        if isinstance(answer, HttpFault):
            self._send_json(answer.status, _error(answer), answer.retry_after)
            return
        self._send_head(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for delta in [{"role": "assistant", "content": ""}, *chat.deltas(answer.blocks)]:
            self._send_chunk([{"index": 0, "delta": delta, "finish_reason": None}])
        if not isinstance(answer, BrokenStream):
            finish = _FINISH[answer.stop_reason]
            self._send_chunk([{"index": 0, "delta": {}, "finish_reason": finish}])
            if request.get("stream_options", {}).get("include_usage"):
                cached = {"prompt_tokens_details": {"cached_tokens": size // 2}}
                self._send_chunk([], usage={"prompt_tokens": size, "completion_tokens": 9} | cached)
            self._send_event("[DONE]")
        elif answer.how == "dropped":
            return
        elif answer.how == "overloaded":
            self._send_event(json.dumps(_error(HttpFault(503, "Overloaded"))))
        self.wfile.write(b"0\r\n\r\n")

    def _admits(self, path):
        self.server.chat.headers.append(str(self.headers))
        if self.path != path:
            self._send_json(404, _error(HttpFault(404, f"Invalid URL {self.path}")))
        elif self.headers["authorization"] != f"Bearer {self.server.chat.key}":
            self._send_json(401, _error(HttpFault(401, "Incorrect API key provided")))
        else:
            return True
        return False

    def _send_chunk(self, choices, **more):
        chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", **more}
        chunk["choices"] = choices
        if self.server.chat.rewrite:
            self.server.chat.rewrite(chunk)
        self._send_event(json.dumps(chunk))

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
