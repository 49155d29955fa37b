"""Infrastructure errors and signals cost no iteration, and `resume` goes on from them."""

import os
import signal
import socket
import threading
from pathlib import Path

import pytest

from proofmill.harness.config import Options
from proofmill.harness.record.list_runs import list_runs
from proofmill.harness.run import resume, runner
from proofmill.harness.run.request_and_manifest import RunSpec
from proofmill.tasks.plan.io import plan_from_data
from proofmill.tasks.settings.model import AgentSettings
from support.backends import quickest
from support.fake_anthropic import FakeAnthropic
from support.live import PAUSE, all_gone, live, live_run
from support.repos import git, proofmill, write
from support.runs import (
    DONE,
    by_iteration,
    call,
    command,
    holds,
    model_service,
    plan_of,
    pointing_at,
    run_plan,
    task,
    write_beside,
)


def worktrees(repo):
    return len(git(repo, "worktree", "list").split("\n"))


def refusal(repo, run):
    ran = command(repo, "resume", run)
    assert ran.code == 2
    return ran["error"]


def test_an_agent_at_its_usage_limit(repo):
    agent = 'test "$CREDIT" = yes || { echo usage limit reached; exit 7; }; touch a'

    ran = run_plan(repo, plan_of(task("a")), agent, "--agent-env", "CREDIT", env={"CREDIT": "no"})

    assert (*ran.ending, ran["branch"]) == (4, "error", "error", 0, None)
    assert (
        ran["error"] == "The agent exited with status 7 and changed nothing.\nusage limit reached"
    )
    assert ran["error_kind"] == "agent"
    git(repo, "commit", "--allow-empty", "-m", "The user moves on")
    resumed = command(repo, "resume", ran["run"], env={"CREDIT": "yes"})
    assert resumed.ending == (0, "passed", "done", 1)
    assert git(repo, "rev-parse", f"{resumed['branch']}~") == resumed["base"] == ran["base"]
    assert resumed.agent_logs() == ["usage limit reached\n", ""]
    assert "has ended (passed, done)" in refusal(repo, ran["run"])


def test_a_sandbox_that_dies_in_mid_check(repo):
    plan = plan_of(task("a", holds("slow", f"test -f a && {{ {PAUSE}; true; }}")))
    with live_run(repo, plan, "touch a") as run:
        *_, first_inside, _ = run.paused()
        os.kill(first_inside, signal.SIGKILL)
        ran = run.ended()

    assert ran.ending == (4, "error", "error", 0)
    assert ran["error"].startswith("The sandbox ended unexpectedly.")
    with live(repo, "resume", ran["run"]) as run:
        os.kill(run.paused()[0], signal.SIGKILL)
        resumed = run.ended()
    assert resumed.ending == (0, "passed", "done", 1)
    assert len(resumed.agent_logs()) == 1


@pytest.mark.thorough
def test_an_index_that_cannot_be_reached(repo, tmp_path):
    # A requirement that no cached environment can have, and that installs nothing further.
    agent = f"touch a; echo 'six!=0.{int.from_bytes(os.urandom(6))}' > requirements.txt"
    assert run_plan(repo, plan_of(task("a")), "touch a").code == 0  # Caches the base's environment.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        index = f"http://127.0.0.1:{closed.getsockname()[1]}/simple"
        offline = {"UV_DEFAULT_INDEX": index, "UV_HTTP_RETRIES": "0", "NO_PROXY": "127.0.0.1"}
        ran = run_plan(repo, plan_of(task("a")), agent, env=offline)

    assert ran.ending == (4, "error", "error", 0)
    assert ran["error"].startswith("Dependencies could not be fetched.")
    resumed = command(repo, "resume", ran["run"])
    assert resumed.ending == (0, "passed", "done", 1)
    assert len(resumed.agent_logs()) == 1


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="MISSING /dev/full")
def test_a_full_disk(repo):
    def fill_the_disk(event):
        if event.type == "attempted":
            [events] = repo.glob(".git/proofmill/runs/*/events.jsonl")
            events.rename(events.with_name("so-far"))
            events.symlink_to("/dev/full")

    options = Options(repo, flags={"sandbox": quickest()})
    spec = RunSpec(plan_from_data(plan_of(task("a"))), AgentSettings(command="touch a"))

    result = runner.run(options, spec, fill_the_disk)

    assert (result.exit_code, result.stop, result.iterations) == (4, "error", 0)
    assert result.error.startswith("The disk is full")
    events = Path(result.record, "so-far").replace(Path(result.record, "events.jsonl"))
    events.write_bytes(events.read_bytes() + b'{"type": "chec')
    resumed = resume.resume(Options(repo), resume.ResumeSpec(result.run), lambda _: None)
    assert resumed.outcome == "passed"
    assert [listed.result.outcome for listed in list_runs(repo, pytest.fail)] == ["passed"]


@pytest.mark.parametrize("how", ["Ctrl-C in a check", "SIGTERM in the agent"])
def test_a_signal_ends_the_run_cleanly(repo, how):
    second = task("b", holds("slow", f"test -f b && {PAUSE}"))
    then = "touch b" if "check" in how else PAUSE
    with live_run(repo, plan_of(task("a"), second), f"test -f a && {then}; touch a") as run:
        run.paused()
        descendants = [line[0] for line in run.lineages()]
        if "Ctrl-C" in how:
            os.killpg(run.process.pid, signal.SIGINT)
        else:
            run.process.terminate()
            run.process.terminate()
        ran = run.ended()

    assert ran.ending == (130, "unresolved", "interrupted", 1)
    assert ran.events()[-1].result.stop == "interrupted"
    assert git(repo, "diff", "--name-only", "main", ran["branch"]) == "a"
    assert worktrees(repo) == 1
    assert all_gone(descendants)


def test_ctrl_c_while_the_model_answers_keeps_what_it_wrote(repo):
    asked, released = threading.Event(), threading.Event()

    def respond(request):
        if len(request["messages"]) == 1:
            return [call("write", path="a", content="paid for")]
        asked.set()
        released.wait()
        return DONE

    plan = write_beside(repo, "plan.json", plan_of(task("a")))
    with FakeAnthropic(respond) as server:
        with live(repo, "run", "--plan", plan, env=pointing_at(server)) as run:
            assert asked.wait(300)
            os.killpg(run.process.pid, signal.SIGINT)
            ran = run.ended()
        released.set()

    assert ran.ending == (130, "unresolved", "interrupted", 0)
    with model_service(DONE) as (_, env):
        assert command(repo, "resume", ran["run"], env=env).ending == (0, "passed", "done", 1)


def test_a_live_run_is_left_alone_and_a_killed_one_goes_on(repo):
    agent = by_iteration("touch x", f"{PAUSE}; touch a")
    with live_run(repo, plan_of(task("a")), agent) as run:
        run.paused()
        other = run_plan(repo, plan_of(task("b")), "touch b")
        assert other.code == 0
        newest, ours = command(repo, "runs").result
        assert newest == other.result | {"running": False}
        assert (ours["running"], ours["stop"]) == (True, None)
        assert "is still running" in refusal(repo, ours["run"])
        descendants = [line[0] for line in run.lineages()]
        run.process.kill()

    assert all_gone(descendants)
    assert worktrees(repo) == 2
    listed = proofmill(repo, "runs").stdout.split("\n")[1]
    assert listed.endswith("unresolved  run, interrupted, 1 iteration")
    with live(repo, "resume", ours["run"]) as run:
        os.kill(run.paused()[0], signal.SIGKILL)
        ran = run.ended()
    assert ran.ending == (0, "passed", "done", 2)
    assert "[has-a] has-a holds" in ran.events("prompted")[-1].text
    assert worktrees(repo) == 1


def test_a_live_run_does_not_move_a_branch_that_the_user_has_taken(repo):
    with live_run(repo, plan_of(task("a"), task("b")), f"test -f a && {PAUSE}; touch a b") as run:
        sleeper = run.paused()[0]
        branch = git(repo, "branch", "--list", "--format=%(refname:short)", "proofmill/*")
        git(repo, "switch", "--quiet", branch)
        git(repo, "commit", "--quiet", "--allow-empty", "--message=Mine")
        os.kill(sleeper, signal.SIGKILL)
        ran = run.ended()

    assert (ran.code, git(repo, "log", "-1", "--format=%s", branch)) == (4, "Mine")
    assert "commits that the run did not make" in ran["error"]
    git(repo, "branch", "--move", "mine")
    assert command(repo, "resume", ran["run"]).ending == (0, "passed", "done", 2)
    assert git(repo, "rev-parse", branch) == ran["commit"]


@pytest.mark.thorough
def test_a_raised_cap_is_honoured_but_never_at_the_users_cost(repo):
    agent = by_iteration("touch x", "true", "touch a")
    ran = run_plan(repo, plan_of(task("a")), agent, "--max-iterations", 2)
    assert ran.ending == (1, "failed", "iteration_cap", 2)
    run, branch, locked = ran["run"], ran["branch"], Path(ran["record"], "plan-1.yaml")

    assert "`proofmill runs` lists them" in refusal(repo, "../..")
    write(repo, {locked: ["test -f a", "test -f x"]})
    assert "is not the plan that was locked" in refusal(repo, run)
    write(repo, {locked: ["test -f x", "test -f a"]})
    git(repo, "switch", branch)
    assert "is checked out" in refusal(repo, run)
    git(repo, "commit", "--allow-empty", "-m", "Mine")
    git(repo, "switch", "main")
    assert "has commits that the run did not make" in refusal(repo, run)
    git(repo, "branch", "-m", branch, "mine")

    resumed = command(repo, "resume", branch, "--max-iterations", 3)

    assert resumed.ending == (0, "passed", "done", 3)
    assert git(repo, "log", "--format=%s", f"main..{branch}") == "Build a"
    assert git(repo, "diff", "--name-only", "main", branch) == "a\nx"
