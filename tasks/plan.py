"""The plan: tasks, their checklists and the acceptance tests that they name."""

import hashlib
import json
from typing import Literal

from pydantic import JsonValue

from proofmill.tasks.schema import Schema
from proofmill.tasks.settings import App, Settings
from proofmill.tasks.steps import AnyStep

KINDS = ("pytest", "examples", "command", "http", "browser", "review")
RESERVED_KEYS = ("pytest", "mypy", "ruff", "integrity", "environment", "coverage", "hidden-tests")


class Case(Schema):
    args: list[JsonValue] = []
    kwargs: dict[str, JsonValue] = {}
    returns: JsonValue = None
    raises: str | None = None


class Examples(Schema):
    call: str
    """`module:function`."""
    cases: list[Case]


class Command(Schema):
    run: str
    stdin: str = ""
    exit: int = 0
    stdout_contains: str | None = None
    stdout_equals: str | None = None
    stderr_contains: str | None = None


class Item(Schema):
    key: str
    text: str
    covers: list[str] = []
    given: list[str] = []
    hidden: bool = False
    guard: bool = False
    allow_errors: bool = False
    pytest: list[str] | None = None
    examples: Examples | None = None
    command: Command | None = None
    http: list[AnyStep] | None = None
    browser: list[AnyStep] | None = None
    review: str | None = None

    @property
    def kind(self) -> str:
        return next(kind for kind in KINDS if getattr(self, kind) is not None)

    @property
    def test_files(self) -> list[str]:
        return list(dict.fromkeys(test.partition("::")[0] for test in self.pytest or ()))


class Task(Schema):
    key: str
    goal: str
    needs: list[str] = []
    scope: list[str] = []
    checklist: list[Item]


class Plan(Schema):
    version: Literal[1]
    title: str | None = None
    owner: str | None = None
    requirements: dict[str, str] = {}
    open: dict[str, str] = {}
    app: App | None = None
    settings: Settings | None = None
    files: dict[str, str] = {}
    hidden_files: dict[str, str] = {}
    retires: list[str] = []
    flows: dict[str, list[AnyStep]] = {}
    tasks: list[Task]

    @property
    def items(self) -> list[Item]:
        return [item for task in self.tasks for item in task.checklist]

    @property
    def digest(self) -> str:
        """The hash that locks the plan."""
        written = self.model_dump(mode="json", exclude_unset=True)
        return hashlib.sha256(json.dumps(written, sort_keys=True).encode()).hexdigest()

    def is_hidden(self, item: Item) -> bool:
        return item.hidden or any(path in self.hidden_files for path in item.test_files)

    def steps(self, item: Item) -> list[AnyStep]:
        """The item's own steps, after those of its flows."""
        given = [step for name in item.given for step in self.flows[name]]
        return [*given, *(item.http or item.browser or ())]

    def files_for(self, tasks: list[Task]) -> dict[str, str]:
        """The locked files that have entered the branch once these tasks have started."""
        named = {path for item in self.items for path in item.test_files}
        due = {path for task in tasks for item in task.checklist for path in item.test_files}
        return {path: text for path, text in self.files.items() if path in due or path not in named}
