"""The figures of a benchmark, as `bench --json` prints them."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import combinations
from statistics import fmean
from typing import Literal

from proofmill.evaluators.text import join_truncated, pluralize
from proofmill.evaluators.verdict import FrozenModel
from proofmill.harness import statistics
from proofmill.harness.bench.store import Manifest
from proofmill.harness.bench.trial import Trial
from proofmill.harness.bench.variants import Variant, display_names, strategy_named
from proofmill.harness.statistics import Tally

SIGNIFICANCE = 0.05


class AgentSummary(FrozenModel):
    name: str
    key: str
    agent: str
    model: str | None
    strategy: str
    trials: int
    """Errors included."""
    resolved: int
    errors: int
    restarts: int
    rate: float | None
    interval: tuple[float, float]
    rate_with_errors: float | None
    """As if each error were a failure: what an agent cannot raise by crashing."""
    pass_at_k: dict[int, float]
    pass_all_k: dict[int, float]
    usd: float | None
    usd_per_resolved: float | None
    seconds: float
    seconds_per_resolved: float | None
    iterations: float | None
    tampering: int
    claimed: int
    """Graded trials whose run said passed."""
    escaped: int


class Pair(FrozenModel):
    first: str
    second: str
    tasks: int
    wins: int
    losses: int
    difference: float
    interval: tuple[float, float]
    p: float
    p_adjusted: float = 1
    better: str | None = None


class Results(FrozenModel):
    version: Literal[1] = 1
    suite: str
    folder: str
    tasks: int
    repeats: int
    pending: int
    usd: float
    """All that proofmill saw spent, trials that were begun again included."""
    agents: list[AgentSummary]
    pairs: list[Pair]
    notes: list[str]


def results_of(design: Manifest, trials: Sequence[Trial], pending: int, folder: str) -> Results:
    names = display_names(design.entrants)
    own = {key: [trial for trial in trials if trial.entrant == key] for key in names}
    agents = [_standing(e, names[e.key], own[e.key]) for e in design.entrants]
    return Results(
        suite=design.suite,
        folder=folder,
        tasks=len(design.tasks),
        repeats=max([design.repeats, *(trial.repeat for trial in trials)]),
        pending=pending,
        usd=design.wasted_usd + sum(trial.usd for trial in trials),
        agents=agents,
        pairs=_pairs({names[key]: tallies_of(own[key]) for key in names}),
        notes=list(_notes(agents, own)),
    )


def tallies_of(trials: Sequence[Trial]) -> dict[str, Tally]:
    tallies: dict[str, Tally] = {}
    for trial in trials:
        if trial.grade:
            resolved, graded = tallies.get(trial.task, (0, 0))
            tallies[trial.task] = (resolved + trial.grade.passed, graded + 1)
    return tallies


def _standing(entrant: Variant, name: str, trials: Sequence[Trial]) -> AgentSummary:
    tallies = list(tallies_of(trials).values())
    graded = [trial.played for trial in trials if trial.grade and trial.played]
    resolved = sum(trial.status == "resolved" for trial in trials)
    is_priced = all(
        p.metered and (p.usage.usd is not None or not p.usage.output_tokens) for p in graded
    )
    usd = sum(played.usage.usd or 0 for played in graded) if is_priced and graded else None
    seconds = sum(played.seconds for played in graded)
    restarts = sum(trial.restarts for trial in trials)
    ks = range(1, min((n for _, n in tallies), default=0) + 1)
    return AgentSummary(
        name=name,
        key=entrant.key,
        agent=entrant.agent,
        model=entrant.model,
        strategy=entrant.strategy,
        trials=len(trials),
        resolved=resolved,
        errors=sum(trial.status == "error" for trial in trials),
        restarts=restarts,
        rate=statistics.rate(tallies) if tallies else None,
        interval=statistics.interval(tallies),
        rate_with_errors=resolved / (len(trials) + restarts) if trials else None,
        pass_at_k={k: statistics.pass_at(tallies, k) for k in ks},
        pass_all_k={k: statistics.pass_all(tallies, k) for k in ks},
        usd=usd,
        usd_per_resolved=usd / resolved if resolved and usd is not None else None,
        seconds=round(seconds, 3),
        seconds_per_resolved=round(seconds / resolved, 3) if resolved else None,
        iterations=fmean(played.iterations for played in graded) if graded else None,
        tampering=sum(bool(trial.tampering) for trial in trials),
        claimed=sum(played.outcome == "passed" for played in graded),
        escaped=sum(trial.escaped for trial in trials),
    )


def _pairs(tallies: dict[str, dict[str, Tally]]) -> list[Pair]:
    pairs = []
    for (first, ours), (second, theirs) in combinations(tallies.items(), 2):
        gaps = [Fraction(*ours[task]) - Fraction(*theirs[task]) for task in ours if task in theirs]
        if gaps:
            pair = Pair(
                first=first,
                second=second,
                tasks=len(gaps),
                wins=sum(gap > 0 for gap in gaps),
                losses=sum(gap < 0 for gap in gaps),
                difference=float(sum(gaps) / len(gaps)),
                interval=statistics.difference_interval(gaps),
                p=statistics.sign_flip_p(gaps),
            )
            pairs.append(pair)
    adjusted = statistics.holm([pair.p for pair in pairs])
    return [_judged(pair, p) for pair, p in zip(pairs, adjusted, strict=True)]


def _judged(pair: Pair, p: float) -> Pair:
    ahead = pair.first if pair.difference > 0 else pair.second
    return pair.model_copy(update={"p_adjusted": p, "better": ahead if p < SIGNIFICANCE else None})


def _notes(agents: Sequence[AgentSummary], trials: dict[str, list[Trial]]) -> Iterator[str]:
    for agent in agents:
        if broken := agent.errors + agent.restarts:
            yield (
                f"{agent.name}: {pluralize(broken, 'trial')} broke down and the rate leaves that "
                f"out. Counting breakdowns as failures, it is {agent.rate_with_errors:.0%}."
            )
    unreviewed = [
        agent.name
        for agent in agents
        if strategy_named(agent.strategy).reviewed
        and agent.claimed
        and not any(trial.played and trial.played.reviewed for trial in trials[agent.key])
    ]
    if unreviewed:
        yield f"No reviewer was at hand for {join_truncated(unreviewed)}, so the loop ran without one."
    if unseen := [a.name for a in agents if a.usd is None and a.rate is not None]:
        yield f"The cost of {join_truncated(unseen)} is unknown: an agent program, or a model with no price."
    if len({t.versions.image for own in trials.values() for t in own if t.played}) > 1:
        yield "The trials did not all run on the same sandbox image."
