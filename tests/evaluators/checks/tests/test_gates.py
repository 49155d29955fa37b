"""Gates on the whole run count as the base sets them. No sandbox is involved."""

import pytest

from proofmill.evaluators.checks.tests.gates import compare_gates
from proofmill.evaluators.runners.results import GateFailure, TestRun

MET = TestRun()


def short_by(points):
    return TestRun(gate_failures=[GateFailure(name="floor", message="low", shortfall=points)])


def refused(message):
    return TestRun(gate_failures=[GateFailure(name="end", message=message)])


@pytest.mark.parametrize(
    ("base", "regression", "head", "under_base_gates", "expected"),
    [
        (MET, short_by(2), short_by(2), None, ["failed"]),
        (MET, short_by(2), MET, None, []),
        (MET, short_by(2), MET, MET, []),
        (MET, short_by(2), MET, short_by(1), ["weakened"]),
        (short_by(2), short_by(5), short_by(2), None, ["old"]),
        (short_by(2), short_by(3), short_by(3), None, ["worse"]),
        (short_by(2), short_by(3), short_by(1), short_by(3), ["weakened", "old"]),
        (short_by(2), short_by(2), MET, short_by(2), []),
        (MET, refused("leak"), MET, None, ["weakened"]),
        (MET, refused("leak"), refused("leak"), None, ["failed"]),
        (refused("leak"), refused("leak"), refused("leak"), None, ["old"]),
        (refused("leak"), refused("leak"), refused("leak\n\n9 passed"), None, ["old"]),
        (refused("1 leak"), refused("2 leaks"), refused("2 leaks"), None, ["worse"]),
        (refused("Said:\na"), refused("Said:\nb"), refused("Said:\nb"), None, ["worse"]),
    ],
)
def test_a_gate_is_sorted_by_its_runs(base, regression, head, under_base_gates, expected):
    comparison = compare_gates(base, regression, head, under_base_gates or head)

    assert [kind for kind, gates in vars(comparison).items() if gates] == expected
