"""Globs as in .gitignore. One that can match no file would limit or protect nothing."""

import re
import warnings
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pathspec import GitIgnoreSpec
from pydantic import (
    AfterValidator,
    ByteSize,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from proofmill.tasks.errors import closest_match, quote
from proofmill.tasks.loading.input_model import InputModel


def _usable(glob: str) -> str:
    pattern = glob.removeprefix("!")
    parts = pattern.removeprefix("/").removesuffix("/").split("/")
    if ".." in parts or re.match(r"[A-Za-z]:[/\\]|~/", pattern):
        raise ValueError("should stay inside the project, and be written from its root")
    if re.search(r"\\(?![\[\]?#! ])", pattern):
        raise ValueError("should separate folders with /")
    if "" in parts or "." in parts or glob != glob.strip() or not glob.isprintable():
        raise ValueError("should be written as in shop/**, with no ./, spare / or outer space")
    if re.search(r"\{[^{}]*,[^{}]*\}|, ", pattern):
        raise ValueError("should be one glob, with each alternative as an entry of its own")
    try:
        with warnings.catch_warnings(action="ignore"):
            is_glob = GitIgnoreSpec.from_lines([glob]).patterns[0].include is not None
    except (ValueError, re.error, IndexError):
        is_glob = False
    if not is_glob:
        raise ValueError("should be a glob as in .gitignore, such as shop/**")
    return glob


def _matching_something(globs: list[str]) -> list[str]:
    if globs and all(glob.startswith("!") for glob in globs):
        raise ValueError("should start with what the exceptions are taken from, such as **")
    return globs


Globs = Annotated[
    list[Annotated[str, AfterValidator(_usable)]], AfterValidator(_matching_something)
]


# The settings for what an application needs around it: system packages, Node and services.

CALLER_ONLY_SETTINGS = ("agents", "sandbox", "roles", "on_finish", "review", "max_revisions")
"""Settings that decide what runs with the caller's rights and money."""
SETUP_KEYS = ("system_packages", "node", "setup", "setup_inputs", "build", "services")
"""These install or fetch things, so a pull request's author never gets to set them."""


def _matching(pattern: str, wanted: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"should be {wanted}")
        return text

    return AfterValidator(check)


SystemPackage = Annotated[
    str, _matching(r"[a-z0-9][a-z0-9+.-]*[a-z0-9+]", "a Debian package's name, such as libpq-dev")
]
NodeVersion = Annotated[str, _matching(r"\d+(\.\d+){0,2}", 'a version such as "22" or "22.12"')]
ShellLine = Annotated[str, _matching(r"\s*[^\s\0][^\0]*", "a shell command")]
ServiceName = Annotated[str, _matching(r"\w[\w-]{0,62}", "a name of letters, digits, - and _")]
ImageName = Annotated[str, _matching(r"\w[\w.:/@-]*", "an image's name, such as postgres:16")]


class ServiceSettings(InputModel):
    """A server on the app's loopback. It starts empty for each item and each test run."""

    start: ShellLine | None = None
    """Runs under `sh -c`. $SERVICE_DATA is a folder for its files."""
    prepare: ShellLine | None = None
    """Fills $SERVICE_DATA once. Every start gets a copy of the result."""
    image: ImageName | None = None
    """A container image, in place of `start`. Needs Docker."""
    args: list[str] = []
    """Arguments for the image's entry point."""
    ready: ShellLine | None = None
    """Exits with 0 once the service can be used."""
    env: dict[str, str] = {}
    timeout: float | None = Field(None, gt=0)
    """Seconds to get ready."""

    @model_validator(mode="after")
    def _one_way_to_start(self) -> Self:
        if (self.start is None) == (self.image is None):
            raise ValueError("should have exactly one of `start` and `image`")
        if self.image and self.prepare:
            raise ValueError("should have `prepare` only beside `start`")
        if self.start and self.args:
            raise ValueError("should have `args` only beside `image`")
        return self


# The `[checks]` tables of the settings.

BUILT_IN = ("pytest", "mypy", "ruff")
OWN_CHECKS = ("integrity", "environment", "coverage", "hidden-tests", "last-pass", "plan-revision")
_TAKEN = (*OWN_CHECKS, "criteria", "setup", "build", "services", "review")


def _inside_the_project(globs: list[str]) -> list[str]:
    for glob in globs:
        if not glob.strip() or ".." in glob.split("/") or re.search(r"\\|^[A-Za-z]:|^~", glob):
            raise ValueError("should be paths inside the project, written with /")
    return globs


class ToolSettings(InputModel):
    enabled: bool = True
    args: list[str] = []
    timeout: float | None = Field(None, gt=0)


class PytestSettings(ToolSettings):
    roots: list[str] = []
    """Globs of folders, such as `packages/*`. Each gets a run of pytest to itself."""

    _roots = field_validator("roots")(_inside_the_project)


class CustomToolSettings(ToolSettings):
    run: str = Field(pattern=r"\S")
    """Runs under `sh -c` at the project's root, with `args` after it."""
    format: Literal["pyright", "sarif", "lines", "exit-code"] = "exit-code"
    config: list[str] = []
    """Globs of the files that steer the tool. The base's versions judge."""
    suppressions: list[str] = []
    """Words by which a comment silences the tool, beside the well-known ones."""

    _config = field_validator("config")(_inside_the_project)


class CheckSettings(InputModel):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, CustomToolSettings] = Field(init=False)

    pytest: PytestSettings = PytestSettings()
    mypy: ToolSettings = ToolSettings()
    ruff: ToolSettings = ToolSettings()

    @classmethod
    def further_entry(cls, key: str, written: list[str]) -> type[InputModel] | str | None:
        if "run" not in written and closest_match(key, BUILT_IN):
            return None
        if key in _TAKEN or key.lower() in BUILT_IN:
            return f"{quote(key)} names one of proofmill's own checks. Rename it."
        if not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", key):
            return "a check's name takes up to 40 small letters, digits, - and _. Rename it."
        return CustomToolSettings

    @property
    def custom_tools(self) -> dict[str, CustomToolSettings]:
        return self.further

    @property
    def further(self) -> dict[str, CustomToolSettings]:
        return dict(sorted(self.__pydantic_extra__.items()))

    @property
    def names(self) -> list[str]:
        return [*BUILT_IN, *self.further]

    def options(self, name: str) -> ToolSettings:
        return self.further.get(name) or getattr(self, name)

    def programs(self) -> Iterator[str]:
        """The words in the further tools' commands that could name a package."""
        for tool in self.further.values():
            if tool.enabled:
                yield from re.findall(r"(?:^|[;&|]|\s-m\s)\s*([A-Za-z][\w-]*)", tool.run)


# The `[roles]` and `[agents]` tables of the settings.

_USUAL_MODELS = {
    "planner": "claude-opus-5-5",
    "generator": "claude-sonnet-5-5",
    "reviewer": "claude-opus-5-5",
}


class RoleSettings(InputModel):
    model: str = ""
    """Beside `agent`, the model that the agent is to use."""
    agent: str | None = None
    context_tokens: int | None = Field(None, ge=1024)
    """The model's context window, for a server that does not state it."""

    @property
    def chosen_model(self) -> str | None:
        """None where the model is only the default."""
        return self.model if self.is_set("model") else None


class SettingsByRole(InputModel):
    planner: RoleSettings = Field(RoleSettings(), validate_default=True)
    generator: RoleSettings = Field(RoleSettings(), validate_default=True)
    reviewer: RoleSettings = Field(RoleSettings(), validate_default=True)

    @field_validator("*")
    @classmethod
    def _with_usual_model(cls, role: RoleSettings, info: ValidationInfo) -> RoleSettings:
        if role.model:
            return role
        values: dict[str, Any] = dict(role) | {"model": _USUAL_MODELS[str(info.field_name)]}
        return RoleSettings.model_construct(role.model_fields_set - {"model"}, **values)


class AgentSettings(InputModel):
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


# What `proofmill.toml`, `[tool.proofmill]` and a plan's `settings` can hold.


class AppSettings(InputModel):
    start: str
    """Runs under `sh -c` and must listen on 127.0.0.1:$PORT."""
    prepare: str | None = None
    """Runs before `start`, for example to make the database."""
    ready: str = "/"
    """A path that answers once the app is up."""


class EnvironmentSettings(InputModel):
    """Overrides for what is otherwise found from the project's own files."""

    python: str | None = None
    extras: list[str] | None = None
    groups: list[str] | None = None
    requirements: list[str] | None = None
    packages: list[str] = []
    locked: bool = True
    install_project: bool = True
    version: str | None = None


class LimitSettings(InputModel):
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


class Settings(InputModel):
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
    services: dict[ServiceName, ServiceSettings] = {}
    app: AppSettings | None = None
    environment: EnvironmentSettings = EnvironmentSettings()
    checks: CheckSettings = CheckSettings()
    limits: LimitSettings = LimitSettings()
    roles: SettingsByRole = SettingsByRole()
    agents: dict[str, AgentSettings] = {}
