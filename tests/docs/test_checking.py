"""The examples of `check`, `pr`, `audit` and the Python function."""

import json
import shutil
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from support.backends import quickest
from support.fake_anthropic import FakeAnthropic
from support.github_api import GitHubApi
from support.pulls import PullRequest
from support.repos import git, make_repo, write
from support.runs import ITEMS_ONLY, plan_of, pointing_at, task

from . import cart
from .manual import ROOT, uses

PYTEST_ONLY = {"proofmill.toml": "checks.mypy.enabled = false\nchecks.ruff.enabled = false\n"}
ADDING = "CONTRIBUTING.md#adding-a-kind-of-item"


@uses(
    checks="check.md#checking-a-change",
    drawing="check.md#auditing-the-verdicts",
    labelling="check.md#auditing-the-verdicts:2",
)
def test_checks_and_an_audit_of_them(terminal, repo, checks, drawing, labelling):
    git(repo, "tag", "v2.1")
    write(repo, {"cart.py": cart.SOLUTION})
    # With pytest off, only the plan's items give evidence.
    terminal.type(checks, codes=[3, 0])
    assert "def discounted" in terminal.type(drawing)
    [case] = json.loads(terminal.enter("proofmill audit --json 2>/dev/null"))["cases"]
    terminal.blanks["ID"] = case["id"]
    terminal.type(labelling)
    label = json.loads((repo / ".git/proofmill/audit/labels.jsonl").read_text())
    assert (label["case"], label["verdict"], label["label"]) == (case["id"], "passed", "wrong")


@uses(script="results.md#python-api")
def test_the_python_function(tmp_path, monkeypatch, capsys, script):
    write(repo := make_repo(tmp_path / "cart", cart.FILES, PYTEST_ONLY), cart.BREAKS)
    monkeypatch.chdir(repo)
    monkeypatch.setenv("PROOFMILL_SANDBOX", quickest())
    exec(script.text, {})
    printed = capsys.readouterr().out
    assert (
        printed
        == "failed\ntest_cart.py 5 test_cart.py::test_total does not pass, and did on the base\n"
    )


@uses(script="results.md#python-api:2")
def test_a_plan_and_a_run_from_python(tmp_path, monkeypatch, capsys, script):
    monkeypatch.chdir(make_repo(tmp_path / "cart", cart.FILES, ITEMS_ONLY))
    with FakeAnthropic(cart.Model()) as server:
        settings = {"PROOFMILL_SANDBOX": quickest(), "PROOFMILL_REVIEW": "false"}
        for name, value in (pointing_at(server) | settings).items():
            monkeypatch.setenv(name, value)
        exec(script.text, {})
    assert capsys.readouterr().out.startswith("discount passed\npassed proofmill/")


@uses(commands="pull-requests.md#checking-pull-requests:2")
def test_a_pull_request_is_evaluated_and_commented_on(tmp_path, terminal, commands):
    with GitHubApi() as api:
        pull = PullRequest(tmp_path, api, cart.FILES, PYTEST_ONLY)
        job = pull.push({"cart.py": cart.SOLUTION}).job()
        terminal.cd(job.workspace)
        terminal.export(job.env)
        terminal.type(commands)
    assert ["passed" in comment["body"].lower() for comment in api.comments] == [True]


@uses(module=ADDING, listing=f"{ADDING}:2", item=f"{ADDING}:3")
def test_a_new_kind_of_item_works(tmp_path, terminal, repo, module, listing, item):
    """In a copy of the source, which the installed command finds first."""
    source = tmp_path / "copy/proofmill"
    for folder in ("tasks", "evaluators"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("suites"))
    write(
        source,
        {"evaluators/checks/items/repeatable_items.py": module.text, "listing.diff": listing.text},
    )
    git(source, "init", "-q")
    git(source, "apply", "listing.diff")
    wrong = {"random": "python -c 'import uuid; print(uuid.uuid4())'", "crash": "echo 1; false"}
    more = [{"key": key, "text": key, "repeatable": line} for key, line in wrong.items()]
    plan = plan_of(task("export", *YAML(typ="safe").load(item.text), *more))
    write(repo, {"export.py": "print('milk,250')\n", "plan.yaml": json.dumps(plan)})
    terminal.export({"PYTHONPATH": source.parent})
    printed = terminal.enter("proofmill check --plan plan.yaml --json 2>/dev/null", code=1)
    statuses = {check["key"]: check["status"] for check in json.loads(printed)["checks"]}
    assert [statuses[key] for key in ("stable-export", *wrong)] == ["passed", "failed", "failed"]


@pytest.mark.thorough
@uses(commands="settings.md#worked-examples:2")
def test_the_workspace(terminal, commands):
    terminal.cd(ROOT)
    assert "7 passed" in terminal.type(commands)


@pytest.mark.thorough
@uses(commands="settings.md#worked-examples")
def test_the_django_site(terminal, commands):
    if quickest(browser=True) == "bwrap" and not list(Path("/usr/lib/postgresql").glob("*/bin")):
        pytest.skip("MISSING postgresql: it is not installed")
    terminal.cd(ROOT)
    assert "2 of 2 requirements supported" in terminal.type(commands)
