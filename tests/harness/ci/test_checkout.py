"""Which commits and files decide the verdict. Nothing here is evaluated."""

import json

import pytest

from proofmill.harness.ci.checkout import find_base, find_checkout_top
from proofmill.harness.ci.github.event import read_event
from proofmill.harness.ci.github.outputs import create_output_folder
from proofmill.sandbox.git.command import RepositoryError
from proofmill.sandbox.git.read_repository import open_repository
from proofmill.tasks.errors import InputError
from support.pulls import BREAKS, PROJECT
from support.repos import git, make_repo
from support.runs import holds, plan_of, task


@pytest.fixture
def base_of(monkeypatch):
    def find(job):
        with open_repository(job.enter(monkeypatch).workspace) as repository:
            event = read_event("pull_request", "merge_group")
            return find_base(repository, event.pull_request())[0]

    return find


@pytest.mark.parametrize("event", ["pull_request", "merge_group"])
def test_the_base_is_what_was_merged_into_though_the_branch_has_moved(open_pull, base_of, event):
    pull = open_pull().push(BREAKS)
    pull.advance_main({"before": ""})
    merged_into, job = pull.main, pull.job(event)
    pull.advance_main({"after": ""})
    assert base_of(job) == merged_into
    assert (
        git(job.workspace, "cat-file", "--batch-all-objects", "--batch-check").count("commit") == 2
    )


def test_a_head_checkout_is_deepened_only_until_the_merge_base(open_pull, base_of):
    pull = open_pull()
    first = pull.main
    for _ in range(70):
        git(pull.remote, "commit", "-qm", "Old", "--allow-empty")
    git(pull.remote, "branch", "-f", "topic", "main")
    fork_point = git(pull.remote, "rev-parse", "main")
    pull.advance_main({"later": ""})
    pull.fields["base"]["sha"] = pull.main
    for number in range(10):
        pull.push({"work": str(number)})
    job = pull.job(at=pull.head)
    assert base_of(job) == fork_point
    assert first not in git(job.workspace, "rev-list", "HEAD")


def test_a_merge_that_the_author_made_does_not_choose_the_base(open_pull, base_of):
    pull = open_pull().push(BREAKS)
    git(pull.remote, "branch", "lenient", "main")
    pull.commit("lenient", {"tests/test_calc.py": None})
    git(pull.remote, "merge", "-q", "--no-ff", "-m", "Merge", "topic")
    with pytest.raises(RepositoryError, match="neither this event's head"):
        base_of(pull.job(at=git(pull.remote, "rev-parse", "HEAD")))


def test_settings_that_the_base_lacks_do_not_apply(open_pull, read_change):
    off = "checks.pytest.enabled = false\n"
    job = open_pull({"calc.py": ""}).push({"proofmill.toml": off, "ci.toml": off}).job()
    assert read_change(job, settings="ci.toml").layers.settings().checks.pytest.enabled


def test_the_project_cannot_be_moved_away_from_its_tests(open_pull, read_change):
    moved = dict.fromkeys(PROJECT) | {"easy/proofmill.toml": "", "easy/test_a.py": ""}
    change = read_change(open_pull().push(moved).job()).change
    assert (change.repository.prefix, "tests/test_calc.py" in change.base) == ("", True)


def test_a_project_in_a_folder_is_found(open_pull, read_change):
    pull = open_pull({f"lib/{path}": text for path, text in PROJECT.items()})
    change = read_change(pull.push({"lib/calc.py": "", "setup.cfg": ""}).job()).change
    assert (change.repository.prefix, change.paths) == ("lib/", ["calc.py"])


def test_a_link_does_not_pass_an_authors_plan_off_as_the_workflows(
    open_pull, read_change, tmp_path
):
    pull = open_pull()
    (tmp_path / "plan.yaml").write_text("version: 1")
    (pull.remote / "plans").symlink_to(tmp_path)
    with pytest.raises(InputError, match="in the checkout but not in git"):
        read_change(pull.push({}).job(), plan="plans/plan.yaml")


@pytest.mark.parametrize("in_base", [True, False])
def test_copying_a_hidden_plan_over_a_test_does_not_hide_the_test(open_pull, read_change, in_base):
    text = json.dumps(plan_of(task("work", holds("unseen", "ls a", hidden=True))))
    pull = open_pull(PROJECT, {"plan.yaml": text} if in_base else {})
    pull.push(dict.fromkeys(["plan.yaml", "tests/test_calc.py", "conftest.py"], text))
    change = read_change(pull.job(), plan="plan.yaml").change
    assert change.repository.withheld == ({"plan.yaml"} if in_base else set())
    assert {"conftest.py", "tests/test_calc.py"} <= set(change.paths)


def test_a_plan_in_neither_the_base_nor_the_change_is_refused(open_pull, read_change):
    with pytest.raises(InputError, match=r"Neither the base nor the change has paln.yaml \(--plan"):
        read_change(open_pull(PROJECT, {"plan.yaml": ""}).push(BREAKS).job(), plan="paln.yaml")


def test_a_folder_that_holds_files_is_not_written_to(tmp_path):
    (tmp_path / "result.json").write_text("{}")
    with pytest.raises(InputError, match="new or empty folder"):
        create_output_folder(tmp_path)


def test_a_small_tool_in_a_folder_is_not_taken_for_the_project(open_pull, read_change):
    pull = open_pull({f"tool/{path}": text for path, text in PROJECT.items()}, {"app/main.py": ""})
    assert read_change(pull.push({"app/main.py": "x ="}).job()).change.paths == ["app/main.py"]


def test_git_does_not_start_in_a_folder_that_looks_like_a_repository(open_pull):
    lookalike = {"lib/HEAD": "ref: refs/heads/main\n", "lib/objects/a": "", "lib/refs/a": ""}
    workspace = open_pull().push(lookalike).job().workspace
    assert find_checkout_top(workspace / "lib") == workspace


def test_a_plan_in_a_submodule_that_is_not_checked_out_is_refused(open_pull, read_change):
    pull = open_pull().push(BREAKS)
    make_repo(pull.remote / "plans", {"plan.yaml": "version: 1"})
    pull.advance_main({})
    with pytest.raises(InputError, match="in the submodule plans"):
        read_change(pull.job(), plan="plans/plan.yaml")


@pytest.mark.parametrize("origin", ["base", "author", "workflow"])
def test_no_tree_of_a_pull_request_holds_a_hidden_check(open_pull, read_change, tmp_path, origin):
    plan = plan_of(task("work", holds("unseen", "test 77731", hidden=True)))
    text = json.dumps(plan)
    (tmp_path / "outside.yaml").write_text(text)
    in_base = {"base": {"plan.yaml": text, "copy": text}, "workflow": {"copy": text}}
    pull = open_pull(PROJECT, in_base.get(origin, {}))
    pull.push(dict.fromkeys(["plan.yaml", "copy"], json.dumps(plan, indent=2)))
    given = tmp_path / "outside.yaml" if origin == "workflow" else "plan.yaml"

    change = read_change(pull.job(), plan=given).change

    texts = [tree.text(path) for tree in (change.base, change.tree) for path in tree]
    assert "77731" not in "".join([*texts, change.patch()])
