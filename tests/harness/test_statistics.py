"""The figures agree with SciPy, and the intervals cover the truth as often as they say."""

import random
from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from proofmill.harness import statistics


@pytest.mark.parametrize(("resolved", "tasks"), [(0, 12), (1, 1), (5, 12), (164, 164), (1, 300)])
def test_one_trial_for_each_task_gives_wilsons_interval(resolved, tasks):
    tallies = [(1, 1)] * resolved + [(0, 1)] * (tasks - resolved)
    expected = stats.binomtest(resolved, tasks).proportion_ci(method="wilson")
    assert statistics.resolve_rate_interval(tallies) == pytest.approx(tuple(expected))


def test_repeats_that_agree_do_not_narrow_the_interval():
    once = statistics.resolve_rate_interval([(1, 1)] * 5 + [(0, 1)] * 7)
    assert statistics.resolve_rate_interval([(9, 9)] * 5 + [(0, 9)] * 7) == pytest.approx(once)
    coins = stats.binomtest(60, 120).proportion_ci(method="wilson")
    assert statistics.resolve_rate_interval([(5, 10)] * 12) == pytest.approx(tuple(coins))


@pytest.mark.parametrize(("wins", "losses", "ties"), [(6, 0, 6), (3, 9, 0), (4, 4, 1), (90, 61, 9)])
def test_one_trial_for_each_task_gives_mcnemars_exact_test(wins, losses, ties):
    differences = [Fraction(difference) for difference in [1] * wins + [-1] * losses + [0] * ties]
    assert statistics.sign_flip_p_value(differences) == pytest.approx(
        stats.binomtest(wins, wins + losses).pvalue
    )


@pytest.mark.parametrize("seed", range(5))
def test_with_repeats_it_is_the_exact_permutation_test(seed):
    rng = random.Random(seed)
    differences = [
        Fraction(rng.randint(0, 3), 3) - Fraction(rng.randint(0, 3), 4) for _ in range(10)
    ]
    sample = np.array([int(difference * 12) for difference in differences])
    expected = stats.permutation_test((sample,), np.sum, permutation_type="samples")
    assert statistics.sign_flip_p_value(differences) == pytest.approx(expected.pvalue)


def test_very_many_tasks_are_approximated_closely():
    differences = [Fraction(1)] * 2600 + [Fraction(-1)] * 2450
    assert statistics.sign_flip_p_value(differences) == pytest.approx(
        stats.binomtest(2600, 5050).pvalue, 0.05
    )


def test_the_interval_of_a_difference_is_agresti_and_mins():
    differences = [Fraction(difference) for difference in [1] * 9 + [-1] * 2 + [0] * 19]
    table = stats.rv_discrete(values=([1, -1, 0], np.array([9.5, 2.5, 20]) / 32))
    expected = stats.norm.interval(0.95, table.mean(), table.std() / 32**0.5)
    assert statistics.difference_interval(differences) == pytest.approx(expected)


def test_pass_at_k_counts_every_choice_of_k_trials():
    choices = list(combinations([True, True, False, False, False], 2))
    assert statistics.pass_at_k([(2, 5)], 2) == pytest.approx(np.mean(list(map(any, choices))))
    assert statistics.pass_all_k([(2, 5)], 2) == pytest.approx(np.mean(list(map(all, choices))))


def test_holm_adjusts_each_p_value_by_its_rank():
    assert statistics.holm_adjust([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


@pytest.mark.parametrize("repeats", [1, 5])
def test_intervals_cover_the_true_rate_when_tasks_differ_in_difficulty(repeats):
    """An agent that resolves 60% of tasks, and one that does so four times in five of those."""
    rng, rounds = np.random.default_rng(repeats), 400
    covered = paired = 0
    for _ in range(rounds):
        chances = rng.beta(0.6, 0.4, 20)
        first, second = (rng.binomial(repeats, share * chances).tolist() for share in (1, 0.8))
        low, high = statistics.resolve_rate_interval([(resolved, repeats) for resolved in first])
        covered += low <= 0.6 <= high
        differences = [Fraction(a - b, repeats) for a, b in zip(first, second, strict=True)]
        low, high = statistics.difference_interval(differences)
        paired += low <= 0.12 <= high
    assert 0.92 <= covered / rounds <= 0.98
    assert paired / rounds >= 0.92


@pytest.mark.parametrize("trials", [1, 2, 7, 164, 10_000])
def test_wilson_agrees_with_scipy(trials):
    for successes in {0, 1, trials // 3, trials - 1, trials}:
        expected = stats.binomtest(successes, trials).proportion_ci(method="wilson")
        low, high = statistics.wilson(successes, trials)
        assert (low, high) == pytest.approx(tuple(expected), abs=1e-12)
        assert low <= successes / trials <= high


def test_no_trials_give_the_widest_interval():
    assert statistics.wilson(0, 0) == (0, 1)


@pytest.mark.parametrize(("successes", "trials"), [(3, 2), (-1, 2)])
def test_impossible_counts_are_rejected(successes, trials):
    with pytest.raises(ValueError, match="cannot come from"):
        statistics.wilson(successes, trials)
