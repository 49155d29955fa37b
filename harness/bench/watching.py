"""What a trial learns of one of its runs, from the run's events."""

from dataclasses import dataclass, field

from proofmill.harness.record import events
from proofmill.harness.record.result import Result


@dataclass(eq=False)
class EventCollector:
    is_later: bool = False
    """Whether the trial has had a run before this one."""
    judged: list[events.Evaluated] = field(default_factory=list)
    disputed: list[str] = field(default_factory=list)
    models: dict[str, str] = field(default_factory=dict)
    roles: set[str] = field(default_factory=set)
    plan_file: str | None = None
    metered: bool = True
    result: Result = field(default_factory=lambda: Result(outcome="error"))

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.Evaluated():
                self.judged.append(event)
            case events.Disputed(by="generator"):
                self.disputed.append(event.item)
            case events.Prompted():
                self.roles.add(event.role)
            case events.AgentEnded():
                self.metered = False
            case events.Replied():
                self.models[event.role] = event.model
            case events.PlanLocked():
                self.plan_file = event.file

    @property
    def is_broken(self) -> bool:
        """An agent that gives up once it has been judged has failed. Nothing broke."""
        gave_up = not self.metered and (self.result.error or "").startswith("The agent ")
        return self.result.stop == "error" and not (gave_up and (self.judged or self.is_later))
