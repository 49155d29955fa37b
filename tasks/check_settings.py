"""The `[checks]` tables of the settings."""

from pydantic import Field

from proofmill.tasks.schema import Schema


class Tool(Schema):
    enabled: bool = True
    args: list[str] = []
    timeout: float | None = Field(None, gt=0)


class Checks(Schema):
    pytest: Tool = Tool()
    mypy: Tool = Tool()
    ruff: Tool = Tool()
