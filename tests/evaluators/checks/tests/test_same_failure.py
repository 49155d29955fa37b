"""When a failure on the change is the one that the base has. No sandbox is involved."""

import random
import uuid

import pytest

from proofmill.evaluators.checks.tests.same_failure import (
    ComparedTrees,
    Failure,
    Likeness,
    compare_failures,
    is_explained_by_chance,
)
from proofmill.evaluators.runners.results import Subtests, TestResult, TestRun
from proofmill.sandbox.git.tree import Tree

TEST = "cart.spec::adds"
BASE = Tree().overlay({"cart.spec": "one()\ntwo()\n", "cart.src": "fail early\nfail late\n"})
UNEDITED = ComparedTrees(BASE, BASE)


def failure(message="no", frames=(), subtests=None, **fields):
    result = TestResult(outcome="failed", message=message, frames=list(frames), **fields)
    return Failure(TEST, result, subtests or Subtests())


def noisy_message(chance):
    return (
        f"<Cart at {chance.getrandbits(47) | 2**46:#x}> {uuid.UUID(int=chance.getrandbits(128))} "
        f"in '/tmp/run-{chance.randrange(99)}/a' at 10:{chance.randrange(60):02}:07"
        f" ({1_700_000_000 + chance.random() * 1e6}), cart.py:{chance.randrange(999)}, "
        f"line {chance.randrange(999)}, after {chance.random():.3f}s"
    )


def test_noise_makes_no_difference_and_hides_no_observed_value():
    chance = random.Random(14)
    for _ in range(50):
        before = failure(f"{noisy_message(chance)}: 5 != 6")
        same = failure(f"{noisy_message(chance)}: 5 != 6")
        other = failure(f"{noisy_message(chance)}: 7 != 6")

        assert compare_failures(before, same, UNEDITED) == Likeness.SAME
        assert compare_failures(before, other, UNEDITED) == Likeness.DIFFERENT


@pytest.mark.parametrize(
    ("before", "now"),
    [("KeyError: 'a'", "TypeError: 'a'"), ("0.25 != 1", "0.5 != 1"), ("0x1f != 0", "0x2f != 0")],
)
def test_another_exception_or_value_is_another_failure(before, now):
    assert compare_failures(failure(before), failure(now), UNEDITED) == Likeness.DIFFERENT


@pytest.mark.parametrize(
    ("before", "now", "expected"),
    [
        ([("cart.spec", 2)], [("cart.spec", 1)], Likeness.WORSE),
        ([("cart.spec", 1)], [("cart.spec", 2)], Likeness.DIFFERENT),
        (
            [("cart.src", 2), ("cart.spec", 1)],
            [("cart.src", 1), ("cart.spec", 1)],
            Likeness.DIFFERENT,
        ),
        ([("/lib/a", 5), ("cart.spec", 1)], [("/lib/b", 9), ("cart.spec", 1)], Likeness.SAME),
        ([("cart.spec", 1)], [], Likeness.SAME),
    ],
)
def test_the_place_counts_in_the_test_and_in_the_project(before, now, expected):
    assert compare_failures(failure(frames=before), failure(frames=now), UNEDITED) == expected


@pytest.mark.parametrize(
    ("text", "line", "expected"),
    [
        ("\n\nfail early\n  fail late\n", 4, Likeness.SAME),
        ("\nfail early\nfail late\n", 2, Likeness.DIFFERENT),
        ("fail early\n\nfail later\n", 3, Likeness.SAME),
    ],
)
def test_a_line_may_move_or_be_rewritten(text, line, expected):
    sources = ComparedTrees(BASE, BASE.overlay({"cart.src": text}))
    before = failure(frames=[("cart.src", 2)])

    assert compare_failures(before, failure(frames=[("cart.src", line)]), sources) == expected


def test_a_test_that_no_longer_gets_past_its_fixture_is_worse():
    assert compare_failures(failure(), failure(in_setup=True), UNEDITED) == Likeness.WORSE


@pytest.mark.parametrize(
    ("passed", "failed", "expected"),
    [
        (2, [("a", "no"), ("b", "no")], Likeness.SAME),
        (3, [("b", "no")], Likeness.SAME),
        (1, [("a", "no"), ("b", "no")], Likeness.WORSE),
        (2, [("a", "no"), ("c", "no")], Likeness.WORSE),
        (2, [("a", "no"), ("b", "never")], Likeness.DIFFERENT),
    ],
)
def test_subtests_may_be_mended_but_not_traded(passed, failed, expected):
    before = failure(subtests=Subtests(passed=2, failed=[("a", "no"), ("b", "no")]))
    now = failure(subtests=Subtests(passed=passed, failed=failed))

    assert compare_failures(before, now, UNEDITED) == expected


def test_an_error_after_a_failed_subtest_is_not_lost():
    run = TestRun()
    run.add_subtest(TEST, "a", failure("no").result)
    run.add_result(TEST, failure("TypeError", [("cart.spec", 2)]).result)

    assert run.subtests[TEST].failed == [("a", "no"), ("", "TypeError")]


@pytest.mark.parametrize(
    ("reruns", "now", "expected"),
    [
        (["id k3 has 5", "id z9 has 5"], "id q1 has 5", True),
        (["id k3 has 5", "id z9 has 5"], "id q1 has 7", False),
        (["id k3 has 5", "id k3 has 5"], "id q1 has 5", False),
        (["timed out", "refused"], "refused", True),
        ([], "no", False),
    ],
)
def test_only_what_varies_on_the_base_may_vary(reruns, now, expected):
    failures = [failure(message) for message in reruns]

    assert is_explained_by_chance(failures, failure(now), UNEDITED) == expected
