"""How the project's own command becomes the command lines of the base, regression and head runs."""

import shlex

import pytest

from proofmill.evaluators.runners.pytest.base_and_head_targets import head_target, regression_target
from proofmill.evaluators.runners.pytest.invocations import CommandLine, plan_invocations
from proofmill.evaluators.runners.pytest.runner import PytestRunner
from proofmill.evaluators.runners.pytest.stated_command import read_command
from proofmill.evaluators.testfiles import classify_change
from proofmill.sandbox.env.discovery.model import TestCommand
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.settings.model import Settings

FILES = {
    "shop/__init__.py": "",
    "tests/unit/test_a.py": "",
    "tests/slow/test_b.py": "",
    "api/pytest.ini": "[pytest]",
    "api/tests/test_c.py": "",
}


def arrange(line, base=None, change=None, own=None, **fields):
    """Return the classifier, the command as it is obeyed, and the settings."""
    settings = Settings.model_validate({"checks": {"pytest": own or {}}})
    tree = Tree().overlay(FILES | (base or {}))
    command = read_command(tree, TestCommand(args=tuple(shlex.split(line)), **fields), settings)
    return classify_change(settings, tree, tree.overlay(change or {})), command, settings


def request_of(target, settings, installed=("pytest-cov",)):
    invocation = next(each for each in plan_invocations(target) if each.places is not None)
    command_line = CommandLine(target, invocation, settings)
    return command_line.request("/work", "/own", installed, has_own_places=False)


@pytest.mark.parametrize(
    ("line", "own", "expected"),
    [
        ("--lf --splits 4 --group=2 --junitxml out.xml -m quick", {}, "-m quick"),
        ("-n auto --cov shop tests/unit", {}, "--cov shop tests/unit"),
        ("-m quick", {"args": ["-m", "slow"]}, "-m quick -m slow"),
        ("-m quick tests/unit", {"args": ["tests/slow"]}, "tests/slow"),
        ("-m quick tests/unit", {"roots": ["tests/slow"]}, "./tests/slow"),
    ],
)
def test_the_arguments_that_pytest_gets(line, own, expected):
    files, command, settings = arrange(line, own=own)

    assert request_of(head_target(files, command), settings)["project_args"] == expected.split()


def test_a_command_in_a_folder_has_that_folders_settings_and_ids_from_the_top():
    program = ("-W", "error", "-m", "pytest")
    files, command, settings = arrange(
        "-q tests", folder="api", variables={"MODE": "a b"}, program=program
    )
    target = head_target(files, command)

    request = request_of(target, settings)

    assert request["args"][:4] == ["-c", "/work/api/pytest.ini", "--rootdir", "/work/api"]
    assert (request["folder"], request["id_prefix"]) == ("/work/api", "api/")
    assert PytestRunner(target, settings).command_for("api/tests/test_c.py::test_it[a b]") == (
        "cd api && MODE='a b' python -W error -m pytest 'tests/test_c.py::test_it[a b]' -q"
    )


def test_the_files_that_a_command_leaves_out():
    files, command, _ = arrange("--cov api tests --ignore tests/slow")

    left_out = [path for path in FILES if command.leaves_out(path, files.head_roots)]

    assert [path for path in left_out if "test_" in path] == [
        "tests/slow/test_b.py",
        "api/tests/test_c.py",
    ]


def test_the_arguments_that_pick_tests_are_known_and_items_go_without_them():
    variables = {"PYTEST_ADDOPTS": "-m 'not slow' --ignore=tests/slow"}
    files, command, _ = arrange("-q -k total tests/unit/test_a.py::test_it", variables=variables)

    assert command.filters == ["-m 'not slow'", "-k total", "tests/unit/test_a.py::test_it"]
    assert command.without_filters().without_paths().words() == ["-q"]
    assert command.without_paths().leaves_out("tests/slow/test_b.py", files.head_roots)


def test_the_regression_run_has_the_bases_version_of_all_that_its_command_names():
    base = {"ci.ini": "[pytest]\nxfail_strict = true", "kit/__init__.py": "old", "args.txt": "-q"}
    change = {
        "ci.ini": "[pytest]",
        "kit/__init__.py": "new",
        "args.txt": "",
        "shop/__init__.py": None,
    }
    files, command, settings = arrange("-c ci.ini -p kit @args.txt shop tests", base, change)

    target = regression_target(files, command)

    assert target.tree.text(target.roots[0].config_file) == base["ci.ini"]
    assert (target.tree.text("kit/__init__.py"), target.tree.text("args.txt")) == ("old", "-q")
    assert request_of(target, settings)["project_args"] == ["-p", "kit", "@args.txt", "tests"]


@pytest.mark.parametrize(
    ("base", "change", "expected"),
    [
        ("[tool.coverage.report]\nfail_under = 90", {"pyproject.toml": ""}, "fail_under = 90"),
        ("[tool.coverage.report]\nfail_under = 90", {".coveragerc": "[run]"}, "fail_under = 90"),
        ("", {".coveragerc": "[run]\nomit = shop/new.py"}, "[run]\n"),
    ],
)
def test_the_regression_run_has_the_bases_coverage_settings(base, change, expected):
    files, command, settings = arrange("--cov", {"pyproject.toml": base}, change)

    target = regression_target(files, command)

    assert target.tree.text(target.coverage_config).endswith(expected)
    assert request_of(target, settings)["args"][-1].endswith(f"=/work/{target.coverage_config}")
