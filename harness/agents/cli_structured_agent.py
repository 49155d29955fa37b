"""A command-line agent as planner or reviewer. It answers through the same tools as a model."""

import logging
import shlex
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace

from proofmill.evaluators.formatting import clip
from proofmill.harness.agents.agent_command import AGENT_TIMEOUT, CliAgent
from proofmill.harness.agents.install import install_agent
from proofmill.harness.agents.proxy import ModelProxy
from proofmill.harness.agents.tool_bridge import (
    CALLS_PER_TURN,
    MAX_REQUEST_BYTES,
    ToolBridge,
    ToolRequest,
    describe_tools,
    run_request,
)
from proofmill.harness.errors import AgentError
from proofmill.harness.models.conversation import ConversationResult
from proofmill.harness.models.protocol import Reply, TokenUsage, ToolResult, UserTurn
from proofmill.harness.models.tools import Finished
from proofmill.harness.record.budget import Budget
from proofmill.harness.record.events import Emit
from proofmill.harness.roles.prompt_templates import render
from proofmill.harness.roles.record_conversation import Transcript
from proofmill.harness.roles.structured_agent import AgentRequest
from proofmill.sandbox.env.workspace import make_git_folder
from proofmill.sandbox.exec.protocol import Backend, CommandResult, Sandbox, SandboxOptions

logger = logging.getLogger(__name__)

MAX_STARTS = 3
_POLL_SECONDS = 0.05
_LOG_LIMIT = 20_000
_LAST_LINE_LIMIT = 300
_NO_ANSWER = "You ended without an accepted answer."


@dataclass
class CliStructuredAgent:
    """A `StructuredAgent` that starts a command-line agent in a new sandbox for each request."""

    agent: CliAgent
    backend: Backend
    limits: SandboxOptions
    budget: Budget
    emit: Emit
    say: Callable[[str], None]

    @property
    def name(self) -> str:
        return self.agent.name

    def ask(self, request: AgentRequest) -> ConversationResult:
        """Run the agent in a sandbox that holds the request's files and no project dependency."""
        self.budget.check()
        environment = install_agent(self.backend, self.agent, None, self.say)
        options = replace(self.limits, environment=environment, network=self.agent.settings.network)
        transcript = Transcript(
            request.role, self.name, "", self.budget, self.emit, self.agent.is_metered
        )
        with closing(self.backend.open(options)) as sandbox:
            bridge = RequestBridge(sandbox, self.agent, request)
            try:
                return AgentSession(self.agent, request, bridge, transcript).run()
            except Finished as finished:
                return ConversationResult("finished", value=finished.value)
            except _TooManyCalls:
                return ConversationResult("turn_cap")


class _TooManyCalls(Exception):
    """The agent has used up its tool calls."""


class RequestBridge(ToolBridge):
    """A bridge to a sandbox that holds a request's files, and a file for its answer."""

    def __init__(self, sandbox: Sandbox, agent: CliAgent, request: AgentRequest) -> None:
        layout = sandbox.layout
        self._role = request.role
        # An agent obeys the hooks, settings and instructions in the folder where it starts.
        # In a change under review the generator wrote those, so the reviewer starts elsewhere.
        if request.role == "reviewer":
            self._start_folder = f"{layout.root}/desk"
        else:
            self._start_folder = layout.work
        self.answer_file = f"{self._start_folder}/proofmill-answer.json"
        if request.files is not None:
            sandbox.load(request.files)
            if self._start_folder == layout.work:
                make_git_folder(sandbox, "0")
        super().__init__(sandbox, agent)

    def start_agent(
        self, prompt: str, previous_answer: str, proxy_variables: Mapping[str, str]
    ) -> int:
        """Start the agent in the background, and return the job's id."""
        layout = self.sandbox.layout
        prompt_file = f"{layout.own}/prompt.md"
        self.sandbox.write(prompt_file, prompt.encode(errors="replace"))
        self.sandbox.write(self.answer_file, previous_answer.encode(errors="replace"))
        variables = self._agent.variables(layout, self._role) | {
            **proxy_variables,
            "PROOFMILL_PROMPT": prompt_file,
            "PROOFMILL_ANSWER": self.answer_file,
            "PROOFMILL_FILES": layout.work,
            "PATH": f"{layout.own}/bin:{layout.system_path}",
        }
        preamble = f"cd {shlex.quote(self._start_folder)} || exit\n"
        return self.sandbox.start(self._agent.argv(preamble), variables, merge_output=True)

    def read_answer_file(self) -> str:
        """Return the answer that the agent left in a file in place of calling a tool."""
        return self._to_text(self.sandbox.read(self.answer_file, MAX_REQUEST_BYTES) or b"")


class AgentSession:
    """Starts the agent and serves its tool calls, again if need be, until an answer is accepted."""

    def __init__(
        self, agent: CliAgent, request: AgentRequest, bridge: RequestBridge, transcript: Transcript
    ) -> None:
        self._agent = agent
        self._request = request
        self._bridge = bridge
        self._transcript = transcript
        self._proxy = ModelProxy(agent.routes, request.role, transcript.budget, transcript.emit)
        self._tools = {tool.name: tool for tool in (*request.tools, *request.answer_tools)}
        self._calls_left = request.max_turns * CALLS_PER_TURN

    def run(self) -> ConversationResult:
        """Return only if no answer was accepted: a tool that accepts one raises `Finished`."""
        answer = ""
        feedback = ""
        for start in range(1, MAX_STARTS + 1):
            logger.debug("Start %d of %s as %s", start, self._agent.name, self._request.role)
            timeout = min(AGENT_TIMEOUT, self._transcript.before_request())
            prompt = self._render_prompt(feedback)
            self._transcript.sent(UserTurn(prompt))
            with self._proxy.serving(self._bridge.sandbox) as proxy_variables:
                job = self._bridge.start_agent(prompt, answer, proxy_variables)
                result = self._serve_calls(job, timeout)
            log = self._agent.redact(result.stdout).strip()
            self._transcript.received(Reply(clip(log, _LOG_LIMIT), (), "done", TokenUsage(), ()))

            previous_answer = answer
            answer = self._bridge.read_answer_file()
            if answer and answer != previous_answer:
                submission = ToolRequest(self._request.answer_tools[0].name, answer)
                feedback = self._call_tool(submission).text
            else:
                self._raise_if_failed(result, log)
            feedback = feedback or _NO_ANSWER
        return ConversationResult("done", feedback)

    def _raise_if_failed(self, result: CommandResult, log: str) -> None:
        self._proxy.raise_if_refused()
        failure = self._agent.describe_failure(result)
        if failure is None:
            return
        self._transcript.budget.check()  # If the time ran out, report that instead.
        # Only the last line: the rest can quote hidden checks, and errors get posted.
        last_line = log.rpartition("\n")[2][:_LAST_LINE_LIMIT]
        role = self._request.role.replace("_", " ")
        raise AgentError(f"The agent {failure}, and gave no answer as {role}.\n{last_line}")

    def _render_prompt(self, feedback: str) -> str:
        preset = self._agent.preset
        command = None
        if preset is None or preset.runs_commands:
            command = self._bridge.command
        return render(
            "cli_agent_request",
            request=self._request,
            files=self._bridge.sandbox.layout.work,
            command=command,
            answer_file=self._bridge.answer_file,
            tools=describe_tools(self._tools.values()),
            feedback=feedback,
        )

    def _serve_calls(self, job: int, timeout: float) -> CommandResult:
        """Answer the agent's tool calls until it exits, times out or reaches the money cap."""
        sandbox = self._bridge.sandbox
        budget = self._transcript.budget  # Its clock stops while a person is being asked.
        deadline = budget.seconds_spent + timeout
        is_over = False
        while budget.seconds_spent < deadline:
            self._proxy.charge()
            request = self._bridge.next_request()
            if request:
                self._bridge.reply(self._call_tool(request))
            elif is_over:
                return sandbox.stop(job)
            elif sandbox.has_ended(job) or self._proxy.has_reached_cap:
                is_over = True  # Look once more, for a call made just before the end.
            else:
                time.sleep(_POLL_SECONDS)
        return replace(sandbox.stop(job), limit="time")

    def _call_tool(self, request: ToolRequest) -> ToolResult:
        """Run one call, unless the agent has used up its calls."""
        if self._calls_left <= 0:
            raise _TooManyCalls
        self._calls_left -= 1
        return run_request(request, self._tools, self._transcript)
