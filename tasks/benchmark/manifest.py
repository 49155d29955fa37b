"""`task.toml` and `grading.json`, the two files of a task folder that have a form of their own."""

import json
from pathlib import Path
from typing import Literal

from pydantic import Field

from proofmill.tasks.conform import conform
from proofmill.tasks.document import refusal, report
from proofmill.tasks.json_reader import read_json
from proofmill.tasks.problem import Problem
from proofmill.tasks.schema import Schema
from proofmill.tasks.settings import Settings
from proofmill.tasks.text import read_text
from proofmill.tasks.toml_reader import read_toml
from proofmill.tasks.validation import NOT_FROM_A_PLAN

MANIFEST = "task.toml"


class Manifest(Schema):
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


class TestLists(Schema):
    version: Literal[1]
    fail_to_pass: list[str] = Field(alias="FAIL_TO_PASS", min_length=1)
    pass_to_pass: list[str] = Field([], alias="PASS_TO_PASS")


def load_manifest(path: Path) -> Manifest:
    root = read_toml(read_text(path, "task"), str(path))
    manifest = conform(root, Manifest, str(path))
    problems = [
        Problem(("settings", name), "a task may not set this. Remove it.")
        for name in NOT_FROM_A_PLAN
        if manifest.settings and manifest.settings.states(name)
    ]
    if manifest.conflict != bool(manifest.conflict_items):
        fix = "Give both `conflict = true` and `conflict_items`, the keys of the items at fault."
        problems.append(Problem(("conflict",), f"does not agree with conflict_items. {fix}"))
    if problems:
        raise report(problems, root, str(path))
    return manifest


def load_test_lists(path: Path) -> TestLists:
    try:
        root = read_json(read_text(path, "grading"), str(path))
    except json.JSONDecodeError as error:
        raise refusal(str(path), error.lineno, f"not valid JSON: {error.msg}.") from None
    return conform(root, TestLists, str(path))


def as_toml(table: dict[str, object]) -> str:
    return "".join(f"{key} = {_toml_value(value)}\n" for key, value in table.items())


def _toml_value(value: object) -> str:
    if isinstance(value, dict):
        entries = [
            f"{_toml_value(k)} = {_toml_value(v)}" for k, v in value.items() if v is not None
        ]
        return f"{{{', '.join(entries)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml_value, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
