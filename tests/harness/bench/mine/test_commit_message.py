"""What a mined task's spec keeps of the commit message."""

import pytest

from proofmill.harness.bench.mine.commit_message import UnusableMessage, spec_from_message

SUBJECT = "Round prices half up"


@pytest.mark.parametrize(
    "message",
    [
        f"{SUBJECT} (#12)",
        f"{SUBJECT} (pull request 12)",
        f"{SUBJECT} (issue 12, PR 13 and bug 14)",
        f"Pull request #12: {SUBJECT}",
        f"{SUBJECT} (fixes #12, closes gh-3)",
        f"Fix #292, fix #205: {SUBJECT}",
        f"{SUBJECT}\r\n\r\nSigned-off-by: A <a@example.invalid>\r\nChange-Id: I12ab\r\n",
        f"{SUBJECT}\n\nCloses: https://example.invalid/o/r/issues/296",
        f"{SUBJECT}\n\nSee https://example.invalid/o/r/pull/7/files.",
        f"{SUBJECT}\n\n(cherry picked from commit 0123456789abcdef)",
        f"{SUBJECT}\n\ndiff --git a/p.py b/p.py\n--- a/p.py\n+++ b/p.py\n@@ -1 +1 @@\n-a\n+b\n",
        f"{SUBJECT}\n\n```python\n    return floor(price + 0.5)\n```\n",
    ],
)
def test_whatever_leads_to_the_patch_is_left_out(message):
    assert spec_from_message(message, ["    return floor(price + 0.5)"]) == f"{SUBJECT}\n"


def test_a_sentence_shows_where_something_was_left_out():
    message = "Round up with `return floor(price + 0.5)`, as before 1a2b3c4d broke it"
    spec = spec_from_message(message, ["return floor(price + 0.5)"])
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
    assert spec_from_message(message, ["def total(prices, tax=0):"]) == f"{message}\n"


@pytest.mark.parametrize(
    "message",
    [
        *("", "fix", "Fix #12", "WIP on the price parser", "Release v7.0.3.", "修正"),
        *("Address review comments", "Add tests, update CHANGELOG and AUTHORS"),
        *(f'Revert "{SUBJECT}"', f"fixup! {SUBJECT}"),
    ],
)
def test_a_message_that_asks_for_nothing_makes_no_spec(message):
    with pytest.raises(UnusableMessage):
        spec_from_message(message)
