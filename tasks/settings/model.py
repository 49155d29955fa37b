"""What `proofmill.toml`, `[tool.proofmill]` and a plan's `settings` can hold."""

import datetime
import re
import warnings
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self, get_args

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
from proofmill.tasks.globs import compile_globs
from proofmill.tasks.loading.document import Value
from proofmill.tasks.loading.lenient_model import InputModel, Invalid, coerce

CALLER_ONLY_SETTINGS = (
    "agents",
    "sandbox",
    "roles",
    "on_finish",
    "review",
    "max_revisions",
    "jobs",
    "accept",
)
"""These use the caller's rights, money or approval, so no plan or task may set them."""
SETUP_KEYS = ("system_packages", "node", "setup", "setup_inputs", "build", "services")
"""These install or fetch things, so a pull request's author never gets to set them."""

TOOL_SECONDS = 900
"""The time limit for one run of a tool or a test suite, if the settings give none."""

ApprovalKind = Literal["tests", "skips", "suppressions", "protected"]
"""The kinds of change that a person can accept one by one."""

Effort = Literal["low", "medium", "high", "xhigh", "max"]
"""How much a model reasons before it answers."""
EFFORTS: tuple[Effort, ...] = get_args(Effort)
DEFAULT_EFFORT: Effort = "high"

BUILT_IN_TOOLS = ("pytest", "mypy", "ruff")
BUILT_IN_CHECKS = (
    "integrity",
    "environment",
    "coverage",
    "hidden-tests",
    "last-pass",
    "plan-revision",
)
_RESERVED_TOOL_NAMES = (*BUILT_IN_CHECKS, "criteria", "setup", "build", "services", "review")

_DEFAULT_MODELS = {
    "planner": "claude-opus-5-5",
    "generator": "claude-sonnet-5-5",
    "reviewer": "claude-opus-5-5",
}
_BYTES_PER_UNIT = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
_MIN_MEMORY = 6 * 2**20  # Docker's own minimum. A smaller number has lost its unit.


def _check_glob(glob: str) -> str:
    """Refuse a glob that can match no file, since it would limit or protect nothing."""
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
            is_glob = compile_globs([glob]).patterns[0].include is not None
    except (ValueError, re.error, IndexError):
        is_glob = False
    if not is_glob:
        raise ValueError("should be a glob as in .gitignore, such as shop/**")
    return glob


def _check_not_only_exceptions(globs: list[str]) -> list[str]:
    if globs and all(glob.startswith("!") for glob in globs):
        raise ValueError("should start with what the exceptions are taken from, such as **")
    return globs


def _check_inside_project(paths: list[str]) -> list[str]:
    for path in paths:
        if not path.strip() or ".." in path.split("/") or re.search(r"\\|^[A-Za-z]:|^~", path):
            raise ValueError("should be paths inside the project, written with /")
    return paths


def _matches(pattern: str, description: str) -> AfterValidator:
    """Return a validator for text that must match the pattern as a whole."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"should be {description}")
        return text

    return AfterValidator(check)


Glob = Annotated[str, AfterValidator(_check_glob)]
Globs = Annotated[list[Glob], AfterValidator(_check_not_only_exceptions)]
"""Globs as in .gitignore."""
ProjectPaths = Annotated[list[str], AfterValidator(_check_inside_project)]
SystemPackage = Annotated[
    str, _matches(r"[a-z0-9][a-z0-9+.-]*[a-z0-9+]", "a Debian package's name, such as libpq-dev")
]
NodeVersion = Annotated[str, _matches(r"\d+(\.\d+){0,2}", 'a version such as "22" or "22.12"')]
ShellLine = Annotated[str, _matches(r"\s*[^\s\0][^\0]*", "a shell command")]
ServiceName = Annotated[str, _matches(r"\w[\w-]{0,62}", "a name of letters, digits, - and _")]
ImageName = Annotated[str, _matches(r"\w[\w.:/@-]*", "an image's name, such as postgres:16")]


class AppSettings(InputModel):
    """How to start the app that `http` and `browser` items use."""

    start: str
    """Runs under `sh -c` and must listen on 127.0.0.1:$PORT."""
    prepare: str | None = None
    """Runs before `start`, for example to make the database."""
    ready: str = "/"
    """A path that answers once the app is up."""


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
    def _check_one_way_to_start(self) -> Self:
        if (self.start is None) == (self.image is None):
            raise ValueError("should have exactly one of `start` and `image`")
        if self.image and self.prepare:
            raise ValueError("should have `prepare` only together with `start`")
        if self.start and self.args:
            raise ValueError("should have `args` only together with `image`")
        return self


class EnvironmentSettings(InputModel):
    """Overrides for what is otherwise found from the project's own files."""

    python: str | None = None
    extras: list[str] | None = None
    groups: list[str] | None = None
    requirements: list[str] | None = None
    packages: list[str] = []
    optional_packages: list[str] = []
    """Each is added only if it has wheels, and fits beside all the others."""
    locked: bool = True
    install_project: bool = True
    version: str | None = None
    test_command: ShellLine | None = None
    """Calls pytest, unittest or Django's runner, in place of what the project states."""
    exclude_newer: str | None = None
    """A date, or "commit" for that of the base commit: packages and Python as of then."""
    rust: str | None = Field(None, pattern=r"^\d+\.\d+(\.\d+)?$")
    """The version of Rust for the project's build."""
    image: ImageName | None = None
    """An image in SWE-bench's layout, whose Python and packages are used. Needs Docker."""

    @field_validator("exclude_newer", mode="before")
    @classmethod
    def _date_or_commit(cls, value: object) -> str | None:
        if value is None or value == "commit":
            return value
        try:
            return datetime.date.fromisoformat(str(value)).isoformat()
        except ValueError:
            raise ValueError('must be a date such as "2024-05-31", or "commit"') from None


class ToolSettings(InputModel):
    """Whether and how a tool runs."""

    enabled: bool = True
    args: list[str] = []
    timeout: float | None = Field(None, gt=0)


class PytestSettings(ToolSettings):
    """Whether and how pytest runs."""

    roots: ProjectPaths = []
    """Globs of folders, such as `packages/*`. Each gets a run of pytest to itself."""


class CustomToolSettings(ToolSettings):
    """A linter, a test runner or another tool that the user adds as a check."""

    run: str = Field(pattern=r"\S")
    """Runs under `sh -c` at the project's root, with `args` after it."""
    format: Literal["pyright", "sarif", "lines", "exit-code", "junit"] = "exit-code"
    """How the tool reports. `junit` makes it a test runner."""
    report: str | None = None
    """For `junit`: the XML file that `run` writes, from the project's root."""
    tests: Globs = []
    """For `junit`: globs of the runner's test files."""
    config: ProjectPaths = []
    """Globs of the tool's configuration files. The base's versions of them apply."""
    suppressions: list[str] = []
    """Words by which a comment silences the tool, besides the well-known ones."""

    @field_validator("report")
    @classmethod
    def _check_report(cls, path: str | None) -> str | None:
        if path is None:
            return None
        _check_inside_project([path])
        if path.startswith("/") or path.endswith("/") or re.search(r"[*?\0]", path):
            raise ValueError("should be one file, from the project's root, such as web/junit.xml")
        return path

    @model_validator(mode="after")
    def _check_test_runner(self) -> Self:
        if self.format == "junit" and not (self.report and self.tests):
            raise ValueError('should have `report` and `tests`, since its format is "junit"')
        if self.format != "junit" and (self.report or self.tests):
            raise ValueError('should have `report` and `tests` only with format = "junit"')
        return self


class StrengthSettings(CustomToolSettings):
    """Whether and how long mutants are tried against the tests."""

    always: bool = False
    """Try them even if no test changed, as `--strength` does."""
    run: str = ""
    """Makes this a custom tool, which keeps the name. The other keys are for such a tool."""

    @model_validator(mode="after")
    def _check_keys_of_custom_tools(self) -> Self:
        is_custom = self.args or self.config or self.suppressions or self.format != "exit-code"
        if is_custom and not self.run:
            raise ValueError("should have only `enabled`, `timeout` and `always`")
        return self


class CheckSettings(InputModel):
    """The built-in tools, and any custom tools under names of the user's choice."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, CustomToolSettings] = Field(init=False)

    pytest: PytestSettings = PytestSettings()
    mypy: ToolSettings = ToolSettings()
    ruff: ToolSettings = ToolSettings()
    mutants: StrengthSettings = Field(StrengthSettings(), alias="test-strength")

    @classmethod
    def coerce_extra(cls, key: str, value: Value) -> object:
        """Read the entry as a custom tool, unless its name is a typo or is not allowed."""
        has_command = isinstance(value, dict) and "run" in value
        if not has_command and closest_match(key, cls.fields_by_key()):
            return super().coerce_extra(key, value)
        if key in _RESERVED_TOOL_NAMES or key.lower() in BUILT_IN_TOOLS:
            return Invalid(f"{quote(key)} names one of proofmill's own checks. Rename it.")
        if not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", key):
            return Invalid(
                "a check's name takes up to 40 small letters, digits, - and _. Rename it."
            )
        return coerce(value, CustomToolSettings)

    @property
    def added(self) -> dict[str, CustomToolSettings]:
        """The custom tools and the test runners, sorted by name."""
        tools = dict(self.__pydantic_extra__)
        if self.mutants.run:
            tools["test-strength"] = self.mutants
        return dict(sorted(tools.items()))

    @property
    def strength(self) -> StrengthSettings:
        """The settings of the built-in check `test-strength`."""
        if self.mutants.run:
            return StrengthSettings(always=self.mutants.always)
        return self.mutants

    @property
    def custom_tools(self) -> dict[str, CustomToolSettings]:
        """The added checks that are no test runners."""
        return {name: tool for name, tool in self.added.items() if tool.format != "junit"}

    @property
    def test_runners(self) -> dict[str, CustomToolSettings]:
        """The added checks that run tests and report them as JUnit XML."""
        return {name: tool for name, tool in self.added.items() if tool.format == "junit"}

    @property
    def names(self) -> list[str]:
        """The names of all tools, enabled or not."""
        return [*BUILT_IN_TOOLS, *self.added]

    def options(self, name: str) -> ToolSettings:
        """Return the settings of the built-in or custom tool of that name."""
        tools = {"pytest": self.pytest, "mypy": self.mypy, "ruff": self.ruff, **self.added}
        return tools[name]

    def programs(self) -> Iterator[str]:
        """Yield the words in the custom tools' commands that could name a package."""
        for tool in self.added.values():
            if tool.enabled:
                yield from re.findall(r"(?:^|[;&|]|\s-m\s)\s*([A-Za-z][\w-]*)", tool.run)


class LimitSettings(InputModel):
    """What one sandbox may use."""

    memory: ByteSize = ByteSize(4 * 2**30)
    """Bytes, or a size in binary units as Docker reads them: `512m`, `4g`."""
    processes: int = Field(1024, ge=64)

    @field_validator("memory", mode="before")
    @classmethod
    def _parse_size(cls, written: object) -> int:
        text = str(written).strip().lower()
        size = re.fullmatch(r"(?P<number>\d{1,18}(?:\.\d+)?) ?(?:(?P<unit>[kmgt])i?)?b?", text)
        if not size:
            raise ValueError("should be a size such as 512m or 4g")
        in_bytes = int(float(size["number"]) * _BYTES_PER_UNIT[size["unit"] or ""])
        if in_bytes < _MIN_MEMORY:
            raise ValueError("should be at least 6m, with its unit, such as 512m or 4g")
        return in_bytes


class RoleSettings(InputModel):
    """The model or agent that plays one role."""

    model: str = ""
    """Together with `agent`, the model that the agent is to use."""
    agent: str | None = None
    context_tokens: int | None = Field(None, ge=1024)
    """The model's context window, for a server that does not state it."""
    effort: Effort | None = None
    """The model's reasoning effort. By default `high`, or the generator's if that is higher."""

    @property
    def chosen_model(self) -> str | None:
        """The model that the user chose, or None if `model` is only the default."""
        if self.is_set("model"):
            return self.model
        return None


class SettingsByRole(InputModel):
    """The model or agent of each role."""

    planner: RoleSettings = Field(RoleSettings(), validate_default=True)
    generator: RoleSettings = Field(RoleSettings(), validate_default=True)
    reviewer: RoleSettings = Field(RoleSettings(), validate_default=True)

    @field_validator("*")
    @classmethod
    def _fill_in_default_model(cls, role: RoleSettings, info: ValidationInfo) -> RoleSettings:
        """Give a role with no model its default, without marking the field as set."""
        if role.model:
            return role
        values: dict[str, Any] = dict(role)
        values["model"] = _DEFAULT_MODELS[str(info.field_name)]
        return RoleSettings.model_construct(role.model_fields_set - {"model"}, **values)

    def effort_of(self, role: RoleSettings) -> Effort | None:
        """Return the role's effort, or None for the default.

        A role that sets none is never below the generator, whose work it plans or judges.
        """
        if role.effort:
            return role.effort
        generator = self.generator.effort
        if generator and EFFORTS.index(generator) >= EFFORTS.index(DEFAULT_EFFORT):
            return generator
        return None


class AgentSettings(InputModel):
    """A command-line agent that can play a role."""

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
    """The agent can also plan and review, and does so where no model has an API key."""


class Settings(InputModel):
    """All of proofmill's settings."""

    version: Literal[1] = 1
    sandbox: Literal["docker", "bwrap", "none"] | None = None
    timeout: float | None = Field(None, gt=0)
    max_iterations: int = Field(5, ge=1)
    max_usd: float | None = Field(None, gt=0)
    max_minutes: float | None = Field(None, gt=0)
    max_turns: int = Field(80, ge=2)
    """Replies of the built-in generator in one attempt."""
    jobs: int = Field(1, ge=1)
    """How many tasks of a run are built side by side."""
    max_revisions: int = Field(1, ge=0)
    review: bool = True
    """Whether a model or an agent reviews the plan and the work, if one is available."""
    on_finish: str | None = None
    env: dict[str, str] = {}
    accept: list[ApprovalKind] = []
    """The kinds of change that `check` and `pr` accept without being asked each time."""
    keep_checks: bool = True
    """Whether a passed run commits its visible items as standing checks."""
    protected: Globs = []
    test_paths: Globs = []
    """Further globs of files that belong to the tests, such as fixtures kept elsewhere."""
    min_changed_coverage: float = Field(0, ge=0, le=100)
    min_test_strength: float = Field(0, ge=0, le=100)
    """The percentage of the changed lines' mutants that tests must catch."""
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

    def with_strength(self, **values: object) -> Self:
        """Return a copy with other settings for the built-in check `test-strength`."""
        if self.checks.mutants.run:
            return self
        mutants = self.checks.mutants.model_copy(update=values)
        checks = self.checks.model_copy(update={"mutants": mutants})
        return self.model_copy(update={"checks": checks})

    def with_test_timeout(self, seconds: float) -> Self:
        """Return a copy with another time limit for a run of the Python tests."""
        pytest = self.checks.pytest.model_copy(update={"timeout": seconds})
        checks = self.checks.model_copy(update={"pytest": pytest})
        return self.model_copy(update={"checks": checks})

    def caller_only_keys(self) -> list[str]:
        """Return the keys that are set here and that only the caller may set."""
        return [key for key in CALLER_ONLY_SETTINGS if self.is_set(key)]
