"""What an error from a service means: wait, stop, or shorten the conversation."""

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
    kind: Literal["passing", "fatal", "context_full", "no_such_route", "out_of_time"]
    message: str = ""
    retry_after: float = 0.0


@dataclass(frozen=True)
class ErrorResponse:
    status: int
    words: str
    code: str = ""
    """The service's own names for the error. Empty if the answer is not the service's."""
    retry_after: str = ""


def unreachable(error: Exception, endpoint: Endpoint) -> RequestFailure:
    cause = _quote(str(error.__cause__ or error), endpoint)
    return RequestFailure(
        "passing",
        f"The connection to the model service at {endpoint.host} failed ({cause}). "
        f"Check the network and {endpoint.server.url_variable}.",
    )


def cut_short(endpoint: Endpoint, protocol: str) -> RequestFailure:
    return RequestFailure(
        "passing",
        f"The reply from {endpoint.host} was cut short, or was not a {protocol} stream. "
        f"Check the network and {endpoint.server.url_variable}.",
    )


def unknown_model(model: str) -> str:
    return f"The model service does not serve {model!r}. Choose another with --model."


def rejected(refusal: ErrorResponse, model: str, endpoint: Endpoint) -> RequestFailure:
    status, words = refusal.status, _quote(refusal.words, endpoint)
    said, signs = f"It said ({status}): {words}", f"{refusal.code} {refusal.words}"
    key = endpoint.key_variable
    if status == 401:
        return RequestFailure("fatal", f"The model service rejected the key. Check {key}. {said}")
    if status == 402 or _NO_CREDIT.search(signs):
        fix = f"Add credit, raise its limit, or put another key in {key}."
        return RequestFailure("fatal", f"The account has no credit left. {fix} {said}")
    if status == 413 or (status in (400, 500) and _TOO_LONG.search(signs)):
        return RequestFailure("context_full", f"The request is too large. {said}")
    if status == 404 and _is_about_the_model(words, model, endpoint):
        return RequestFailure("fatal", f"{unknown_model(model)} {said}")
    # Some gateways answer an unknown path with a 403 of their own.
    if status in (404, 405, 501) or (status == 403 and not refusal.code):
        fix = f"Check {endpoint.server.url_variable} and --model."
        return RequestFailure(
            "no_such_route", f"{endpoint.host} does not serve the request. {fix} {said}"
        )
    if status == 403:
        return RequestFailure(
            "fatal", f"The key may not use {model!r}. Check {key} and --model. {said}"
        )
    if status in (408, 409, 429) or status >= 500:
        message = "The model service is busy or down. Try again later, or choose another --model."
        return RequestFailure("passing", f"{message} {said}", _seconds(refusal.retry_after))
    return RequestFailure("fatal", f"The model service refused the request. Check --model. {said}")


def _is_about_the_model(words: str, model: str, endpoint: Endpoint) -> bool:
    """A gateway's 404 can instead be about the path, which it may quote."""
    return endpoint.is_official or (model in words and "/v1/" not in words)


def _seconds(retry_after: str) -> float:
    try:
        return float(retry_after)
    except ValueError:  # Nothing, or a date: the usual back-off serves.
        return 0.0


def _quote(text: str, endpoint: Endpoint) -> str:
    """Gateways answer with whole pages."""
    return " ".join(endpoint.without_secrets(text).split())[:_QUOTE_LIMIT]
