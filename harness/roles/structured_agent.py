"""A read-only agent that answers by calling a tool. The planner and the reviewers run as one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from proofmill.harness.models.conversation import ConversationResult, run_conversation
from proofmill.harness.models.protocol import Model
from proofmill.harness.models.tools import Tool
from proofmill.harness.record.budget import Budget
from proofmill.harness.record.events import Emit, RoleName
from proofmill.harness.roles.read_tools import ReadTools
from proofmill.harness.roles.record_conversation import Transcript
from proofmill.sandbox.git.tree import Tree


@dataclass(frozen=True)
class AgentRequest:
    """What a structured agent is asked, and what it may use to answer."""

    role: RoleName
    system: str
    prompt: str
    answer_tools: Sequence[Tool]
    """Each raises `Finished` to accept the answer, or `ToolError` to have it corrected."""
    files: Tree | None = None
    """The only files that the agent may read."""
    tools: Sequence[Tool] = ()
    """Further tools, such as a browser. They run on the host."""
    max_turns: int = 40


class StructuredAgent(Protocol):
    """A model or a command-line agent that answers requests."""

    @property
    def name(self) -> str: ...

    def ask(self, request: AgentRequest) -> ConversationResult:
        """Run the request in a new conversation, which knows nothing of any other."""


@dataclass
class ModelStructuredAgent:
    """A `StructuredAgent` that talks to a model's API."""

    model: Model
    budget: Budget
    emit: Emit

    @property
    def name(self) -> str:
        return self.model.name

    def ask(self, request: AgentRequest) -> ConversationResult:
        tools = [*request.tools, *request.answer_tools]
        if request.files is not None:
            tools = ReadTools(request.files).tools() + tools
        return run_conversation(
            self.model,
            request.system,
            request.prompt,
            tools,
            max_turns=request.max_turns,
            listener=Transcript(request.role, self.name, request.system, self.budget, self.emit),
            nudge=f"Nobody can reply to you here. Call `{request.answer_tools[0].name}`.",
        )
