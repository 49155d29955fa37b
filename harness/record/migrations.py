"""Upgrades the events that the first release stored, as they are read. The files stay as they are.

That release gave findings and notes no code, and the events of an attempt no task. This is the
only module that may match the wording of proofmill's own messages: the texts below are those that
the release wrote, and must not follow later rewordings.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from proofmill.evaluators.codes import Code

Fields = dict[str, Any]

# Only messages whose code a decision or a redaction depends on are listed, by how they begin.
_NOTE_CODES = {
    "The planner gave no valid plan.": Code.NO_VALID_PLAN,
    "Warning about the plan:": Code.PLAN_WARNING,
}

# These events belong to the task whose iteration started last, even after a resume.
_ATTEMPT_EVENTS = ("attempted", "repeated", "checked", "judged", "critiqued")
# These belong to a task only while it is being built. Planning and the final review emit them too.
_ROLE_EVENTS = (
    "said",
    "plan_refused",
    "reviewed",
    "blocked",
    "prompted",
    "replied",
    "agent_ended",
    "disputed",
)


def migrate_events(stored: Iterable[Fields]) -> Iterator[Fields]:
    """Yield the stored events of one record, with the tasks and codes that they lack.

    A record that was resumed after an upgrade holds events of both kinds.
    """
    last_task = None
    task_in_progress = None
    for event in stored:
        kind = event["type"]
        if kind == "iteration_started":
            last_task = event["task"]
            task_in_progress = last_task
        elif kind in ("task_ended", "started"):
            task_in_progress = None
        elif kind in _ATTEMPT_EVENTS:
            event.setdefault("task", last_task)
            task_in_progress = last_task
        elif kind in _ROLE_EVENTS:
            event.setdefault("task", task_in_progress)

        if kind == "judged":
            event["verdict"] = migrate_verdict(event["verdict"])
        elif kind == "ended":
            event["result"] = migrate_verdict(event["result"])
        elif kind == "blocked":
            event["finding"] = {"code": Code.ITEM_BLOCKED, **event["finding"]}
        yield event


def migrate_verdict(stored: Fields) -> Fields:
    """Return a stored verdict or result with codes on the notes that need one."""
    verdict = dict(stored)
    if "coded_notes" not in verdict:
        # `Verdict` takes its notes from the plain lists, and keeps the code of a text it finds.
        verdict["coded_notes"] = [
            {"text": text, "code": _find_code(text, _NOTE_CODES)}
            for text in verdict.get("notes", [])
        ]
    return verdict


def _find_code(message: object, codes: dict[str, Code]) -> Code:
    for opening, code in codes.items():
        if str(message).startswith(opening):
            return code
    return Code.UNSPECIFIED
