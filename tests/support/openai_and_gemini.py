"""Strict stand-ins for OpenAI's Responses API and the Gemini API, with their own error texts."""

import json
from base64 import b64encode

from support.chat_server import ChatServer, halves
from support.fake_anthropic import BrokenStream, HttpFault

_INCOMPLETE = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}


class ResponsesServer(ChatServer):
    route = "/responses"

    def post(self, path, request, size):
        if path == self.root + ChatServer.route:
            return HttpFault(400, next(ChatServer.problems(self, request), "Use /v1/responses."))
        return super().post(path, request, size)

    def problems(self, request):
        items = request["input"]
        kinds = [item.get("type", "message") for item in items]
        for item, following in zip(items, [*items[1:], {"role": "user"}], strict=True):
            if item.get("type") != "reasoning":
                continue
            if following.get("role") == "user":
                yield (
                    f"Item '{item['id']}' of type 'reasoning' was provided without its required "
                    "following item."
                )
            if request.get("store") is False and not item.get("encrypted_content"):
                yield f"Item with id '{item['id']}' not found."
        calls, outputs = (
            [item["call_id"] for item, kind in zip(items, kinds, strict=True) if kind == wanted]
            for wanted in ("function_call", "function_call_output")
        )
        for call in set(calls) ^ set(outputs):
            yield f"No tool output found for function call {call}."

    def events(self, request, answer, size):
        response = {"id": "resp_1", "object": "response", "created_at": 1, "output": []}
        response["model"] = request["model"]
        yield {"type": "response.created", "response": response | {"status": "in_progress"}}
        for index, block in enumerate(answer.blocks):
            yield from self._item_events(request, block, index)
        if isinstance(answer, BrokenStream):
            return
        response["usage"] = {
            "input_tokens": size,
            "input_tokens_details": {"cached_tokens": size // 2},
            "output_tokens": 9,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": size + 9,
        }
        response["status"] = "completed"
        if answer.stop_reason in _INCOMPLETE:
            response["status"] = "incomplete"
            response["incomplete_details"] = {"reason": _INCOMPLETE[answer.stop_reason]}
        yield {"type": f"response.{response['status']}", "response": response}

    def _item_events(self, request, block, index):
        number = next(self.numbers)
        if block["type"] == "thinking":
            item = {"type": "reasoning", "id": f"rs_{number}", "summary": []}
            done, kind, pieces = {}, "", ()
            if "reasoning.encrypted_content" in request.get("include", ()):
                done = {"encrypted_content": f"sealed-{number}"}
        elif block["type"] == "text":
            item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": []}
            done = {"content": [{"type": "output_text", "text": block["text"], "annotations": []}]}
            kind, pieces = "output_text", halves(block["text"])
        else:
            written = block["input"]
            if not isinstance(written, str):
                written = json.dumps(written)
            item = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}"}
            item |= {"name": block["name"], "arguments": ""}
            done, kind, pieces = {"arguments": written}, "function_call_arguments", halves(written)
        place = {"output_index": index, "content_index": 0, "item_id": item["id"]}
        yield {"type": "response.output_item.added", "item": item, **place}
        for piece in pieces:
            yield {"type": f"response.{kind}.delta", "delta": piece, **place}
        yield {"type": "response.output_item.done", "item": item | done, **place}


_GOOGLE_STATUS = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
}
_GEMINI_FINISH = {"end_turn": "STOP", "tool_use": "STOP", "max_tokens": "MAX_TOKENS"}
SIGNATURE = b64encode(b"a signed thought").decode()
MISSING_SIGNATURE = "Function call is missing a thought_signature in functionCall parts."


class GeminiServer(ChatServer):
    def __init__(self, respond, *, models=("gemini-3.8-flash",), **options):
        super().__init__(respond, models=models, root="", **options)

    def check_key(self, headers):
        if headers["x-goog-api-key"] != self.key:
            return HttpFault(400, "API key not valid. Please pass a valid API key.")
        return None

    def get(self, path):
        name = path.removeprefix("/v1beta/models/")
        for model in self.models:
            if model["id"] == name:
                return {"name": f"models/{name}", "inputTokenLimit": 1_048_576}
        return HttpFault(404, f"models/{name} is not found for API version v1beta")

    def post(self, path, request, size):
        model, _, method = path.removeprefix("/v1beta/models/").partition(":")
        if method != "streamGenerateContent?alt=sse":
            return HttpFault(404, "Not found")
        return self.answer(request, model, size)

    def problems(self, request):
        asked = 0
        for content in request["contents"]:
            calls = [part for part in content["parts"] if "functionCall" in part]
            if sum("functionResponse" in part for part in content["parts"]) != asked:
                yield (
                    "Please ensure that the number of function response parts is equal to the "
                    "number of function call parts of the function call turn."
                )
            if calls and calls[0].get("thoughtSignature") != SIGNATURE:
                yield MISSING_SIGNATURE
            if not content["parts"]:
                yield "contents.parts must not be empty."
            asked = len(calls)

    def too_long(self, size):
        return HttpFault(
            400,
            f"The input token count ({size}) exceeds the maximum number of tokens allowed "
            f"({self.context_tokens}).",
        )

    def error(self, fault):
        status = _GOOGLE_STATUS.get(fault.status, "UNAVAILABLE")
        return {"error": {"code": fault.status, "message": fault.message, "status": status}}

    def events(self, request, answer, size):
        signature = {"thoughtSignature": SIGNATURE}
        for block in answer.blocks:
            if block["type"] == "tool_use":
                call = {"name": block["name"], "args": block["input"]}
                parts = [{"functionCall": call, **signature}]
                signature = {}  # Only a reply's first call is signed.
            else:
                thought = {"thought": block["type"] == "thinking"}
                parts = [{"text": half, **thought} for half in halves(block[block["type"]])]
            for part in parts:
                yield {"candidates": [{"content": {"role": "model", "parts": [part]}}]}
        if isinstance(answer, BrokenStream):
            return
        finish = (_GEMINI_FINISH | {"refusal": "SAFETY"}).get(answer.stop_reason)
        content = {"role": "model", "parts": [{"text": ""}]}
        usage = {"promptTokenCount": size, "cachedContentTokenCount": size // 2}
        yield {
            "candidates": [{"content": content, "finishReason": finish or answer.stop_reason}],
            "usageMetadata": usage | {"candidatesTokenCount": 9},
        }
