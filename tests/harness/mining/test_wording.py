"""What a mined task says, and what it keeps from its tests."""

import pytest

from proofmill.harness.bench.mine.commit_message import spec_from
from proofmill.harness.bench.mine.required_names import Wording
from proofmill.harness.bench.mine.skips import Skip
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.repository import open_repository
from support.repos import git, make_repo, write

SAID = "Round prices half up"


@pytest.mark.parametrize(
    "message",
    [
        f"{SAID} (#12)",
        f"{SAID} (fixes #12, closes gh-3)",
        f"Fix #292, fix #205: {SAID}",
        f"{SAID}\r\n\r\nSigned-off-by: A <a@example.invalid>\r\nChange-Id: I12ab\r\n",
        f"{SAID}\n\nCloses: https://example.invalid/o/r/issues/296",
        f"{SAID}\n\nSee https://example.invalid/o/r/pull/7/files.",
        f"{SAID}\n\n(cherry picked from commit 0123456789abcdef)",
        f"{SAID}\n\ndiff --git a/p.py b/p.py\n--- a/p.py\n+++ b/p.py\n@@ -1 +1 @@\n-a\n+b\n",
        f"{SAID}\n\n```python\n    return floor(price + 0.5)\n```\n",
    ],
)
def test_whatever_leads_to_the_patch_is_left_out(message):
    assert spec_from(message, ["    return floor(price + 0.5)"]) == f"{SAID}\n"


def test_a_sentence_shows_where_something_was_left_out():
    message = "Round up with `return floor(price + 0.5)`, as before 1a2b3c4d broke it"
    spec = spec_from(message, ["return floor(price + 0.5)"])
    assert spec == "Round up with [...], as before [...] broke it\n"


@pytest.mark.parametrize(
    "message",
    [
        "Parse colours such as 'a1b2c3d4', and the number 12345678",
        "Add `def total(prices, tax=0):` for baskets",
        "Refuse an empty name\n\n- on sign-up\n- on renaming\n\n    >>> check('')\n    False",
        "空の名前を拒否する",
    ],
)
def test_the_rest_stays_as_it_was_written(message):
    assert spec_from(message, ["def total(prices, tax=0):"]) == f"{message}\n"


@pytest.mark.parametrize(
    "message",
    [
        *("", "fix", "Fix #12", "WIP on the price parser", "Release v7.0.3.", "修正"),
        *("Address review comments", "Add tests, update CHANGELOG and AUTHORS"),
        *(f'Revert "{SAID}"', f"fixup! {SAID}"),
    ],
)
def test_a_message_that_asks_for_nothing_makes_no_spec(message):
    with pytest.raises(Skip, match="no usable message"):
        spec_from(message)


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
def wording(tmp_path_factory):
    repo = make_repo(tmp_path_factory.mktemp("names"), {"shop/prices.py": OLD})
    source = {"shop/prices.py": NEW, "shop/rounding.py": "def half_up(n, **_): ...\n"}
    write(repo, source | {"tests/test_total.py": TEST})
    git(repo, "add", "-A")
    with open_repository(repo) as repository:
        change = Change(repository, "HEAD", git(repo, "write-tree"))
        return Wording.of(change, source, ["tests/test_total.py"], OLD)


def test_new_modules_functions_parameters_and_messages_cannot_be_guessed(wording):
    assert wording.unnamed("Improve the total") == [
        *("dry_run", "half_up", "rounding"),
        "'The basket is empty:'",
    ]


def test_the_spec_can_name_them(wording):
    spec = "Rounding: add half_up() and --dry-run. Say 'the basket is empty: ...'."
    assert wording.unnamed(spec) == []
    failures = ["TypeError: total() got an unexpected keyword argument 'tax'"]
    assert wording.unnamed(spec, failures) == ["tax"]
    assert wording.unnamed(spec.replace("half_up", "HALF_UP")) == ["half_up"]
