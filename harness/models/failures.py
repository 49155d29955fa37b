"""Classifies a model service's errors: retry, stop, or shorten the conversation."""

import re
from dataclasses import dataclass
from typing import Literal

from proofmill.harness.models.endpoint import ANTHROPIC, Endpoint

_QUOTE_LIMIT = 400
# Services give most faults one status and no code, so only their words tell them apart.
# As Anthropic, Bedrock, OpenAI, Gemini, Ollama, vLLM and llama.cpp word it.
_TOO_LONG = re.compile(
    r"(prompt|input) is too long|context_length_exceeded|maximum (context|model) length"
    r"|exceed_context_size|exceeds the (available )?context|context size has been exceeded"
    r"|longer than the context length|input token count.*exceeds",
    re.IGNORECASE,
)
# A spend limit can come as a 400 or a 429, and waiting does not lift it.
_NO_CREDIT = re.compile(
    r"credit balance|spend_limit|insufficient_quota|billing_hard_limit|specified.* usage limits"
)
_BAD_KEY = re.compile(r"API key (not valid|expired)")  # Gemini gives it a 400.
_WORKSPACE = re.compile(r"anthropic-workspace-id|wrkspc_|workspace.* not found", re.IGNORECASE)
_NO_SUCH_MODEL = re.compile(r"model_not_found|DeploymentNotFound")
_TOOLS_ARE_OFF = re.compile(r"--jinja|--enable-auto-tool-choice")
_WANTS_RESPONSES = re.compile(r"v1/responses")
_EFFORT = re.compile(r"effort|output_config|thinking.?level", re.IGNORECASE)
_HISTORY = re.compile(
    r"thinking|reasoning|signature|encrypted.content|messages[.\[]\d"
    r"|tool.?(use|call|result)|function.?(call|response)",
    re.IGNORECASE,
)
# AWS echoes the request whose signature it rejects.
_AWS_SESSION_TOKEN = re.compile(r"(?<=x-amz-security-token:)\S+")

RequestFailureKind = Literal[
    "transient",
    "fatal",
    "bad_credentials",
    "context_full",
    "no_such_route",
    "effort_rejected",
    "history_rejected",
    "out_of_time",
]


@dataclass
class RequestFailure(Exception):
    """A request to a model service failed. Only a `transient` failure is retried as it was."""

    kind: RequestFailureKind
    message: str = ""
    retry_after: float = 0.0
    said: str = ""
    """The service's own words."""


@dataclass(frozen=True)
class ErrorResponse:
    """An error as a service or a gateway sent it."""

    status: int
    message: str
    code: str = ""
    """The service's own names for the error. Empty if the answer is not the service's."""
    retry_after: str = ""
    usual_status: int | None = None
    """The status that other services give this error, if it is known to differ."""


def message_in(body: object) -> str:
    """Return the message in an error's body, in any of the shapes that services use."""
    if isinstance(body, list) and body:  # Google sends a list of one.
        return message_in(body[0])
    if not isinstance(body, dict):
        return str(body or "")
    for name in ("error", "message", "Message", "detail"):
        message = message_in(body.get(name))
        metadata = body.get("metadata")
        if message and isinstance(metadata, dict) and metadata.get("raw"):
            return f"{message}: {metadata['raw']}"  # OpenRouter keeps the provider's words here.
        if message:
            return message
    return str(body)


def code_in(body: object) -> str:
    """Return the names that an error's body gives it, such as PERMISSION_DENIED."""
    match body:
        case {"error": dict(error)} | [{"error": dict(error)}]:
            names = [error.get(field) for field in ("type", "code", "status")]
            return " ".join(name for name in names if isinstance(name, str))
    return ""


def connection_failure(error: Exception, endpoint: Endpoint) -> RequestFailure:
    cause = _quote(str(error.__cause__ or error), endpoint)
    return RequestFailure(
        "transient",
        f"The connection to the model service at {endpoint.host} failed ({cause}). "
        f"Check the network and {endpoint.url_variable}.",
    )


def broken_stream(endpoint: Endpoint, protocol: str) -> RequestFailure:
    return RequestFailure(
        "transient",
        f"The reply from {endpoint.host} was cut short, or was not a {protocol} stream. "
        f"Check the network and {endpoint.url_variable}.",
    )


def login_failure(error: Exception, endpoint: Endpoint) -> RequestFailure:
    """Return the failure for an SDK that could not get its credentials."""
    cause = _quote(str(error), endpoint)
    message = f"Could not sign in to the model service. Check {endpoint.key_variable}."
    return RequestFailure("bad_credentials", f"{message} The cause: {cause}")


def unknown_model(model: str, detail: str) -> RequestFailure:
    fix = "Choose another with --model, or in [roles]."
    return RequestFailure("fatal", f"The model service does not serve {model!r}. {fix} {detail}")


def classify(response: ErrorResponse, model: str, endpoint: Endpoint) -> RequestFailure:
    """Return the failure that an error response stands for: the fix, then the service's words."""
    said = _quote(response.message, endpoint)
    diagnosis = _diagnose_account(response, endpoint) or _diagnose_request(response, model)
    kind, advice = diagnosis or _diagnose_status(response, model, endpoint)
    message = f"{advice} It said ({response.status}): {said}"
    return RequestFailure(kind, message, _seconds(response.retry_after), said)


def _diagnose_account(
    response: ErrorResponse, endpoint: Endpoint
) -> tuple[RequestFailureKind, str] | None:
    """Return the kind and the fix of a fault in the credentials, the credit or the workspace."""
    status = response.usual_status or response.status
    key = endpoint.key_variable
    if status == 401 or _BAD_KEY.search(response.message):
        return "bad_credentials", f"The model service rejected the key. Check {key}."
    if status == 402 or _NO_CREDIT.search(f"{response.code} {response.message}"):
        fix = f"Add credit, raise its limit, or use another account with {key}."
        return "fatal", f"The account has no credit left. {fix}"
    has_workspaces = endpoint.provider is ANTHROPIC
    if has_workspaces and status in (400, 403, 404) and _WORKSPACE.search(response.message):
        return "fatal", "The key needs a workspace that it may use. Set ANTHROPIC_WORKSPACE_ID."
    return None


def _diagnose_request(response: ErrorResponse, model: str) -> tuple[RequestFailureKind, str] | None:
    """Return the kind and the fix of a fault that the service finds in what was sent."""
    status = response.usual_status or response.status
    # The model's own name may hold any of the words, as `qwen3-thinking` does.
    message = re.sub(rf"(?<![\w-]){re.escape(model)}(?![\w-])", "", response.message)
    words = f"{response.code} {message}"
    if status == 413 or (status in (400, 500) and _TOO_LONG.search(words)):
        return "context_full", "The request is too large."
    if _TOOLS_ARE_OFF.search(words):
        return "fatal", "The server takes no tool calls. Start it with the options that it names."
    if status not in (400, 422):
        return None
    if _WANTS_RESPONSES.search(words):
        fix = f"Give --model as openai-responses:{model}."
        return "no_such_route", f"The model needs the Responses API. {fix}"
    if _EFFORT.search(words):
        return "effort_rejected", f"{model!r} does not take this effort. Check `effort` in [roles]."
    if _HISTORY.search(words):
        return "history_rejected", "The model service rejected the conversation."
    return None


def _diagnose_status(
    response: ErrorResponse, model: str, endpoint: Endpoint
) -> tuple[RequestFailureKind, str]:
    status = response.usual_status or response.status
    is_model_missing = status == 404 and _is_about_the_model(response.message, model, endpoint)
    if is_model_missing or _NO_SUCH_MODEL.search(response.code):
        return "fatal", unknown_model(model, "").message.strip()
    # Some gateways answer an unknown path with a 403 of their own.
    if status in (404, 405, 501) or (status == 403 and not response.code):
        fix = f"Check {endpoint.url_variable} and --model."
        return "no_such_route", f"{endpoint.host} does not serve the request. {fix}"
    if status == 403:
        return "fatal", f"The key may not use {model!r}. Check {endpoint.key_variable} and --model."
    if status in (408, 409, 429) or status >= 500:
        fix = "Try again later, or choose another --model."
        return "transient", f"The model service is busy or down. {fix}"
    if model in response.message or re.search(r"\bmodel\b", response.message):
        return "fatal", f"The model service refused the request for {model!r}. Check --model."
    return "fatal", "The model service refused the request."


def _is_about_the_model(message: str, model: str, endpoint: Endpoint) -> bool:
    """Tell a 404 for the model from a gateway's 404 for the path, which it may quote."""
    return endpoint.is_official or (model in message and "/v1/" not in message)


def _seconds(retry_after: str) -> float:
    try:
        return float(retry_after)
    except ValueError:  # Nothing, or a date: the usual back-off serves.
        return 0.0


def _quote(text: str, endpoint: Endpoint) -> str:
    """Return the text as one short line with no secret. Gateways answer with whole pages."""
    text = _AWS_SESSION_TOKEN.sub("[key]", endpoint.without_secrets(text))
    return " ".join(text.split())[:_QUOTE_LIMIT]
