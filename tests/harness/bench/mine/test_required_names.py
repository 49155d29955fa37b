"""The names and strings that a commit's tests require and its spec must give."""

import pytest

from proofmill.harness.bench.mine.required_names import find_required_names
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.read_repository import open_repository
from support.repos import git, make_repo, write

OLD = "def total(prices):\n    # No tax yet.\n    return sum(prices)\n"
NEW = """\
from shop.rounding import half_up

def _helper(): ...

def total(prices, dry_run=False, tax=0):
    if not prices:
        raise ValueError(f"The basket is empty: {prices}")
    return sum(prices)
"""
TEST = """\
from shop.rounding import half_up

def test_total(mocker):
    assert total([1], dry_run=True, tax=0) == half_up(1, label="only in the test")
    assert error_of(total, []) == "The basket is empty: []"
"""


@pytest.fixture(scope="module")
def required(tmp_path_factory):
    repo = make_repo(tmp_path_factory.mktemp("names"), {"shop/prices.py": OLD})
    source = {"shop/prices.py": NEW, "shop/rounding.py": "def half_up(n, **_): ...\n"}
    write(repo, source | {"tests/test_total.py": TEST})
    git(repo, "add", "-A")
    with open_repository(repo) as repository:
        change = Change(repository, "HEAD", git(repo, "write-tree"))
        return find_required_names(change, source, ["tests/test_total.py"])


def test_new_modules_functions_parameters_and_messages_cannot_be_guessed(required):
    assert required.missing_from("Improve the total") == [
        *("dry_run", "half_up", "rounding"),
        "'The basket is empty:'",
    ]


def test_the_spec_can_name_them(required):
    spec = "Rounding: add half_up() and --dry-run. Say 'the basket is empty: ...'."
    assert required.missing_from(spec) == []
    failures = ["TypeError: total() got an unexpected keyword argument 'tax'"]
    assert required.missing_from(spec, failures) == ["tax"]
    assert required.missing_from(spec.replace("half_up", "HALF_UP")) == ["half_up"]
