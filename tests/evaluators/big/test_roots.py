"""How a tree is divided into runs of pytest, and what is installed for a workspace."""

import pytest

from proofmill.evaluators.suite.parts import parts_of
from proofmill.evaluators.testfiles import TestFileClassifier
from proofmill.sandbox.env.python.detect_test_deps import django_variables
from proofmill.sandbox.env.python.install_plan import InstallPlanError, make_install_plan
from proofmill.sandbox.env.python.metadata import read_metadata
from proofmill.sandbox.env.python.overrides import EnvironmentOverrides
from proofmill.sandbox.git.project_folders import workspace_around
from proofmill.sandbox.git.tree import Tree
from support.repos import write

A_TEST = "def test_it(): ...\n"
BUILD = "[build-system]\nrequires = ['hatchling']\n"
WORKSPACE = {
    "pyproject.toml": "[tool.uv.workspace]\nmembers = ['libs/*']\nexclude = ['libs/old']\n",
    "libs/a/pyproject.toml": f"{BUILD}[project]\nname = 'a'\ndependencies = ['attrs']\n"
    "[dependency-groups]\ndev = ['freezegun']\n[tool.pytest.ini_options]\ntestpaths = ['tests']\n"
    "addopts = '-n 2'\n",
    "libs/a/tests/test_it.py": A_TEST,
    "libs/a/tests/sample/pyproject.toml": "[project]\nname = 'sample'\ndependencies = ['no']\n",
    "libs/b/pyproject.toml": "[project]\nname = 'b'\ndependencies = ['a', 'six']\n",
    "libs/b/test_it.py": A_TEST,
    "libs/old/pyproject.toml": f"{BUILD}[project]\nname = 'old'\ndependencies = ['nose']\n",
}
MANAGE = "import os\nos.environ.setdefault('DJANGO_SETTINGS_MODULE', 'conf')\n"


def sides(base, change=None, roots=()):
    tree = Tree().overlay(base)
    return TestFileClassifier(tree, tree.overlay(change or {}), (), roots)


def runs(paper):
    parts = [part for part in parts_of(paper.tree, paper.roots) if part.places is not None]
    return [(part.root.folder, part.root.settings_file, part.places) for part in parts]


def test_every_member_is_installed_with_what_its_tests_need():
    tree = Tree().overlay(WORKSPACE)

    found = make_install_plan(
        tree, read_metadata(tree), EnvironmentOverrides(programs=["pyright", "unheard-of"])
    )

    assert (found.local, found.needed, found.must_build) == ({"libs/a"}, {"attrs", "six"}, True)
    tools = {"pytest", "mypy", "ruff", "coverage"}
    assert found.wanted - tools == {"freezegun", "pytest-xdist", "pyright[nodejs]"}


def test_a_missing_member_is_never_fetched_by_its_name():
    gone = {"pyproject.toml": f"{WORKSPACE['pyproject.toml']}[tool.uv.sources]\na.workspace = true"}
    tree = Tree().overlay(WORKSPACE | gone | {"libs/a/pyproject.toml": None})

    with pytest.raises(InstallPlanError, match="a is to come from the uv workspace"):
        make_install_plan(tree, read_metadata(tree), EnvironmentOverrides())


def test_a_member_leads_to_its_workspace(tmp_path):
    write(tmp_path, WORKSPACE)

    assert workspace_around(tmp_path / "libs/a", tmp_path) == tmp_path
    assert workspace_around(tmp_path / "libs/old", tmp_path) == tmp_path / "libs/old"


def test_a_workspace_with_no_settings_at_the_top_is_tested_member_by_member():
    assert runs(sides(WORKSPACE | {"test_top.py": A_TEST}).own) == [
        ("", None, [""]),
        ("libs/a", "libs/a/pyproject.toml", ["libs/a/tests"]),
        ("libs/b", None, ["libs/b"]),
    ]
    assert runs(sides(WORKSPACE | {"pytest.ini": ""}).own) == [("", "pytest.ini", [])]


@pytest.mark.parametrize("glob", ["tests/*", "./tests/*/", "**/[ue]*"])
def test_plain_folders_start_at_the_top_under_its_settings(glob):
    files = {"tox.ini": "[pytest]\ntestpaths = tests", "test_left_out.py": A_TEST}
    files |= {f"tests/{kind}/test_it.py": A_TEST for kind in ("unit", "e2e")}

    assert runs(sides(files, roots=[glob]).own) == [
        ("", "tox.ini", ["tests/e2e"]),
        ("", "tox.ini", ["tests/unit"]),
    ]


def test_the_exam_has_each_roots_old_settings():
    old = WORKSPACE["libs/a/pyproject.toml"]
    found = sides(WORKSPACE, {"libs/a/pyproject.toml": old.replace("-n 2", "-k no")})

    assert found.shared_changes == ["libs/a/pyproject.toml"]
    assert found.exam.tree.text(runs(found.exam)[0][1]) == old


def test_a_change_can_neither_drop_a_root_nor_put_settings_in_front_of_the_tops():
    assert len(runs(sides(WORKSPACE, {"pyproject.toml": ""}).exam)) == 2
    base = {"pytest.ini": "", "apps/a/test_it.py": A_TEST}
    found = sides(base, {"apps/a/pytest.ini": "[pytest]\naddopts = -k no"}, ["apps/*"])

    assert found.settings_changed
    assert runs(found.exam) == [("", "pytest.ini", ["apps/a"])]


def test_a_new_member_brings_its_own_settings_and_changes_no_one_elses():
    new = {"libs/c/pyproject.toml": "[tool.pytest]\nstrict = true", "libs/c/test_it.py": A_TEST}
    found = sides(WORKSPACE, new)

    assert not found.shared_changes
    assert runs(found.own)[-1] == ("libs/c", "libs/c/pyproject.toml", ["libs/c"])


def test_a_members_fixtures_and_plugins_belong_to_the_tests():
    files = {"libs/a/conftest.py": "pytest_plugins = ['kit']", "libs/a/src/kit.py": ""}
    found = sides(WORKSPACE | files)

    paths = ["libs/a/src/kit.py", "libs/a/fixtures/one.json", "libs/a/src/a/fixtures/one.json"]
    assert list(map(found.is_test_file, paths)) == [True, True, False]


def test_djangos_names_for_test_files_are_collected():
    case = "class ViewTest(Base):\n    def test_it(self): ...\n"
    files = {"manage.py": MANAGE, "shop/tests.py": case, "shop/tests_views.py": case}
    found = sides(files | {"shop/testimonials.py": ""}, {"shop/testimonials.py": case})

    (part,) = parts_of(found.old.tree, found.old.roots)
    assert part.args == ["-o", "python_files=test_*.py *_test.py tests.py tests_views.py"]
    assert found.is_test_file("shop/tests_views.py")
    assert not found.is_test_file("shop/testimonials.py")


@pytest.mark.parametrize(
    ("files", "path"),
    [
        ({"manage.py": MANAGE, "tox.ini": "[testenv]\nsetenv = DJANGO_SETTINGS_MODULE=x"}, "."),
        ({"back/src/manage.py": "os.environ['DJANGO_SETTINGS_MODULE'] = 'conf'"}, "back/src"),
        ({"manage.py": MANAGE, "example/manage.py": MANAGE}, "."),
        ({"manage.py": MANAGE, "tox.ini": "[pytest]\nDJANGO_SETTINGS_MODULE = x"}, None),
        ({"a/manage.py": MANAGE, "b/manage.py": MANAGE}, None),
    ],
)
def test_djangos_settings_come_from_manage_py_unless_pytest_is_told(files, path):
    expected = {"DJANGO_SETTINGS_MODULE": "conf", "PYTHONPATH": path} if path else {}
    assert django_variables(Tree().overlay(files)) == expected
