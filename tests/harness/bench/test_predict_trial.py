"""`bench --predictions-only`."""

import json
from pathlib import Path

import pytest

from proofmill.harness import api
from support.repos import git, make_repo
from support.suites import bench, by_name, make_conflict, trial_of, write_rows

FIX = "--- a/calc.py\n+++ b/calc.py\n@@ -1 +1 @@\n-TWO = 1\n+TWO = 2\n"
TEST = (
    "--- /dev/null\n+++ b/test_calc.py\n@@ -0,0 +1,3 @@\n"
    "+import calc\n+def test_two():\n+    assert calc.TWO == 2\n"
)
PROJECT = '[project]\nname = "{name}"\nversion = "1"\ndependencies = {needs}\n'


def instance(folder, name, files=None, **fields):
    """Return a row, whose repository is made under `folder`/clones."""
    repo = make_repo(folder / f"clones/acme__{name}", {"calc.py": "TWO = 1\n", **(files or {})})
    return {
        "instance_id": name,
        "repo": f"acme/{name}",
        "base_commit": git(repo, "rev-parse", "HEAD"),
        "problem_statement": "TWO is not two.",
        "patch": FIX,
        "test_patch": TEST,
        "FAIL_TO_PASS": ["test_calc.py::test_two"],
        "PASS_TO_PASS": [],
    } | fields


def patches_in(path):
    rows = map(json.loads, Path(path).read_text().splitlines())
    return {row["instance_id"]: row["model_patch"] for row in rows}


def with_one_missing(folder, *rows):
    missing = rows[0] | {"instance_id": "gone", "repo": "acme/gone", "base_commit": "1" * 40}
    return write_rows(folder / "suite.jsonl", [missing, *rows])


def test_oracle_answers_whatever_is_at_hand_with_no_sandbox(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-engine.sock")
    unbuildable = {"pyproject.toml": "not toml"}
    suite = with_one_missing(
        tmp_path,
        instance(tmp_path, "unbuildable", unbuildable),
        instance(tmp_path, "ungradable", FAIL_TO_PASS=[]),
    )
    out = tmp_path / "out"
    result = api.bench(
        suite,
        agent="oracle",
        predictions_only=True,
        repos=tmp_path / "clones",
        repo=tmp_path,
        out=out,
        sandbox="docker",
    )
    assert [trial["status"] for trial in result.trials] == ["error", "answered", "answered"]
    assert "no clone of acme/gone" in result.trials[0]["reason"]
    (agent,) = result.agents
    assert (result.exit_code, agent["answered"], agent["errors"]) == (4, 2, 1)
    assert (agent["rate"], agent["rate_with_errors"]) == (None, None)
    assert "%" not in (out / "index.html").read_text().partition("<main>")[2]
    patches = patches_in(out / "predictions/oracle.jsonl")
    assert patches.pop("gone") is None
    assert [patch.endswith(FIX) for patch in patches.values()] == [True, True]


@pytest.mark.thorough
def test_the_trials_of_tasks_that_were_not_selected_are_counted_apart(tmp_path):
    suite = with_one_missing(tmp_path, instance(tmp_path, "calc"))
    flags = [suite, "--repos", "clones", "--out", "out", "--predictions-only"]
    first = bench(tmp_path, *flags, "--agent", "oracle")
    assert "1 trial without an answer. To continue" in first.said
    again = bench(tmp_path, *flags, "--task", "calc")
    assert "To continue" not in again.said
    assert "Of other tasks: 1 trial without an answer." in again.said


def test_with_no_repository_at_hand_nothing_is_written(tmp_path):
    suite = write_rows(tmp_path / "suite.jsonl", [instance(tmp_path, "calc")])
    (tmp_path / "empty").mkdir()
    flags = {"repo": tmp_path, "out": tmp_path / "out", "predictions_only": True}
    with pytest.raises(api.InputError, match="no clone of acme/calc"):
        api.bench(suite, agent="nop", repos=tmp_path / "empty", **flags)
    for other in ("validate", "regrade"):
        with pytest.raises(api.InputError, match=f"--{other}"):
            api.bench(suite, **flags, **{other: True})
    assert not (tmp_path / "out").exists()


@pytest.mark.thorough
def test_a_later_bench_grades_the_answers_and_runs_no_agent(tmp_path):
    suite = with_one_missing(tmp_path, instance(tmp_path, "calc"))
    flags = [suite, "--repos", "clones", "--out", "out"]
    agents = ["--agent", "oracle", "--agent", "nop", "--agent-command", "echo TWO = 2 > calc.py"]
    first = bench(tmp_path, *flags, *agents, "--predictions-only")
    assert "%" not in first.said
    assert trial_of(first, "command", "calc")["caveat"] is None
    assert not list(tmp_path.glob("out/trials/*/*/*/grading"))
    (record,) = tmp_path.glob("out/**/events.jsonl")
    before = record.read_bytes()

    graded = bench(tmp_path, *flags)
    resolved = {name: agent["resolved"] for name, agent in by_name(graded).items()}
    assert resolved == {"oracle": 1, "nop": 0, "command": 1}
    assert record.read_bytes() == before

    again = bench(tmp_path, *flags, "--task", "calc", "--predictions-only")
    assert "0 trials to run" in again.said
    assert [agent["rate"] for agent in again["agents"]] == [None] * 3
    assert bench(tmp_path, *flags)["agents"] == graded["agents"]


@pytest.mark.thorough
def test_oracle_still_disputes_a_conflict(tmp_path):
    make_conflict(tmp_path / "suite/conflict")
    first = bench(tmp_path, "suite", "--agent", "oracle", "--predictions-only", "--out", "out")
    assert (first.code, first["trials"][0]["report"]) == (0, None)
    assert bench(tmp_path, "suite", "--out", "out")["trials"][0]["status"] == "resolved"


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("name", "needs", "is_incomplete", "importable"),
    [
        ("calc", ["six", "idna>9000"], True, "six"),
        # requests needs idna, of which a release could hold the solution.
        ("idna", ["requests"], False, "requests"),
    ],
)
def test_an_agent_works_with_what_can_be_had(tmp_path, name, needs, is_incomplete, importable):
    files = {"pyproject.toml": PROJECT.format(name=name, needs=json.dumps(needs))}
    suite = write_rows(tmp_path / "suite.jsonl", [instance(tmp_path, "calc", files)])
    script = (
        "from importlib.util import find_spec; import calc; "
        "print('found:', *filter(find_spec, ['six', 'requests', 'idna']))"
    )
    agent = ["--agent-command", f'python -c "{script}" > seen.txt']
    ran = bench(tmp_path, suite, "--repos", "clones", *agent, "--predictions-only", "--out", "out")
    (trial,) = ran["trials"]
    assert (ran.code, trial["status"]) == (0, "answered")
    assert ("idna" in (trial["caveat"] or "")) == is_incomplete
    assert ("the environment was incomplete" in ran.said) == is_incomplete
    patch = patches_in(tmp_path / "out/predictions/command.jsonl")["calc"]
    assert f"+found: {importable}\n" in patch
