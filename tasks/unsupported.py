"""Settings that the format reserves and this version cannot act on."""

from proofmill.tasks.schema import Schema
from proofmill.tasks.settings import Checks, Role, Roles, Settings, Tool

_RESERVED: dict[type[Schema], tuple[str, ...]] = {
    Settings: (
        "system_packages",
        "node",
        "setup",
        "setup_inputs",
        "build",
        "on_finish",
        "services",
    ),
    Tool: ("roots",),
    Roles: ("reviewer",),
    Role: ("agent",),
}


def unsupported(model: type[Schema], key: str) -> str | None:
    """For a key that the model lacks: why it is refused, unless it is simply unknown."""
    message = "not supported by this version of proofmill. Remove it"
    if model is Checks:
        return f"{message}; the checks are {', '.join(Checks.model_fields)}."
    return f"{message}." if key in _RESERVED.get(model, ()) else None
