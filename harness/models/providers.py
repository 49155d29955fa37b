"""From a model's name to its provider."""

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
    """Who serves the model, if anyone, and under which name."""
    for prefix, server in PROVIDERS.items():
        if name.startswith(prefix) and name != prefix:
            return server, name.removeprefix(prefix) if prefix.endswith(":") else name
    return None, name


def has_key(name: str) -> bool:
    """Whether the model has a provider, and that has the key that it needs."""
    server, _ = provider_of(name)
    return server is not None and (not server.needs_key or bool(server.key()[1]))


def open_model(name: str) -> Model:
    server, served_as = provider_of(name)
    if server is None:
        *forms, last = (f"{prefix}NAME" for prefix in PROVIDERS)
        raise InputError(
            f"No provider serves the model {name!r}. Give --model as {', '.join(forms)} or {last}."
        )
    return (
        AnthropicModel(served_as) if server is ANTHROPIC else OpenAIModel(name, served_as, server)
    )
