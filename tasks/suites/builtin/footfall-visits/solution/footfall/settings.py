import tomllib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from .errors import InputError


@dataclass(frozen=True)
class Settings:
    robots: tuple[str, ...] = ("bot", "spider", "curl")
    own_hosts: tuple[str, ...] = ()
    ignored_paths: tuple[str, ...] = ()
    max_rejected_percent: int = 50
    visit_gap_minutes: int = 30
    funnel: tuple[str, ...] = ()


def load_settings(path: Path) -> Settings:
    try:
        stated = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    defaults = {field.name: field.default for field in fields(Settings)}
    if unknown := stated.keys() - defaults.keys():
        raise InputError(f"{path}: there is no setting {min(unknown)}")
    return Settings(**{key: _checked(key, value, defaults[key]) for key, value in stated.items()})


def _checked(key: str, value: Any, default: object) -> Any:
    if isinstance(default, tuple):
        if not isinstance(value, list) or not all(isinstance(entry, str) for entry in value):
            raise InputError(f"{key} must be a list of strings")
        return tuple(value)
    if type(value) is not int or value < 0:
        raise InputError(f"{key} must be a whole number, and not negative")
    return value
