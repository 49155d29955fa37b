"""How a role that only reads and answers is asked: planner, plan reviewer and reviewer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from proofmill.harness.budget import Budget
from proofmill.harness.models.conversation import ConversationResult, run_conversation
from proofmill.harness.models.protocol import Model
from proofmill.harness.models.tools import Tool
from proofmill.harness.record.events import Emit, Role
from proofmill.harness.roles.reading import reading_tools
from proofmill.harness.roles.transcript import Transcript
from proofmill.sandbox.git.tree import Tree


@dataclass(frozen=True)
class Question:
    role: Role
    system: str
    prompt: str
    answers: Sequence[Tool]
    """Each raises `Finished` if it accepts the answer, or `ToolError` to have it corrected."""
    files: Tree | None = None
    """All that may be read."""
    tools: Sequence[Tool] = ()
    """Ways to find out more, such as a browser. They run on the host's side."""
    max_turns: int = 40


class Consultant(Protocol):
    name: str

    def consult(self, question: Question) -> ConversationResult:
        """Every question starts afresh, and knows nothing of any other."""


@dataclass
class ModelConsultant:
    model: Model
    budget: Budget
    emit: Emit
    name: str

    def consult(self, question: Question) -> ConversationResult:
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
