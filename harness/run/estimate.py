"""What building a plan may cost, from list prices and assumed sizes of conversations."""

from dataclasses import dataclass

from proofmill.harness.agents.cli_agent import BUILTIN
from proofmill.harness.models.prices import cost
from proofmill.harness.models.protocol import TokenUsage
from proofmill.tasks.plan.model import Plan, Task
from proofmill.tasks.settings.model import RoleSettings, Settings

_CHARACTERS_IN_A_TOKEN = 4


@dataclass(frozen=True)
class _Conversation:
    """Assumed, not measured. All but `turns` count tokens."""

    turns: int
    opening: int
    """Instructions and tools, before the plan's own text."""
    reply: int
    results: int
    """What tools add after each reply."""


_SHORT = _Conversation(turns=3, opening=1500, reply=200, results=300)
_LONG = _Conversation(turns=30, opening=8000, reply=800, results=2000)


@dataclass(frozen=True)
class Estimate:
    low: float | None
    """USD. Both are None if the cost cannot be known."""
    high: float | None
    why_unknown: str = ""

    def __str__(self) -> str:
        if self.low is None or self.high is None:
            return f"unknown ({self.why_unknown})"
        return f"{_dollars(self.low)} to {_dollars(self.high)} (a rough guess from list prices)"


class _Unknown(Exception):
    pass


def estimate(plan: Plan, settings: Settings, *, agent_generates: bool = False) -> Estimate:
    """Low: each task passes at a first, short attempt. High: each uses every attempt, at length."""
    if agent_generates or _is_program(settings.roles.generator):
        return Estimate(None, None, "an agent program generates, and pays its own way")
    try:
        low = _run_cost(plan, settings, _SHORT, attempts=1)
        return Estimate(low, _run_cost(plan, settings, _LONG, settings.max_iterations))
    except _Unknown as reason:
        return Estimate(None, None, str(reason))


def over_budget(
    plan: Plan, settings: Settings, *, agent_generates: bool = False, spent: float = 0
) -> str | None:
    """A refusal, if even the low estimate is more than `max_usd` leaves after `spent`."""
    if settings.max_usd is None:
        return None
    low = estimate(plan, settings, agent_generates=agent_generates).low
    if low is None or spent + low <= settings.max_usd:
        return None
    gone = f", of which {_dollars(spent)} is spent" if spent else ""
    return (
        f"Even if each task passes at once, this plan will cost about {_dollars(low)}. "
        f"The budget is ${settings.max_usd:g}{gone}. "
        "Raise --max-usd, choose a cheaper --model, or build fewer tasks at a time."
    )


def _run_cost(plan: Plan, settings: Settings, shape: _Conversation, attempts: int) -> float:
    roles = settings.roles
    turns = min(shape.turns, settings.max_turns)
    is_reviewed = settings.review and not _is_program(roles.reviewer)
    total = 0.0
    for task in plan.tasks:
        size = _task_size(plan, task)
        total += attempts * _conversation_cost(roles.generator, shape, turns, size)
        if is_reviewed and any(item.review for item in task.checklist):
            total += attempts * _conversation_cost(roles.reviewer, shape, shape.turns, size)
    if is_reviewed:  # The last pass over the whole spec.
        size = len(plan.model_dump_json(exclude_unset=True))
        total += _conversation_cost(roles.reviewer, shape, shape.turns, size)
    return total


def _is_program(role: RoleSettings) -> bool:
    return role.agent not in (None, BUILTIN)


def _task_size(plan: Plan, task: Task) -> int:
    files = {path for item in task.checklist for path in item.test_files}
    tests = sum(len(plan.files.get(path, "")) for path in files)
    return len(task.model_dump_json(exclude_unset=True)) + tests


def _conversation_cost(
    role: RoleSettings, shape: _Conversation, turns: int, characters: int
) -> float:
    """Each request reads the one before it from the cache, and writes what is new."""
    model = role.model
    cached, new, total = 0, shape.opening + characters // _CHARACTERS_IN_A_TOKEN, 0.0
    for _ in range(turns):
        usage = TokenUsage(
            output_tokens=shape.reply, cache_read_tokens=cached, cache_write_tokens=new
        )
        if (price := cost(model, usage)) is None:
            raise _Unknown(f"no price is known for {model}")
        total += price
        cached, new = cached + new, shape.reply + shape.results
    return total


def _dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.01 or not amount else f"${amount:.4f}"
