"""An agent program as planner or reviewer. It answers through the same tools as a model."""

import json
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace

from proofmill.evaluators.text import clip
from proofmill.harness.agents.desk import Desk, Request
from proofmill.harness.agents.installing import with_program
from proofmill.harness.agents.program import AGENT_SECONDS, Program
from proofmill.harness.budget import Budget
from proofmill.harness.errors import AgentError
from proofmill.harness.models.conversation import ConversationResult
from proofmill.harness.models.protocol import Reply, TokenUsage, ToolCall, ToolResult, UserTurn
from proofmill.harness.models.remote import parse_arguments
from proofmill.harness.models.tools import Finished, run_call
from proofmill.harness.record.events import Emit
from proofmill.harness.roles.consulting import Question
from proofmill.harness.roles.prompt_templates import render
from proofmill.harness.roles.transcript import Transcript
from proofmill.sandbox.exec.protocol import Backend, CommandResult, SandboxOptions

MAX_STARTS = 3
CALLS_FOR_A_TURN = 2  # A model can make several calls in one reply.
_POLL_SECONDS = 0.05
_LOG_LIMIT = 20_000
_LAST_WORDS = 300
_NO_ANSWER = "You ended without an answer that was accepted."


class _TooManyCalls(Exception):
    pass


@dataclass
class ProgramConsultant:
    program: Program
    backend: Backend
    limits: SandboxOptions
    budget: Budget
    emit: Emit
    say: Callable[[str], None]
    name: str

    def consult(self, question: Question) -> ConversationResult:
        """The sandbox holds the program and the question's files, and nothing of the project's."""
        self.budget.check()
        environment = with_program(self.backend, self.program, None, self.say)
        options = replace(self.limits, environment=environment, network=self.program.agent.network)
        transcript = Transcript(question.role, self.name, "", self.budget, self.emit)
        with closing(self.backend.open(options)) as sandbox:
            desk = Desk(sandbox, self.program, question)
            try:
                return _Sitting(self.program, question, desk, transcript).hold()
            except Finished as finished:
                return ConversationResult("finished", value=finished.value)
            except _TooManyCalls:
                return ConversationResult("turn_cap")


class _Sitting:
    def __init__(
        self, program: Program, question: Question, desk: Desk, transcript: Transcript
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
                complaint = self._call(Request(self._question.answers[0].name, answer)).text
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

    def _call(self, request: Request) -> ToolResult:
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
