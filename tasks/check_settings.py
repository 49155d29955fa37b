"""The `[checks]` tables of the settings."""

import re
from collections.abc import Iterator
from typing import Literal

from pydantic import ConfigDict, Field, field_validator

from proofmill.tasks.problem import nearest, quote
from proofmill.tasks.schema import Schema

BUILT_IN = ("pytest", "mypy", "ruff")
OWN_CHECKS = ("integrity", "environment", "coverage", "hidden-tests", "last-pass", "plan-revision")
_TAKEN = (*OWN_CHECKS, "criteria", "setup", "build", "services", "review")


def _inside_the_project(globs: list[str]) -> list[str]:
    for glob in globs:
        if not glob.strip() or ".." in glob.split("/") or re.search(r"\\|^[A-Za-z]:|^~", glob):
            raise ValueError("should be paths inside the project, written with /")
    return globs


class Tool(Schema):
    enabled: bool = True
    args: list[str] = []
    timeout: float | None = Field(None, gt=0)


class Pytest(Tool):
    roots: list[str] = []
    """Globs of folders, such as `packages/*`. Each gets a run of pytest to itself."""

    _roots = field_validator("roots")(_inside_the_project)


class FurtherTool(Tool):
    run: str = Field(pattern=r"\S")
    """Runs under `sh -c` at the project's root, with `args` after it."""
    format: Literal["pyright", "sarif", "lines", "exit-code"] = "exit-code"
    config: list[str] = []
    """Globs of the files that steer the tool. The base's versions judge."""
    suppressions: list[str] = []
    """Words by which a comment silences the tool, beside the well-known ones."""

    _config = field_validator("config")(_inside_the_project)


class Checks(Schema):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, FurtherTool] = Field(init=False)

    pytest: Pytest = Pytest()
    mypy: Tool = Tool()
    ruff: Tool = Tool()

    @classmethod
    def further_entry(cls, key: str, written: list[str]) -> type[Schema] | str | None:
        if "run" not in written and nearest(key, BUILT_IN):
            return None
        if key in _TAKEN or key.lower() in BUILT_IN:
            return f"{quote(key)} names one of proofmill's own checks. Rename it."
        if not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", key):
            return "a check's name takes up to 40 small letters, digits, - and _. Rename it."
        return FurtherTool

    @property
    def further(self) -> dict[str, FurtherTool]:
        return dict(sorted(self.__pydantic_extra__.items()))

    @property
    def names(self) -> list[str]:
        return [*BUILT_IN, *self.further]

    def options(self, name: str) -> Tool:
        return self.further.get(name) or getattr(self, name)

    def programs(self) -> Iterator[str]:
        """The words in the further tools' commands that could name a package."""
        for tool in self.further.values():
            if tool.enabled:
                yield from re.findall(r"(?:^|[;&|]|\s-m\s)\s*([A-Za-z][\w-]*)", tool.run)
