"""What `proofmill.toml`, `[tool.proofmill]` and a plan's `settings` can hold."""

import re
from typing import Literal

from pydantic import ByteSize, Field, field_validator

from proofmill.tasks.schema import Schema


class App(Schema):
    start: str
    """Runs under `sh -c` and must listen on 127.0.0.1:$PORT."""
    prepare: str | None = None
    """Runs before `start`, for example to make the database."""
    ready: str = "/"
    """A path that answers once the app is up."""


class Environment(Schema):
    """Overrides for what is otherwise found from the project's own files."""

    python: str | None = None
    extras: list[str] | None = None
    groups: list[str] | None = None
    requirements: list[str] | None = None
    packages: list[str] = []
    locked: bool = True
    install_project: bool = True
    version: str | None = None


class Tool(Schema):
    enabled: bool = True
    args: list[str] = []
    timeout: float | None = Field(None, gt=0)


class Checks(Schema):
    pytest: Tool = Tool()
    mypy: Tool = Tool()
    ruff: Tool = Tool()


class Limits(Schema):
    memory: ByteSize = ByteSize(4 * 2**30)
    """Bytes, or a size in binary units as Docker reads them: `512m`, `4g`."""
    processes: int = Field(1024, ge=64)

    @field_validator("memory", mode="before")
    @classmethod
    def _in_binary_units(cls, written: object) -> int:
        size = re.fullmatch(
            r"(\d{1,18}(?:\.\d+)?) ?(?:([kmgt])i?)?b?", str(written).strip().lower()
        )
        if not size:
            raise ValueError("should be a size such as 512m or 4g")
        in_bytes = int(float(size[1]) * 1024 ** " kmgt".index(size[2] or " "))
        if in_bytes < 6 * 2**20:  # Docker's own minimum; a smaller number has lost its unit.
            raise ValueError("should be at least 6m, with its unit, such as 512m or 4g")
        return in_bytes


class Role(Schema):
    model: str


class Roles(Schema):
    planner: Role = Role(model="claude-opus-5-5")
    generator: Role = Role(model="claude-sonnet-5-5")


class Agent(Schema):
    command: str
    env: list[str] = []
    network: bool = False


class Settings(Schema):
    version: Literal[1] = 1
    sandbox: Literal["docker", "bwrap", "none"] | None = None
    timeout: float | None = Field(None, gt=0)
    max_iterations: int = Field(5, ge=1)
    max_usd: float | None = Field(None, gt=0)
    max_minutes: float | None = Field(None, gt=0)
    env: dict[str, str] = {}
    protected: list[str] = []
    test_paths: list[str] = []
    """Further globs of files that belong to the tests, such as fixtures kept elsewhere."""
    min_changed_coverage: float = Field(0, ge=0, le=100)
    app: App | None = None
    environment: Environment = Environment()
    checks: Checks = Checks()
    limits: Limits = Limits()
    roles: Roles = Roles()
    agents: dict[str, Agent] = {}
