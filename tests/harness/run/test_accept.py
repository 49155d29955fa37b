"""Approvals by kind in `check` and `run`, from the setting and from the flag."""

import pytest

from support.repos import make_repo, write
from support.runs import CALC, ITEMS_ONLY, command, plan_of, run_plan, task, write_beside

PLAN = plan_of(task("guarded"))
PROTECTING = ITEMS_ONLY["proofmill.toml"] + 'protected = ["guarded"]\n'
ACCEPTING = {"proofmill.toml": PROTECTING + 'accept = ["protected"]\n'}


def needs(ran):
    return [(finding["code"], finding["accept"]) for finding in ran["findings"]]


def check_guarded(repo, *flags):
    write(repo, {"guarded": ""})
    return command(repo, "check", "--plan", write_beside(repo, "plan.json", PLAN), *flags)


def test_the_bases_setting_passes_a_check(tmp_path):
    checked = check_guarded(make_repo(tmp_path / "repo", CALC, ACCEPTING))

    assert (checked.code, checked["outcome"]) == (0, "passed")
    assert "Accepted: guarded is protected" in checked["notes"]


@pytest.mark.thorough
def test_a_change_cannot_bring_the_setting(tmp_path):
    repo = make_repo(tmp_path / "repo", CALC, {"proofmill.toml": PROTECTING})
    write(repo, ACCEPTING)

    checked = check_guarded(repo, "--accept", "tests")

    assert needs(checked) == [("protected-file-changed", "protected")]
    assert "pass --accept protected." in checked.said


def test_only_the_flag_covers_an_agents_work(tmp_path):
    repo = make_repo(tmp_path / "repo", CALC, ACCEPTING)

    refused = run_plan(repo, PLAN, "touch guarded", "--max-iterations", 1)
    accepted = run_plan(repo, PLAN, "touch guarded", "--accept", "protected")

    assert refused["outcome"] == "unresolved"
    assert needs(refused) == [("protected-file-changed", "protected")]
    assert accepted["outcome"] == "passed"
