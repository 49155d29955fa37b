"""What `proofmill.toml`, `[tool.proofmill]` and a plan's `settings` can hold."""

import re
from typing import Literal

from pydantic import ByteSize, Field, field_validator

from proofmill.tasks.app_settings import NodeVersion, Service, ServiceName, ShellLine, SystemPackage
from proofmill.tasks.check_settings import Checks
from proofmill.tasks.globs import Globs
from proofmill.tasks.role_settings import Agent, Roles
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


class Settings(Schema):
    version: Literal[1] = 1
    sandbox: Literal["docker", "bwrap", "none"] | None = None
    timeout: float | None = Field(None, gt=0)
    max_iterations: int = Field(5, ge=1)
    max_usd: float | None = Field(None, gt=0)
    max_minutes: float | None = Field(None, gt=0)
    max_turns: int = Field(80, ge=2)
    """Replies of the built-in generator in one attempt."""
    max_revisions: int = Field(1, ge=0)
    review: bool = True
    """Whether a model or an agent reviews the plan and the work, where one is at hand."""
    on_finish: str | None = None
    env: dict[str, str] = {}
    protected: Globs = []
    test_paths: Globs = []
    """Further globs of files that belong to the tests, such as fixtures kept elsewhere."""
    min_changed_coverage: float = Field(0, ge=0, le=100)
    system_packages: list[SystemPackage] = []
    """Debian packages that the project needs."""
    node: NodeVersion | None = None
    setup: list[str] = []
    """Run with network, on the files of `setup_inputs` alone. What they make is cached."""
    setup_inputs: list[str] = []
    build: ShellLine | None = None
    """Runs offline for each commit, before tests and items."""
    services: dict[ServiceName, Service] = {}
    app: App | None = None
    environment: Environment = Environment()
    checks: Checks = Checks()
    limits: Limits = Limits()
    roles: Roles = Roles()
    agents: dict[str, Agent] = {}
