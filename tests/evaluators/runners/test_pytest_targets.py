"""How a tree is divided into pytest processes, and what the regression run is made of."""

import pytest

from proofmill.evaluators.runners.pytest.base_and_head_targets import (
    base_target,
    head_target,
    regression_target,
)
from proofmill.evaluators.runners.pytest.invocations import plan_invocations
from proofmill.evaluators.testfiles import TestFileClassifier
from proofmill.sandbox.git.tree import Tree
from support.uv_workspace import A_TEST, MANAGE, WORKSPACE


def classify(base, change=None, roots=()):
    tree = Tree().overlay(base)
    return TestFileClassifier(tree, tree.overlay(change or {}), (), roots)


def processes(target):
    """Return the working folder, the configuration file and the places of each process."""
    started = [each for each in plan_invocations(target) if each.places is not None]
    return [(each.root.working_folder, each.root.config_file, each.places) for each in started]


def test_a_workspace_with_no_settings_at_the_top_is_tested_member_by_member():
    assert processes(head_target(classify(WORKSPACE | {"test_top.py": A_TEST}))) == [
        ("", None, [""]),
        ("libs/a", "libs/a/pyproject.toml", ["libs/a/tests"]),
        ("libs/b", None, ["libs/b"]),
    ]
    assert processes(head_target(classify(WORKSPACE | {"pytest.ini": ""}))) == [
        ("", "pytest.ini", [])
    ]


@pytest.mark.parametrize("glob", ["tests/*", "./tests/*/", "**/[ue]*"])
def test_plain_folders_start_at_the_top_under_its_settings(glob):
    files = {"tox.ini": "[pytest]\ntestpaths = tests", "test_left_out.py": A_TEST}
    files |= {f"tests/{kind}/test_it.py": A_TEST for kind in ("unit", "e2e")}

    assert processes(head_target(classify(files, roots=[glob]))) == [
        ("", "tox.ini", ["tests/e2e"]),
        ("", "tox.ini", ["tests/unit"]),
    ]


def test_the_regression_target_has_each_roots_old_settings():
    old = WORKSPACE["libs/a/pyproject.toml"]
    found = classify(WORKSPACE, {"libs/a/pyproject.toml": old.replace("-n 2", "-k no")})

    assert found.shared_changes == ["libs/a/pyproject.toml"]
    assert regression_target(found).tree.text(processes(regression_target(found))[0][1]) == old


def test_a_change_can_neither_drop_a_root_nor_put_settings_in_front_of_the_tops():
    assert len(processes(regression_target(classify(WORKSPACE, {"pyproject.toml": ""})))) == 2
    base = {"pytest.ini": "", "apps/a/test_it.py": A_TEST}
    found = classify(base, {"apps/a/pytest.ini": "[pytest]\naddopts = -k no"}, ["apps/*"])

    assert found.changed_config_files == ["apps/a/pytest.ini", "pytest.ini"]
    assert processes(regression_target(found)) == [("", "pytest.ini", ["apps/a"])]


def test_a_new_member_brings_its_own_settings_and_changes_no_one_elses():
    new = {"libs/c/pyproject.toml": "[tool.pytest]\nstrict = true", "libs/c/test_it.py": A_TEST}
    found = classify(WORKSPACE, new)

    assert not found.shared_changes
    assert processes(head_target(found))[-1] == ("libs/c", "libs/c/pyproject.toml", ["libs/c"])


def test_a_members_fixtures_and_plugins_belong_to_the_tests():
    files = {"libs/a/conftest.py": "pytest_plugins = ['kit']", "libs/a/src/kit.py": ""}
    found = classify(WORKSPACE | files)

    paths = ["libs/a/src/kit.py", "libs/a/fixtures/one.json", "libs/a/src/a/fixtures/one.json"]
    assert list(map(found.is_test_file, paths)) == [True, True, False]


def test_djangos_names_for_test_files_are_collected():
    case = "class ViewTest(Base):\n    def test_it(self): ...\n"
    files = {"manage.py": MANAGE, "shop/tests.py": case, "shop/tests_views.py": case}
    found = classify(files | {"shop/testimonials.py": ""}, {"shop/testimonials.py": case})

    (invocation,) = plan_invocations(base_target(found))
    assert invocation.args == ["-o", "python_files=test_*.py *_test.py tests.py tests_views.py"]
    assert found.is_test_file("shop/tests_views.py")
    assert not found.is_test_file("shop/testimonials.py")


def test_the_regression_target_is_the_new_source_under_the_old_tests():
    base = {"shop.py": "old", "tests/test_a.py": "old", "tests/test_gone.py": "old"}
    change = dict.fromkeys(["shop.py", "tests/test_a.py", "conftest.py"], "new")

    tree = regression_target(classify(base, change | {"tests/test_gone.py": None})).tree

    assert {path: tree.text(path) for path in tree} == base | {"shop.py": "new"}


def test_the_old_settings_go_beside_a_file_that_also_builds_the_change():
    old, new = "[tool.pytest.ini_options]\naddopts = '-q'", "[project]\nname = 'shop'"

    target = regression_target(classify({"pyproject.toml": old}, {"pyproject.toml": new}))

    assert target.tree.text(target.roots[0].config_file) == old
    assert target.tree.text("pyproject.toml") == new
