"""The tool-using loop that every role shares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

from proofmill.harness.models.context_window import ContextWindow
from proofmill.harness.models.protocol import Model, ModelError, Reply, ToolSpec, UserTurn
from proofmill.harness.models.tools import Finished, Tool, run_call

MAX_NUDGES = 3
FEW_TURNS = 3
TRUNCATED = (
    "Your last reply did not arrive whole. Go on from there, in smaller steps, "
    "and repeat any call that was not run."
)


class ConversationListener(Protocol):
    def before_request(self) -> float:
        """The seconds that are left. May raise, to stop the conversation before more is spent."""

    def sent(self, turn: UserTurn) -> None: ...

    def received(self, reply: Reply) -> None: ...


@dataclass(frozen=True)
class ConversationResult:
    """`text` is the last thing that the model said; `value` is what `Finished` carried."""

    reason: Literal["finished", "done", "turn_cap", "refused", "context_full"]
    text: str = ""
    value: Any = None


def run_conversation(
    model: Model,
    system: str,
    prompt: str,
    tools: Sequence[Tool],
    *,
    max_turns: int,
    listener: ConversationListener,
    nudge: str | None = None,
) -> ConversationResult:
    """Let the model use tools until it stops, a tool raises `Finished`, or the turns run out."""
    specs = [tool.spec() for tool in tools]
    by_name = {tool.name: tool for tool in tools}
    history = ContextWindow(system, specs, model.context_tokens)
    turn, text, nudges = UserTurn(prompt), "", 0
    for turns_left in range(max_turns, 0, -1):
        reply = _ask(model, system, specs, history, _with_countdown(turn, turns_left), listener)
        text = reply.text or text
        if reply.stop == "refused" or reply.stop == "context_full":
            return ConversationResult(reply.stop, text)
        try:
            results = tuple([run_call(call, by_name) for call in reply.calls])
        except Finished as finished:
            return ConversationResult("finished", text, finished.value)
        if reply.stop == "truncated":
            turn = UserTurn(TRUNCATED, results)
        elif results:
            turn = UserTurn(results=results)
        elif nudge and nudges < MAX_NUDGES:
            turn, nudges = UserTurn(nudge), nudges + 1
        else:
            return ConversationResult("done", text)
    return ConversationResult("turn_cap", text)


def _ask(
    model: Model,
    system: str,
    specs: Sequence[ToolSpec],
    history: ContextWindow,
    turn: UserTurn,
    listener: ConversationListener,
) -> Reply:
    seconds = listener.before_request()
    listener.sent(history.next_turn(turn))
    while True:
        try:
            reply = model.complete(system, history.turns, specs, seconds)
        except ModelError as error:
            if error.usage.tokens:
                listener.received(Reply("", (), "truncated", error.usage, ()))
            raise
        listener.received(reply)
        if reply.stop == "out_of_time":
            listener.before_request()
            raise ModelError(f"{model.name} gave no reply in the time that was left.")
        if reply.stop != "context_full" or (shorter := history.shrink()) is None:
            history.add_reply(reply)
            return reply
        seconds = listener.before_request()
        listener.sent(shorter)


def _with_countdown(turn: UserTurn, turns_left: int) -> UserTurn:
    if turns_left > FEW_TURNS:
        return turn
    note = f"You have {turns_left} replies left. Bring the work to an end."
    if turns_left == 1:
        note = "This is your last reply. Its tool calls will run, but you will not see the results."
    return replace(turn, text=f"{turn.text}\n\n{note}" if turn.text else note)
