"""Telling an agent's failure from an infrastructure error, and choosing the run to submit."""

import pytest

from proofmill.evaluators.verdict import Verdict
from proofmill.harness.bench.trial_runner import EventCollector, Sample
from proofmill.harness.record.result import Result


def failed_sample(kind, message="Reworded.", *, number=1, evaluated=True, ran_cli_agent=True):
    verdicts = [Verdict(outcome="failed")] if evaluated else []
    result = Result(outcome="error", stop="error", error=message, error_kind=kind)
    return Sample(number, result, EventCollector(verdicts, ran_cli_agent=ran_cli_agent))


@pytest.mark.parametrize("message", ["Reworded.", "The agent exited and changed nothing."])
def test_the_kind_of_error_decides_whether_the_agent_gave_up(message):
    assert not failed_sample("agent", message).is_infrastructure_error
    assert failed_sample("sandbox", message).is_infrastructure_error
    assert failed_sample("model", message).is_infrastructure_error


def test_an_agent_gives_up_only_after_it_was_seen_to_work():
    assert failed_sample("agent", evaluated=False).is_infrastructure_error
    assert not failed_sample("agent", evaluated=False, number=2).is_infrastructure_error


def test_another_roles_agent_does_not_count_against_the_built_in_generator():
    assert failed_sample("agent", ran_cli_agent=False).is_infrastructure_error


def test_an_infrastructure_error_ranks_first_and_then_the_best_run():
    empty = Sample(1, Result(outcome="failed"), EventCollector())
    failed = Sample(2, Result(outcome="failed", commit="a"), EventCollector())
    passed = Sample(3, Result(outcome="passed", commit="b"), EventCollector())
    error = failed_sample("sandbox", number=4)
    ranked = sorted([empty, failed, passed, error], key=Sample.sort_key)
    assert [sample.number for sample in ranked] == [4, 3, 2, 1]
