"""Chooses the provider for a model's name, and opens the model."""

from proofmill.harness.models.anthropic import AnthropicModel
from proofmill.harness.models.endpoint import ANTHROPIC, LLAMA_CPP, OLLAMA, OPENAI, VLLM, Provider
from proofmill.harness.models.openai import OpenAIModel
from proofmill.harness.models.protocol import Model
from proofmill.tasks.errors import InputError

# A prefix that ends in a colon is no part of the name that the server knows.
PROVIDERS: dict[str, Provider] = {
    "claude-": ANTHROPIC,
    "anthropic:": ANTHROPIC,
    "gpt-": OPENAI,
    "openai:": OPENAI,
    "ollama:": OLLAMA,
    "vllm:": VLLM,
    "llamacpp:": LLAMA_CPP,
}


def provider_of(name: str) -> tuple[Provider | None, str]:
    """Return the model's provider, if it has one, and the name that the provider knows it by."""
    for prefix, provider in PROVIDERS.items():
        if name == prefix or not name.startswith(prefix):
            continue
        if prefix.endswith(":"):
            return provider, name.removeprefix(prefix)
        return provider, name
    return None, name


def has_key(name: str) -> bool:
    """Return whether the model has a provider, and any key that the provider needs is set."""
    provider, _ = provider_of(name)
    if provider is None:
        return False
    _, key = provider.key()
    return bool(key) or not provider.needs_key


def open_model(name: str) -> Model:
    """Return the model of this name. Nothing is sent yet."""
    provider, served_as = provider_of(name)
    if provider is None:
        *forms, last = (f"{prefix}NAME" for prefix in PROVIDERS)
        raise InputError(
            f"No provider serves the model {name!r}. Give --model as {', '.join(forms)} or {last}."
        )
    if provider is ANTHROPIC:
        return AnthropicModel(served_as)
    return OpenAIModel(name, served_as, provider)
