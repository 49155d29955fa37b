"""Classifies a model service's errors: retry, stop, or shorten the conversation."""

import re
from dataclasses import dataclass
from typing import Literal

from proofmill.harness.models.endpoint import Endpoint

_QUOTE_LIMIT = 400
# As Anthropic, OpenAI, vLLM and llama.cpp word it.
_TOO_LONG = re.compile(
    r"prompt is too long|context_length_exceeded|maximum context length|maximum model length"
    r"|exceed_context_size|exceeds the (available )?context|context size has been exceeded",
    re.IGNORECASE,
)
# A spend limit can come as a 429, but waiting does not lift it.
_NO_CREDIT = re.compile(r"credit balance|spend_limit|insufficient_quota|billing_hard_limit")


@dataclass
class RequestFailure(Exception):
    """A request to a model service failed. Only a `transient` failure is retried."""

    kind: Literal["transient", "fatal", "context_full", "no_such_route", "out_of_time"]
    message: str = ""
    retry_after: float = 0.0


@dataclass(frozen=True)
class ErrorResponse:
    """An error as a service or a gateway sent it."""

    status: int
    message: str
    code: str = ""
    """The service's own names for the error. Empty if the answer is not the service's."""
    retry_after: str = ""


def connection_failure(error: Exception, endpoint: Endpoint) -> RequestFailure:
    cause = _quote(str(error.__cause__ or error), endpoint)
    return RequestFailure(
        "transient",
        f"The connection to the model service at {endpoint.host} failed ({cause}). "
        f"Check the network and {endpoint.provider.url_variable}.",
    )


def broken_stream(endpoint: Endpoint, protocol: str) -> RequestFailure:
    return RequestFailure(
        "transient",
        f"The reply from {endpoint.host} was cut short, or was not a {protocol} stream. "
        f"Check the network and {endpoint.provider.url_variable}.",
    )


def unknown_model(model: str, detail: str) -> RequestFailure:
    message = f"The model service does not serve {model!r}. Choose another with --model."
    return RequestFailure("fatal", f"{message} {detail}")


def classify(response: ErrorResponse, model: str, endpoint: Endpoint) -> RequestFailure:
    """Return the failure that an error response stands for, with the fix in its message."""
    status = response.status
    message = _quote(response.message, endpoint)
    quote = f"It said ({status}): {message}"
    code_and_message = f"{response.code} {response.message}"
    key = endpoint.key_variable
    if status == 401:
        return RequestFailure("fatal", f"The model service rejected the key. Check {key}. {quote}")
    if status == 402 or _NO_CREDIT.search(code_and_message):
        fix = f"Add credit, raise its limit, or put another key in {key}."
        return RequestFailure("fatal", f"The account has no credit left. {fix} {quote}")
    if status == 413 or (status in (400, 500) and _TOO_LONG.search(code_and_message)):
        return RequestFailure("context_full", f"The request is too large. {quote}")
    if status == 404 and _is_about_the_model(message, model, endpoint):
        return unknown_model(model, quote)
    # Some gateways answer an unknown path with a 403 of their own.
    if status in (404, 405, 501) or (status == 403 and not response.code):
        fix = f"Check {endpoint.provider.url_variable} and --model."
        cause = f"{endpoint.host} does not serve the request."
        return RequestFailure("no_such_route", f"{cause} {fix} {quote}")
    if status == 403:
        cause = f"The key may not use {model!r}."
        return RequestFailure("fatal", f"{cause} Check {key} and --model. {quote}")
    if status in (408, 409, 429) or status >= 500:
        cause = "The model service is busy or down. Try again later, or choose another --model."
        return RequestFailure("transient", f"{cause} {quote}", _seconds(response.retry_after))
    return RequestFailure("fatal", f"The model service refused the request. Check --model. {quote}")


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
    return " ".join(endpoint.without_secrets(text).split())[:_QUOTE_LIMIT]
