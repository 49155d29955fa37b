"""What is installed for a uv workspace, and how Django's settings are found."""

import pytest

from proofmill.evaluators import testfiles
from proofmill.sandbox.env.python.declared_deps import read_metadata
from proofmill.sandbox.env.python.django_settings import django_variables
from proofmill.sandbox.env.python.install_plan import (
    EnvironmentOverrides,
    InstallPlanError,
    make_install_plan,
)
from proofmill.sandbox.git.project_folders import workspace_around
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.settings.model import Settings
from support.repos import write
from support.uv_workspace import MANAGE, WORKSPACE


def plan_install(tree, **overrides):
    is_test_file = testfiles.test_file_predicate(Settings(), tree)
    return make_install_plan(
        tree, read_metadata(tree), EnvironmentOverrides(**overrides), is_test_file
    )


def test_every_member_is_installed_with_what_its_tests_need():
    tree = Tree().overlay(WORKSPACE)

    found = plan_install(tree, programs=["pyright", "unheard-of"])

    assert (found.local, found.needed, found.must_build) == ({"libs/a"}, {"attrs", "six"}, True)
    tools = {"pytest", "mypy", "ruff", "coverage"}
    assert found.wanted - tools == {"freezegun", "pytest-xdist", "pyright[nodejs]"}


def test_a_missing_member_is_never_fetched_by_its_name():
    gone = {"pyproject.toml": f"{WORKSPACE['pyproject.toml']}[tool.uv.sources]\na.workspace = true"}
    tree = Tree().overlay(WORKSPACE | gone | {"libs/a/pyproject.toml": None})

    with pytest.raises(InstallPlanError, match="a is to come from the uv workspace"):
        plan_install(tree)


def test_a_member_leads_to_its_workspace(tmp_path):
    write(tmp_path, WORKSPACE)

    assert workspace_around(tmp_path / "libs/a", tmp_path) == tmp_path
    assert workspace_around(tmp_path / "libs/old", tmp_path) == tmp_path / "libs/old"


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
