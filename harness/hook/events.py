"""Reads the event that an agent sends to the hook, and puts the answer in that agent's form."""

import json
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any

from proofmill.harness.hook.agents import Agent
from proofmill.tasks.errors import InputError

_START_NAMES = ("SessionStart", "sessionStart")
_STOP_NAMES = ("Stop", "stop", "agentStop", "AfterAgent")


class EventKind(Enum):
    """What has happened in the agent."""

    START = auto()
    STOP = auto()
    ABORT = auto()
    """The person or an error ended the turn, so the agent has not said that it is done."""


@dataclass(frozen=True)
class HookEvent:
    """What the hook needs of an agent's event."""

    kind: EventKind
    session: str
    """The agent's id for the conversation, or "" if it gives none."""
    folder: Path
    sender: Agent
    """The agent whose form the answer takes."""
    source: str = ""
    """Why a session starts, such as `startup`, `resume` or `compact`."""


@dataclass(frozen=True)
class Answer:
    """What the hook has to say. The empty answer lets the agent stop, in silence."""

    to_agent: str = ""
    """If set, the agent is sent back with these words."""
    to_person: str = ""


def parse_event(data: bytes, agent: Agent) -> HookEvent:
    """Return the event in a hook's standard input. Raise InputError if it holds none."""
    try:
        fields = json.loads(data)  # It detects UTF-16, and a BOM.
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise InputError(
            "Standard input holds no JSON object. An agent runs this command, with its event."
        )
    if "cursor_version" in fields:  # Cursor runs the hooks in Claude Code's settings too.
        agent = Agent.cursor
    return HookEvent(
        kind=_kind_of(fields),
        session=_first_text(fields, "conversation_id", "session_id", "sessionId"),
        folder=_folder_of(fields),
        sender=agent,
        source=_first_text(fields, "source"),
    )


def _kind_of(fields: dict[str, Any]) -> EventKind:
    name = _first_text(fields, "hook_event_name")
    # Copilot's own events have no name.
    if name in _START_NAMES or (not name and "source" in fields):
        return EventKind.START
    if name and name not in _STOP_NAMES:
        raise InputError(
            f"The hook is set to run on the event {name[:60]!r}. Leave it only on those that "
            "`proofmill hook install` chooses."
        )
    if fields.get("status") in ("aborted", "error"):
        return EventKind.ABORT
    return EventKind.STOP


def _folder_of(fields: dict[str, Any]) -> Path:
    folder = _first_text(fields, "cwd")
    if folder:
        return Path(folder)
    # Cursor runs a project's hooks in that project's root, and a user's in its own folder.
    here = Path.cwd()
    listed = fields.get("workspace_roots")
    if not isinstance(listed, list):
        return here
    roots = [Path(root) for root in listed if isinstance(root, str)]
    if not roots or here in [root.resolve() for root in roots]:
        return here
    return roots[0]


def _first_text(fields: dict[str, Any], *keys: str) -> str:
    for key in keys:
        value = fields.get(key)
        if value and isinstance(value, str):
            return value
    return ""


def format_answer(answer: Answer, agent: Agent) -> dict[str, str]:
    """Return the JSON object for an agent. It has no key but those that are needed."""
    document = {}
    if agent == Agent.cursor:
        if answer.to_agent:
            document["followup_message"] = answer.to_agent
        return document
    if answer.to_agent:
        document["decision"] = "block"
        document["reason"] = answer.to_agent
    if answer.to_person:
        document["systemMessage"] = answer.to_person
    return document
