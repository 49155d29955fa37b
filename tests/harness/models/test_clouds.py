"""Claude on Bedrock, Vertex AI and Foundry: the real SDK clients, with dummy credentials."""

import json
import struct
from base64 import b64encode
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace
from zlib import crc32

import pytest

from proofmill.harness.models.protocol import ModelError, ToolSpec, UserTurn
from proofmill.harness.models.providers import open_model
from support.fake_anthropic import (
    closing_events,
    content_events,
    empty_message,
    encode,
    whole_message,
)
from support.local_server import serving

READ = {"type": "tool_use", "id": "toolu_1", "name": "read", "input": {"path": "a"}}
BEDROCK = "bedrock:global.anthropic.claude-opus-5-5"
VERTEX = "vertex:claude-opus-5-5"
FOUNDRY = "foundry:claude-opus-5-5"
AWS_KEYS = {"AWS_ACCESS_KEY_ID": "dummy-id", "AWS_SECRET_ACCESS_KEY": "dummy-secret"}
AWS_TOKEN = {"AWS_BEARER_TOKEN_BEDROCK": "dummy-token"}
GOOGLE_TOKEN = {"CLOUDSDK_AUTH_ACCESS_TOKEN": "dummy-token"}
FOUNDRY_KEY = {"ANTHROPIC_FOUNDRY_API_KEY": "dummy-token"}
BEDROCK_PATH = "/model/global.anthropic.claude-opus-5-5/invoke-with-response-stream"
VERTEX_PATH = (
    "/projects/shop/locations/global/publishers/anthropic/models/claude-opus-5-5:streamRawPredict"
)


def aws_frame(event):
    """One message of an AWS event stream."""
    headers = b""
    for name, value in [(b":message-type", b"event"), (b":event-type", b"chunk")]:
        headers += bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value
    payload = json.dumps({"bytes": b64encode(json.dumps(event).encode()).decode()}).encode()
    frame = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    frame += struct.pack(">I", crc32(frame)) + headers + payload
    return frame + struct.pack(">I", crc32(frame))


@pytest.fixture
def cloud(monkeypatch):
    """Calls `read`, or gives `fault`: a status, a body and AWS's name for the error."""
    state = SimpleNamespace(seen=[], fault=None)

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *words):
            pass

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            state.seen.append((self.path, str(self.headers), body))
            if state.fault:
                status, error, name = state.fault
                self.answer(status, "application/json", json.dumps(error).encode(), name)
            elif "count" in self.path:
                self.answer(400, "application/json", b'{"message": "No counting for this one."}')
            else:
                self.stream()

        def stream(self):
            opening = empty_message(1, "claude-opus-5-5", {"input_tokens": 100})
            events = [{"type": "message_start", "message": opening}, *content_events([READ])]
            events += closing_events(whole_message(opening, [READ], "tool_use"))
            if self.path.startswith("/model/"):
                kind = "application/vnd.amazon.eventstream"
                self.answer(200, kind, b"".join(map(aws_frame, events)))
            else:
                self.answer(200, "text/event-stream", b"".join(map(encode, events)))

        def answer(self, status, kind, data, error_name=""):
            self.send_response(status)
            self.send_header("content-type", kind)
            self.send_header("x-amzn-errortype", error_name)
            self.end_headers()
            self.wfile.write(data)

    def open_with(name, variables):
        for variable, value in variables.items():
            monkeypatch.setenv(variable, value)
        return open_model(name)

    with serving(Handler) as url:
        for name in ("BEDROCK", "VERTEX", "FOUNDRY"):
            monkeypatch.setenv(f"ANTHROPIC_{name}_BASE_URL", url)
        monkeypatch.setenv("AWS_REGION", "eu-west-1")
        monkeypatch.setenv("CLOUD_ML_REGION", "global")
        monkeypatch.setenv("ANTHROPIC_VERTEX_PROJECT_ID", "shop")
        monkeypatch.setenv("ANTHROPIC_API_KEY", "anthropics-own-key")
        state.open = open_with
        yield state


def ask(model):
    return model.complete("", [UserTurn("Go.")], [ToolSpec("read", "Read.", {"type": "object"})])


@pytest.mark.parametrize(
    ("name", "variables", "path", "proof"),
    [
        (BEDROCK, AWS_KEYS, BEDROCK_PATH, "AWS4-HMAC-SHA256 Credential=dummy-id/"),
        (BEDROCK, AWS_TOKEN, BEDROCK_PATH, "Bearer dummy-token"),
        (VERTEX, GOOGLE_TOKEN, VERTEX_PATH, "Bearer dummy-token"),
        (FOUNDRY, FOUNDRY_KEY, "/v1/messages", "api-key: dummy-token"),
    ],
)
def test_a_cloud_is_called_with_its_own_credentials(cloud, name, variables, path, proof):
    model = cloud.open(name, variables)
    model.verify()
    reply = ask(model)
    assert [call.arguments for call in reply.calls] == [READ["input"]]
    assert (model.context_tokens, reply.usage.usd > 0) == (1_000_000, True)
    sent_to, headers, body = cloud.seen[-1]
    assert (sent_to, body["max_tokens"], body["output_config"]) == (
        path,
        64_000,
        {"effort": "high"},
    )
    assert proof in headers
    assert "anthropics-own-key" not in str(cloud.seen)


@pytest.mark.parametrize(
    ("name", "variables", "fault", "message"),
    [
        (
            BEDROCK,
            AWS_KEYS,
            (403, {"message": "The security token is expired"}, "ExpiredTokenException:http://a"),
            "rejected the key. Check AWS_ACCESS_KEY_ID.*The security token is expired$",
        ),
        (
            BEDROCK,
            AWS_KEYS,
            (403, {"message": "x-amz-security-token:dummy\nhost:a"}, "InvalidSignatureException"),
            r"x-amz-security-token:\[key\] host:a$",
        ),
        (
            BEDROCK,
            AWS_TOKEN,
            (400, {"message": "The provided model identifier is invalid."}, "ValidationException"),
            "Check --model.*identifier is invalid.$",
        ),
        (
            VERTEX,
            GOOGLE_TOKEN,
            (
                403,
                [{"error": {"message": "Permission denied.", "status": "PERMISSION_DENIED"}}],
                "",
            ),
            "may not use.*CLOUDSDK_AUTH_ACCESS_TOKEN.*Permission denied.$",
        ),
    ],
)
def test_a_clouds_error_keeps_its_words(cloud, name, variables, fault, message):
    cloud.fault = fault
    with pytest.raises(ModelError, match=message):
        ask(cloud.open(name, variables))


def test_rejected_credentials_are_found_at_no_cost(cloud):
    cloud.fault = (401, {"error": {"code": "401", "message": "Access denied."}}, "")
    with pytest.raises(ModelError, match=r"Check ANTHROPIC_FOUNDRY_API_KEY.*Access denied"):
        cloud.open(FOUNDRY, FOUNDRY_KEY).verify()
    assert [path for path, _, _ in cloud.seen] == ["/v1/messages/count_tokens"]


@pytest.mark.parametrize(
    ("name", "variables", "message"),
    [
        (BEDROCK, {"AWS_REGION": "", **AWS_KEYS}, "needs AWS_REGION"),
        (BEDROCK, {"AWS_REGION": "us-east-2", "AWS_PROFILE": "gone"}, "Check AWS_PROFILE.*gone"),
        (VERTEX, {"CLOUD_ML_REGION": "", **GOOGLE_TOKEN}, "needs CLOUD_ML_REGION"),
        (VERTEX, {}, "Check GOOGLE_APPLICATION_CREDENTIALS.*not found"),
        (FOUNDRY, {"ANTHROPIC_FOUNDRY_BASE_URL": "", **FOUNDRY_KEY}, "ANTHROPIC_FOUNDRY_RESOURCE"),
    ],
)
def test_a_missing_setting_is_named_before_anything_is_sent(cloud, name, variables, message):
    with pytest.raises(ModelError, match=message):
        cloud.open(name, variables).verify()
    assert cloud.seen == []
