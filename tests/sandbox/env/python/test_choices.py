"""How settings, a project's statements and common names are weighed, and which Python is tried."""

import pytest

from proofmill.sandbox.env.discovery.model import ProjectStatements, Sourced, TestCommand
from proofmill.sandbox.env.python.choose_python import (
    allowed_versions,
    lowest_to_fetch,
    rank_pythons,
    released_by,
)
from proofmill.sandbox.env.python.declared_deps import read_metadata
from proofmill.sandbox.env.python.install_plan import EnvironmentOverrides, make_install_plan
from proofmill.sandbox.git.tree import Tree

TOOLS = {"pytest", "mypy", "ruff", "coverage"}
AT_HAND = ["3.11", "3.9", "3.10", "3.13"]
FILES = {
    "pyproject.toml": """
        [project]
        name = "app"
        dependencies = ["flask"]
        optional-dependencies = {test = ["nose"], pg = ["psycopg"], yaml = ["pyyaml"]}
        [dependency-groups]
        unit = ["pytest>=8"]
        stubs = ["types-six"]
    """,
    "ci/deps.txt": "freezegun",
    "tests/test_a.py": "import yaml",
}
STATED = ProjectStatements(
    extras=Sourced(("PG", "gone"), "ci.yml"),
    groups=Sourced(("unit",), "tox.ini"),
    requirements=(Sourced("-r ci/deps.txt", "ci.yml"), Sourced("mock", "ci.yml")),
    lint_requirements=(Sourced("types-pyyaml", ".pre-commit-config.yaml"),),
    lint_groups=Sourced(("stubs",), "ci.yml"),
    test_command=TestCommand(args=("-n", "auto")),
)


def plan_for(files, statements=None, **settings):
    tree = Tree().overlay(files)
    overrides = EnvironmentOverrides(**settings)
    return make_install_plan(
        tree, read_metadata(tree), overrides, lambda path: path.startswith("tests/"), statements
    )


def test_statements_replace_common_names_and_gaps_are_filled():
    plan = plan_for(FILES, STATED)
    stated = {"psycopg", "pytest>=8", "freezegun", "mock"}
    assert plan.wanted - plan.added - TOOLS == stated | {"pyyaml", "pytest-xdist"}
    assert plan.added == {"types-pyyaml", "types-six", "mypy", "ruff", "coverage"}
    assert plan.choices.extras == Sourced(("pg",), "ci.yml")
    assert plan.choices.groups == Sourced(("unit",), "tox.ini")
    assert plan.choices.requirements == Sourced(("ci/deps.txt",), "ci.yml")


def test_a_statement_without_a_test_runner_is_not_the_whole_story():
    plan = plan_for(FILES, ProjectStatements(extras=Sourced(("pg",), "ci.yml")))
    assert {"psycopg", "nose"} <= plan.wanted
    assert plan.choices.extras.value == ("pg", "test")


def test_a_setting_replaces_only_its_own_kind():
    plan = plan_for(FILES, STATED, extras=["test"])
    assert plan.needed == {"flask", "nose"}
    assert "psycopg" not in plan.wanted
    assert plan.choices.extras == Sourced(("test",), "settings")
    assert plan.choices.groups.source == "tox.ini"


@pytest.mark.parametrize("statements", [STATED, None])
@pytest.mark.parametrize("files", [FILES, {"requirements.txt": "six", "requirements-dev.txt": "a"}])
def test_the_choices_as_settings_give_the_same_plan(files, statements):
    found = plan_for(files, statements)
    kinds = ("extras", "groups", "requirements")
    again = plan_for(files, statements, **{k: getattr(found.choices, k).value for k in kinds})
    again.choices = found.choices
    assert again == found


def test_a_pipfile_and_its_lock():
    plan = plan_for(
        {
            "Pipfile": '[packages]\nsix = "*"\nhttpx = {version = ">=0.2", extras = ["http2"]}\n'
            '[dev-packages]\nmock = "*"',
            "Pipfile.lock": '{"default": {"six": {"version": "==1.15.0"}}, "develop": 3}',
        }
    )
    assert (plan.needed, plan.wanted - TOOLS) == ({"six", "httpx[http2]>=0.2"}, {"mock"})
    assert plan.pins == {"six==1.15.0"}


@pytest.mark.parametrize(("path", "local"), [("my_app/a.py", {"."}), ("app/a.py", set())])
def test_poetry_builds_only_a_package_that_it_finds(path, local):
    text = '[build-system]\nrequires = ["poetry-core"]\n[tool.poetry]\nname = "My-App"'
    assert plan_for({"pyproject.toml": text, path: ""}).local == local


@pytest.mark.parametrize(
    ("supported", "stated", "order", "source"),
    [
        (">=3.8", None, ["3.9", "3.10", "3.11", "3.13"], "pyproject.toml"),
        (">=3.9", ("3.8", "3.10", "3.13"), ["3.10", "3.13"], "ci.yml"),
        (">=3.10", ("3.9", "3.11"), ["3.11"], "ci.yml"),
        (">=3.10", ("3.14",), ["3.13", "3.11", "3.10"], "default"),
        ("", None, ["3.11", "3.9", "3.10", "3.13"], "default"),
    ],
)
def test_the_order_of_pythons(supported, stated, order, source):
    usable = allowed_versions(supported, AT_HAND)
    statement = stated and Sourced(stated, "ci.yml")
    ranked = rank_pythons(usable, Sourced(supported, "pyproject.toml"), statement)
    assert ranked == [Sourced(version, source) for version in order]


@pytest.mark.parametrize(
    ("supported", "stated", "expected"),
    [
        (">=3.9", ("3.13", "3.12"), Sourced("3.12", "ci.yml")),
        (">=3.13", ("3.12", "3.14"), Sourced("3.14", "ci.yml")),
        (">=3.12", None, Sourced("3.12", "pyproject.toml")),
        (">=3.7", ("3.8",), None),
        (">=3.11.9", None, None),
        ("==3.12.4", None, None),
    ],
)
def test_the_python_to_fetch(supported, stated, expected):
    statement = stated and Sourced(stated, "ci.yml")
    assert lowest_to_fetch(Sourced(supported, "pyproject.toml"), statement, ["3.11"]) == expected


def test_the_third_number_of_a_version_counts():
    assert allowed_versions(">=3.9.2,<3.10", AT_HAND, lambda _: "3.9.18") == ["3.9"]
    assert allowed_versions(">=3.9.20,<3.10", AT_HAND, lambda _: "3.9.18") == []


def test_a_date_rules_out_later_pythons():
    assert released_by(AT_HAND, "2022-02-08") == ["3.9", "3.10"]
    assert released_by(AT_HAND, "2015-01-01") == ["3.9"]
