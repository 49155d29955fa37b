"""The order in which several workers get their trials."""

from proofmill.harness.bench.suite_runner import spread_over_tasks
from proofmill.harness.bench.trial_record import TrialId


def test_a_task_gets_a_second_worker_only_once_it_is_ready_or_nothing_else_is_left():
    trials = [TrialId(task=task, variant=variant, repeat=1) for task in "abcd" for variant in "12"]
    ready = set()
    order = (each.task + each.variant for each in spread_over_tasks(trials, ready))
    assert [next(order), next(order)] == ["a1", "b1"]
    ready.add("b")
    assert list(order) == ["b2", "c1", "d1", "a2", "c2", "d2"]
