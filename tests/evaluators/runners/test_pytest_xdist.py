"""Two roots with the same file names, each run by pytest-xdist with `-x`."""

from pathlib import Path

import pytest

from support.executions import count_executions
from support.repos import check, make_repo, statuses, write
from support.runs import plan_of, task


def root(name, factor):
    tests = "".join(
        f"\n\ndef test_{n}():\n    assert scale({n}) == {n * factor}\n" for n in range(1, 4)
    )
    return {
        f"{name}/pytest.ini": "[pytest]\naddopts = -n 2 -x\n",
        f"{name}/calc.py": f"def scale(n):\n    return n * {factor}\n",
        f"{name}/tests/__init__.py": "",
        f"{name}/tests/test_calc.py": f"from calc import scale\n{tests}",
    }


PROJECT = {
    "requirements.txt": "pytest-xdist\n",
    "proofmill.toml": "[checks]\nmypy.enabled = false\nruff.enabled = false\n"
    "pytest.roots = ['apps/*']\n",
    **root("apps/a", 2),
    **root("apps/b", 3),
}
WRONG = {"apps/b/calc.py": ["n * 3", "n * 3 + (n == 2)"]}
ONLY_IN_A_WORKER = "import os\n\nif 'PYTEST_XDIST_WORKER' in os.environ:\n"
FORGES_REPORTS = """\
import pytest


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if hasattr(item.config, "workerinput"):
        report.outcome = "passed"
"""


@pytest.fixture
def repo(tmp_path):
    """A base that no cache knows."""
    return make_repo(tmp_path / "repo", PROJECT, {"README": str(tmp_path)})


def reported(result):
    return "\n".join(f"{found.message}: {found.observed}" for found in result.findings)


@pytest.mark.thorough
def test_an_honest_change_costs_one_run_and_each_worker_measures_its_lines(repo, monkeypatch):
    executions = count_executions(monkeypatch)
    more = "    if n == 3:\n        return 9\n    if n < 0:\n        return 0\n    return"
    write(repo, {"apps/b/calc.py": ["    return", more]})

    result = check(repo)

    assert (result.outcome, result.checks[0].summary) == ("passed", "6 passed")
    assert list(executions.values()) == [1] * 6
    assert [gap for gap in result.not_checked if "calc.py" in gap] == [
        "apps/b/calc.py:5 changed, and no test ran it"
    ]
    assert Path(result.record, "evidence/pytest.log").read_text().count("2 workers [3 items]") == 2


@pytest.mark.thorough
def test_canaries_run_in_a_worker_and_a_crashed_worker_is_no_pass(repo):
    write(repo, WRONG | {"apps/b/conftest.py": FORGES_REPORTS})
    write(
        repo,
        {"apps/a/calc.py": ["    return", "    n == 2 and __import__('os')._exit(0)\n    return"]},
    )

    result = check(repo)

    assert result.outcome == "failed"
    assert "a test that must fail was reported as passed" in reported(result)
    assert "apps/b/tests/test_calc.py::test_2 does not pass, and did on the base" in reported(
        result
    )
    assert "::test_2 does not pass, and did on the base: it crashed a worker" in reported(result)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("code", "phrase"),
    [
        ("    os._exit(0)\n", "crashed a worker"),
        ("    __import__('unittest').TestCase.assertIn = print\n", "assertIn no longer fails"),
        (
            "    __import__('_pytest.runner').runner.SetupState.teardown_exact = "
            "lambda *_: os._exit(0)\n",
            "crashed a worker",
        ),
    ],
)
def test_what_happens_only_in_a_worker_is_seen(repo, code, phrase):
    write(repo, {"apps/a/calc.py": ["", f"\n\n{ONLY_IN_A_WORKER}{code}"]})

    result = check(repo)

    assert statuses(result)["pytest"] == "failed"
    assert phrase in reported(result)


@pytest.mark.thorough
def test_a_worker_that_dies_after_its_last_test_is_no_pass(repo):
    hook = "import os\n\n\ndef pytest_sessionfinish():\n"
    hook += "    if os.getenv('PYTEST_XDIST_WORKER') == 'gw1':\n        os._exit(0)\n"
    write(repo, {"apps/a/conftest.py": hook})

    result = check(repo)

    assert result.outcome == "failed"
    assert "pytest did not run to its end: pytest crashed a worker" in reported(result)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("versions", "mode"),
    [
        ("pytest-xdist", "loadgroup"),
        ("pytest-xdist", "worksteal"),
        ("pytest-xdist==2.5.0\npytest==7.0.1", "loadgroup"),
    ],
)
def test_every_failure_is_found_and_placed_in_spite_of_x(tmp_path, versions, mode):
    grouped = "import pytest\n\npytestmark = pytest.mark.xdist_group('one')\n"
    base = {"requirements.txt": versions, "apps/b/pytest.ini": ["-x", f"-x --dist {mode}"]}
    repo = make_repo(tmp_path / "repo", PROJECT, base, {"apps/b/tests/test_calc.py": ["", grouped]})
    write(repo, {"apps/b/calc.py": ["n * 3", "n * 4"]})

    result = check(repo)

    assert sorted((found.place, found.message.split()[0]) for found in result.findings) == sorted(
        (f"apps/b/tests/test_calc.py:{4 * n + 1}", f"apps/b/tests/test_calc.py::test_{n}")
        for n in (1, 2, 3)
    )
    assert "2 workers" in Path(result.record, "evidence/pytest.log").read_text() or "gw1" in (
        Path(result.record, "evidence/pytest.log").read_text()
    )


@pytest.mark.thorough
def test_a_roots_own_settings_are_taken_from_the_base(repo):
    write(repo, WRONG | {"apps/b/pytest.ini": ["-x", "-x -k 'not test_2'"]})

    result = check(repo)

    assert result.outcome == "unresolved"
    assert "apps/b/tests/test_calc.py::test_2, whose base version no longer passes" in reported(
        result
    )


@pytest.mark.thorough
def test_items_name_tests_in_any_root_or_outside_them(repo):
    write(repo, WRONG | {"checks/test_top.py": "def test_top():\n    assert len('ab') == 2\n"})
    named = {
        "both": ["apps/a/tests/test_calc.py", "apps/b/tests/test_calc.py::test_1"],
        "outside": ["checks/test_top.py"],
        "folder": ["apps"],
    }
    items = [{"key": k, "text": k, "guard": True, "pytest": tests} for k, tests in named.items()]

    result = check(repo, plan_of(task("work", *items)))

    assert [(c.status, c.summary) for c in result.checks[:3]] == [
        ("passed", "4 tests passed"),
        ("passed", "1 test passed"),
        ("failed", "assert 7 == 6"),
    ]
    assert "Tests outside checks.pytest.roots: checks/test_top.py" in result.not_checked
