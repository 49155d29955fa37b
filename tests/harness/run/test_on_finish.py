"""`on_finish` runs at every ending, changes none, and comes only from the caller or the base."""

import json
import shlex

import pytest

from proofmill.harness.run.finish_hook import run_on_finish
from support.live import PAUSE, all_gone, eventually, live
from support.repos import make_repo, write
from support.runs import (
    CALC,
    ITEMS_ONLY,
    command,
    holds,
    plan_of,
    put,
    run_plan,
    task,
    write_beside,
)


@pytest.fixture
def inbox(tmp_path):
    return tmp_path / "inbox"


def append_to(inbox):
    return f"cat >> {shlex.quote(str(inbox))}"


def setting(line):
    return f"on_finish = {json.dumps(line)}\n"


def test_the_bases_hook_gets_the_result_once_and_can_alter_nothing(tmp_path, inbox):
    line = f"{append_to(inbox)}; echo noise; echo no route >&2; exit 9"
    repo = make_repo(tmp_path / "repo", CALC, ITEMS_ONLY, {"proofmill.toml": ["", setting(line)]})
    built = put("proofmill.toml", ITEMS_ONLY["proofmill.toml"] + setting("touch from-the-change"))

    ran = run_plan(repo, plan_of(task("a")), f"touch a; {built}", "--accept-test-changes")

    assert ran.ending == (0, "passed", "done", 1)
    assert json.loads(inbox.read_text()) == ran.result
    assert f"on_finish will run on this machine: {line}" in ran.said
    assert ran.said.endswith("proofmill: on_finish exited with status 9. no route\n")
    assert not (repo / "from-the-change").exists()


def test_a_plan_a_working_tree_and_check_never_start_a_hook(tmp_path, inbox):
    repo = make_repo(tmp_path / "repo", CALC)
    write(repo, {"proofmill.toml": ITEMS_ONLY["proofmill.toml"] + setting(append_to(inbox))})
    no_engine = {"PROOFMILL_SANDBOX": "docker", "DOCKER_HOST": f"unix://{tmp_path}/none.sock"}

    plan = plan_of(task("a"), settings={"on_finish": append_to(inbox)})
    assert run_plan(repo, plan, "touch a").code == 2
    assert run_plan(repo, plan_of(task("a")), "touch a", env=no_engine).code == 4
    assert (
        command(repo, "check", env=no_engine | {"PROOFMILL_ON_FINISH": append_to(inbox)}).code == 4
    )
    assert not inbox.exists()

    ran = run_plan(
        repo,
        plan_of(task("a")),
        "touch a",
        env=no_engine | {"PROOFMILL_ON_FINISH": append_to(inbox)},
    )
    assert json.loads(inbox.read_text()) == ran.result
    assert ran["error"].startswith("No Docker engine answers")


def test_the_hook_is_called_after_a_kill_and_after_resume(repo, inbox):
    plan = write_beside(
        repo, "plan.json", plan_of(task("a", holds("slow", f"test -f a && {PAUSE}")))
    )
    env = {"PROOFMILL_ON_FINISH": f"cat > {inbox}.new; mv {inbox}.new {inbox}"}
    with live(repo, "run", "--plan", plan, "--agent-command", "touch a", env=env) as run:
        run.paused()
        descendants = [line[0] for line in run.lineages()]
        run.process.kill()

    assert all_gone(descendants)
    told = json.loads(inbox.read_text())
    assert (told["stop"], told["tasks"][0]["key"]) == ("interrupted", "a")
    with live(repo, "resume", told["run"], env=env) as run:
        run.paused()
        run.process.terminate()
        ran = run.ended()
    assert ran.code == 130
    assert json.loads(inbox.read_text()) == ran.result


def test_a_hook_that_hangs_is_killed_with_its_children(tmp_path):
    child = tmp_path / "child"
    problem = run_on_finish(
        f"sleep 600 & echo $! > {child}; wait", {"flood": "x" * 10**6}, seconds=1
    )

    assert problem == "was stopped after 1 s."
    assert all_gone([int(eventually(child.read_text))])


def test_a_hook_that_cannot_be_run_is_only_reported():
    assert run_on_finish("no-such-program-here", {}).startswith("exited with status 127. ")
    assert run_on_finish("a\0b", {}).startswith("could not be run")
