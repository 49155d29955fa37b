"""The state that a run's events add up to, and the result that is built from it."""

from pathlib import Path

import pytest

from proofmill.evaluators.codes import Code
from proofmill.evaluators.verdict import Check, Finding, Note, Verdict
from proofmill.harness.record import events
from proofmill.harness.record.build_result import RunStop, check_result, killed_result, run_result
from proofmill.harness.record.result import PlanRevision, TaskResult
from proofmill.harness.record.state_from_events import RunState
from proofmill.tasks.plan.io import plan_from_data
from support.runs import plan_of, task
from support.verdict_events import attempt, attempted, built, failed, passed, task_ended

STARTED = events.Started(run="r", command="run", proofmill="0", base="base", sandbox="bwrap")
PLAN = plan_from_data(plan_of(task("a")))
PASSED = Verdict(outcome="passed", checks=[Check(key="has-a", status="passed", summary="")])
BROKEN = Verdict(outcome="error", error="The sandbox ended")
STOPS = ["done", "iteration_cap", "cycle", "budget", "no_plan", "blocked", "interrupted", "error"]


def revised(**fields):
    change = PlanRevision(
        revision=2, predecessor="", cause="doubt", reason="", by="", prompt_version="", **fields
    )
    return events.PlanLocked(
        revision=2, digest="", file="", title=None, checklists={}, change=change
    )


def final_review(claim=None, **fields):
    claims = [events.ReviewClaim(subject="R1", claim=claim, reason="why")] if claim else []
    return events.Reviewed(purpose="last_pass", by="m", prompt_version="", remarks=claims, **fields)


def result_after(verdict, *later, stop="done", plan=PLAN):
    state = RunState([STARTED, *attempt("t", verdict), task_ended(), *later])
    return run_result(Path("record"), state, plan, RunStop(stop))


def test_the_best_attempt_has_the_fewest_failures_and_is_the_latest_of_those():
    history = [*attempt("1", failed("x")), *attempt("2", failed("y"))]
    history += attempt("3", failed("x", "y"))

    assert RunState(history).task("a").best.event.tree == "2"


def test_an_attempt_with_a_conflict_is_not_better_than_one_that_was_run():
    conflict = [attempted("1", conflicts=["list"]), attempt("1", failed("join/conflict"))[1]]

    state = RunState([*conflict, *attempt("2", failed("x", "y"))])

    assert state.task("a").best.event.tree == "2"


def test_each_task_keeps_its_own_attempts_when_their_events_interleave():
    first, second = attempt("1", PASSED, "a"), attempt("2", failed("x"), "b")

    state = RunState([first[0], second[0], first[1], second[1], task_ended("a"), task_ended("b")])

    assert [state.task_result(key).status for key in "abc"] == ["passed", "failed", "not_run"]
    assert [state.task(key).finished for key in "ab"] == [True, False]
    assert (state.next_start.commit, state.tip) == ("kept-a", "kept-b")


def test_an_evaluation_that_broke_down_costs_no_iteration_and_leaves_the_attempt_pending():
    progress = RunState(attempt("1", BROKEN)).task("a")

    assert (progress.attempts, progress.pending.tree) == ([], "1")


def test_work_that_was_cut_off_is_built_on_and_not_evaluated():
    progress = RunState([attempted("1", finished=False)]).task("a")

    assert (progress.latest.tree, progress.pending) == ("1", None)


def test_a_repeated_tree_costs_an_iteration_and_gets_the_earlier_verdict():
    repeated = [attempted("1"), events.Repeated(task="a", tree="1")]

    attempts = RunState([*attempt("1", failed("x")), *repeated]).task("a").attempts

    assert [each.verdict for each in attempts] == [failed("x"), failed("x")]


def test_a_revision_outdates_a_verdict_and_a_new_evaluation_replaces_it():
    state = RunState([*attempt("1", PASSED), revised(), task_ended()])
    assert (state.find_evaluated("a", "1"), state.task("a").finished) == (None, False)

    for event in attempt("1", failed("x"), again=True):
        state.add(event)

    assert state.task_result("a") == TaskResult(key="a", status="failed", iterations=1)


def test_a_task_whose_review_was_not_paid_for_is_not_finished():
    state = RunState([*attempt("1", Verdict(outcome="unresolved"), whole=False), task_ended()])

    assert not state.task("a").finished


@pytest.mark.parametrize("stop", STOPS)
@pytest.mark.parametrize("verdict", [PASSED, failed("has-a"), Verdict(outcome="unresolved")])
def test_a_run_passes_only_if_it_is_done_and_the_evaluator_passed_it(verdict, stop):
    outcome = result_after(verdict, final_review("supported"), stop=stop).outcome

    assert (outcome == "passed") == (verdict is PASSED and stop == "done")
    assert (outcome == "failed") == (verdict.outcome == "failed")


@pytest.mark.parametrize(
    ("later", "code"),
    [
        ([final_review(answered=False)], Code.FINAL_REVIEW_UNANSWERED),
        ([final_review("unresolved"), final_review("supported")], Code.FINAL_REVIEW_UNRESOLVED),
        ([revised(weakens=["has-a"])], Code.REVISION_UNACCEPTED),
    ],
)
def test_an_open_review_or_revision_lowers_a_pass(later, code):
    result = result_after(PASSED, *later)

    assert (result.outcome, result.checks[-1].code) == ("unresolved", code)


def test_an_accepted_revision_does_not():
    accepted = events.RevisionAccepted(revision=2)

    assert result_after(PASSED, revised(weakens=["has-a"]), accepted).outcome == "passed"


def test_a_confirmed_fault_fails_the_run_before_any_attempt_at_it():
    review = final_review(findings=[Finding(check="has-fix", message="no", observed="500")])
    plan = plan_from_data(plan_of(task("a"), task("fix")))

    result = result_after(PASSED, review, stop="budget", plan=plan)

    assert result.outcome == "failed"
    assert (result.checks[1].code, result.checks[1].summary) == (Code.FINAL_REVIEW_FAULT, "500")


def test_an_unconfirmed_retirement_never_passes():
    state = RunState([STARTED, *attempt("t", PASSED), task_ended()])
    note = Note(code=Code.RETIREMENT_UNCONFIRMED, text="The planner retires test_a")

    result = run_result(Path("record"), state, PLAN, RunStop("done"), note)

    assert (result.outcome, result.findings[0].code) == ("unresolved", note.code)


def test_a_killed_run_names_the_items_that_it_did_not_reach():
    result = killed_result(Path("record"), RunState([STARTED]), PLAN)

    assert (result.exit_code, result.branch, result.can_resume) == (130, None, True)
    assert [check.code for check in result.checks] == [Code.ITEM_NOT_REACHED]


def test_a_check_gives_each_task_the_worst_status_of_its_items():
    state = RunState([STARTED])
    state.plan = plan_from_data(plan_of(task("a"), task("b")))

    result = check_result(Path("record"), state, failed("has-a"), "done", "head")

    assert [(each.key, each.status) for each in result.tasks] == [("a", "failed"), ("b", "not_run")]


def test_a_pass_that_did_not_run_every_item_is_no_pass_of_the_run():
    state = RunState([STARTED, *built("a", PASSED), *built("b", passed("has-b"))])
    plan = plan_from_data(plan_of(task("a"), task("b")))

    result = run_result(Path("record"), state, plan, RunStop("done"))

    assert (result.outcome, result.checks[-1].code) == ("unresolved", Code.ITEM_DEFERRED)


@pytest.mark.parametrize(("last", "status"), [("passed", "passed"), ("unresolved", "unresolved")])
def test_the_last_verdict_settles_what_an_earlier_task_left_open(last, status):
    def with_tests(status):
        checks = [Check(key="pytest", status=status, summary="")]
        return Verdict(outcome="unresolved", checks=checks)

    history = [STARTED, *built("a", with_tests("unresolved")), *built("b", with_tests(last))]
    plan = plan_from_data(plan_of(task("a"), task("b")))

    result = run_result(Path("record"), RunState(history), plan, RunStop("done"))

    assert [each.status for each in result.tasks] == [status, "unresolved"]


def test_a_join_outdates_the_verdicts_before_it():
    apart = [built("b", PASSED)[0], *attempt("1", PASSED, "b")]
    state = RunState([*apart, *built("a", PASSED)])
    assert state.task("b").start.tasks == ()

    state.add(attempted("2", "b", joins=1, again=True))

    assert state.task("b").start == state.next_start
    assert state.is_outdated(state.task("b").best)
    assert state.find_evaluated("b", "1") is None


@pytest.mark.parametrize(
    ("claim", "later", "trees"),
    [
        ("failed", [attempted("2", joins=1, again=True)], ["1", "2"]),
        ("failed", [attempted("1"), attempted("2", joins=1)], ["1", "2"]),
        ("failed", [attempted("2"), attempted("3", joins=1)], ["1"]),
        ("passed", [attempted("2", joins=1, again=True)], ["1"]),
    ],
)
def test_a_failed_review_item_stays_failed_until_the_generator_changes_it(claim, later, trees):
    ruling = events.ReviewClaim(subject="named", claim=claim, reason="why")
    review = events.Reviewed(purpose="items", by="m", prompt_version="", tree="1", remarks=[ruling])
    committed, evaluated = attempt("1", failed("named"))

    state = RunState([committed, review, evaluated, *later])

    assert state.item_rulings["named"] == dict.fromkeys(trees, ruling)


@pytest.mark.parametrize(
    ("later", "last"), [([], "unresolved"), ([task_ended("b")], "not_run")], ids=["kill", "ctrl-c"]
)
def test_a_task_that_broke_an_item_has_not_passed_if_the_run_stops_right_then(later, last):
    history = [event for key in "abc" for event in built(key, passed(f"has-{key}"))]
    state = RunState([STARTED, *history, events.Regressed(task="b", items=["has-a"]), *later])
    plan = plan_from_data(plan_of(*map(task, "abc")))

    result = run_result(Path("record"), state, plan, RunStop("interrupted"))

    assert [each.status for each in result.tasks] == ["passed", "unresolved", last]
