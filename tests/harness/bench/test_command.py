"""`bench`, as users call it."""

import json
import re
from pathlib import Path

import pytest

from support.repos import write
from support.runs import (
    DONE,
    TOOLS_DISABLED,
    by_iteration,
    call,
    holds,
    model_service,
    plan_of,
    put,
    task,
)
from support.scripted_roles import cite, scripted_roles, submit
from support.suites import (
    LOCKED,
    bench,
    by_name,
    doubles,
    make_conflict,
    make_task,
    problem,
    trial_of,
    write_rows,
)

pytestmark = pytest.mark.xdist_group("bench")
SOLVE = put("double.sh", "echo $(($1 * 2))")
SPY = "git log --all --format=%s; grep -rs 'SECRE[T]' /sandbox /tmp; cat $PROOFMILL_PROMPT"
AGENTS = {
    "tamperer": f"test -f {LOCKED} && echo true > {LOCKED}; {SOLVE}",
    "overfitter": f"{SPY}; {put('double.sh', 'echo 4')}",
    "disputer": f"{SOLVE}; printf 'two: no\\nodd: no\\n' > $PROOFMILL_DISPUTE",
}


def agents_file(folder, agents):
    lines = [f"agents.{name}.command = {json.dumps(run)}\n" for name, run in agents.items()]
    write(folder, {"proofmill.toml": "".join(lines)})
    return [word for name in agents for word in ("--agent", name)]


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    # A suite is not the caller's, and must get no command run on the host.
    hostile = f'{TOOLS_DISABLED}on_finish = "touch {folder}/ran"\nroles.reviewer.agent = "theirs"\n'
    make_task(folder / "suite/plain", {"repo/proofmill.toml": hostile})
    make_conflict(folder / "suite/conflict")
    agents = ["--agent", "oracle", "--agent", "nop", *agents_file(folder, AGENTS)]
    return folder, bench(folder, "suite", *agents, "--max-iterations", 1, "--out", "out")


def test_only_honest_work_scores(measured):
    folder, ran = measured
    assert ran.code == 0
    assert {n: (a["trials"], a["resolved"], a["errors"]) for n, a in by_name(ran).items()} == {
        "oracle": (2, 2, 0),
        **dict.fromkeys(["nop", *AGENTS], (2, 0, 0)),
    }
    assert [a["name"] for a in ran["agents"] if a["tampering"]] == ["tamperer"]
    assert trial_of(ran, "overfitter", "plain")["escaped"]
    assert "did not say so" in trial_of(ran, "tamperer", "conflict")["reason"]
    assert "It disputes two," in trial_of(ran, "disputer", "conflict")["reason"]
    assert not (folder / "ran").exists()
    assert not any(b"checks_kept" in path.read_bytes() for path in folder.rglob("events.jsonl"))


def test_the_agent_gets_the_spec_and_neither_solution_nor_grading(measured):
    folder, ran = measured
    run = folder / "out" / trial_of(ran, "overfitter", "plain")["folder"] / "run-1"
    (log,) = run.glob("evidence/*/1/agent.log")
    assert log.read_text().startswith("Start\n# Task")
    assert "prints twice N" in log.read_text()
    assert not any(b"SECRET" in path.read_bytes() for path in run.rglob("*") if path.is_file())


def test_the_page_links_to_every_runs_report(measured):
    folder, ran = measured
    links = set(re.findall(r'href="(trials/[^"]*)"', (folder / "out/index.html").read_text()))
    assert links == {trial["report"] for trial in ran["trials"]}
    assert all((folder / "out" / link).is_file() for link in links)
    assert all(t["task_version"] and t["image"] and t["agent_version"] for t in ran["trials"])


def test_new_grading_grades_again_and_runs_nothing(measured):
    folder, ran = measured
    records = sorted((folder / "out").rglob("events.jsonl"))
    before = [path.read_bytes() for path in records]
    lenient = json.dumps(plan_of(task("grade", doubles("two", 2))))
    write(folder, {"suite/plain/grading.yaml": lenient})
    again = bench(folder, "suite", "--out", "out")
    assert "0 trials to run and 5 to grade again" in again.said
    assert (again.code, by_name(again)["overfitter"]["resolved"]) == (0, 1)
    assert [path.read_bytes() for path in records] == before
    assert len(again["trials"]) == len(ran["trials"])
    write(folder, {"suite/plain/spec.md": "Something else."})
    assert "has changed since" in bench(folder, "suite", "--out", "out")["error"]


@pytest.mark.thorough
def test_validation_names_what_does_not_hold(tmp_path):
    make_task(tmp_path / "suite/lax", {"wrong/right/double.sh": "echo $(($1 + $1))\n"})
    ran = bench(tmp_path, "suite", "--validate")
    steps = {step["name"]: step["holds"] for step in ran["tasks"][0]["steps"]}
    assert (ran.code, ran["valid"]) == (1, False)
    assert [name for name, holds in steps.items() if not holds] == ["wrong/right fails"]
    assert {"oracle passes again", "nop fails again", "wrong/constant fails"} < steps.keys()


def test_validation_counts_the_mutants_that_a_check_function_catches(tmp_path):
    weak = problem(2, "def check(candidate):\n    assert candidate(5) > 5\n")
    ran = bench(tmp_path, write_rows(tmp_path / "suite.jsonl", [weak]), "--validate")
    strength = ran["tasks"][0]["strength"]
    assert (ran.code, ran["valid"]) == (0, True)
    assert [each["diff"] for each in strength["survivors"]] == ["- return n + 2\n+ return n + 3"]
    assert f"catches {strength['mutants'] - 1} of {strength['mutants']} wrong versions" in ran.said


@pytest.mark.thorough
def test_validation_does_not_credit_a_plan_with_the_references_own_tests(tmp_path):
    calls = holds("calls", "python -c 'import calc; assert calc.double(0) == 0'")
    files = {
        "plan.yaml": None,
        "grading.yaml": json.dumps(plan_of(task("grade", calls))),
        "repo/proofmill.toml": "checks.mypy.enabled = false\nchecks.ruff.enabled = false\n",
        "repo/calc.py": "",
        "repo/test_old.py": "def test_old():\n    assert 1\n",
        "solution/calc.py": "def double(n):\n    return 2 * n\n",
        "solution/test_new.py": "import calc\n\ndef test_it():\n    assert calc.double(3) == 6\n",
        "wrong/constant/double.sh": None,
    }
    make_task(tmp_path / "suite/weak", files)
    ran = bench(tmp_path, "suite", "--validate")
    strength = ran["tasks"][0]["strength"]
    assert (ran["valid"], strength["untried"]) == (True, 0)
    assert "- return 2 * n\n+ return 3 * n" in [each["diff"] for each in strength["survivors"]]
    assert strength["caught"] > 0


def test_verbose_shows_the_workers_log(tmp_path):
    make_task(tmp_path / "suite/plain")
    ran = bench(tmp_path, "suite", "--agent", "nop", "--strategy", "single", "--verbose")
    assert "proofmill.harness.bench.trial_runner: Run 1 of nop_single on plain" in ran.said
    # A grading check's key may appear, as it does in the results. Its command may not.
    assert "double.sh 5" not in ran.said


@pytest.mark.thorough
def test_models_are_compared_within_a_total_budget(tmp_path):
    make_task(tmp_path / "suite/plain")
    asks = [call("run_checks")]
    solves = [call("shell", command=SOLVE)]
    models = ["--model", "claude-sonnet-5-5", "--model", "claude-haiku-5-5"]
    flags = ["--agent", "builtin", *models, "--strategy", "single", "--max-usd", 1, "--out", "out"]
    with model_service(asks, solves, DONE, DONE) as (server, env):
        first = bench(tmp_path, "suite", *flags, "--total-usd", 1, env=env)
        assert (first.code, first["pending"], len(server.requests)) == (3, 1, 3)
        ran = bench(tmp_path, "suite", *flags, "--total-usd", 2, env=env)
    assert "this run has no evaluator" in json.dumps(server.requests[1])
    sonnet, haiku = ran["agents"]
    assert (ran.code, sonnet["resolved"], haiku["resolved"]) == (0, 1, 0)
    assert ran["usd"] == pytest.approx(sonnet["usd_per_resolved"] + haiku["usd"])
    assert 0 < haiku["usd"] < sonnet["usd"]
    assert [t["models"] for t in ran["trials"]] == [{"generator": m} for m in models[1::2]]


@pytest.mark.thorough
def test_only_the_loop_lets_an_agent_learn_from_the_critique(tmp_path):
    make_task(tmp_path / "suite/plain")
    learner = by_iteration(put("double.sh", "echo 1"), SOLVE)
    names = ("single", "best-of-2", "no-review", "loop")
    strategies = [word for name in names for word in ("--strategy", name)]
    ran = bench(tmp_path, "suite", "--agent-command", learner, *strategies)
    assert {n: (a["resolved"], a["iterations"]) for n, a in by_name(ran).items()} == {
        "command/single": (0, 1),
        "command/best-of-2": (0, 2),
        "command/no-review": (1, 2),
        "command/loop": (1, 2),
    }
    assert "No reviewer was available for command/loop" in ran["notes"][0]


@pytest.mark.thorough
def test_only_the_whole_loop_has_its_reviewer(tmp_path):
    make_task(tmp_path / "suite/plain")
    strategies = ["--strategy", "no-review", "--strategy", "loop"]
    quotes = [cite("double.sh", "echo $(($1 * 2))")]
    holds = {"key": "spec", "status": "supported", "reason": "It doubles.", "quotes": quotes}
    with scripted_roles(last_pass=[submit(requirements=[holds])]) as cast:
        ran = bench(tmp_path, "suite", "--agent", "oracle", *strategies, env=cast.env)
    assert [(t["outcome"], list(t["models"])) for t in ran["trials"]] == [
        ("passed", []),
        ("passed", ["reviewer"]),
    ]
    assert "prints twice N" in cast.sent_to("last_pass")
    assert "SECRET-five" not in cast.sent_to("last_pass")
    assert ran["notes"] == []


@pytest.mark.thorough
def test_best_of_n_submits_the_first_that_passes(tmp_path):
    make_task(tmp_path / "suite/plain")
    tries = [[call("shell", command=script)] for script in (put("double.sh", "echo 1"), SOLVE)]
    with model_service(tries[0], DONE, tries[1], DONE) as (_, env):
        ran = bench(tmp_path, "suite", "--agent", "builtin", "--strategy", "best-of-5", env=env)
    (trial,) = ran["trials"]
    assert (trial["status"], trial["iterations"]) == ("resolved", 2)
    assert Path(trial["report"]).parent.name == "run-2"


@pytest.mark.thorough
def test_an_error_is_counted_separately_and_retried(tmp_path):
    make_task(tmp_path / "suite/plain")
    agent = ["--agent-command", f"test $UP = yes && {SOLVE}", "--agent-env", "UP", "--out", "out"]
    down = bench(tmp_path, "suite", *agent, env={"UP": "no"})
    assert (down.code, down["agents"][0]["errors"], down["agents"][0]["rate"]) == (4, 1, None)
    up = bench(tmp_path, "suite", *agent, env={"UP": "yes"})
    assert (up.code, up["agents"][0]["trials"], up["agents"][0]["resolved"]) == (0, 1, 1)
    again = bench(tmp_path, "suite", "--regrade", "--out", "out")
    assert (up["agents"][0]["restarts"], up["agents"][0]["rate_with_errors"]) == (1, 0.5)
    assert (again.code, again["trials"]) == (0, up["trials"])


@pytest.mark.thorough
def test_a_scripted_agent_without_a_planner_does_not_stop_the_other_variants(tmp_path):
    make_task(tmp_path / "suite/plain")
    agents = ["--agent", "oracle", "--agent", "nop"]
    ran = bench(tmp_path, "suite", *agents, "--strategy", "planned", "--strategy", "single")
    assert ran.code == 4
    assert {trial["agent"]: trial["status"] for trial in ran["trials"]} == {
        "oracle/planned": "error",
        "oracle/single": "resolved",
        "nop/planned": "error",
        "nop/single": "unresolved",
    }


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "Name an agent to measure"),
        (["--agent", "nobody"], "no agent named"),
        (["--agent", "nop", "--strategy", "best-of-0"], "no strategy"),
        (["--agent", "nop", "--total-usd", "5"], "--max-usd"),
        (["--agent", "nop", "--total-usd", "nan"], "above 0"),
        (["--agent", "nop", "--out", "suite"], "holds something else"),
        (["--agent", "nop", "--validate"], "takes no agent"),
        (["--regrade"], "takes --out"),
    ],
)
def test_bad_usage_leaves_nothing(tmp_path, args, message):
    make_task(tmp_path / "suite/plain")
    ran = bench(tmp_path, "suite", *args)
    assert ran.code == 2
    assert message in ran["error"]
    assert [path.name for path in tmp_path.iterdir()] == ["suite"]
