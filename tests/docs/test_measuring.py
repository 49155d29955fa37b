"""The examples of `bench` and `mine`. Each makes many runs."""

import gzip
import json

import pytest

from support.backends import quickest
from support.repos import git, make_repo, write
from support.suites import make_task, problem, write_rows

from . import cart
from .manual import ROOT, uses

pytestmark = pytest.mark.thorough
TEST = "from cart import discounted\n\n\ndef test_half():\n    assert discounted(100, 50) == 50\n"


def scores(folder):
    """For each agent of each bench, its trials and how many of them it resolved."""
    results = [json.loads(path.read_text()) for path in folder.glob("**/results.json")]
    return sorted((a["trials"], a["resolved"]) for found in results for a in found["agents"])


@pytest.fixture
def history(tmp_path):
    repo = make_repo(tmp_path / "clones/pallets__flask", cart.FILES)
    git(repo, "tag", "v1.0")
    write(repo, {"cart.py": cart.SOLUTION, "test_discount.py": TEST})
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "Add discounted(cents, percent), which takes a percentage off")
    return repo


@uses(commands="bench.md#benchmarking-agents-and-models")
def test_the_bundled_suite_without_a_key(tmp_path, terminal, commands):
    assert "Valid: 1 of 1 task" in terminal.type(commands)
    assert scores(tmp_path) == [(3, 0), (3, 3)]


@uses(command="bench.md#compare-agents-models-and-strategies")
def test_four_strategies(tmp_path, terminal, model, command):
    """On a suite of one tiny task, in place of the bundled one."""
    make_task(tmp_path / "suite/double")
    terminal.blanks["bench builtin"] = "bench suite"
    model.files = {"double.sh": "echo $(($1 * 2))\n"}
    terminal.type(command)
    assert scores(tmp_path) == [(3, 3)] * 4


@uses(commands="bench.md#answer-now-grade-elsewhere")
def test_answers_are_graded_later(tmp_path, terminal, commands):
    assert "Not graded: 1 answer" in terminal.type(commands)
    assert scores(tmp_path) == [(1, 1)]


@uses(commands="benchmark-formats.md#harbor")
def test_mining_for_harbor(terminal, history, commands):
    terminal.cd(history)
    assert "harbor run --path ../shop-harbor" in terminal.type(commands)
    assert len(list(history.parent.glob("shop-harbor/*/environment/Dockerfile"))) == 1


@uses(commands="benchmark-formats.md#humaneval-humaneval-and-mbpp")
def test_humaneval(tmp_path, terminal, model, commands):
    row = problem(1)
    write(tmp_path, {"HumanEval.jsonl.gz": gzip.compress(json.dumps(row).encode())})
    write_rows(tmp_path / "samples.jsonl", [{"task_id": "Add/1", "completion": "    return n\n"}])
    model.files = {"solution.py": row["prompt"] + row["canonical_solution"]}
    terminal.type(commands)
    assert scores(tmp_path) == [(1, 0), (5, 5)]


@uses(commands="bench.md#make-tasks-from-your-own-history")
def test_mining(terminal, history, commands):
    terminal.cd(history)
    terminal.type(commands)
    assert len(list(history.parent.glob("shop-suite/*/task.toml"))) == 1
    instance = json.loads((history.parent / "shop.jsonl").read_text())
    assert instance["base_commit"] == git(history, "rev-parse", "v1.0")


@uses(commands="benchmark-formats.md#swe-bench")
def test_swe_bench_instances(tmp_path, terminal, model, history, commands):
    instance = {
        "instance_id": "pallets__flask-1",
        "repo": "pallets/flask",
        "base_commit": git(history, "rev-parse", "v1.0"),
        "problem_statement": cart.SPEC,
        "patch": git(history, "diff", "v1.0", "cart.py") + "\n",
        "test_patch": git(history, "diff", "v1.0", "test_discount.py") + "\n",
        "FAIL_TO_PASS": ["test_discount.py::test_half"],
        "PASS_TO_PASS": ["test_cart.py::test_total"],
    }
    write(work := tmp_path / "work", {"instances.jsonl": json.dumps(instance)})
    terminal.cd(work)
    terminal.type(commands)
    assert scores(work) == [(1, 1)]
    [predictions] = (work / "results/predictions").iterdir()
    assert "+def discounted" in json.loads(predictions.read_text())["model_patch"]


@uses(command="measurements.md#size-of-the-report")
def test_the_size_of_a_report(terminal, command):
    quickest(browser=True)
    terminal.cd(ROOT)
    terminal.enter("unset TMPDIR")  # The test's own is too long for Chromium's socket.
    assert "report  6.3 MB" in terminal.type(command)
