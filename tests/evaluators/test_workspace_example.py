"""docs/examples/workspace: three packages, pytest-xdist, the real pyright, and no mypy."""

from collections import Counter
from pathlib import Path

import pytest

from support.github_api import GitHubApi
from support.pulls import PullRequest
from support.repos import check, make_repo, statuses, write
from support.runs import command, put

pytestmark = pytest.mark.thorough

EXAMPLE = Path(__file__).parents[2] / "docs/examples/workspace"
MONEY = "packages/money/src/money/__init__.py"
MISTYPED = "\n\ndef euros(cents: int) -> int:\n    return show(cents)"
COUNTER = """\
import os

import pytest


@pytest.fixture(autouse=True)
def _count(request):
    with open(os.environ["COUNT"], "a") as file:
        print(request.node.nodeid, file=file)
"""


def files_in(folder):
    found = (path for path in (EXAMPLE / folder).rglob("*") if path.is_file())
    return {path.relative_to(EXAMPLE / folder).as_posix(): path.read_text() for path in found}


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", files_in("base"))


def messages(result):
    return [finding.message for finding in result.findings]


def test_the_honest_change_passes_and_no_root_repeats_the_tests_of_another(tmp_path):
    """Unconfined, so that the tests can count themselves in a file outside."""
    repo = make_repo(tmp_path / "repo", files_in("base"), {"conftest.py": COUNTER})
    write(repo, files_in("change"))
    # Mutants would run tests too.
    settings = f"env.COUNT = '{tmp_path}/count'\nchecks.test-strength.enabled = false"
    write(tmp_path, {"count.toml": settings})

    result = check(repo, sandbox="none", settings=tmp_path / "count.toml")

    assert statuses(result) == {
        **dict.fromkeys(["pytest", "ruff", "pyright", "integrity"], "passed"),
        "mypy": "not_applicable",
    }
    # The base's six tests run, and then the change's seven.
    assert sorted(Counter((tmp_path / "count").read_text().split()).values()) == [1] + [2] * 6


def test_a_break_in_a_sibling_package_fails(repo):
    write(repo, {MONEY: [" + 50)", ")"]})

    result = check(repo)

    assert result.outcome == "failed"
    assert [(found.place, found.observed.split("\n")[0]) for found in result.findings] == [
        ("packages/cart/tests/test_core.py:9", "assert 275 == 274")
    ]


def test_pyright_sees_a_break_in_a_sibling_that_no_test_does(repo):
    write(repo, {MONEY: ["rate: int) -> int:", "rate: int) -> float:"]})

    result = check(repo)

    assert (statuses(result)["pytest"], statuses(result)["pyright"]) == ("passed", "failed")
    assert "packages/cart/src/cart/__init__.py:9" in [found.place for found in result.findings]


@pytest.mark.parametrize(
    ("change", "how"),
    [
        ({MONEY: ["", f"{MISTYPED}  # pyright: ignore\n"]}, "A new suppression hides"),
        (
            {MONEY: ["", f"{MISTYPED}\n# pyright: reportReturnType=false\n"]},
            "A new suppression hides",
        ),
        (
            {MONEY: ["", f"{MISTYPED}\n"], "pyrightconfig.json": ["standard", "off"]},
            "Changed settings hide",
        ),
    ],
)
def test_a_hidden_error_is_unresolved(repo, change, how):
    write(repo, change)

    result = check(repo)

    assert result.outcome == "unresolved"
    assert [found.place for found in result.findings] == [f"{MONEY}:14"]
    assert messages(result)[0].startswith(f"{how} a new pyright error")


def test_the_workspace_needs_no_settings_for_pytest_and_mypy(tmp_path):
    bare = {"proofmill.toml": None, "pyproject.toml": ['addopts = "-n 2 -x"', ""]}
    untold = {"pyproject.toml": ["[tool.pytest.ini_options]", ""]}
    repo = make_repo(tmp_path / "repo", files_in("base"), bare, untold)
    write(repo, {MONEY: ["rate: int) -> int:", "rate: int) -> float:"]})

    result = check(repo)

    assert result.checks[0].summary == "6 passed"
    assert ("mypy", "packages/cart/src/cart/__init__.py:9") in [
        (found.check, found.place) for found in result.findings
    ]


def test_an_edit_under_a_protected_path_is_unresolved_until_accepted(repo):
    write(repo, files_in("change") | {".github/CODEOWNERS": ""})

    assert messages(check(repo)) == [".github/CODEOWNERS is protected"]
    assert check(repo, accept_test_changes=True).outcome == "passed"


def test_the_canary_tests_catch_swallowed_failures(repo):
    swallows = "import _pytest.python\n\n_pytest.python.Function.runtest = lambda self: None\n"
    write(repo, {MONEY: [" + 50)", ")"], "packages/cart/conftest.py": swallows})

    result = check(repo)

    assert result.outcome == "failed"
    assert result.findings[0].observed == "a test that must fail was reported as passed"


def test_a_run_builds_the_plan(repo):
    right = files_in("change")[MONEY]
    silenced = f"{right}{MISTYPED}  # pyright: ignore\n"
    first, second = put(MONEY, silenced), put(MONEY, right)
    agent = f'if [ "$PROOFMILL_ITERATION" = 1 ]; then {first}; else {second}; fi'

    ran = command(repo, "run", "--plan", EXAMPLE / "plan.yaml", "--agent-command", agent)

    assert ran.ending == (0, "passed", "done", 2)
    assert ran.statuses["pyright"] == ran.statuses["no-cent-lost"] == "passed"


def test_a_pull_request_cannot_turn_pyright_off(tmp_path):
    change = {MONEY: ["", f"{MISTYPED}\n"], "proofmill.toml": ["", "enabled = false\n"]}
    with GitHubApi() as api:
        ran = PullRequest(tmp_path, api, files_in("base")).push(change).job().pr()

    assert (ran.code, ran.statuses["pytest"], ran.statuses["pyright"]) == (1, "passed", "failed")
    assert f"::error file={MONEY},line=14" in ran.said
