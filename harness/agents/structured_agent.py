"""The sandbox in which an agent program answers a question, and the calls that it sends out."""

import json
import shlex
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace

from proofmill.evaluators.text import clip
from proofmill.harness.agents.cli_agent import AGENT_SECONDS, CliAgent
from proofmill.harness.agents.inside.call_tool import LIMIT
from proofmill.harness.agents.install import install_agent
from proofmill.harness.errors import AgentError
from proofmill.harness.models.conversation import ConversationResult
from proofmill.harness.models.protocol import Reply, TokenUsage, ToolCall, ToolResult, UserTurn
from proofmill.harness.models.remote import parse_arguments
from proofmill.harness.models.tools import Finished, run_call
from proofmill.harness.record.budget import Budget
from proofmill.harness.record.events import Emit
from proofmill.harness.roles.prompt_templates import render
from proofmill.harness.roles.structured_agent import AgentRequest
from proofmill.harness.roles.transcript import Transcript
from proofmill.sandbox.env.workspace import make_git_folder
from proofmill.sandbox.exec.client import inside_source
from proofmill.sandbox.exec.protocol import Backend, CommandResult, Sandbox, SandboxOptions

CALL_LIMIT = 2 * LIMIT  # Room for the name of the tool.


@dataclass(frozen=True)
class ToolRequest:
    tool: str
    written: str


class ToolBridge:
    def __init__(self, sandbox: Sandbox, program: CliAgent, question: AgentRequest) -> None:
        self.sandbox, self._program, self._role = sandbox, program, question.role
        layout = sandbox.layout
        # An agent obeys the hooks, settings and instructions in the folder where it starts.
        # Those in a change under review are the generator's, so the reviewer starts elsewhere.
        self.start = f"{layout.root}/desk" if question.role == "reviewer" else layout.work
        self.answer_file = f"{self.start}/proofmill-answer.json"
        self._calls = f"{layout.own}/calls"
        self._number = 1
        if question.files is not None:
            sandbox.load(question.files)
            if self.start == layout.work:
                make_git_folder(sandbox, "0")
        self._put_command()

    def _put_command(self) -> None:
        layout = self.sandbox.layout
        client, command = f"{layout.own}/call_tool.py", f"{layout.own}/bin/proofmill-tool"
        source = inside_source("proofmill.harness.agents.inside", "call_tool")
        words = shlex.join([layout.python, "-I", "-S", "-X", "utf8", client, self._calls])
        self.sandbox.write(client, source.encode())
        self.sandbox.write(command, f'#!/bin/sh\nexec {words} "$@"\n'.encode())
        script = 'chmod +x "$1" && mkdir "$2"'
        self.sandbox.run(["sh", "-c", script, "sh", command, self._calls], timeout=60)

    @property
    def command(self) -> str:
        """By its full path, since a login shell resets the PATH."""
        return shlex.quote(f"{self.sandbox.layout.own}/bin/proofmill-tool")

    def launch(self, prompt: str, answer: str) -> int:
        layout = self.sandbox.layout
        prompt_file = f"{layout.own}/prompt.md"
        self.sandbox.write(prompt_file, prompt.encode(errors="replace"))
        self.sandbox.write(self.answer_file, answer.encode(errors="replace"))
        ours = {
            "PROOFMILL_PROMPT": prompt_file,
            "PROOFMILL_ANSWER": self.answer_file,
            "PROOFMILL_FILES": layout.work,
            "PATH": f"{layout.own}/bin:{layout.system_path}",
        }
        argv = self._program.argv(f"cd {shlex.quote(self.start)} || exit\nexec </dev/null\n")
        variables = self._program.variables(layout, self._role) | ours
        return self.sandbox.start(argv, variables, merge_output=True)

    def next_request(self) -> ToolRequest | None:
        data = self.sandbox.read(f"{self._calls}/{self._number}.request", CALL_LIMIT)
        if data is None:
            return None
        tool, _, written = data.partition(b"\n")
        return ToolRequest(self._text(tool), self._text(written))

    def reply(self, result: ToolResult) -> None:
        stem, text = f"{self._calls}/{self._number}", result.text
        if result.png:
            self.sandbox.write(f"{stem}.png", result.png)
            text += f"\nThe picture is the file {stem}.png"
        reply = {"text": text.encode(errors="replace").decode(), "is_error": result.is_error}
        self.sandbox.write(f"{stem}.reply", json.dumps(reply).encode())
        self._number += 1

    def left_answer(self) -> str:
        return self._text(self.sandbox.read(self.answer_file, CALL_LIMIT) or b"")

    def _text(self, data: bytes) -> str:
        text = data.decode(json.detect_encoding(data), "replace")
        if (text := text.strip()).startswith("```") and text.endswith("```"):
            text = text.partition("\n")[2].removesuffix("```")
        return self._program.redacted(text).strip()


# An agent program as planner or reviewer. It answers through the same tools as a model.

MAX_STARTS = 3
CALLS_FOR_A_TURN = 2  # A model can make several calls in one reply.
_POLL_SECONDS = 0.05
_LOG_LIMIT = 20_000
_LAST_WORDS = 300
_NO_ANSWER = "You ended without an answer that was accepted."


class _TooManyCalls(Exception):
    pass


@dataclass
class CliStructuredAgent:
    program: CliAgent
    backend: Backend
    limits: SandboxOptions
    budget: Budget
    emit: Emit
    say: Callable[[str], None]
    name: str

    def consult(self, question: AgentRequest) -> ConversationResult:
        """The sandbox holds the program and the question's files, and nothing of the project's."""
        self.budget.check()
        environment = install_agent(self.backend, self.program, None, self.say)
        options = replace(self.limits, environment=environment, network=self.program.agent.network)
        transcript = Transcript(question.role, self.name, "", self.budget, self.emit)
        with closing(self.backend.open(options)) as sandbox:
            desk = ToolBridge(sandbox, self.program, question)
            try:
                return _Sitting(self.program, question, desk, transcript).hold()
            except Finished as finished:
                return ConversationResult("finished", value=finished.value)
            except _TooManyCalls:
                return ConversationResult("turn_cap")


class _Sitting:
    def __init__(
        self, program: CliAgent, question: AgentRequest, desk: ToolBridge, transcript: Transcript
    ) -> None:
        self._program, self._question, self._desk = program, question, desk
        self._transcript = transcript
        self._tools = {tool.name: tool for tool in (*question.tools, *question.answers)}
        self._calls_left = question.max_turns * CALLS_FOR_A_TURN

    def hold(self) -> ConversationResult:
        answer, complaint, log = "", "", ""
        for _ in range(MAX_STARTS):
            seconds = min(AGENT_SECONDS, self._transcript.before_request())
            prompt = self._prompt(complaint)
            self._transcript.sent(UserTurn(prompt))
            done = self._serve(self._desk.launch(prompt, answer), seconds)
            log = self._program.redacted(done.stdout).strip()
            self._transcript.received(Reply(clip(log, _LOG_LIMIT), (), "done", TokenUsage(), ()))
            before, answer = answer, self._desk.left_answer()
            if answer and answer != before:
                complaint = self._call(ToolRequest(self._question.answers[0].name, answer)).text
            elif failure := self._program.failure(done):
                self._transcript.before_request()
                # Only its last words: the rest can quote hidden checks, and errors get posted.
                said = log.rpartition("\n")[2][:_LAST_WORDS]
                role = self._question.role.replace("_", " ")
                raise AgentError(f"The agent {failure}, and gave no answer as {role}.\n{said}")
            complaint = complaint or _NO_ANSWER
        return ConversationResult("done", complaint)

    def _prompt(self, complaint: str) -> str:
        preset, question = self._program.preset, self._question
        specs = [tool.spec() for tool in self._tools.values()]
        return render(
            "program",
            question=question,
            files=self._desk.sandbox.layout.work,
            command=self._desk.command if preset is None or preset.runs_commands else None,
            answer_file=self._desk.answer_file,
            tools=[(spec, json.dumps(spec.schema, ensure_ascii=False)) for spec in specs],
            complaint=complaint,
        )

    def _serve(self, job: int, seconds: float) -> CommandResult:
        """Answers the program's calls until it ends."""
        sandbox, clock = self._desk.sandbox, self._transcript.budget
        deadline, has_ended = clock.seconds_spent + seconds, False
        while clock.seconds_spent < deadline:  # It stands still while a person is asked.
            if request := self._desk.next_request():
                self._desk.reply(self._call(request))
            elif has_ended:
                return sandbox.stop(job)
            elif not (has_ended := sandbox.poll(job).exit_code is not None):
                time.sleep(_POLL_SECONDS)
        return replace(sandbox.stop(job), limit="time")

    def _call(self, request: ToolRequest) -> ToolResult:
        self._calls_left -= 1
        if self._calls_left < 0:
            raise _TooManyCalls
        arguments = parse_arguments(request.written or "{}")
        call = ToolCall("", request.tool[:200], arguments or {})
        self._transcript.received(Reply("", (call,), "tools", TokenUsage(), ()))
        if arguments is None:
            result = ToolResult("", _why_not_json(request.written), is_error=True)
        else:
            result = run_call(call, self._tools)
        self._transcript.sent(UserTurn(results=(result,)))
        return result


def _why_not_json(written: str) -> str:
    try:
        json.loads(written)
    except (ValueError, RecursionError) as error:
        return f"The arguments are not valid JSON: {error}"
    return "The arguments must be one JSON object, with finite numbers and whole characters."
