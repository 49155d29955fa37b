"""Upgrades the events that the first release stored, as they are read. The files stay as they are.

That release gave findings and notes no code, and the events of an attempt no task. This is the
only module that may match the wording of proofmill's own messages: the texts below are those that
the release wrote, and must not follow later rewordings.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from proofmill.evaluators.codes import Code

Fields = dict[str, Any]

# Only messages whose code something depends on are listed. Each pattern matches from the start.
# A report redacts these notes, which can quote hidden checks.
_NOTE_CODES = {
    r"The planner gave no valid plan\.": Code.NO_VALID_PLAN,
    r"Warning about the plan:": Code.PLAN_WARNING_HIDDEN,
}
# A critique puts these findings first, as root causes. The patterns are for a finding's `message`,
_MESSAGE_CODES = {
    r"The change's dependencies cannot be installed": Code.INSTALL_FAILED,
    r".* cannot be installed beside the other dependencies": Code.DEPENDENCY_CONFLICT,
    r"The project no longer builds": Code.BUILD_BROKEN,
    r".* is ignored by git, so it is no part of the change": Code.IGNORED_FILE_NEEDED,
    r".* is locked by the plan, and was ": Code.LOCKED_FILE_CHANGED,
}
# and for its `observed`.
_OBSERVED_CODES = {r"the app (exited|did not answer|kept answering)": Code.APP_NOT_STARTED}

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
    """Return a stored verdict or result with codes on the notes and findings that need one."""
    verdict = dict(stored)
    if "coded_notes" in verdict:
        return verdict
    # `Verdict` takes its notes from the plain lists, and keeps the code of a text it finds here.
    verdict["coded_notes"] = [
        {"text": text, "code": _find_code(text, _NOTE_CODES)} for text in verdict.get("notes", [])
    ]
    verdict["findings"] = [_migrate_finding(finding) for finding in verdict.get("findings", [])]
    return verdict


def _migrate_finding(stored: Fields) -> Fields:
    finding = dict(stored)
    code = _find_code(finding.get("message"), _MESSAGE_CODES)
    if code == Code.UNSPECIFIED:
        code = _find_code(finding.get("observed"), _OBSERVED_CODES)
    finding.setdefault("code", code)
    return finding


def _find_code(text: object, codes: dict[str, Code]) -> Code:
    for pattern, code in codes.items():
        if re.match(pattern, str(text)):
            return code
    return Code.UNSPECIFIED
