"""Bad input and a set-up that lacks something: one message with the fix, and nothing changed."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.backends import quickest, require
from support.fake_anthropic import FakeAnthropic, scripted
from support.repos import PROOFMILL, git, make_repo
from support.runs import (
    CALC,
    DONE,
    FinishedCommand,
    call,
    command,
    everything_in,
    holds,
    model_service,
    plan_of,
    run_plan,
    task,
    write_beside,
)

AGENT = ("--agent-command", "true")
WITH_PLAN = ("run", "--plan", "../plan.json", *AGENT)


@pytest.fixture
def repo(tmp_path):
    repo = make_repo(tmp_path / "repo", CALC)
    write_beside(repo, "spec.md", "Add a.")
    write_beside(repo, "plan.json", plan_of(task("a")))
    write_beside(repo, "bad.yaml", "version: 1\ntaks: []\n")
    return repo


@pytest.fixture
def no_engine():
    """In a short path, since a socket's is limited."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield {"DOCKER_HOST": f"unix://{folder}/engine.sock", "PROOFMILL_SANDBOX": ""}


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["run", "nope.md", "--init", "--repo", "new"], "nope.md"),
        (["run", "--plan", "../bad.yaml"], "tasks"),
        (["run", "../spec.md", "--init", "--repo", "../new/er"], "Set ANTHROPIC_API_KEY"),
        (["run"], "Give either a spec"),
        (["run", "--plan", "../plan.json", "--agent", "nope"], "Use one of builtin"),
        ([*WITH_PLAN, "--agent-env", "UNSET_NAME"], "UNSET_NAME, which is not set"),
        ([*WITH_PLAN, "--repo", ".."], "proofmill run --init"),
        ([*WITH_PLAN, "--max-iterations", "0"], "--max-iterations"),
        ([*WITH_PLAN, "--model", ""], "'--model': it is empty"),
        (["run", "--nope"], "No such option"),
        (["plan", "../spec.md", "--out", "calc.py"], "exists already"),
    ],
)
def test_bad_input(repo, tmp_path, args, message):
    before = everything_in(tmp_path)

    ran = command(repo, *args)

    assert (ran.code, ran["outcome"]) == (2, None)
    assert message in ran["error"]
    assert ran.said.count(ran["error"]) == 1
    assert everything_in(tmp_path) == before


@pytest.mark.parametrize("where", [(), ("--init", "--repo", "../new")])
def test_a_plan_that_does_not_fail_first_is_refused(repo, tmp_path, where):
    plan = plan_of(task("a", holds("idle", "true"), holds("broken", "false", guard=True)))
    before = everything_in(tmp_path, but=["plan.json"])

    ran = run_plan(repo, plan, "true", *where)

    assert ran.code == 2
    assert "The item idle already passes on the base" in ran["error"]
    assert "The guard broken does not hold on the base" in ran["error"]
    assert everything_in(tmp_path, but=["plan.json"]) == before


def test_a_plan_that_asserts_nothing_is_refused(repo):
    silent = {"key": "silent", "text": "Answers", "http": [{"request": "GET /"}]}
    guards = task("guards", holds("g", "true", guard=True))

    ran = run_plan(repo, plan_of(task("a", silent), guards, app={"start": "true"}), "true")

    assert ran.code == 2
    assert "Item silent asserts nothing" in ran["error"]
    assert "Task guards has only guards" in ran["error"]


def test_a_branch_in_the_way_is_found_before_any_work(repo):
    git(repo, "branch", "proofmill")

    ran = command(repo, *WITH_PLAN)

    assert ran.code == 2
    assert "git branch -m proofmill NAME" in ran["error"]


def test_a_wrong_key_and_an_unpriced_model_stop_before_any_request(repo):
    with FakeAnthropic(scripted([]), models=["claude-unheard-of"]) as server:
        env = {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": "dummy"}
        wrong_key = command(repo, "run", "../spec.md", env=env)
        unpriced = ("--model", "claude-unheard-of", "--max-usd", 1)
        no_price = command(repo, "run", "../spec.md", *unpriced, env=env)

    assert (wrong_key.code, no_price.code, server.requests) == (4, 2, [])
    assert "ANTHROPIC_API_KEY" in wrong_key["error"]
    assert "No price is known" in no_price["error"]
    assert not (repo / ".git/proofmill").exists()


def test_no_sandbox_at_all(repo, tmp_path, no_engine):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    before = everything_in(tmp_path)

    ran = command(repo, *WITH_PLAN, env=no_engine | {"PATH": str(tmp_path / "bin")})

    assert ran.ending == (4, "error", "error", 0)
    assert ran.said == f"proofmill: {ran['error']}\n"
    assert f"No Docker engine answers at {no_engine['DOCKER_HOST']}. Start one" in ran["error"]
    assert everything_in(tmp_path) == before


def test_no_git(repo, tmp_path):
    ran = command(repo, *WITH_PLAN, env={"PATH": str(tmp_path)})

    assert (ran.code, ran["error"]) == (4, "git was not found. Install it and put it on PATH.")


def test_no_permission_on_the_engines_socket(repo, no_engine):
    path = no_engine["DOCKER_HOST"].removeprefix("unix://")
    # Root is subject to a file's mode only without these capabilities.
    as_mortal = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    with socket.socket(socket.AF_UNIX) as engine:
        engine.bind(path)
        Path(path).chmod(0)
        argv = [*as_mortal, PROOFMILL, *WITH_PLAN, "--sandbox", "docker", "--json"]
        env = os.environ | no_engine
        done = subprocess.run(argv, cwd=repo, env=env, capture_output=True, text=True)

    ran = FinishedCommand(done.returncode, done.stdout, done.stderr)
    assert ran.code == 4
    assert "sudo usermod -aG docker" in ran["error"]


@pytest.mark.parametrize("named_by", ["DOCKER_CONTEXT", "config.json"])
def test_an_unknown_docker_context(repo, tmp_path, named_by):
    (tmp_path / "config.json").write_text(json.dumps({"currentContext": "gone"}))
    env = {"DOCKER_HOST": "", "DOCKER_CONFIG": str(tmp_path), "DOCKER_CONTEXT": ""}

    ran = command(repo, *WITH_PLAN, "--sandbox", "docker", env=env | {named_by: "gone"})

    assert ran.code == 4
    assert ran["error"].startswith(f"{named_by} names the Docker context 'gone'")


def test_doctor_on_a_sound_set_up(repo):
    sandbox = quickest(browser=True)
    window = write_beside(repo, "window.toml", "roles.generator.context_tokens = 9000")
    with model_service() as (server, env):
        ran = command(repo, "doctor", "--settings", window, env=env)

    parts = ["repository", "settings", "cache", "sandbox", "browser", "environment", "model"]
    statuses = dict.fromkeys(parts, "passed") | {"agents": "not_applicable"}
    if sandbox == "docker":  # It installs no browser for a project without an app.
        statuses["browser"] = "not_applicable"
    assert (ran.code, ran.statuses, server.requests) == (0, statuses, [])
    assert "(9,000 tokens)" in ran.said


@pytest.mark.thorough
def test_doctor_demands_a_browser_only_for_an_app(repo, tmp_path):
    env = {"PROOFMILL_SANDBOX": require("bwrap"), "PROOFMILL_CHROMIUM": str(tmp_path / "none")}
    ran = command(repo, "doctor", env=env)
    assert (ran.code, ran.statuses["browser"]) == (0, "not_applicable")

    app = write_beside(repo, "app.toml", 'app.start = "python app.py"')
    ran = command(repo, "doctor", "--settings", app, env=env)
    assert (ran.code, ran.statuses["browser"]) == (4, "failed")


def test_doctor_live_tries_each_role_and_says_what_it_cost(tmp_path, no_engine):
    view = [call("view", path="notes.txt")]
    agent = tmp_path / "agent.toml"
    agent.write_text('roles.reviewer.agent = "mine"\nagents.mine.command = "true"')
    with model_service(view, DONE, DONE) as (server, env):
        arguments = ["--live", "--sandbox", "docker", "--settings", agent]
        ran = command(tmp_path, "doctor", *arguments, env=env | no_engine)

    roles = [ran.statuses[role] for role in ("planner", "generator", "reviewer")]
    assert (roles, len(server.requests)) == (["passed", "failed", "not_applicable"], 3)
    assert "The live calls cost $0.0" in ran.said


def test_doctor_names_each_fix(tmp_path, no_engine):
    ran = command(tmp_path, "doctor", "--sandbox", "docker", env=no_engine)

    assert (ran.code, ran.statuses["sandbox"]) == (4, "failed")
    for fix in ("`git init`", "Start one, or set DOCKER_HOST", "Set ANTHROPIC_API_KEY"):
        assert fix in ran.said
