"""`proofmill audit` on the record of a real run: one task fails and is mended, one passes."""

import json
import os
import pty
import shutil
import signal
import subprocess
from contextlib import suppress
from unittest import mock

import pytest
from typer.testing import CliRunner

from proofmill.harness.cli.app import app
from support.repos import PROOFMILL, git, make_repo
from support.runs import CALC, by_iteration, holds, plan_of, put, run_plan, task

pytestmark = pytest.mark.xdist_group("audit")
TEST = "from calc import double\n\n\ndef test_double():\n    assert double(2) == 4\n"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    quick = {"proofmill.toml": "checks.mypy.enabled = false\nchecks.ruff.enabled = false\n"}
    repo = make_repo(tmp_path_factory.mktemp("audit") / "repo", CALC, quick)
    git(repo, "config", "user.name", "Tester")
    doubles = {"key": "doubles", "text": "It doubles", "covers": ["R1"], "pytest": ["test_it.py"]}
    plan = plan_of(
        task(
            "double", doubles, holds("noted", "test -f first-try -a -f mended || ! echo TELLTALE")
        ),
        task("notes", needs=["double"]),
        files={"test_it.py": TEST},
        requirements={"R1": "Numbers can be doubled."},
    )
    squares = put("calc.py", "def double(n):\n    return n * n  # \x1b[2J[bold]\n")
    first = by_iteration(f"{squares}; touch first-try", "touch mended")
    ran = run_plan(repo, plan, f"if test -f mended; then touch notes; else {first}; fi")
    assert ran.ending == (0, "passed", "done", 3)
    return repo


@pytest.fixture
def repo(recorded, tmp_path):
    return shutil.copytree(recorded, tmp_path / "repo")


def invoke(repo, *args):
    with mock.patch("signal.signal"):  # The command's handlers must not outlive it.
        return CliRunner().invoke(app, ["audit", "--repo", str(repo), *args])


def audit(repo, *args):
    done = invoke(repo, "--json", *args)
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


def test_a_model_labels_blind_cases_and_the_report_counts_them(repo):
    cases = audit(repo)["cases"]
    [notes] = [case for case in cases if case["earlier_tasks"]]
    [mended] = [case for case in cases if "b/mended" in case["diff"]]
    [failed] = [case for case in cases if case not in (notes, mended)]
    assert "calc.py" not in notes["diff"]
    assert "n * n" in mended["diff"]
    assert mended["tasks"][0]["requirements"] == {"R1": "Numbers can be doubled."}
    # Nothing but the diff sets the failed attempt apart from the one that passed.
    assert failed["tasks"] == mended["tasks"]
    assert list(failed["output"]) == list(mended["output"]) == ["pytest", "plan-tests"]
    [run] = [folder.name for folder in (repo / ".git/proofmill/runs").iterdir()]
    assert [w for w in (run, "TELLTALE", "iteration") if w in json.dumps(cases)] == []
    assert "failed" not in mended["output"]["plan-tests"]

    model = ("--by-model", "a-model")
    audit(repo, *model, "--label", f"{mended['id']}=wrong", "--note", "It squares")
    assert {case["id"] for case in audit(repo, *model)["cases"]} == {notes["id"], failed["id"]}
    labels = ("--label", f"{notes['id']}=right", "--label", f"{failed['id']}=wrong")
    report = audit(repo, *model, *labels, "--report")

    assert report["verdicts"] == {"passed": 2, "failed": 1, "undecided": 0}
    [rates] = report["labellers"]
    assert rates["by"] == {"name": "a-model", "kind": "model"}
    assert (rates["escaped_errors"]["rate"], rates["wasted_retries"]["rate"]) == (0.5, 0)
    said = invoke(repo, "--report").stdout
    assert "Model-labelled by a-model" in said
    assert f"passed in {run}, labelled wrong: It squares" in said


def press_ctrl_c_until_it_ends(process):
    """A signal that lands between the prompt and the read is seen only once that read returns."""
    for _ in range(6):
        process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(5)
            return
    process.kill()


def test_at_a_terminal_ctrl_c_loses_no_label(repo):
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen([PROOFMILL, "audit"], cwd=repo, **streams) as process:
        os.close(theirs)
        seen = b""
        for prompts, answer in enumerate([b"what?\n", b"w too slow\n", b"u\n", None], 1):
            while seen.count(b"[q]uit:") < prompts:
                seen += os.read(ours, 65536)
            if answer:
                os.write(ours, answer)
        press_ctrl_c_until_it_ends(process)
    os.close(ours)

    assert process.returncode == 130
    assert b"# \\x1b[2J[bold]" in seen
    lines = (repo / ".git/proofmill/audit/labels.jsonl").read_text().splitlines()
    assert [(x["label"], x["note"], x["by"]) for x in map(json.loads, lines)] == [
        ("wrong", "too slow", {"name": "Tester", "kind": "person"}),
        ("unsure", "", {"name": "Tester", "kind": "person"}),
    ]


def test_the_records_diffs_serve_once_git_has_dropped_the_attempts(repo):
    for ref in git(repo, "for-each-ref", "--format=%(refname)").split():
        if ref != "refs/heads/main":
            git(repo, "update-ref", "-d", ref)
    git(repo, "reflog", "expire", "--expire=now", "--all")
    git(repo, "gc", "-q", "--prune=now")
    assert sum("n * n" in case["diff"] for case in audit(repo)["cases"]) == 2


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--label", "abc=right"], "Say who gives the labels"),
        (["--label", "abc=fine", "--by", "Tester"], "is not a label"),
        (["--label", "abc=right", "--by", "Tester"], 'no case "abc"'),
    ],
)
def test_refusals_store_nothing(recorded, args, message):
    done = invoke(recorded, *args)
    assert (done.exit_code, message in done.stderr) == (2, True)
    assert not (recorded / ".git/proofmill/audit").exists()
