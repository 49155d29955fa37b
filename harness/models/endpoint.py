"""Where requests go, and with which key. Only the caller's variables say, never a repository."""

import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from proofmill.tasks.errors import InputError

# The limit is on silence, not on the whole reply: each ping in a stream starts it again.
SILENCE_SECONDS = 300.0
CONNECT_SECONDS = 10.0
_NO_KEY = "no-key-needed"  # The SDKs insist on one.


class MissingKey(InputError):
    """The service wants a key, and none is set."""


@dataclass(frozen=True)
class Provider:
    """A kind of model server, and the variables that say where one is."""

    url: str
    url_variable: str
    key_variables: tuple[str, ...]
    needs_key: bool = True

    def key(self) -> tuple[str, str]:
        """The variable that holds the key, and the key, which is empty if there is none."""
        for variable in self.key_variables:
            if key := os.environ.get(variable, "").strip():
                return variable, key
        return self.key_variables[0], ""

    def address(self) -> str:
        return os.environ.get(self.url_variable, "").strip() or self.url


ANTHROPIC = Provider(
    "https://api.anthropic.com", "ANTHROPIC_BASE_URL", ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
)
OPENAI = Provider("https://api.openai.com/v1", "OPENAI_BASE_URL", ("OPENAI_API_KEY",))
OLLAMA = Provider("http://127.0.0.1:11434/v1", "OLLAMA_BASE_URL", ("OLLAMA_API_KEY",), False)
VLLM = Provider("http://127.0.0.1:8000/v1", "VLLM_BASE_URL", ("VLLM_API_KEY",), False)
LLAMA_CPP = Provider("http://127.0.0.1:8080/v1", "LLAMA_BASE_URL", ("LLAMA_API_KEY",), False)


@dataclass(frozen=True)
class Endpoint:
    server: Provider
    url: str = field(repr=False)  # It can hold a password.
    key: str = field(repr=False)
    key_variable: str
    isolated: bool  # The caller gave both key and URL, so the environment has no say.

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @property
    def is_official(self) -> bool:
        return self.server.needs_key and self.url.rstrip("/") == self.server.url

    @property
    def may_use_proxy(self) -> bool:
        """A proxy's loopback is not ours, and it would be shown the key in clear text."""
        parts = urlsplit(self.url)
        local = parts.scheme == "http" and parts.hostname in ("127.0.0.1", "::1", "localhost")
        return not (self.isolated or local)

    def without_secrets(self, text: str) -> str:
        """Gateways echo the key."""
        for secret in filter(None, (self.key, urlsplit(self.url).password)):
            text = text.replace(secret, "[key]")
        return text


def find_endpoint(server: Provider, api_key: str | None, base_url: str | None) -> Endpoint:
    """Take from the environment whatever the caller left out."""
    variable, key = server.key() if api_key is None else (server.key_variables[0], api_key)
    if not key and server.needs_key:
        raise MissingKey(
            f"No key for the model service. Set {variable}, or choose another --model or --agent."
        )
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds characters that no key has. Copy the key again.")
    url = server.address() if base_url is None else base_url
    if not _is_web_address(url):
        raise InputError(f"{server.url_variable} must be an address such as {server.url}.")
    isolated = api_key is not None and base_url is not None
    return Endpoint(server, url, key or _NO_KEY, variable, isolated)


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
