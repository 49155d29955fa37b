"""Which revisions of a plan count as weakening it."""

import copy

import pytest

from proofmill.harness.review.plan_revisions import find_weakened, unused_key
from proofmill.tasks.plan.io import plan_from_data
from support.runs import holds, plan_of, task

ASK = {"request": "GET /", "status": 200}
PLAN = plan_of(
    task(
        "a",
        holds("runs", "test -f a"),
        {"key": "web", "text": "t", "given": ["f"], "http": [ASK], "covers": ["R1"]},
        {"key": "sum", "text": "t", "hidden": True, "covers": ["R1"]}
        | {"examples": {"call": "a:b", "cases": [{"returns": 1}, {"args": [2], "returns": 3}]}},
        {"key": "unit", "text": "t", "pytest": ["test_a.py::test_a", "test_a.py::test_b"]},
        {"key": "read", "text": "t", "review": "Read it."},
    ),
    requirements={"R1": "r"},
    flows={"f": [dict(ASK)]},
    files={"test_a.py": "def test_a(): f()\ndef test_b(): g()\n"},
)


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        (lambda plan, items: items[1]["http"].append(ASK), []),
        (lambda plan, items: items[2]["examples"]["cases"].append({"raises": "E"}), []),
        (lambda plan, items: items.append(holds("more", "false")), []),
        (lambda plan, items: plan["tasks"][0].update(goal="Say more."), []),
        (lambda plan, items: items.pop(0), ["runs"]),
        (lambda plan, items: items[0]["command"].update(exit=1), ["runs"]),
        (lambda plan, items: items[1].update(allow_errors=True), ["web"]),
        (lambda plan, items: items[1].update(covers=[]), ["web"]),
        (lambda plan, items: items[1]["http"].insert(0, {"request": "POST /"}), ["web"]),
        (lambda plan, items: plan["flows"]["f"][0].pop("status"), ["web"]),
        (lambda plan, items: items[2]["examples"]["cases"].pop(), ["sum"]),
        (lambda plan, items: items[2]["examples"]["cases"][0].update(returns=True), ["sum"]),
        (lambda plan, items: items[2].pop("hidden"), ["sum"]),
        (lambda plan, items: items[3]["pytest"].pop(), ["unit"]),
        (lambda plan, items: plan["files"].update({"test_a.py": "x = 1"}), ["test_a.py"]),
        (lambda plan, items: items[4].update(text="Less."), ["read"]),
        (lambda plan, items: items[4].update(review="Glance at it."), ["read"]),
        (lambda plan, items: items[0].update(text="The same command."), []),
    ],
)
def test_all_but_a_plain_addition_counts_as_weakening(edit, named):
    data = copy.deepcopy(PLAN)
    edit(data, data["tasks"][0]["checklist"])

    assert find_weakened(plan_from_data(PLAN), plan_from_data(data)) == named


def test_a_new_key_differs_from_the_others_in_more_than_case():
    assert unused_key("S", ["s1", "S2", "S4"]) == "S3"
