"""Runs the hook as a process: whatever happens, it prints one JSON object, and in time."""

import json
import math
import sys
import threading
from contextlib import redirect_stdout

from proofmill.harness import standby
from proofmill.harness.hook.agent_settings import FORMATS
from proofmill.harness.hook.agents import Agent
from proofmill.harness.hook.deadline import Deadline
from proofmill.harness.hook.error_messages import error_message, missed_deadline_message
from proofmill.harness.hook.events import Answer, EventKind, HookEvent, format_answer, parse_event
from proofmill.harness.hook.untouched import answer_if_untouched
from proofmill.tasks.errors import InputError, quote

DEFAULT_SECONDS = 540
"""A minute less than the time-out that the hook is installed with."""

_SECONDS_TO_CLEAN_UP = 30
_MOST_SECONDS = 86_400


class _Output:
    """Prints the first answer that it is given, and no other."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self._stream = sys.stdout
        self._lock = threading.Lock()
        self._has_answered = False

    def send(self, answer: Answer) -> None:
        with self._lock:
            if self._has_answered:
                return
            self._has_answered = True
            if answer.to_person and not FORMATS[self.agent].shows_messages:
                print(answer.to_person, file=sys.stderr, flush=True)
            print(json.dumps(format_answer(answer, self.agent)), file=self._stream, flush=True)


def run_hook(agent: Agent, seconds: str | None) -> None:
    """Answer the event on standard input. `seconds` is the deadline, as it was typed."""
    output = _Output(agent)
    deadline = Deadline(DEFAULT_SECONDS)
    try:
        if seconds is not None:
            deadline = Deadline(_parse_seconds(seconds))
        _exit_when_overdue(output, deadline)
        with deadline.enforced(), redirect_stdout(sys.stderr):
            event = parse_event(_read_input(), agent)
            output.agent = event.sender
            answer = _answer(event, agent, deadline)
    except (Exception, KeyboardInterrupt) as error:
        answer = Answer(to_person=error_message(error, deadline))
    output.send(answer)


def _answer(event: HookEvent, agent: Agent, deadline: Deadline) -> Answer:
    if event.kind == EventKind.ABORT:
        return Answer()
    if event.kind == EventKind.STOP:
        answer = answer_if_untouched(event)
        if answer is not None:
            return answer
    from proofmill.harness.hook.handle_event import handle_event

    return handle_event(event, agent, deadline)


def _parse_seconds(text: str) -> float:
    """Return the deadline. The parser's own refusal, exit code 2, would send the agent back."""
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= _MOST_SECONDS:
        raise InputError(
            f"--deadline takes a number of seconds, above 0 and up to {_MOST_SECONDS}, "
            f"not {quote(text)}. Correct it in the agent's settings."
        )
    return seconds


def _read_input() -> bytes:
    if sys.stdin is None or sys.stdin.isatty():
        return b""
    return sys.stdin.buffer.read()


def _exit_when_overdue(output: _Output, deadline: Deadline) -> None:
    """End the process if its clean-up hangs. A sandbox ends when its stream to us closes."""

    def answer_and_exit() -> None:
        output.send(Answer(to_person=missed_deadline_message(deadline.seconds)))
        standby.exit_now(0)

    timer = threading.Timer(deadline.seconds + _SECONDS_TO_CLEAN_UP, answer_and_exit)
    timer.daemon = True
    timer.start()
