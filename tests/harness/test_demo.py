"""`proofmill demo`, as a user runs it. One test for each sandbox, since each is a whole run."""

import json
import shutil
from pathlib import Path

import pytest

from proofmill.harness.commands.demo.replay import NOTICE
from support.backends import require
from support.repos import git, proofmill

HIDDEN_FILE = "tests/test_password_storage.py"
HIDDEN_TEXTS = (
    "test_password_storage",
    "test_the_database_file_holds_no_password",
    "kettle-on-the-hob",
    "orders@example.org",
    "green.tea+gifts@example.org",
)


# `make check-wheel` runs it under Docker already.
@pytest.mark.parametrize("sandbox", ["bwrap", "docker"])
@pytest.mark.thorough
def test_the_demo_catches_its_fault_and_builds_the_feature(sandbox, tmp_path):
    done = proofmill(tmp_path, "demo", "--json", "--sandbox", require(sandbox, browser=True))

    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert (result["outcome"], result["stop"], result["sandbox"]) == ("passed", "done", sandbox)
    assert [(task["key"], task["status"], task["iterations"]) for task in result["tasks"]] == [
        ("customers", "passed", 1),
        ("register", "passed", 2),
        ("account", "passed", 1),
    ]
    assert {check["status"] for check in result["checks"]} == {"passed"}
    assert [found["status"] for found in result["requirements"]] == ["supported"] * 8

    console = " ".join(done.stderr.split())
    assert "POST /register answered 200, expected 422" in console
    assert console.startswith(NOTICE)
    assert console.endswith(NOTICE)
    assert result["replayed"] is True

    record = Path(result["record"])
    repo = next(folder.parent for folder in record.parents if folder.name == ".git")
    events = [json.loads(line) for line in (record / "events.jsonl").read_text().splitlines()]
    assert_one_commit_for_each_task(repo, result["branch"])
    assert_the_fault_was_caught(record, events)
    assert_hidden_checks_stayed_hidden(repo, result["branch"], events)
    assert list(tmp_path.iterdir()) == []
    # Left behind if anything above failed, to be looked at.
    shutil.rmtree(repo)


def assert_one_commit_for_each_task(repo, branch):
    assert git(repo, "log", "--reverse", "--format=%s", branch).splitlines() == [
        "Add the shop",
        "Store customers, with hashed passwords",
        "Add the sign-up page at /register",
        "Sign new customers in, and show them their account",
    ]
    assert "if not email:" in git(repo, "show", f"{branch}~1:shop/accounts.py")
    assert git(repo, "status", "--short", "--branch") == "## main"


def assert_the_fault_was_caught(record, events):
    verdicts = [event["verdict"] for event in events if event["type"] == "judged"]
    assert [verdict["outcome"] for verdict in verdicts] == ["passed", "failed", "passed", "passed"]
    findings = {finding["check"]: finding for finding in verdicts[1]["findings"]}
    assert findings.keys() == {"empty-email", "form-shows-error"}
    assert findings["empty-email"]["expected"] == "status 422"
    [screenshot] = (record / "evidence/register/1").rglob("*.png")
    assert screenshot.read_bytes().startswith(b"\x89PNG")

    briefs = [e["text"] for e in turns(events, "prompted", "generator") if e["system"]]
    holds_critique = ["status 200 from POST /register" in brief for brief in briefs]
    assert holds_critique == [False, False, True, False]


def assert_hidden_checks_stayed_hidden(repo, branch, events):
    files = git(repo, "ls-tree", "-r", "--name-only", branch).splitlines()
    assert "tests/test_customers.py" in files
    assert HIDDEN_FILE not in files

    planned = json.dumps(turns(events, "replied", "planner")).lower()
    sent = json.dumps(turns(events, "prompted", "generator")).lower()
    history = git(repo, "log", "--all", "--patch").lower()
    for hidden in HIDDEN_TEXTS:
        assert hidden in planned
        assert hidden not in sent
        assert hidden not in history


def turns(events, kind, role):
    return [event for event in events if event["type"] == kind and event["role"] == role]
