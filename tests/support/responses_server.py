"""Just enough of OpenAI's Responses API to drive Codex. It checks only the key."""

import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

from support.local_server import serving


@contextmanager
def responses_server(respond):
    state = SimpleNamespace(key="loopback-responses-key", requests=[])

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *words):
            pass

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if self.headers["authorization"] != f"Bearer {state.key}":
                self.send_error(401)
                return
            state.requests.append(request)
            answer = respond(request)
            if not isinstance(answer, list):
                self.send_error(answer.status)
                return
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            name = f"r{len(state.requests)}"
            events = [{"type": "response.output_item.done", "item": _item(b, name)} for b in answer]
            for event in [*events, {"type": "response.completed", "response": {"id": name}}]:
                self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    with serving(Handler) as url:
        state.url = f"{url}/v1"
        yield state


def _item(block, name):
    if block["type"] == "text":
        content = [{"type": "output_text", "text": block["text"]}]
        return {"type": "message", "role": "assistant", "content": content}
    arguments = json.dumps(block["input"])
    return {"type": "function_call", "call_id": name, "name": block["name"], "arguments": arguments}
