"""`check`, called from Python."""

import pytest

from proofmill.harness import api
from proofmill.harness.record.store import read_state
from support.repos import check, git, make_repo, statuses, write
from support.runs import CALC, holds, plan_of, task


def test_check_evaluates_the_working_tree_prints_nothing_and_only_warns_of_a_plan(repo, capfd):
    write(repo, {"a": ""})

    result = check(repo, plan_of(task("a", holds("new", "test -f a"), holds("idle", "true"))))

    assert (result.exit_code, result.stop, result.branch) == (0, "done", None)
    assert result.base == git(repo, "rev-parse", "HEAD")
    assert (statuses(result)["new"], result.tasks[0].status) == ("passed", "passed")
    [note] = result.notes
    assert note.startswith("Warning about the plan: The item idle already passes on the base")
    assert [note.code for note in result.coded_notes if not note.not_checked] == ["plan-warning"]
    assert read_state(repo / ".git/proofmill/runs" / result.run).result == result
    assert git(repo, "status", "--porcelain") == "?? a"
    assert capfd.readouterr() == ("", "")


def test_a_warning_about_a_hidden_item_has_the_code_that_reports_redact(repo):
    write(repo, {"a": ""})
    items = [holds("new", "test -f a"), holds("idle", "true", hidden=True)]

    result = check(repo, plan_of(task("a", *items)))

    codes = [note.code for note in result.coded_notes if not note.not_checked]
    assert codes == ["plan-warning-hidden"]
    report = (repo / ".git/proofmill/runs" / result.run / "report.html").read_text()
    assert "Warning about the plan" in report
    assert "already passes" not in report


def test_bad_input_raises_and_an_infrastructure_error_is_an_outcome(tmp_path, monkeypatch):
    repo = make_repo(tmp_path / "repo", CALC)
    monkeypatch.setenv("DOCKER_HOST", "unix:///nowhere/proofmill.sock")

    with pytest.raises(api.InputError, match="--base nope names no commit here"):
        api.check(repo, base="nope")
    result = api.check(repo, sandbox="docker")

    assert (result.outcome, result.exit_code) == ("error", 4)
    assert result.error.startswith("No Docker engine answers")
