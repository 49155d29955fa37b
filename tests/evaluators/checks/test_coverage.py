"""How the coverage of several processes is combined, and how missed lines are listed."""

import pytest

from proofmill.evaluators.checks.coverage import missed_spans
from proofmill.evaluators.runners.results import LineCoverage, TestRun


@pytest.mark.parametrize(
    ("statements", "missed", "spans"),
    [
        ({1, 2}, set(), []),
        ({1, 2, 5}, {1, 2, 5}, ["1-5"]),
        ({1, 2, 3}, {1, 3}, ["1", "3"]),
        ({1, 11, 22}, {1, 11, 22}, ["1-11", "22"]),
    ],
)
def test_missed_statements_are_listed_as_spans(statements, missed, spans):
    assert missed_spans(LineCoverage(statements=statements, missed=missed)) == spans


def test_a_line_is_missed_only_if_every_process_missed_it():
    run = TestRun()

    run.add_coverage("a.py", LineCoverage(statements={1, 2, 3}, missed={1, 2}))
    run.add_coverage("a.py", LineCoverage(statements={1, 2, 3}, missed={2, 3}))

    assert run.coverage["a.py"].missed == {2}
