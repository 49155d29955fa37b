"""Figures in words, the same in the terminal and on the page."""

from proofmill.harness.bench.results import AgentSummary, Pair
from proofmill.harness.text import format_duration

NONE = "-"


def percent(value: float | None) -> str:
    """Never rounded to all or nothing."""
    if value is None:
        return NONE
    return f"{value:.1%}" if 0 < value < 0.01 or 0.99 < value < 1 else f"{value:.0%}"


def points(value: float) -> str:
    return f"{round(value * 100):+d}"


def dollars(value: float | None) -> str:
    if value is None:
        return NONE
    return f"${value:.4f}" if 0 < value < 0.1 else f"${value:,.2f}"


def cells(agent: AgentSummary, k: int) -> dict[str, str]:
    """By heading. `k` is for pass@k and pass^k, which one repeat cannot show."""
    low, high = agent.interval
    repeated = {
        f"pass@{k}": percent(agent.pass_at_k.get(k)),
        f"pass^{k}": percent(agent.pass_all_k.get(k)),
    }
    seconds = agent.seconds_per_resolved
    return {
        "resolved": f"{agent.resolved}/{agent.trials - agent.errors}",
        "rate": percent(agent.rate),
        "95% interval": NONE if agent.rate is None else f"{percent(low)} to {percent(high)}",
        **(repeated if k > 1 else {}),
        "cost each": dollars(agent.usd_per_resolved),
        "time each": NONE if seconds is None else format_duration(seconds),
        "iterations": NONE if agent.iterations is None else f"{agent.iterations:.1f}",
        "tampered": str(agent.tampering),
        "escaped": str(agent.escaped),
        "errors": str(agent.errors),
    }


def common_k(agents: list[AgentSummary]) -> int:
    return min((len(a.pass_at_k) for a in agents if len(a.pass_at_k) > 1), default=1)


def gap(pair: Pair) -> str:
    low, high = map(points, pair.interval)
    return f"{points(pair.difference)} points ({low} to {high})"


def significance(pair: Pair) -> str:
    return "p < 0.001" if pair.p_adjusted < 0.001 else f"p = {pair.p_adjusted:.3f}"


def finding(pair: Pair) -> str:
    return f"{pair.better} is better" if pair.better else "no difference shown"
