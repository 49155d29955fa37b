"""Confidence intervals, pass@k and significance tests.

Repeats of one benchmark task are correlated, so the task, not the trial, is the unit of sampling.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from statistics import NormalDist, fmean, variance

Tally = tuple[int, int]
"""For one task: the number of trials that resolved it, and the number that were graded."""

_NORMAL = NormalDist()
_Z = _NORMAL.inv_cdf(0.975)
_MAX_EXACT_STEPS = 20_000_000


def wilson(successes: float, trials: float) -> tuple[float, float]:
    """Return Wilson's 95% score interval. The counts may be effective ones, and so fractional."""
    if not 0 <= successes <= trials:
        raise ValueError(f"{successes} successes cannot come from {trials} trials")
    if trials == 0:
        return 0.0, 1.0
    centre = (successes + _Z**2 / 2) / (trials + _Z**2)
    margin = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4)
    margin /= trials + _Z**2
    low = max(0.0, centre - margin)
    high = min(1.0, centre + margin)
    # At 0% and 100%, rounding could leave the rate itself just outside its interval.
    if successes == 0:
        low = 0.0
    if successes == trials:
        high = 1.0
    return low, high


def resolve_rate(tallies: Sequence[Tally]) -> float:
    """Return the mean, over tasks, of the share of trials that resolved the task."""
    return fmean(resolved / graded for resolved, graded in tallies)


def resolve_rate_interval(tallies: Sequence[Tally]) -> tuple[float, float]:
    """Return Wilson's 95% interval for the resolve rate, on the effective number of trials."""
    if not tallies:
        return 0.0, 1.0
    effective = _effective_trials(tallies)
    return wilson(resolve_rate(tallies) * effective, effective)


def _effective_trials(tallies: Sequence[Tally]) -> float:
    """Return the number of independent trials that would give the observed variance.

    It is the number of tasks if repeats always agree, and rises to the number of trials.
    """
    tasks = len(tallies)
    rate = resolve_rate(tallies)
    if tasks == 1 or not 0 < rate < 1:
        return float(tasks)
    if_independent = tasks**2 / sum(1 / graded for _, graded in tallies)
    variance_of_rate = variance([resolved / graded for resolved, graded in tallies]) / tasks
    if variance_of_rate == 0:
        return if_independent
    estimate = rate * (1 - rate) / variance_of_rate
    return min(max(estimate, tasks), if_independent)


def pass_at_k(tallies: Sequence[Tally], k: int) -> float:
    """Return the chance that at least one of k trials resolves a task. Each task needs k trials."""
    return fmean(
        1 - math.comb(graded - resolved, k) / math.comb(graded, k) for resolved, graded in tallies
    )


def pass_all_k(tallies: Sequence[Tally], k: int) -> float:
    """Return the chance that all of k trials resolve a task. Each task needs k trials."""
    return fmean(math.comb(resolved, k) / math.comb(graded, k) for resolved, graded in tallies)


def difference_interval(differences: Sequence[Fraction]) -> tuple[float, float]:
    """Return Agresti and Min's 95% interval for the mean of paired differences.

    It is Wald's interval, after adding half a task at +1, half a task at -1 and one task at 0.
    """
    tasks = len(differences) + 2
    mean = float(sum(differences)) / tasks
    mean_square = (float(sum(difference**2 for difference in differences)) + 1) / tasks
    margin = _Z * math.sqrt((mean_square - mean**2) / tasks)
    return max(-1.0, mean - margin), min(1.0, mean + margin)


def sign_flip_p_value(differences: Sequence[Fraction]) -> float:
    """Return the two-sided p-value of the exact sign-flip test on paired differences.

    With one trial for each task this is McNemar's exact test. If there are too many sums to
    count, which takes hundreds of tasks, the normal approximation is used.
    """
    scale = math.lcm(*(difference.denominator for difference in differences))
    sizes = [int(abs(difference) * scale) for difference in differences if difference]
    total = sum(sizes)
    observed = int(abs(sum(differences, Fraction())) * scale)
    if observed == 0:
        return 1.0
    if total * len(sizes) > _MAX_EXACT_STEPS:
        return 2 * _NORMAL.cdf(-observed / math.hypot(*sizes))

    # chances[n] is the probability that the sizes with a flipped sign add up to n.
    chances = [1.0]
    for size in sizes:
        padding = [0.0] * size
        if_kept = chances + padding
        if_flipped = padding + chances
        chances = [(a + b) / 2 for a, b in zip(if_kept, if_flipped, strict=True)]
    return min(1.0, 2 * sum(chances[: (total - observed) // 2 + 1]))


def holm_adjust(p_values: Sequence[float]) -> list[float]:
    """Return the p-values adjusted for multiple comparisons, by Holm's method."""
    count = len(p_values)
    adjusted = [1.0] * count
    highest = 0.0
    for rank, index in enumerate(sorted(range(count), key=lambda index: p_values[index])):
        highest = max(highest, p_values[index] * (count - rank))
        adjusted[index] = min(1.0, highest)
    return adjusted
