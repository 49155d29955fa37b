"""A plan must cover the requirements of its spec and settle its open questions."""

import pytest

from proofmill.tasks.plan.model import Plan
from proofmill.tasks.spec.model import Spec
from proofmill.tasks.spec.plan_coverage import coverage_gaps

SPEC = Spec("Shop", "", {"1.1": "Sell", "1.10": "Refund"}, {"1.1": "Which currency?"})


def plan(covers=("1.1", "1.10"), **fields):
    item = {"key": "a", "text": "A", "covers": covers, "command": {"run": "python -m shop"}}
    tasks = [{"key": "t", "goal": "Do", "checklist": [item]}]
    fields = {"requirements": SPEC.requirements, "assumptions": {"1.1": "Euro"}} | fields
    return Plan.model_validate({"version": 1, "tasks": tasks, **fields})


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"assumptions": {"1.1: currency": "Euro"}},
        {"assumptions": {"which  currency?": "Euro"}},
        {"assumptions": {}, "open": {"1.1": "Which currency?"}, "covers": ["1.10"]},
    ],
)
def test_no_gap(fields):
    assert coverage_gaps(SPEC, plan(**fields)) == []


@pytest.mark.parametrize(
    ("fields", "gap"),
    [
        ({"requirements": {"1.1": "Sell", "R2": "Refund"}}, '"1.10" ("Refund") is missing'),
        ({"requirements": {"1.1": "Sell", "1.10": " "}}, '"1.10" ("Refund") is missing'),
        ({"covers": ["1.1"]}, "is in no item's `covers`"),
        ({"assumptions": {}}, 'leaves "1.1" unknown'),
        ({"assumptions": {"1.1": ""}}, 'leaves "1.1" unknown'),
        ({"assumptions": {"1.10: how soon?": "At once"}}, 'leaves "1.1" unknown'),
    ],
)
def test_a_gap_is_reported(fields, gap):
    [found] = coverage_gaps(SPEC, plan(**fields))
    assert gap in found
