"""Finds a provider's URL and key. Only the caller's variables decide, never a repository."""

import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from proofmill.tasks.errors import InputError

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
        """Return the variable that holds the key, and the key, which is empty if there is none."""
        for variable in self.key_variables:
            key = os.environ.get(variable, "").strip()
            if key:
                return variable, key
        return self.key_variables[0], ""

    def address(self) -> str:
        """Return the URL that the caller's variable gives, or else the default."""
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
    """The URL and key with which one provider is reached."""

    provider: Provider
    url: str = field(repr=False)  # It can hold a password.
    key: str = field(repr=False)
    key_variable: str
    isolated: bool  # The caller gave both key and URL, so the environment has no say.

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @property
    def is_official(self) -> bool:
        return self.provider.needs_key and self.url.rstrip("/") == self.provider.url

    @property
    def may_use_proxy(self) -> bool:
        """Whether a proxy may be used. Its loopback is not ours, and it would see the key."""
        parts = urlsplit(self.url)
        local = parts.scheme == "http" and parts.hostname in ("127.0.0.1", "::1", "localhost")
        return not (self.isolated or local)

    def without_secrets(self, text: str) -> str:
        """Mask the key and the URL's password in a text. Gateways echo them."""
        for secret in (self.key, urlsplit(self.url).password):
            if secret:
                text = text.replace(secret, "[key]")
        return text


def find_endpoint(provider: Provider, api_key: str | None, base_url: str | None) -> Endpoint:
    """Return the provider's endpoint, taking from the environment what the caller left out."""
    if api_key is None:
        variable, key = provider.key()
    else:
        variable, key = provider.key_variables[0], api_key
    if not key and provider.needs_key:
        raise MissingKey(
            f"No key for the model service. Set {variable}, or choose another --model or --agent."
        )
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds characters that no key has. Copy the key again.")
    url = provider.address() if base_url is None else base_url
    if not _is_web_address(url):
        raise InputError(f"{provider.url_variable} must be an address such as {provider.url}.")
    isolated = api_key is not None and base_url is not None
    return Endpoint(provider, url, key or _NO_KEY, variable, isolated)


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
