"""Dispatching jobs within the total budget."""

from concurrent.futures import Future

from proofmill.harness.bench.workers import TotalBudget, WorkerLost, dispatch


def test_the_total_holds_even_if_every_running_trial_spends_its_cap():
    budget, most = TotalBudget(usd=10), 0
    begun, ended = [], []

    def submit(key):
        nonlocal most
        begun.append(key)
        most = max(most, budget.spent_usd + 3 * (len(begun) - len(ended)))
        future = Future()
        future.set_result(2)
        return future

    for key, usd in dispatch(range(20), submit, 8, budget, lambda _: 3):
        ended.append(key)
        budget.spent_usd += usd
    assert (begun, sorted(ended), budget.spent_usd, most) == ([0, 1, 2, 3], [0, 1, 2, 3], 8, 9)
    assert "$8.00 of $10 is spent" in budget.stop_reason


def test_a_lost_worker_gives_a_value_and_the_other_jobs_continue():
    def submit(job):
        future = Future()
        if job == "lost":
            future.set_exception(OSError("it was killed"))
        else:
            future.set_result("a result")
        return future

    results = dict(dispatch(["lost", "fine"], submit, 1, TotalBudget()))
    assert results == {"lost": WorkerLost("The worker was lost: it was killed"), "fine": "a result"}
