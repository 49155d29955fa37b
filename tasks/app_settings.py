"""The settings for what an application needs around it: system packages, Node and services."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from proofmill.tasks.schema import Schema

SET_UP_KEYS = ("system_packages", "node", "setup", "setup_inputs", "build", "services")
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


class Service(Schema):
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
