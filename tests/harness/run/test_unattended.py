"""A run that nobody watches: usage limits, a closed terminal, floods of output and kills."""

import json
import os
import pty
import re
import signal
import subprocess
import tracemalloc
from contextlib import closing

import docker
import pytest

from proofmill.sandbox.backends.docker_engine import container_labels, ensure_image
from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.exec.protocol import SandboxOptions
from support.backends import quickest, require
from support.live import PAUSE, LiveRun
from support.repos import PROOFMILL, git, write
from support.runs import (
    command,
    everything_in,
    holds,
    plan_of,
    run_plan,
    task,
    write_beside,
)


def test_a_usage_limit_after_a_failed_attempt_is_no_cycle_and_a_merge_stays_under_way(repo):
    for branch in ("theirs", "ours"):
        git(repo, "switch", "-c", branch, "main")
        write(repo, {"calc.py": f"# {branch}\n"})
        git(repo, "commit", "-am", branch)
    with pytest.raises(AssertionError):
        git(repo, "merge", "theirs")
    ours = ["objects", "proofmill", "refs/proofmill", "refs/heads/proofmill", "logs/refs/heads/pro"]
    ours = [f".git/{path}" for path in ours]
    before = everything_in(repo, but=ours)
    assert ".git/MERGE_HEAD" in before
    limited = r"printf 'limit \377\033[2J'; exit 1"
    agent = f'test -f x || {{ touch x; exit; }}; test "$CREDIT" || {{ {limited}; }}; touch a'

    ran = run_plan(repo, plan_of(task("a")), agent, "--agent-env", "CREDIT", env={"CREDIT": ""})

    assert ran.ending == (1, "failed", "error", 1)
    assert "limit \ufffd\\x1b[2J" in ran.said
    resumed = command(repo, "resume", ran["run"], env={"CREDIT": "yes"})
    assert resumed.ending == (0, "passed", "done", 2)
    assert everything_in(repo, but=ours) == before


def test_a_run_outlives_its_terminal(repo, tmp_path):
    """As after `disown` and logging out: no signal comes, and every write fails."""
    plan = plan_of(task("a", holds("slow", f"test -f a && {{ {PAUSE}; true; }}")))
    argv = [PROOFMILL, "run", "--plan", write_beside(repo, "plan.json", plan), "--json"]
    argv += ["--agent-command", "touch a", "--sandbox", require("bwrap")]
    env = os.environ | {"PROOFMILL_ON_FINISH": "cat > ../told", "TERM": "dumb"}
    ours, theirs = pty.openpty()
    with subprocess.Popen(argv, cwd=repo, env=env, stdout=theirs, stderr=theirs) as process:
        try:
            os.close(theirs)
            paused = LiveRun(process).paused()[0]
            os.close(ours)
            os.kill(paused, signal.SIGKILL)
            assert process.wait(600) == 0
        finally:
            process.kill()

    assert json.loads((tmp_path / "told").read_text())["outcome"] == "passed"


def test_a_flood_costs_neither_the_host_nor_the_exec_server_any_memory():
    with closing(open_backend(quickest(), print)) as backend:
        box = backend.open(SandboxOptions())
        tracemalloc.start()
        try:
            done = box.run(["head", "-c", "1000000000", "/dev/zero"], timeout=600)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        resident = box.run(["cat", "/proc/1/status"], timeout=60).stdout

    assert done.ok
    assert done.truncated
    assert peak < 50 * 2**20
    assert int(re.search(r"VmHWM:\s*(\d+) kB", resident)[1]) < 100 * 2**10


def test_a_container_that_a_kill_left_unstarted_goes_when_the_next_command_starts():
    require("docker")
    labels = container_labels("sandbox")
    with closing(docker.from_env()) as client:
        live, orphan = (
            client.api.create_container(ensure_image(print), "true", labels=labels | lease)["Id"]
            for lease in ({}, {"dev.proofmill.lease": "ended"})
        )
        open_backend("docker", print).close()
        left = [c["Id"] for c in client.api.containers(all=True)]
        client.api.remove_container(live)

    assert live in left
    assert orphan not in left
