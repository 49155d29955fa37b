"""How a role that only reads and answers is asked: planner, plan reviewer and reviewer."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from pydantic import BaseModel

from proofmill.harness.models.conversation import ConversationResult, run_conversation
from proofmill.harness.models.protocol import Model
from proofmill.harness.models.tools import Tool
from proofmill.harness.record.budget import Budget
from proofmill.harness.record.events import Emit, RoleName
from proofmill.harness.roles.read_tools import reading_tools
from proofmill.harness.roles.transcript import Transcript
from proofmill.sandbox.git.tree import Tree


@dataclass(frozen=True)
class AgentRequest:
    role: RoleName
    system: str
    prompt: str
    answers: Sequence[Tool]
    """Each raises `Finished` if it accepts the answer, or `ToolError` to have it corrected."""
    files: Tree | None = None
    """All that may be read."""
    tools: Sequence[Tool] = ()
    """Ways to find out more, such as a browser. They run on the host's side."""
    max_turns: int = 40


class StructuredAgent(Protocol):
    name: str

    def consult(self, question: AgentRequest) -> ConversationResult:
        """Every question starts afresh, and knows nothing of any other."""


@dataclass
class ModelStructuredAgent:
    model: Model
    budget: Budget
    emit: Emit
    name: str

    def consult(self, question: AgentRequest) -> ConversationResult:
        reading = [] if question.files is None else reading_tools(question.files)
        return run_conversation(
            self.model,
            question.system,
            question.prompt,
            [*reading, *question.tools, *question.answers],
            max_turns=question.max_turns,
            listener=Transcript(question.role, self.name, question.system, self.budget, self.emit),
            nudge=f"Nobody can answer you here. Call `{question.answers[0].name}`.",
        )


# A model's JSON Schema, as short as a role can be shown it.

_REFERENCE = re.compile(r"#/\$defs/([\w-]+)")


def lean_schema(model: type[BaseModel]) -> dict[str, Any]:
    return dict(lean(model.model_json_schema()))


def lean(schema: Any) -> Any:
    """Without the titles and null alternatives that double a generated schema's length."""
    if isinstance(schema, list):
        return [lean(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    if len(choices := schema.get("anyOf", ())) == 2 and choices[1] == {"type": "null"}:
        schema = {key: value for key, value in schema.items() if key != "anyOf"} | choices[0]
    return {
        key: lean(value)
        for key, value in schema.items()
        if not (key == "title" and isinstance(value, str)) and not (key == "default" and not value)
    }


def without_unused(schema: dict[str, Any]) -> dict[str, Any]:
    """Less the definitions that nothing refers to."""
    top = {key: value for key, value in schema.items() if key != "$defs"}
    used: dict[str, Any] = {}
    while names := set(_REFERENCE.findall(json.dumps([top, used]))) - set(used):
        used |= {name: schema["$defs"][name] for name in sorted(names)}
    return top | {"$defs": used}
