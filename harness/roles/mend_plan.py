"""The planner's tool `mend`, which applies a partial plan to the one that it sent before.

Both are plain data, since the plan that needs mending may not be valid.
"""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from pydantic import BaseModel, Field

from proofmill.harness.models.tools import Tool
from proofmill.harness.roles.results_on_base import EXPECTED_ON_BASE
from proofmill.harness.roles.tool_schemas import compact_schema
from proofmill.tasks.errors import InputError, quote

PlanData = dict[str, Any]

_DESCRIPTION = (
    "Submit your last plan again, with only these changes. The parts have the same form as in "
    "`submit`. With no arguments, it submits that plan as it is."
)


class SubmitOptions(BaseModel):
    """What `submit` and `mend` take beside the plan."""

    try_only: bool = Field(False, description="Show where each item fails, and lock nothing.")
    expected_on_base: dict[str, str] = Field({}, description=EXPECTED_ON_BASE)
    answer_to_reviewer: str = Field("", description="After objections. The spec's owner reads it.")


class MendArguments(SubmitOptions, extra="forbid"):
    """Changes to the last plan."""

    fields: PlanData = Field(
        {},
        description="Any of the plan's fields but `tasks`, such as `app`, `settings`, `flows` or "
        "`files`. Objects are merged key by key, null removes a key, and all else replaces.",
    )
    tasks: list[PlanData] = Field(
        [],
        description="Each has a task's `key` and the fields that change; a new key adds a task. "
        "Each item in its `checklist` is whole, and replaces the item with its key, or is added.",
    )
    remove_tasks: list[str] = []
    remove_items: list[str] = []


def mend_tool() -> Tool:
    """Return the tool, not yet bound to a plan."""
    return Tool("mend", _DESCRIPTION, MendArguments, schema=compact_schema(MendArguments))


def apply_changes(plan: PlanData, changes: MendArguments) -> PlanData:
    """Return a changed copy of the plan. Raises `InputError` if the changes do not fit it."""
    if "tasks" in changes.fields:
        raise InputError("Give `tasks` beside `fields`, not inside it.")
    mended: PlanData = _merge(deepcopy(plan), changes.fields)
    tasks = _keyed(mended.get("tasks", []), "the plan's `tasks`")
    for task in tasks:
        task["checklist"] = _keyed(task.get("checklist", []), "a `checklist` of the plan")

    items = [item for task in tasks for item in task["checklist"]]
    _require_known(changes.remove_tasks, tasks, "task")
    _require_known(changes.remove_items, items, "item")
    tasks = [task for task in tasks if task["key"] not in changes.remove_tasks]
    _remove_items(tasks, changes.remove_items)
    for change in _keyed(changes.tasks, "`tasks`"):
        _change_task(tasks, change)
    return mended | {"tasks": tasks}


def _merge(old: Any, change: Any) -> Any:
    """Apply a JSON merge patch, as in RFC 7396."""
    if not isinstance(change, dict):
        return change
    merged = dict(old) if isinstance(old, dict) else {}
    for key, value in change.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _merge(merged.get(key), value)
    return merged


def _keyed(entries: Any, where: str) -> list[PlanData]:
    """Return the tasks or items, each with its key as text."""
    if isinstance(entries, list) and all(isinstance(e, dict) and "key" in e for e in entries):
        return [entry | {"key": str(entry["key"])} for entry in entries]
    raise InputError(f"Each entry of {where} must be an object with a `key`.")


def _require_known(keys: Sequence[str], entries: list[PlanData], what: str) -> None:
    known = [entry["key"] for entry in entries]
    for key in keys:
        if key not in known:
            raise InputError(f"There is no {what} {quote(key)} to remove.")


def _remove_items(tasks: list[PlanData], keys: Sequence[str]) -> None:
    for task in tasks:
        task["checklist"] = [item for item in task["checklist"] if item["key"] not in keys]


def _change_task(tasks: list[PlanData], change: PlanData) -> None:
    """Change or add one task, in place. An item of another task moves to this one."""
    task = next((task for task in tasks if task["key"] == change["key"]), None)
    if task is None:
        task = {"key": change["key"], "checklist": []}
        tasks.append(task)
    for name, value in change.items():
        if name == "checklist":
            continue
        if value is None:
            task.pop(name, None)
        else:
            task[name] = value

    for item in _keyed(change.get("checklist") or [], "`checklist`"):
        keys = [old["key"] for old in task["checklist"]]
        if item["key"] in keys:
            task["checklist"][keys.index(item["key"])] = item
        else:
            _remove_items(tasks, [item["key"]])
            task["checklist"].append(item)
