"""Intervals for rates that were counted on a sample."""

import math
from statistics import NormalDist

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
