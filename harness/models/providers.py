"""From a model's name to its provider."""

from proofmill.harness.models.claude import Claude
from proofmill.harness.models.openai_compatible import OpenAICompatible
from proofmill.harness.models.protocol import Model
from proofmill.harness.models.service.endpoint import (
    ANTHROPIC,
    LLAMA_CPP,
    OLLAMA,
    OPENAI,
    VLLM,
    Server,
)
from proofmill.tasks.errors import InputError

# A prefix that ends in a colon is no part of the name that the server knows.
PROVIDERS: dict[str, Server] = {
    "claude-": ANTHROPIC,
    "anthropic:": ANTHROPIC,
    "gpt-": OPENAI,
    "openai:": OPENAI,
    "ollama:": OLLAMA,
    "vllm:": VLLM,
    "llamacpp:": LLAMA_CPP,
}


def server_of(name: str) -> tuple[Server | None, str]:
    """Who serves the model, if anyone, and under which name."""
    for prefix, server in PROVIDERS.items():
        if name.startswith(prefix) and name != prefix:
            return server, name.removeprefix(prefix) if prefix.endswith(":") else name
    return None, name


def is_keyed(name: str) -> bool:
    """Whether the model has a provider, and that has the key that it needs."""
    server, _ = server_of(name)
    return server is not None and (not server.needs_key or bool(server.key()[1]))


def open_model(name: str) -> Model:
    server, served_as = server_of(name)
    if server is None:
        *forms, last = (f"{prefix}NAME" for prefix in PROVIDERS)
        raise InputError(
            f"No provider serves the model {name!r}. Give --model as {', '.join(forms)} or {last}."
        )
    return Claude(served_as) if server is ANTHROPIC else OpenAICompatible(name, served_as, server)
