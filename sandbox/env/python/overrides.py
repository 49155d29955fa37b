"""What the settings say about the environment."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class EnvironmentOverrides:
    """The `[environment]` settings. None leaves the choice to us."""

    python: str | None = None
    extras: Sequence[str] | None = None
    groups: Sequence[str] | None = None
    requirements: Sequence[str] | None = None
    packages: Sequence[str] = ()
    locked: bool = True
    install_project: bool = True
    version: str | None = None
    programs: Sequence[str] = ()
    """What the commands of further checks call."""
