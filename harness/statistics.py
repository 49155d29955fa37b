"""Intervals for rates that were counted on a sample."""

import math
from collections.abc import Sequence
from fractions import Fraction
from statistics import NormalDist, fmean, variance

_Z = NormalDist().inv_cdf(0.975)


def wilson(successes: float, trials: float) -> tuple[float, float]:
    """Wilson's 95% score interval. The counts may be effective ones, and so not whole."""
    if not 0 <= successes <= trials:
        raise ValueError(f"{successes} successes cannot come from {trials} trials")
    if trials == 0:
        return 0.0, 1.0
    centre = (successes + _Z**2 / 2) / (trials + _Z**2)
    margin = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4)
    margin /= trials + _Z**2
    # At the two ends, rounding could leave the rate itself just outside its interval.
    return (
        0.0 if successes == 0 else max(0.0, centre - margin),
        1.0 if successes == trials else min(1.0, centre + margin),
    )


# Rates and differences over tasks. Repeats of one task are alike, so the task is the unit.


Tally = tuple[int, int]
"""Of one task: the trials that resolved it, and all that were graded."""
_NORMAL = NormalDist()
_EXACT_STEPS = 20_000_000


def rate(tallies: Sequence[Tally]) -> float:
    return fmean(resolved / graded for resolved, graded in tallies)


def interval(tallies: Sequence[Tally]) -> tuple[float, float]:
    """Wilson's, on an effective number of trials that lies between the tasks and the trials."""
    if not tallies:
        return 0.0, 1.0
    mean, tasks = rate(tallies), len(tallies)
    effective = float(tasks)
    if tasks > 1 and 0 < mean < 1:
        independent = tasks**2 / sum(1 / graded for _, graded in tallies)
        spread = variance([resolved / graded for resolved, graded in tallies]) / tasks
        effective = (
            min(max(mean * (1 - mean) / spread, tasks), independent) if spread else independent
        )
    return wilson(mean * effective, effective)


def pass_at(tallies: Sequence[Tally], k: int) -> float:
    """The chance that at least one of k trials resolves a task. Each tally needs k trials."""
    return fmean(1 - math.comb(n - resolved, k) / math.comb(n, k) for resolved, n in tallies)


def pass_all(tallies: Sequence[Tally], k: int) -> float:
    """The chance that all of k trials do."""
    return fmean(math.comb(resolved, k) / math.comb(n, k) for resolved, n in tallies)


def difference_interval(differences: Sequence[Fraction]) -> tuple[float, float]:
    """Agresti and Min's: Wald's, with half a task added at +1, half at -1 and one at 0."""
    tasks = len(differences) + 2
    mean = float(sum(differences)) / tasks
    squares = (float(sum(d * d for d in differences)) + 1) / tasks
    margin = _NORMAL.inv_cdf(0.975) * math.sqrt((squares - mean**2) / tasks)
    return max(-1.0, mean - margin), min(1.0, mean + margin)


def sign_flip_p(differences: Sequence[Fraction]) -> float:
    """Two-sided, from all ways to swap the two sides' results on a task.

    With one trial for each task this is McNemar's exact test. Where there are too many sums to
    count, which takes hundreds of tasks, the normal approximation stands in.
    """
    scale = math.lcm(*(d.denominator for d in differences))
    sizes = [int(abs(d) * scale) for d in differences if d]
    total, observed = sum(sizes), int(abs(sum(differences, Fraction())) * scale)
    if observed == 0:
        return 1.0
    if total * len(sizes) > _EXACT_STEPS:
        return 2 * _NORMAL.cdf(-observed / math.hypot(*sizes))
    chances = [1.0]  # Of each sum of the sizes that get a minus sign.
    for size in sizes:
        padding = [0.0] * size
        chances = [(a + b) / 2 for a, b in zip(chances + padding, padding + chances, strict=True)]
    return min(1.0, 2 * sum(chances[: (total - observed) // 2 + 1]))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted for making all these comparisons at once."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, p_values[index] * (len(p_values) - rank))
        adjusted[index] = min(1.0, highest)
    return adjusted
