"""`check` from Python, and where its settings come from."""

import pytest

from proofmill.harness import api
from proofmill.harness.config import Options, SettingsLayers
from proofmill.harness.record.store import read_state
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.plan.io import plan_from_data
from support.repos import check, git, make_repo, statuses, write
from support.runs import CALC, holds, plan_of, task


def test_check_judges_the_working_tree_prints_nothing_and_only_warns_of_a_plan(repo, capfd):
    write(repo, {"a": ""})

    result = check(repo, plan_of(task("a", holds("new", "test -f a"), holds("idle", "true"))))

    assert (result.exit_code, result.stop, result.branch) == (0, "done", None)
    assert result.base == git(repo, "rev-parse", "HEAD")
    assert (statuses(result)["new"], result.tasks[0].status) == ("passed", "passed")
    [note] = result.notes
    assert note.startswith("Warning about the plan: The item idle already passes on the base")
    assert read_state(repo / ".git/proofmill/runs" / result.run).result == result
    assert git(repo, "status", "--porcelain") == "?? a"
    assert capfd.readouterr() == ("", "")


def test_bad_input_raises_and_a_breakdown_is_an_outcome(tmp_path, monkeypatch):
    repo = make_repo(tmp_path / "repo", CALC)
    monkeypatch.setenv("DOCKER_HOST", "unix:///nowhere/proofmill.sock")

    with pytest.raises(api.InputError, match="--base nope names no commit here"):
        api.check(repo, base="nope")
    result = api.check(repo, sandbox="docker")

    assert (result.outcome, result.exit_code) == ("error", 4)
    assert result.error.startswith("No Docker engine answers")


@pytest.mark.parametrize("strongest", range(1, 7))
def test_each_source_of_settings_beats_those_after_it(tmp_path, monkeypatch, strongest):
    def toml(rank):
        return f"timeout = {rank}\n" if rank >= strongest else ""

    if strongest <= 2:
        monkeypatch.setenv("PROOFMILL_TIMEOUT", "2")
    (file := tmp_path / "settings.toml").write_text(toml(3) + "version = 1\n")
    request = Options(settings_file=file, flags={"timeout": 1 if strongest == 1 else None})
    base = Tree().overlay({"proofmill.toml": toml(4) or None})
    plan = plan_from_data(plan_of(task("a"), settings={"timeout": 5} if strongest <= 5 else {}))
    working_tree = Tree().overlay({"proofmill.toml": toml(6)})

    assert SettingsLayers.read(request, base, working_tree).settings(plan).timeout == strongest


def test_the_working_tree_has_no_say_where_the_base_has_settings():
    base = Tree().overlay({"proofmill.toml": "max_iterations = 2\n"})
    working_tree = Tree().overlay({"proofmill.toml": "checks.pytest.enabled = false\n"})

    assert SettingsLayers.read(Options(), base, working_tree).settings().checks.pytest.enabled


def test_a_repository_cannot_ask_to_run_unconfined():
    with pytest.raises(api.InputError, match="pass --sandbox none"):
        SettingsLayers.read(Options(), Tree().overlay({"proofmill.toml": 'sandbox = "none"\n'}))
