"""Read and write `task.toml`, the manifest of a task folder, and read its `grading.json`."""

import json
from pathlib import Path
from typing import Literal

from pydantic import Field

from proofmill.tasks.errors import Problem
from proofmill.tasks.loading.lenient_model import InputModel, load_model
from proofmill.tasks.loading.parsers import json_syntax_error, parse_json, parse_toml
from proofmill.tasks.settings.model import Settings
from proofmill.tasks.text_files import read_text

MANIFEST = "task.toml"


class TaskManifest(InputModel):
    """The content of `task.toml`."""

    version: Literal[1]
    title: str
    kind: str = "task"
    repo: str = "repo"
    commit: str | None = None
    deletes: list[str] = []
    conflict: bool = False
    conflict_items: list[str] = []
    settings: Settings | None = None
    origin: dict[str, str] = {}


class GradingTests(InputModel):
    """The content of `grading.json`: the tests that must pass, in SWE-bench's terms."""

    version: Literal[1]
    fail_to_pass: list[str] = Field(alias="FAIL_TO_PASS", min_length=1)
    pass_to_pass: list[str] = Field([], alias="PASS_TO_PASS")


def load_manifest(path: Path) -> TaskManifest:
    """Read and validate a `task.toml`."""
    document = parse_toml(read_text(path, "task"), str(path))
    manifest = load_model(document, TaskManifest)
    problems = []
    if manifest.settings:
        for key in manifest.settings.caller_only_keys():
            problems.append(Problem(("settings", key), "a task may not set this. Remove it."))
    if manifest.conflict != bool(manifest.conflict_items):
        fix = "Give both `conflict = true` and `conflict_items`, the keys of the items at fault."
        problems.append(Problem(("conflict",), f"does not agree with conflict_items. {fix}"))
    if problems:
        raise document.report(problems)
    return manifest


def load_grading_tests(path: Path) -> GradingTests:
    """Read and validate a `grading.json`."""
    try:
        document = parse_json(read_text(path, "grading"), str(path))
    except json.JSONDecodeError as error:
        raise json_syntax_error(error, str(path)) from None
    return load_model(document, GradingTests)


def format_manifest(table: dict[str, object]) -> str:
    """Return the table as TOML, with each top-level key on one line."""
    return "".join(f"{key} = {_format_toml(value)}\n" for key, value in table.items())


def _format_toml(value: object) -> str:
    if isinstance(value, dict):
        entries = [
            f"{_format_toml(key)} = {_format_toml(entry)}"
            for key, entry in value.items()
            if entry is not None
        ]
        return "{" + ", ".join(entries) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(_format_toml(member) for member in value) + "]"
    # TOML takes JSON's scalars, except for a bare DEL.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
