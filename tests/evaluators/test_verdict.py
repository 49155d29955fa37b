"""The rule that decides an outcome, and how a verdict stores its notes."""

import itertools
import json
from typing import get_args

import pytest
from pydantic import ValidationError

from proofmill.evaluators.codes import Code
from proofmill.evaluators.verdict import (
    Check,
    Finding,
    Note,
    Outcome,
    Status,
    Verdict,
    decide_outcome,
    lower_outcome,
)

NOTE = Note(code=Code.NO_CHANGES, text="Nothing changed")
GAP = Note(code=Code.TEST_SKIPPED, text="Skipped: a", not_checked=True)


def decide(*statuses, error=None, has_evidence=True, has_open_questions=False):
    checks = [Check(key=f"c{n}", status=status, summary="") for n, status in enumerate(statuses)]
    return decide_outcome(
        checks, error=error, has_evidence=has_evidence, has_open_questions=has_open_questions
    )


def test_a_pass_needs_evidence_and_nothing_against_it():
    pairs = itertools.product(get_args(Status), repeat=2)
    flags = itertools.product([None, "broken"], [True, False], [True, False])
    passing = {
        (*statuses, error, evidence, is_open)
        for statuses, (error, evidence, is_open) in itertools.product(pairs, flags)
        if decide(*statuses, error=error, has_evidence=evidence, has_open_questions=is_open)
        == "passed"
    }

    harmless = itertools.product(["passed", "not_applicable"], repeat=2)
    assert passing == {(*statuses, None, True, False) for statuses in harmless}


def test_a_failure_outranks_an_error_and_an_error_outranks_a_doubt():
    assert decide("failed", "unresolved", error="broken") == "failed"
    assert decide("not_run", "unresolved", error="broken") == "error"
    assert decide("passed", "not_run") == "unresolved"


@pytest.mark.parametrize("to", ["failed", "unresolved", "error"])
@pytest.mark.parametrize("outcome", get_args(Outcome))
def test_lowering_keeps_a_failure_and_never_gives_a_pass(outcome, to):
    assert lower_outcome(outcome, to) == ("failed" if outcome == "failed" else to)


def test_notes_are_also_written_as_plain_strings_and_read_back_with_their_codes():
    verdict = Verdict(outcome="passed", coded_notes=[NOTE, GAP])

    written = json.loads(verdict.model_dump_json())

    assert (written["notes"], written["not_checked"]) == ([NOTE.text], [GAP.text])
    assert Verdict.model_validate(written) == verdict


def test_notes_without_codes_are_accepted():
    verdict = Verdict.model_validate({"outcome": "passed", "notes": ["a"], "not_checked": ["b"]})

    assert (verdict.notes, verdict.not_checked) == (["a"], ["b"])
    assert {note.code for note in verdict.coded_notes} == {Code.UNSPECIFIED}


def test_replacing_the_plain_notes_leaves_no_old_text_behind():
    secret = Note(code=Code.PLAN_WARNING, text="The answer is 42")
    verdict = Verdict(outcome="passed", coded_notes=[NOTE, secret, GAP])

    copy = verdict.model_copy(update={"notes": [NOTE.text, "Withheld"]})

    assert copy.coded_notes == [GAP, NOTE, Note(text="Withheld")]


def test_notes_that_are_not_strings_are_refused():
    with pytest.raises(ValidationError):
        Verdict.model_validate({"outcome": "passed", "notes": "one"})


def test_a_code_from_a_later_release_is_read_as_unspecified():
    finding = Finding.model_validate({"check": "x", "message": "y", "code": "not-invented-yet"})

    assert finding.code == Code.UNSPECIFIED
