"""The `[roles]` and `[agents]` tables of the settings."""

from typing import Any

from pydantic import Field, ValidationInfo, field_validator

from proofmill.tasks.schema import Schema

_USUAL_MODELS = {
    "planner": "claude-opus-5-5",
    "generator": "claude-sonnet-5-5",
    "reviewer": "claude-opus-5-5",
}


class Role(Schema):
    model: str = ""
    """Beside `agent`, the model that the agent is to use."""
    agent: str | None = None
    context_tokens: int | None = Field(None, ge=1024)
    """The model's context window, for a server that does not state it."""

    @property
    def chosen_model(self) -> str | None:
        """None where the model is only the default."""
        return self.model if self.states("model") else None


class Roles(Schema):
    planner: Role = Field(Role(), validate_default=True)
    generator: Role = Field(Role(), validate_default=True)
    reviewer: Role = Field(Role(), validate_default=True)

    @field_validator("*")
    @classmethod
    def _with_usual_model(cls, role: Role, info: ValidationInfo) -> Role:
        if role.model:
            return role
        values: dict[str, Any] = dict(role) | {"model": _USUAL_MODELS[str(info.field_name)]}
        return Role.model_construct(role.model_fields_set - {"model"}, **values)


class Agent(Schema):
    command: str = ""
    preset: str | None = None
    """In place of `command`."""
    args: list[str] = []
    """Further arguments for a preset's program. A command gets them as "$@"."""
    model: str | None = None
    env: list[str] = []
    network: bool = False
    pip: list[str] = []
    npm: list[str] = []
    """Installed apart from the project's packages. For a preset, in place of its own version."""
    any_role: bool = False
    """It can also plan and review, and does where no model has a key."""
