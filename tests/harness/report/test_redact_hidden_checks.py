"""What a report withholds."""

import pytest

from proofmill.evaluators.codes import Code
from proofmill.evaluators.verdict import Note
from proofmill.harness.report.redact_hidden_checks import Redaction

ACTIVE = Redaction(is_active=True, hidden_items=frozenset({"unseen"}))


@pytest.mark.parametrize(
    ("code", "text", "is_redacted"),
    [
        (Code.NO_VALID_PLAN, "Reworded: the guard failed on 77731", True),
        (Code.PLAN_WARNING_HIDDEN, "Reworded, and naming no item: 77731", True),
        (Code.PLAN_WARNING, "Reworded: shown printed 77731", False),
        (Code.ITEM_DISPUTED, "The planner gave no valid plan. unseen 77731", False),
    ],
)
def test_a_note_is_redacted_by_its_code_and_not_by_its_wording(code, text, is_redacted):
    note = Note(code=code, text=text)
    assert ("77731" not in ACTIVE.note_text(note)) == is_redacted
    assert Redaction().note_text(note) == text


def test_a_warning_is_redacted_even_if_the_plan_is_lost():
    note = Note(code=Code.PLAN_WARNING_HIDDEN, text="unseen printed 77731")
    assert "77731" not in Redaction(is_active=True).note_text(note)


@pytest.mark.parametrize("folder", ["evidence", "evidence/task/1", "evidence/trial-1"])
def test_hidden_evidence_is_withheld_whatever_the_layout(folder):
    assert ACTIVE.hides_evidence(f"{folder}/hidden/a/findings.json")
    assert not ACTIVE.hides_evidence(f"{folder}/a.log")


@pytest.mark.parametrize(
    ("path", "patch", "is_withheld"),
    [
        ("my-plan.yaml", "+a: 1", True),
        ("criteria.json", '+"hidden": true', True),
        ("criteria.yml", "+- key: unseen", True),
        ("settings.yaml", "+a: 1", False),
        ("plan.py", "+unseen = 1", False),
    ],
)
def test_a_patch_that_may_be_the_plan_is_withheld(path, patch, is_withheld):
    assert ACTIVE.hides_patch(path, patch) == is_withheld
