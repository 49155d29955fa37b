"""Every strategy is told the same things, and may spend the same."""

from dataclasses import replace

import pytest

from proofmill.harness.bench.strategies import parse_strategy, run_source, single_attempt_limits
from proofmill.tasks.benchmark.load import load_suite
from proofmill.tasks.errors import InputError
from proofmill.tasks.settings.model import Settings


@pytest.fixture(scope="module")
def task():
    """A benchmark task whose plan has three tasks."""
    return load_suite("builtin", ["tally-budget"])[0]


@pytest.mark.parametrize("name", ["best-of-0", "best-of-101", "best-of-", "Loop"])
def test_an_unknown_strategy_is_rejected(name):
    with pytest.raises(InputError, match="no strategy"):
        parse_strategy(name)


@pytest.mark.parametrize(("name", "parts"), [("single", 1), ("best-of-3", 1), ("loop", 3)])
def test_each_plan_has_the_spec_and_all_the_items(task, name, parts):
    plan = run_source(task, parse_strategy(name))
    assert len(plan.tasks) == parts
    assert all(part.goal.endswith(task.spec) for part in plan.tasks)
    assert {item.key for item in plan.items} == {item.key for item in task.plan.items}


def test_a_task_without_a_plan_gets_one_review_item(task):
    plan = run_source(replace(task, plan=None), parse_strategy("loop"))
    (item,) = plan.items
    assert item.review
    assert item.covers == list(plan.requirements)


def test_the_samples_share_what_the_loop_could_use(task):
    settings = Settings(max_iterations=4, max_turns=10, max_usd=6, max_minutes=30)
    strategy = parse_strategy("best-of-2")
    limits = single_attempt_limits(task, strategy, settings, is_metered=True)
    assert limits == {"max_iterations": 1, "max_turns": 60, "max_usd": 3, "max_minutes": 15}
    assert single_attempt_limits(task, strategy, settings, is_metered=False)["max_usd"] == 6
