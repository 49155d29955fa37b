"""The `[roles]` and `[agents]` tables of the settings."""

from proofmill.tasks.schema import Schema


class Role(Schema):
    model: str


class Roles(Schema):
    planner: Role = Role(model="claude-opus-5-5")
    generator: Role = Role(model="claude-sonnet-5-5")
    reviewer: Role = Role(model="claude-opus-5-5")


class Agent(Schema):
    command: str
    env: list[str] = []
    network: bool = False
