"""Puts a conversation into the record, and its cost against the budget."""

from dataclasses import dataclass

from proofmill.harness.models.protocol import Reply, UserTurn
from proofmill.harness.record.budget import Budget
from proofmill.harness.record.events import Emit, Prompted, RecordedCall, Replied, RoleName
from proofmill.harness.record.result import Usage


@dataclass
class Transcript:
    role: RoleName
    model: str
    system: str | None
    budget: Budget
    emit: Emit
    awaits_reply: bool = False

    def before_request(self) -> float:
        self.budget.check()
        return self.budget.seconds_left

    def sent(self, turn: UserTurn) -> None:
        results = [result.text for result in turn.results]
        self.emit(Prompted(role=self.role, system=self.system, text=turn.text, results=results))
        self.system, self.awaits_reply = None, True

    def received(self, reply: Reply) -> None:
        self.awaits_reply = False
        self.budget.charge(reply.usage, self.model)
        self.emit(
            Replied(
                role=self.role,
                model=self.model,
                text=reply.text,
                calls=[
                    RecordedCall(name=call.name, arguments=call.arguments) for call in reply.calls
                ],
                usage=Usage.of(reply.usage),
                total=self.budget.spent,
            )
        )
