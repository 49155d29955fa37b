"""What the settings ask for around the project, and how providing it can fail."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

SETUP_SECONDS = 1800
BUILD_SECONDS = 900
_COLOURS = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_PASSWORD = re.compile(r"://[^/@\s]+@")


@dataclass(frozen=True)
class ServiceSpec:
    name: str
    start: str | None = None
    prepare: str | None = None
    image: str | None = None
    args: Sequence[str] = ()
    ready: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    timeout: float = 60


@dataclass(frozen=True)
class AppRequirements:
    system_packages: Sequence[str] = ()
    node: str | None = None
    setup: Sequence[str] = ()
    setup_inputs: Sequence[str] = ()
    build: str | None = None
    services: Sequence[ServiceSpec] = ()
    timeout: float | None = None


@dataclass(frozen=True)
class SetupFailure:
    """A command of the settings failed. Who is to blame is not known yet."""

    setting: Literal["setup", "build", "services"]
    subject: str
    """Starts a sentence that `ending` completes."""
    ending: str
    command: str
    log: str
    has_inputs: bool = True
    """False if no file matches `setup_inputs`."""

    @property
    def summary(self) -> str:
        return f"{self.subject} {self.ending}"

    @property
    def lacks_code(self) -> bool:
        """A service may be the project's own code, which is yet to be written."""
        return "No module named" in self.log or "can't open file" in self.log

    def __str__(self) -> str:
        return f"{self.summary}. It runs: {self.command}\n{self.log[-2000:]}".strip()


def clean_log(log: str) -> str:
    """Without colours, and without the password in an index's address."""
    return _PASSWORD.sub("://***@", _COLOURS.sub("", log)).strip()
