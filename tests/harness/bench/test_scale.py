"""Many trials: agents with known rates, a kill, and a cluster that loses a worker."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import pytest
from scipy import stats

from support.backends import quickest
from support.repos import PROOFMILL
from support.suites import bench, by_name, make_task, problem, write_rows

pytestmark = [pytest.mark.thorough, pytest.mark.xdist_group("bench-scale")]
TASKS = 12


def solves_if(condition):
    number = "n=$(grep -o '[0-9]*' solution.py)"
    return (
        f'{number}; if [ $(({condition})) = 1 ]; then echo "    return n + $n" >> solution.py; fi'
    )


AGENTS = ["--agent-command", solves_if("n % 4 > 0"), "--agent-command", solves_if("n % 3 == 0")]


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scale")
    write_rows(folder / "suite.jsonl", map(problem, range(TASKS)))
    return folder, bench(folder, "suite.jsonl", *AGENTS, "--jobs", 2)


def verdicts(document):
    steady = ("task", "agent", "repeat", "status", "reason", "task_version", "image")
    figures = ("name", "trials", "resolved", "errors", "interval", "pass_at_k")
    return (
        [[trial[field] for field in steady] for trial in document["trials"]],
        [[agent[field] for field in figures] for agent in document["agents"]],
        document["pairs"],
    )


def until(condition):
    deadline = time.monotonic() + 600
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@contextmanager
def started(argv, folder, **options):
    env = os.environ | {"PROOFMILL_SANDBOX": quickest()} | options.pop("env", {})
    with subprocess.Popen(list(map(str, argv)), cwd=folder, env=env, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def stored(out):
    return {path: path.read_bytes() for path in out.glob("trials/*/*/*/trial.json")}


def test_agents_come_out_with_their_known_rates(local):
    _, ran = local
    for name, resolved in (("command", 9), ("command-2", 4)):
        expected = stats.binomtest(resolved, TASKS).proportion_ci(method="wilson")
        assert by_name(ran)[name]["rate"] == pytest.approx(resolved / TASKS)
        assert by_name(ran)[name]["interval"] == pytest.approx(list(expected))
    (pair,) = ran["pairs"]
    assert (pair["wins"], pair["losses"]) == (6, 1)
    assert pair["p"] == pytest.approx(stats.binomtest(6, 7).pvalue)


def test_a_killed_or_interrupted_bench_resumes(local):
    folder, ran = local
    out = folder / "killed"
    argv = [PROOFMILL, "bench", "suite.jsonl", *AGENTS, "--jobs", 2, "--out", out]
    for number, count, code in ((signal.SIGKILL, 4, -9), (signal.SIGINT, 10, 130)):
        with started(argv, folder, stdout=subprocess.PIPE) as process:
            until(lambda count=count: len(stored(out)) >= count)
            process.send_signal(number)
            process.communicate(timeout=120)  # The pipe ends once the workers are gone too.
            assert process.returncode == code
    done = stored(out)
    assert len(done) < 2 * TASKS
    resumed = bench(folder, "suite.jsonl", "--out", out, "--jobs", 2)
    assert (resumed.code, verdicts(resumed)) == (0, verdicts(ran))
    assert done.items() <= stored(out).items()
    assert not (out / ".work").exists()


@contextmanager
def cluster(folder):
    """Each worker has a folder of its own, and cannot find the suite by its relative path."""
    dask, file = [sys.executable, "-m", "dask"], folder / "scheduler.json"
    quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    quiet += ["--scheduler-file", file]
    with ExitStack() as stack:
        stack.enter_context(started([*dask, "scheduler", "--port", 0, *quiet], folder))
        address = json.loads(until(lambda: file.exists() and file.read_text()))["address"]
        workers = {}
        for home in (folder / "first", folder / "second"):
            home.mkdir()
            argv = [*dask, "worker", "--nthreads", 1, "--no-nanny", *quiet]
            workers[home] = stack.enter_context(started(argv, home, env={"TMPDIR": str(home)}))
        yield address, workers


def test_a_cluster_that_loses_a_worker_gives_the_local_results(local, tmp_path):
    folder, ran = local
    out = folder / "cluster"
    with cluster(tmp_path) as (address, workers):
        argv = [PROOFMILL, "bench", "suite.jsonl", *AGENTS, "--scheduler", address, "--jobs", 3]
        with started([*argv, "--out", out, "--json"], folder, stdout=subprocess.PIPE) as process:
            home, doomed = next(iter(workers.items()))
            until(lambda: len(stored(out)) >= TASKS)
            until(lambda: any(home.glob("proofmill-trial-*/repo-*")))
            doomed.kill()
            printed, _ = process.communicate(timeout=900)
        assert any(home.glob("proofmill-trial-*")), "it was to be killed in mid-trial"
        assert (process.returncode, verdicts(json.loads(printed))) == (0, verdicts(ran))
        assert len(list(out.rglob("report.html"))) == len(stored(out)) == 2 * TASKS
        make_task(folder / "folders/plain")
        assert bench(folder, "folders", "--validate", "--scheduler", address)["valid"]
