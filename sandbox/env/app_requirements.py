"""What a project needs beside its Python packages, and how providing that can fail."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from proofmill.sandbox.exec.protocol import NOT_FOUND_STATUS


@dataclass(frozen=True)
class ServiceSpec:
    """One table under `[services]`. It has either `start` or `image`."""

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
    """The settings of these names."""

    system_packages: Sequence[str] = ()
    node: str | None = None
    setup: Sequence[str] = ()
    setup_inputs: Sequence[str] = ()
    build: str | None = None
    stated_steps: Sequence[str] = ()
    """The project's own steps before its tests, which stand in for a `build` that is not set."""
    services: Sequence[ServiceSpec] = ()
    timeout: float | None = None


@dataclass(frozen=True)
class SetupFailure:
    """A command of `setup`, `build` or a service failed. Who is to blame is not known yet."""

    setting: Literal["setup", "build", "services"]
    ending: str
    """What happened, as words that follow `subject`."""
    command: str
    log: str
    exit_code: int | None = None
    """The command's status. None if it was stopped at a limit, or was still running."""
    service: str | None = None
    has_inputs: bool = True
    """False if no file matches `setup_inputs`."""
    is_stated: bool = False
    """True for one of `stated_steps`. It may need a tool that only the project's CI has."""

    @property
    def step(self) -> str:
        """What failed, for comparing failures: "setup", "build" or "services.NAME"."""
        if self.service is not None:
            return f"services.{self.service}"
        return self.setting

    @property
    def subject(self) -> str:
        """What failed, as the words that start a sentence."""
        if self.service is not None:
            return f"The service {self.service}"
        if self.setting == "build":
            return "The build"
        return "setup"

    @property
    def summary(self) -> str:
        return f"{self.subject} {self.ending}"

    @property
    def program_missing(self) -> bool:
        """Whether the shell could not find a program."""
        return self.exit_code == NOT_FOUND_STATUS

    @property
    def lacks_code(self) -> bool:
        """Whether Python found no such module or script. A service may be yet to be written."""
        return "No module named" in self.log or "can't open file" in self.log

    def __str__(self) -> str:
        return f"{self.summary}. It runs: {self.command}\n{self.log[-2000:]}".strip()
