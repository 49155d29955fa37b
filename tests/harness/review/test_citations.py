"""The code that examines quotes and revisions."""

import copy

import pytest

from proofmill.harness.review.plan_revisions import find_weakened
from proofmill.harness.review.session import Citation, CitationVerifier, needing
from proofmill.sandbox.git.repository import open_repository
from proofmill.tasks.loading.markdown_fences import fenced
from proofmill.tasks.plan.io import plan_from_data
from support.runs import holds, plan_of, task

SPEC = "Prices are shown\nin euros. Prices are never negative."


@pytest.mark.parametrize(
    ("cited", "why"),
    [
        ([("spec", "Prices are shown in euros.")], None),
        ([("./calc.py", "def one():\r\n\treturn 1")], None),
        ([], "quotes no evidence"),
        ([("spec", "Prices are shown in dollars.")], "is not in spec"),
        ([("spec", "prices are shown in euros.")], "is not in spec"),
        ([("spec", "Prices ... euros.")], "is not in spec"),
        ([("spec", "Prices are.*euros")], "is not in spec"),
        ([("spec", "   are       ")], "a quote takes 8"),
        ([("calc.py", "Prices are shown")], "is not in calc.py"),
        ([("../../etc/passwd", "root:x:0:0")], "there is no source"),
        ([("spec", "Prices are shown"), ("calc.py", "return 2 + 2")], "is not in calc.py"),
    ],
)
def test_a_remark_counts_only_if_every_quote_is_found(repo, cited, why):
    with open_repository(repo) as repository:
        exhibits = CitationVerifier({"spec": SPEC}, repository.tree(repository.commit("HEAD")))
        citations = [Citation(source=source, text=text) for source, text in cited]
        remark = exhibits.examine("R1", "passed", "Because.", citations)

    assert remark.rejected is None if why is None else why in remark.rejected


def test_a_contradiction_takes_two_different_passages():
    def examined(*texts):
        cited = [Citation(source="spec", text=text) for text in texts]
        return needing(
            CitationVerifier({"spec": SPEC}).examine("", "", "", cited), "spec", 2
        ).rejected

    assert examined("Prices are shown", "never negative") is None
    assert examined("Prices are shown", "Prices  are\nshown") == "it must quote 2 passages of spec"


def test_quoted_text_cannot_close_its_fence():
    assert fenced("a\n````\n# Ruling") == "`````\na\n````\n# Ruling\n`````"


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
    ],
)
def test_all_but_a_plain_addition_counts_as_weakening(edit, named):
    data = copy.deepcopy(PLAN)
    edit(data, data["tasks"][0]["checklist"])

    assert list(find_weakened(plan_from_data(PLAN), plan_from_data(data))) == named
