"""What an error from the SDK means: wait, stop, or end the conversation."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from proofmill.harness.models.claude_api.endpoint import OFFICIAL_URL, Endpoint

if TYPE_CHECKING:
    import anthropic

# An error in mid-stream has status 200, so only its type tells what it is.
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
}
_QUOTE_LIMIT = 400


@dataclass
class Failure(Exception):
    kind: Literal["passing", "fatal", "context_full", "no_such_route"]
    message: str
    retry_after: float = 0.0


def unreachable(error: Exception, endpoint: Endpoint) -> Failure:
    cause = _quote(str(error.__cause__ or error), endpoint)
    return Failure(
        "passing",
        f"The connection to the model service at {endpoint.host} failed ({cause}). "
        "Check the network and ANTHROPIC_BASE_URL.",
    )


def cut_short(endpoint: Endpoint) -> Failure:
    return Failure(
        "passing",
        f"The reply from {endpoint.host} was cut short, or was not a Messages stream. "
        "Check the network and ANTHROPIC_BASE_URL.",
    )


def unknown_model(model: str) -> str:
    return f"The model service does not serve {model!r}. Choose another with --model."


def rejected(error: "anthropic.APIStatusError", model: str, endpoint: Endpoint) -> Failure:
    status = error.status_code
    if status == 200:
        status = _STATUS_OF_TYPE.get(error.type or "", 529)
    words = _quote(str(error.api_message or error.message), endpoint)
    said = f"It said ({status}): {words}"
    key = endpoint.key_variable
    if status == 401:
        return Failure("fatal", f"The model service rejected the key. Check {key}. {said}")
    # A spend limit can come as a 429, but waiting does not lift it.
    if status == 402 or "credit balance" in words or "spend_limit" in (error.error_code or ""):
        fix = f"Add credit, raise its limit, or put another key in {key}."
        return Failure("fatal", f"The account has no credit left. {fix} {said}")
    if status == 413 or (status == 400 and "prompt is too long" in words.lower()):
        return Failure("context_full", f"The request is too large. {said}")
    if status == 404 and _is_about_the_model(words, model, endpoint):
        return Failure("fatal", f"{unknown_model(model)} {said}")
    # Some gateways answer an unknown path with a 403 of their own.
    if status in (404, 405, 501) or (status == 403 and error.type is None):
        fix = "Check ANTHROPIC_BASE_URL and --model."
        return Failure("no_such_route", f"{endpoint.host} does not serve the request. {fix} {said}")
    if status == 403:
        return Failure("fatal", f"The key may not use {model!r}. Check {key} and --model. {said}")
    if status in (408, 409, 429) or status >= 500:
        fix = "Try again later, or choose another --model."
        return Failure("passing", f"The model service is busy or down. {fix} {said}", _wait(error))
    return Failure("fatal", f"The model service refused the request. Check --model. {said}")


def _is_about_the_model(words: str, model: str, endpoint: Endpoint) -> bool:
    """A gateway's 404 can instead be about the path, which it may quote."""
    return endpoint.url.rstrip("/") == OFFICIAL_URL or (model in words and "/v1/" not in words)


def _wait(error: "anthropic.APIStatusError") -> float:
    try:
        return float(error.response.headers.get("retry-after", "0"))
    except ValueError:  # A date: the usual back-off serves.
        return 0.0


def _quote(text: str, endpoint: Endpoint) -> str:
    """Gateways echo the key in their errors, and answer with whole pages."""
    return " ".join(text.replace(endpoint.key, "[key]").split())[:_QUOTE_LIMIT]
