"""Where requests go, and with which key."""

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from proofmill.tasks.errors import InputError

if TYPE_CHECKING:
    import anthropic

OFFICIAL_URL = "https://api.anthropic.com"
KEY_VARIABLES = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
# The limit is on silence, not on the whole reply: each ping in a stream starts it again.
SILENCE_SECONDS = 300.0
CONNECT_SECONDS = 10.0


@dataclass(frozen=True)
class Endpoint:
    url: str = field(repr=False)  # It can hold a password.
    key: str = field(repr=False)
    key_variable: str
    isolated: bool  # The caller gave both key and URL, so the environment has no say.

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc.rpartition("@")[2]

    def connect(self) -> "anthropic.Anthropic":
        import anthropic

        parts = urlsplit(self.url)
        # A proxy's loopback is not ours, and it would be shown the key in clear text.
        local = parts.scheme == "http" and parts.hostname in ("127.0.0.1", "::1", "localhost")
        is_token = self.key_variable == "ANTHROPIC_AUTH_TOKEN"
        client = anthropic.Anthropic(
            api_key=None if is_token else self.key,
            auth_token=self.key if is_token else None,
            base_url=self.url,
            max_retries=0,  # The SDK neither caps Retry-After nor retries in mid-stream.
            timeout=anthropic.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS),
            http_client=anthropic.DefaultHttpxClient(trust_env=not (self.isolated or local)),
            open_telemetry=False if self.isolated else None,
        )
        if self.isolated:
            # The SDK has no option to ignore ANTHROPIC_CUSTOM_HEADERS, which can hold secrets.
            client._custom_headers = {}
        return client


def find_endpoint(api_key: str | None, base_url: str | None) -> Endpoint:
    """Take from the environment whatever the caller left out."""
    variable, key = _key_from_environment() if api_key is None else (KEY_VARIABLES[0], api_key)
    if not key:
        raise InputError("No key for the model service. Set ANTHROPIC_API_KEY.")
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds characters that no key has. Copy the key again.")
    url = base_url
    if url is None:
        url = os.environ.get("ANTHROPIC_BASE_URL", "").strip() or OFFICIAL_URL
    if not _is_web_address(url):
        raise InputError(f"ANTHROPIC_BASE_URL must be an address such as {OFFICIAL_URL}.")
    return Endpoint(url, key, variable, isolated=api_key is not None and base_url is not None)


def _key_from_environment() -> tuple[str, str]:
    for variable in KEY_VARIABLES:
        if key := os.environ.get(variable, "").strip():
            return variable, key
    return KEY_VARIABLES[0], ""


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
