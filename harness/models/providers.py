"""From a model's name to its provider."""

from collections.abc import Callable

from proofmill.harness.models.claude import Claude
from proofmill.harness.models.protocol import Model
from proofmill.tasks.errors import InputError

PROVIDERS: dict[str, Callable[[str], Model]] = {
    "claude-": Claude,
    # For a gateway that speaks the Messages API and has names of its own.
    "anthropic:": lambda name: Claude(name.removeprefix("anthropic:")),
}


def open_model(name: str) -> Model:
    for prefix, provider in PROVIDERS.items():
        if name.startswith(prefix) and name != prefix:
            return provider(name)
    forms = " or ".join(f"{prefix}NAME" for prefix in PROVIDERS)
    raise InputError(f"No provider serves the model {name!r}. Give --model as {forms}.")
