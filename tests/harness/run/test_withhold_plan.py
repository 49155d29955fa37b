"""No tree and no diff shows a hidden check, and no other file vanishes with the plan."""

import json

import pytest

from proofmill.harness.run.withhold_plan import check_hidden_files, path_in, withhold_plan
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.read_repository import open_repository
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.io import dump_plan, parse_plan
from support.repos import git, make_repo, write

SECRET = "818210"
TEST = "def test_old():\n    assert 'checklist'\n"


def plan_text(answer=SECRET, goal="Know.", **more):
    cases = {"call": "calc:answer", "cases": [{"returns": int(answer)}]}
    item = {"key": "secret", "text": "It knows.", "hidden": True, "examples": cases}
    task = {"key": "task", "goal": goal, "checklist": [item]}
    return json.dumps({"version": 1, "tasks": [task], **more})


TEXT = plan_text()
PLAN = parse_plan(TEXT, "plan")
COPIES = {
    "plans/same.json": TEXT,
    "plans/as.yaml": dump_plan(PLAN),
    "plans/windows.yaml": dump_plan(PLAN).replace("\n", "\r\n").encode("utf-16"),
    "docs/earlier.txt": plan_text(goal="An earlier wording."),
}


def shown(repo, file=None):
    """Return the changed paths and the base's, after asserting that nothing shows the secret."""
    with open_repository(repo) as whole:
        head = whole.snapshot()
        repository = withhold_plan(whole, PLAN, path_in(whole, file), "HEAD", head)
        change = Change(repository, "HEAD", head)
        texts = [tree.text(path) for tree in (change.base, change.tree) for path in tree]
        assert SECRET not in "".join([*texts, change.patch()])
        return change.paths, sorted(change.base)


def test_copies_in_any_form_are_left_out_wherever_the_plan_came_from(tmp_path):
    repo = make_repo(tmp_path, COPIES, {"plans/another.json": plan_text(answer="7")})
    assert shown(repo) == ([], ["plans/another.json"])


@pytest.mark.parametrize("spelling", ["repo/plan.json", "repo/tests/../plan.json", "link.json"])
@pytest.mark.parametrize("in_base", [None, plan_text(answer="7"), f"checklist: [{SECRET}"])
def test_the_plans_own_file_is_no_part_of_the_change(tmp_path, spelling, in_base):
    repo = make_repo(tmp_path / "repo", {"tests/test_a.py": TEST, "plan.json": in_base or ""})
    if in_base is None:
        git(repo, "rm", "plan.json")
        git(repo, "commit", "-m", "No plan")
    write(repo, {"plan.json": TEXT})
    (tmp_path / "link.json").symlink_to(repo / "plan.json")
    assert shown(repo, tmp_path / spelling) == ([], ["tests/test_a.py"])


@pytest.mark.parametrize("given", ["../plan.json", "tests/test_a.py"])
def test_a_file_that_the_plan_is_written_over_is_still_judged(tmp_path, given):
    repo = make_repo(tmp_path / "repo", {"tests/test_a.py": TEST})
    write(repo, dict.fromkeys(["../plan.json", "tests/test_a.py", "conftest.py"], TEXT))
    assert shown(repo, repo / given) == (["conftest.py", "tests/test_a.py"], ["tests/test_a.py"])


def test_what_replaces_a_copy_is_judged_and_the_diff_does_not_show_the_copy(tmp_path):
    repo = make_repo(tmp_path, {"calc.py": TEXT, "gone.json": TEXT})
    write(repo, {"calc.py": "answer = 1\n", "gone.json": None})
    assert shown(repo)[0] == ["calc.py", "gone.json"]


def test_a_file_in_place_of_the_plans_folder_brings_the_plan_into_no_diff(tmp_path):
    repo = make_repo(tmp_path, {"plans/plan.json": TEXT})
    write(repo, {"plans/plan.json": None})
    (repo / "plans").rmdir()
    write(repo, {"plans": "x\n"})
    assert shown(repo, repo / "plans/plan.json") == (["plans"], [])


@pytest.mark.parametrize("path", ["plans", "plans/plan.json", "plans/plan.json/inside"])
def test_a_run_cannot_commit_over_the_plan(tmp_path, path):
    repo = make_repo(tmp_path, {"plans/plan.json": TEXT})
    with open_repository(repo) as whole:
        repository = withhold_plan(whole, PLAN, None, "HEAD", "HEAD")
        tree = repository.write_tree("HEAD", repository.tree("HEAD").overlay({path: "x"}))
    assert tree == git(repo, "rev-parse", "HEAD^{tree}")


def test_a_run_is_refused_if_the_repository_holds_a_hidden_test(tmp_path):
    item = {"key": "secret", "text": "It knows.", "pytest": ["tests/test_h.py"]}
    tasks = [{"key": "task", "goal": "Know.", "checklist": [item]}]
    hidden = {"tests/test_h.py": TEST, "tests/__init__.py": ""}
    plan = parse_plan(json.dumps({"version": 1, "tasks": tasks, "hidden_files": hidden}), "plan")
    repo = make_repo(tmp_path, {"drafts/h.py": TEST, "empty.py": ""})
    with open_repository(repo) as repository:
        tree = repository.tree("HEAD")
        check_hidden_files(plan, tree.overlay({"drafts/h.py": None}))
        with pytest.raises(InputError, match=r"drafts/h\.py is a copy of .* tests/test_h\.py"):
            check_hidden_files(plan, tree)
