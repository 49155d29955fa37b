import pytest
from scipy.stats import binomtest

from proofmill.harness.statistics import wilson


@pytest.mark.parametrize("trials", [1, 2, 7, 164, 10_000])
def test_wilson_agrees_with_scipy(trials):
    for successes in {0, 1, trials // 3, trials - 1, trials}:
        expected = binomtest(successes, trials).proportion_ci(method="wilson")
        low, high = wilson(successes, trials)
        assert (low, high) == pytest.approx(tuple(expected), abs=1e-12)
        assert low <= successes / trials <= high


def test_no_trials_say_nothing():
    assert wilson(0, 0) == (0, 1)


@pytest.mark.parametrize(("successes", "trials"), [(3, 2), (-1, 2)])
def test_impossible_counts(successes, trials):
    with pytest.raises(ValueError, match="cannot come from"):
        wilson(successes, trials)
