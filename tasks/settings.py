"""What `proofmill.toml`, `[tool.proofmill]` and a plan's `settings` can hold."""

from typing import Literal

from pydantic import ByteSize, Field

from proofmill.tasks.schema import Schema


class App(Schema):
    start: str
    """Runs under `sh -c` and must listen on 127.0.0.1:$PORT."""
    prepare: str | None = None
    ready: str = "/"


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
    processes: int = Field(1024, ge=64)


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
