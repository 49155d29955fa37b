"""`--jobs`: tasks are built side by side, land in the plan's order, and are judged once joined."""

import os
import signal
import threading

import pytest

from proofmill.harness.record.note_inbox import leave_note
from support.fake_anthropic import FakeAnthropic
from support.live import PAUSE, all_gone, eventually, live
from support.repos import git, make_repo, proofmill
from support.runs import (
    CALC,
    DONE,
    ITEMS_ONLY,
    by_iteration,
    by_task,
    call,
    command,
    holds,
    plan_of,
    pointing_at,
    run_plan,
    task,
    write_beside,
)
from support.scripted_roles import NO_FAULT, NO_OBJECTION, cite, scripted_roles, submit

IS_MENDING = 'grep -q "Why the last attempt" "$PROOFMILL_PROMPT"'


def landed(repo, ran):
    trailer = "--format=%(trailers:key=Proofmill-Task,valueonly)"
    return git(repo, "log", "--reverse", trailer, f"main..{ran['branch']}").split()


def statuses(ran):
    return {each["key"]: (each["status"], each["iterations"]) for each in ran["tasks"]}


def task_of(request):
    return str(request["messages"][0]).partition("# Task: ")[2][0]


def write(path):
    return [call("write", path=path, content="text")]


def test_a_conflict_and_a_failure_that_only_the_join_shows_go_back_to_their_generators(repo):
    plan = plan_of(task("a"), task("b"), task("c", holds("has-c", "test -f c && ! test -f a.old")))
    agent = by_task(
        a="touch a a.old; echo a >> list",
        b=f"touch b; echo b >> list; ! {IS_MENDING} || cat $PROOFMILL_PROMPT",
        c="touch c; rm -f a.old",
    )

    ran = run_plan(repo, plan, agent, "--jobs", "3")

    assert ran.ending == (0, "passed", "done", 5)
    assert statuses(ran) == {"a": ("passed", 1), "b": ("passed", 2), "c": ("passed", 2)}
    assert landed(repo, ran) == ["a", "b", "c"]
    assert git(repo, "show", f"{ran['branch']}:list") == "a\nb"
    assert git(repo, "diff", "--name-only", f"{ran['branch']}~2", f"{ran['branch']}~") == "b\nlist"
    assert [ran.statuses[f"has-{key}"] for key in "abc"] == ["passed"] * 3
    critiques = {event.task: event.text for event in ran.events("critiqued")}
    assert "edits to list conflict" in critiques["b"]
    assert "-a\n+b" in critiques["b"]
    assert "[has-c]" in critiques["c"]
    assert "work on a, b was not in your folder" in critiques["c"]
    assert "b            |   Joining b with a." in ran.said.split("\n")
    assert "attempt 1, joined with a, b" in ran.report()


def test_a_failed_task_stops_only_those_that_need_it(repo):
    plan = plan_of(task("a"), task("b", needs=["a"]), task("c"))
    agent = by_task(a=f"touch wrong; ! {IS_MENDING} || mv wrong a", b="touch b", c="touch c")

    ran = run_plan(repo, plan, agent, "--jobs", "2", "--max-iterations", "1")

    assert ran.ending == (1, "failed", "iteration_cap", 2)
    assert statuses(ran) == {"a": ("failed", 1), "b": ("not_run", 0), "c": ("passed", 1)}
    assert [ran.statuses[f"has-{key}"] for key in "abc"] == ["failed", "not_run", "passed"]
    assert [finding["check"] for finding in ran["findings"]] == ["has-a"]
    assert landed(repo, ran) == ["c"]
    [note] = [note["text"] for note in ran["coded_notes"] if note["code"] == "task-set-aside"]
    assert "wrong" in git(repo, "ls-tree", "--name-only", note.split()[-1])

    resumed = command(repo, "resume", ran["run"], "--max-iterations", "2")

    assert resumed.ending == (0, "passed", "done", 4)
    assert landed(repo, resumed) == ["c", "a", "b"]
    assert [event.jobs for event in resumed.events("started")] == [2, 2]


@pytest.mark.thorough
def test_generators_work_at_once_and_give_the_tree_of_one_job(tmp_path):
    repo = make_repo(tmp_path / "repo", CALC)
    plan = plan_of(*map(task, "abc"), task("d", needs=["a"]))
    together = [threading.Barrier(3, timeout=120)]

    def respond(request):
        key = task_of(request)
        if len(request["messages"]) == 1:
            if together and key != "d":
                together[0].wait()
            return [*write(key), call("run_checks")]
        return DONE

    with FakeAnthropic(respond) as server:
        env = pointing_at(server) | {"PROOFMILL_REVIEW": "false"}
        three = run_plan(repo, plan, None, "--jobs", "3", env=env)
        together.clear()
        one = run_plan(repo, plan, None, env=env)

    assert three.ending == one.ending == (0, "passed", "done", 4)
    assert len({git(repo, "rev-parse", f"{ran['branch']}^{{tree}}") for ran in (one, three)}) == 1
    replies = three.events("replied")
    assert sorted(event.task for event in replies) == sorted("abcd" * 2)
    assert three["usage"]["output_tokens"] == sum(each.usage.output_tokens for each in replies)
    watched = proofmill(repo, "watch", three["run"])
    assert watched.returncode == 0


@pytest.mark.thorough
def test_a_task_that_lacked_an_unstated_need_passes_once_it_is_joined(repo):
    plan = plan_of(task("a"), task("b", holds("both", "test -f a && test -f b")))

    ran = run_plan(repo, plan, by_task(a="sleep 3; touch a", b="touch b"), "--jobs", "2")

    assert ran.ending[:3] == (0, "passed", "done")
    assert landed(repo, ran) == ["a", "b"]


@pytest.mark.thorough
def test_a_conflict_at_the_cap_is_no_pass_and_stays_off_the_branch(repo):
    agent = by_task(a="touch a; echo a > list", b="touch b; test -f list || echo b > list")

    ran = run_plan(repo, plan_of(task("a"), task("b")), agent, "--jobs=2", "--max-iterations=1")

    assert ran.ending == (1, "failed", "iteration_cap", 2)
    assert [finding["code"] for finding in ran["findings"]] == ["join-conflict"]
    assert landed(repo, ran) == ["a"]
    # The generator now finds the other side right, and changes nothing.
    resumed = command(repo, "resume", ran["run"], "--jobs=1", "--max-iterations=2")
    assert resumed.ending == (0, "passed", "done", 3)


@pytest.mark.thorough
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_task_that_waits_for_its_turn_is_not_built_again_after_a_signal(repo, number):
    plan = write_beside(repo, "plan.json", plan_of(task("a"), task("b")))
    agent = by_task(a=f'test "$GO" = yes || {PAUSE}; touch a', b="touch b")
    args = ("run", "--plan", plan, "--jobs=2", "--agent-command", agent, "--agent-env=GO")
    with live(repo, *args, env={"GO": "no"}) as run:
        processes = run.paused()
        [log] = repo.glob(".git/proofmill/runs/*/events.jsonl")
        eventually(lambda: '"judged"' in log.read_text())
        os.kill(run.process.pid, number)
        assert run.process.wait() in (130, -signal.SIGKILL)
    assert all_gone(processes)
    assert not git(repo, "branch", "--list", "proofmill/*")

    resumed = command(repo, "resume", log.parent.name, env={"GO": "yes"})

    assert resumed.ending == (0, "passed", "done", 2)
    assert landed(repo, resumed) == ["a", "b"]
    assert [event.task for event in resumed.events("agent_ended")] == ["b", "a"]


@pytest.mark.thorough
def test_ctrl_c_saves_the_work_of_each_generator_that_waits_for_its_model(repo):
    waiting = threading.Barrier(3, timeout=120)
    released = threading.Event()

    def respond(request):
        if len(request["messages"]) == 1:
            return write(task_of(request))
        waiting.wait()
        released.wait(120)
        return DONE

    plan = write_beside(repo, "plan.json", plan_of(task("a"), task("b")))
    with FakeAnthropic(respond) as server:
        env = pointing_at(server) | {"PROOFMILL_REVIEW": "false"}
        with live(repo, "run", "--plan", plan, "--jobs=2", env=env) as run:
            waiting.wait()
            os.killpg(run.process.pid, signal.SIGINT)
            ran = run.ended()
        released.set()

    assert ran.ending == (130, "unresolved", "interrupted", 0)
    saved = {(event.task, event.files, event.finished) for event in ran.events("attempted")}
    assert saved == {("a", 1, False), ("b", 1, False)}
    assert ran.events()[-1].type == "ended"


@pytest.mark.thorough
def test_a_note_that_was_taken_in_for_another_task_still_ends_a_cycle(repo):
    other_pause = f"{PAUSE}0"
    agent = by_task(
        a=by_iteration("", f"{PAUSE} || true", 'grep -q "Name it a." $PROOFMILL_PROMPT && touch a'),
        b=by_iteration(f"{other_pause} || true", "touch b"),
    )
    plan = write_beside(repo, "plan.json", plan_of(task("a"), task("b")))
    with live(repo, "run", "--plan", plan, "--jobs=2", "--agent-command", agent) as run:
        a, b = run.paused()[0], run.paused(other_pause)[0]
        [log] = repo.glob(".git/proofmill/runs/*/events.jsonl")
        leave_note(log.parent, "Name it a.")
        os.kill(b, signal.SIGKILL)
        eventually(lambda: "Name it a." in log.read_text())
        os.kill(a, signal.SIGKILL)
        ran = run.ended()

    assert statuses(ran) == {"a": ("passed", 3), "b": ("passed", 2)}


@pytest.mark.thorough
def test_one_budget_holds_all_jobs_and_paid_work_still_lands(repo):
    together = threading.Barrier(2, timeout=120)

    def respond(request):
        together.wait()
        return [call("write", path=task_of(request), content="costly words " * 6000)]

    with FakeAnthropic(respond) as server:
        env = pointing_at(server) | {"PROOFMILL_REVIEW": "false"}
        plan = plan_of(*map(task, "abc"))
        ran = run_plan(repo, plan, None, "--jobs=2", "--max-usd=0.1", env=env)

    assert ran.ending == (3, "unresolved", "budget", 2)
    assert len(ran.events("replied")) == 2
    assert landed(repo, ran) == ["a", "b"]


@pytest.mark.thorough
def test_an_agent_that_breaks_down_costs_no_other_task_its_work(tmp_path):
    repo = make_repo(tmp_path / "repo", CALC, ITEMS_ONLY)
    agent = by_task(a='test "$GO" = yes || exit 7; touch a', b="sleep 2; touch b")
    flags = ("--jobs=2", "--agent-env=GO")

    ran = run_plan(repo, plan_of(task("a"), task("b")), agent, *flags, env={"GO": "no"})

    assert (*ran.ending, ran["branch"]) == (4, "error", "error", 1, None)
    assert statuses(ran) == {"a": ("not_run", 0), "b": ("not_run", 1)}
    resumed = command(repo, "resume", ran["run"], env={"GO": "yes"})
    assert resumed.ending == (0, "passed", "done", 2)
    assert landed(repo, resumed) == ["a", "b"]


@pytest.mark.thorough
def test_a_blocked_item_stops_only_the_tasks_that_need_its_task(repo):
    plan = plan_of(
        task("a", holds("odd", "test -f out-of-reach")),
        task("b", needs=["a"]),
        task("c"),
        task("d"),
    )
    agent = by_task("touch $task", a='touch a; echo "odd: it cannot hold" > $PROOFMILL_DISPUTE')
    wrong = submit(
        ruling="wrong", reason="It always fails.", quotes=[cite("check", "test -f out-of-reach")]
    )

    with scripted_roles(doubt=[wrong]) as service:
        ran = run_plan(repo, plan, agent, "--jobs=2", env=service.env)

    assert ran.ending == (3, "unresolved", "blocked", 3)
    assert landed(repo, ran) == ["a", "c", "d"]
    assert [finding["code"] for finding in ran["findings"]] == ["item-blocked"]


@pytest.mark.thorough
def test_a_revision_reaches_a_task_that_was_at_work_on_the_old_files(repo):
    test = "def test_two():\n    assert open('b').read() == {!r}\n"
    item = {"key": "two", "text": "b is empty", "pytest": ["test_two.py::test_two"]}
    files = {"test_two.py": test.format("wrong"), "helper.py": "OLD = 1\n"}
    revised = {"test_two.py": test.format(""), "helper.py": "NEW = 1\n"}
    plan = plan_of(task("a"), task("b", item), task("c"), files=files)
    agent = by_task(  # a and c are still at work when b's dispute revises the plan.
        a="sleep 16; touch a",
        b='touch b; echo "two: b is to be empty" > $PROOFMILL_DISPUTE',
        c="sleep 12; touch c",
    )
    with scripted_roles(
        planner=[submit(**plan)],
        plan=[NO_OBJECTION],
        doubt=[submit(ruling="wrong", reason="No.", quotes=[cite("check", "== 'wrong'")])],
        replanner=[submit(mendings=[{"key": "two", "item": item}], files=revised)],
        last_pass=[NO_FAULT],
    ) as service:
        spec = write_beside(repo, "spec.md", "# Files\n\nMake the empty files a, b and c.\n")
        ran = command(repo, "run", spec, "--jobs=3", "--agent-command", agent, env=service.env)

    assert (*ran.ending, ran["plan_revision"]) == (3, "unresolved", "done", 3, 2)
    assert {ran.statuses[key] for key in ("has-a", "two", "has-c", "integrity")} == {"passed"}
    assert git(repo, "show", f"{ran['branch']}:helper.py") == "NEW = 1"


@pytest.mark.thorough
def test_a_join_does_not_put_a_failed_review_item_to_the_reviewer_again(repo):
    named = {"key": "named", "text": "Names are clear", "review": "Read the names."}
    plan = plan_of(task("a"), task("b", holds("has-b", "test -f b"), named))
    agent = by_task(a="sleep 8; touch a", b="echo 'zz9 is a name' > b")
    ruling = {"item": "named", "reason": "So it reads.", "quotes": [cite("b", "zz9 is a name")]}
    rulings = [submit(rulings=[ruling | {"status": status}]) for status in ("failed", "passed")]

    with scripted_roles(items=rulings) as service:
        ran = run_plan(repo, plan, agent, "--jobs=2", "--max-iterations=1", env=service.env)

    assert [event.task for event in ran.events("judged")] == ["b", "a", "b"]
    assert (ran.code, ran.statuses["named"], len(service.requests["items"])) == (1, "failed", 1)
