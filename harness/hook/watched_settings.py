"""Reads the settings whose changes the hook must notice: the agents' hooks, and its variables."""

import json
import os
from pathlib import Path

from proofmill.harness.hook.session import digest_of

_PATTERNS = (
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".codex/hooks.json",
    ".cursor/hooks.json",
    ".gemini/settings.json",
    ".github/copilot/settings*.json",
    ".github/hooks/*.json",
)
# Agents write other keys themselves, such as each permission that the person gives.
_KEYS = ("hooks", "hooksConfig", "disableAllHooks", "enabledPlugins", "env")
_MAX_BYTES = 2**20
_NO_PART_OF_A_VERDICT = ("PROOFMILL_SANDBOX", "PROOFMILL_HOME", "PROOFMILL_STANDBY")


def read_variables() -> dict[str, str]:
    """Return the variables that could sway a verdict. A resumed session may have others."""
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith("PROOFMILL_") and name not in _NO_PART_OF_A_VERDICT
    }


def read_hook_settings(top: Path, prefix: str) -> dict[str, str]:
    """Return a digest for each settings file that bears on hooks, by its path from the top."""
    digests = {}
    for folder in {top, top / prefix}:
        for pattern in _PATTERNS:
            for file in folder.glob(pattern):
                settings = _hook_settings_in(file)
                if settings:
                    digests[file.relative_to(top).as_posix()] = digest_of(settings)
    return digests


def _hook_settings_in(file: Path) -> object:
    if not file.is_file():
        return None
    try:
        with file.open("rb") as stream:
            data = stream.read(_MAX_BYTES)
    except OSError:
        return None
    try:
        document = json.loads(data)
        return {key: document[key] for key in _KEYS if key in document}
    except (ValueError, TypeError, RecursionError):
        return data.hex()  # It may have comments. Any edit to it counts.


def edited_files(before: dict[str, str], now: dict[str, str]) -> list[str]:
    """Return the files that were added, edited or removed between two readings."""
    return sorted(path for path in {*before, *now} if before.get(path) != now.get(path))
