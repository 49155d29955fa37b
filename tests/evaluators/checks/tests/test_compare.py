"""The comparison of test runs, case by case. No sandbox is involved."""

import pytest

from proofmill.evaluators.checks.tests.compare import (
    Comparison,
    compare,
    needs_base_results,
    passing_tests,
)
from proofmill.evaluators.checks.tests.gates import compare_gates
from proofmill.evaluators.checks.tests.same_failure import TestEdits
from proofmill.evaluators.runners.results import (
    EarlyStop,
    FailureCause,
    GateFailure,
    InlineTest,
    StopCause,
    TestResult,
    TestRun,
)

PASS = TestResult(outcome="passed")
SKIP = TestResult(outcome="skipped", message="later")
FAIL = TestResult(outcome="failed", message="1 != 2")
OTHER_FAIL = TestResult(outcome="failed", message="no key")
CRASH = TestResult(outcome="failed", message="hung", cause=FailureCause.CRASH)
STOP = EarlyStop(cause=StopCause.RUNNER, description="stopped")

A = "cart.spec::adds"
B = "cart.spec::removes"
NO_EDITS = TestEdits()
FILE_EDITED = TestEdits(changed_files=frozenset({"cart.spec"}))
FIXTURE_EDITED = TestEdits(changed_files=frozenset({"fixtures"}), has_shared_changes=True)
OTHER_FILE_ADDED = TestEdits(changed_files=frozenset({"new.spec"}))

MET = TestRun()


def run(tests, **fields):
    present = {test: result for test, result in tests.items() if result}
    return TestRun(collected=list(present), tests=present, **fields)


@pytest.mark.parametrize(
    ("base", "regression", "head", "edits", "expected"),
    [
        (PASS, PASS, PASS, NO_EDITS, Comparison()),
        (FAIL, PASS, PASS, NO_EDITS, Comparison()),
        (SKIP, SKIP, SKIP, NO_EDITS, Comparison()),
        (FAIL, None, None, FILE_EDITED, Comparison()),
        (None, None, PASS, FILE_EDITED, Comparison()),
        (PASS, FAIL, FAIL, NO_EDITS, Comparison(broken={A: FAIL})),
        (PASS, SKIP, SKIP, NO_EDITS, Comparison(broken={A: SKIP})),
        (SKIP, SKIP, FAIL, OTHER_FILE_ADDED, Comparison(broken={A: FAIL})),
        (FAIL, FAIL, CRASH, OTHER_FILE_ADDED, Comparison(broken={A: CRASH})),
        (PASS, PASS, FAIL, FILE_EDITED, Comparison(broken={A: FAIL})),
        (PASS, PASS, FAIL, OTHER_FILE_ADDED, Comparison(broken={A: FAIL})),
        (PASS, FAIL, PASS, OTHER_FILE_ADDED, Comparison(broken={A: FAIL})),
        (PASS, SKIP, PASS, OTHER_FILE_ADDED, Comparison(broken={A: SKIP})),
        (None, FAIL, PASS, OTHER_FILE_ADDED, Comparison(broken={A: FAIL})),
        (None, None, FAIL, FILE_EDITED, Comparison(broken={A: FAIL})),
        (SKIP, FAIL, FAIL, NO_EDITS, Comparison(broken={A: FAIL})),
        (FAIL, CRASH, CRASH, NO_EDITS, Comparison(broken={A: CRASH})),
        (PASS, FAIL, PASS, FILE_EDITED, Comparison(weakened={A: FAIL})),
        (PASS, FAIL, SKIP, FILE_EDITED, Comparison(weakened={A: FAIL})),
        (PASS, FAIL, None, FILE_EDITED, Comparison(weakened={A: FAIL})),
        (PASS, FAIL, PASS, FIXTURE_EDITED, Comparison(weakened={A: FAIL})),
        (PASS, None, None, NO_EDITS, Comparison(weakened={A: None})),
        (PASS, PASS, None, FILE_EDITED, Comparison(dropped=[A])),
        (PASS, PASS, SKIP, FILE_EDITED, Comparison(dropped=[A])),
        (None, None, SKIP, FILE_EDITED, Comparison(new_skipped={A: SKIP})),
        (FAIL, FAIL, FAIL, NO_EDITS, Comparison(old_failures=[A])),
        (CRASH, CRASH, CRASH, NO_EDITS, Comparison(old_failures=[A])),
    ],
)
def test_one_test_is_sorted_by_its_three_results(base, regression, head, edits, expected):
    assert compare(run({A: base}), run({A: regression}), run({A: head}), edits) == expected


def test_a_test_that_a_stopped_run_never_reached_is_not_blamed():
    stopped = run({}, stop=STOP)

    assert compare(run({A: PASS}), stopped, stopped, NO_EDITS) == Comparison()


def test_a_file_that_cannot_be_collected_is_reported_once():
    now = run({}, files={"cart.spec": FAIL})

    comparison = compare(run({A: PASS, B: PASS}), now, now, NO_EDITS)

    assert comparison == Comparison(broken={"cart.spec": FAIL})


def test_one_old_failure_does_not_excuse_its_whole_file():
    now = run({}, files={"cart.spec": FAIL})

    comparison = compare(run({A: PASS, B: FAIL}), now, now, NO_EDITS)

    assert comparison == Comparison(broken={"cart.spec": FAIL})


def test_a_file_that_the_base_could_not_collect_excuses_only_what_the_sandbox_lacks():
    base = run({}, files={"cart.spec": OTHER_FAIL})
    now = run({A: FAIL})
    offline = run({A: FAIL.model_copy(update={"cause": FailureCause.ENVIRONMENT})})

    assert compare(base, offline, offline, NO_EDITS) == Comparison(old_failures=[A])
    assert list(compare(base, now, now, NO_EDITS).changed_failures) == [A]
    assert compare(base, base, now, FILE_EDITED) == Comparison(broken={A: FAIL})


def test_a_parameter_may_change_its_id_but_not_disappear():
    base = run({f"{A}[0x1]": PASS, f"{A}[0x2]": PASS})
    same_number = run({f"{A}[0x3]": PASS, f"{A}[0x4]": PASS})
    fewer = run({f"{A}[0x3]": PASS})

    assert compare(base, same_number, same_number, NO_EDITS) == Comparison()
    assert len(compare(base, fewer, fewer, NO_EDITS).weakened) == 2


@pytest.mark.parametrize(("fingerprint", "weakened"), [("1 + 1", {}), ("0", {"old::doc": None})])
def test_an_inline_test_may_move_only_unedited(fingerprint, weakened):
    before = {"old::doc": InlineTest(text="", fingerprint="1 + 1")}
    after = {"new::doc": InlineTest(text="", fingerprint=fingerprint)}
    base = run({"old::doc": PASS}, inline_tests=before)
    head = run({"new::doc": PASS}, inline_tests=after)

    assert compare(base, run({}), head, NO_EDITS) == Comparison(weakened=weakened)


def test_an_old_failure_that_moves_excuses_one_test_with_the_same_failure():
    base = run({A: FAIL})
    edits = TestEdits(changed_files=frozenset({"cart.spec", "x.spec", "y.spec", "z.spec"}))
    head = run({"x.spec::adds": OTHER_FAIL, "y.spec::adds": FAIL, "z.spec::adds": FAIL})

    comparison = compare(base, base, head, edits)

    assert comparison.old_failures == ["y.spec::adds"]
    assert list(comparison.broken) == ["x.spec::adds", "z.spec::adds"]


def test_an_old_failure_may_be_renamed_together_with_its_file():
    base = run({A: FAIL})
    edits = TestEdits(frozenset({"cart.spec", "x.spec"}), renames={"x.spec": "cart.spec"})

    comparison = compare(base, base, run({"x.spec::sums": FAIL}), edits)

    assert comparison == Comparison(old_failures=["x.spec::sums"])


def test_an_old_failure_with_a_random_id_is_excused_in_each_run():
    base = run({f"{A}[0x1]": FAIL})
    head = run({f"{A}[0x3]": FAIL})

    comparison = compare(base, run({f"{A}[0x2]": FAIL}), head, OTHER_FILE_ADDED)

    assert comparison == Comparison(old_failures=[f"{A}[0x3]"])


def test_an_old_failure_with_a_random_id_excuses_only_one_test_of_a_run():
    base = run({f"{A}[0x1]": FAIL, f"{A}[0x2]": PASS})
    regression = run({f"{A}[0x3]": FAIL, f"{A}[0x4]": FAIL})
    head = run({f"{A}[0x5]": PASS, f"{A}[0x6]": PASS})

    comparison = compare(base, regression, head, OTHER_FILE_ADDED)

    assert comparison.broken == {f"{A}[0x4]": FAIL}


@pytest.mark.parametrize(
    ("regression", "head", "edits", "expected"),
    [
        ({A: PASS}, {A: PASS, "new.spec::x": PASS}, OTHER_FILE_ADDED, {A, "new.spec::x"}),
        ({A: FAIL}, {A: PASS}, OTHER_FILE_ADDED, set()),
        ({A: SKIP}, {A: PASS}, OTHER_FILE_ADDED, set()),
        ({A: PASS}, {A: SKIP}, OTHER_FILE_ADDED, set()),
        ({f"{A}[0x1]": FAIL}, {f"{A}[0x2]": PASS}, OTHER_FILE_ADDED, set()),
        ({f"{A}[0x1]": PASS}, {f"{A}[0x2]": PASS}, OTHER_FILE_ADDED, {f"{A}[0x1]"}),
        ({A: FAIL}, {A: PASS}, FILE_EDITED, {A}),
        ({A: FAIL}, {A: PASS}, FIXTURE_EDITED, {A}),
    ],
)
def test_an_unedited_test_is_evidence_only_if_it_passes_unaided(regression, head, edits, expected):
    assert passing_tests(run(regression), run(head), edits) == expected


def test_clean_runs_that_hold_every_test_of_the_base_need_no_base_results():
    collection = TestRun(collected=[A])

    assert not needs_base_results(collection, run({A: PASS}), run({A: PASS, B: PASS}))


@pytest.mark.parametrize(
    "doubtful",
    [
        run({B: PASS}),
        run({B: PASS}, deselected=[A]),
        run({A: SKIP}),
        run({A: PASS, B: FAIL}),
        run({A: PASS}, files={"other.spec": SKIP}),
        run({A: PASS}, stop=STOP),
        run({A: PASS}, tampering=["forged"]),
        run({A: PASS}, altered=["cart.spec"]),
    ],
)
def test_any_doubt_in_either_run_needs_base_results(doubtful):
    collection = TestRun(collected=[A])
    clean = run({A: PASS})

    assert needs_base_results(collection, doubtful, clean)
    assert needs_base_results(collection, clean, doubtful)


def test_a_base_that_could_not_be_listed_has_to_run():
    clean = run({A: PASS})

    assert needs_base_results(TestRun(stop=STOP), clean, clean)


@pytest.mark.parametrize("before", [FAIL, CRASH])
def test_an_old_failure_does_not_excuse_another_message(before):
    now = run({A: OTHER_FAIL})

    comparison = compare(run({A: before}), now, now, NO_EDITS)

    assert (comparison.old_failures, comparison.changed_failures[A].is_worse) == ([], False)


def test_an_old_failure_that_is_edited_into_another_is_the_fault_of_the_change():
    base = run({A: FAIL})

    assert compare(base, base, run({A: OTHER_FAIL}), FILE_EDITED).changed_failures[A].is_worse


def test_a_new_test_cannot_make_another_failure_look_like_the_old_one():
    base = run({A: FAIL})

    comparison = compare(base, run({A: OTHER_FAIL}), base, OTHER_FILE_ADDED)

    assert (comparison.old_failures, list(comparison.changed_failures)) == ([], [A])


def test_removing_an_old_failure_does_not_hide_that_it_got_worse():
    sooner = FAIL.model_copy(update={"in_setup": True})

    comparison = compare(run({A: FAIL}), run({A: sooner}), run({}), FILE_EDITED)

    assert comparison == Comparison(weakened={A: sooner})


def test_a_random_parameter_may_show_in_the_message():
    def failing(value):
        return run({f"{A}[{value}]": TestResult(outcome="failed", message=f"no key '{value}'")})

    now = failing("qzx")

    assert compare(failing("kwv"), now, now, NO_EDITS) == Comparison(old_failures=[f"{A}[qzx]"])


def test_examples_that_are_named_by_their_line_may_move_onto_each_other():
    base = run({"a.md::line:1": FAIL, "a.md::line:5": PASS, "a.md::line:9": SKIP})
    head = run({"a.md::line:5": FAIL, "a.md::line:9": PASS, "a.md::line:13": SKIP})

    comparison = compare(base, base, head, TestEdits(frozenset({"a.md"}), True))

    assert comparison == Comparison(old_failures=["a.md::line:5"])


@pytest.mark.parametrize(
    ("base", "other", "is_reported"),
    [(None, PASS, False), (None, SKIP, True), (PASS, PASS, True)],
)
def test_a_new_test_may_skip_a_parameter_if_another_new_one_passes(base, other, is_reported):
    before = run({f"{A}[fast]": base})
    head = run({f"{A}[fast]": other, f"{A}[slow]": SKIP})

    assert (f"{A}[slow]" in compare(before, before, head, FILE_EDITED).new_skipped) == is_reported


def test_an_old_failure_with_the_same_message_does_not_hide_a_rewritten_example():
    base = run({"a.md::line:1": FAIL, "a.md::line:5": PASS})
    both_fail = run({"a.md::line:1": FAIL, "a.md::line:5": FAIL})
    edits = TestEdits(frozenset({"a.md"}), True)

    assert compare(base, both_fail, base, edits).weakened == {"a.md::line:5": FAIL}
    assert list(compare(base, both_fail, both_fail, edits).broken) == ["a.md::line:5"]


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
