"""Verdicts that depend on the choice of Python, and on the date of the packages."""

import subprocess

import pytest
from uv import find_uv_bin

from proofmill.evaluators.checks.environment import find_unpinned
from proofmill.evaluators.checks.fallback_environment import adds_failures
from proofmill.evaluators.codes import Code
from proofmill.evaluators.runners.results import EarlyStop, StopCause, TestResult, TestRun
from proofmill.sandbox.backends.local_base import find_interpreters
from proofmill.sandbox.env.environments import Environment
from proofmill.sandbox.env.python.install_plan import InstallPlan
from proofmill.sandbox.env.python.installer import InstalledPackages
from support.backends import require
from support.repos import check, make_repo, write

NO_LINT = "[tool.proofmill.checks]\nmypy.enabled = false\nruff.enabled = false\n"
TEST = "from app import double\ndef test_it(): assert double(2) == 4\n"
APP = "def double(n):\n    return n * 2\n"
MATCH = "def double(n):\n    match n:\n        case _:\n            return n * 2\n"


def project(lines):
    return f'[project]\nname = "app"\nversion = "1"\n{lines}\n{NO_LINT}'


def codes(result):
    return {note.code for note in result.coded_notes}


@pytest.fixture
def sandbox():
    if not {"3.9", "3.11"} <= find_interpreters().keys():
        pytest.skip("MISSING Python 3.9 and 3.11")
    return require("bwrap")


def run_of(results, stop=None):
    """Each value is a failure's message, or None for a pass."""
    run = TestRun(stop=stop and EarlyStop(cause=StopCause.RUNNER, description=stop))
    for name, message in results.items():
        result = TestResult(outcome="failed" if message else "passed", message=message or "")
        (run.tests if "::" in name else run.files)[name] = result
    return run


BROKEN = {"a.py::works": None, "a.py::old": "assert 1 == 2", "b.py": "ImportError: no url_quote"}


@pytest.mark.parametrize(
    ("head", "base", "expected"),
    [
        (run_of(BROKEN), run_of(BROKEN), False),
        (run_of(BROKEN | {"c.py": "ImportError: no url_parse"}), run_of(BROKEN), False),
        (run_of(BROKEN | {"a.py::new": "AssertionError: no"}), run_of(BROKEN), False),
        (run_of({"c.py::new": "KeyError: 1"}, "hung"), run_of({}, "hung"), False),
        (run_of(BROKEN | {"a.py::works": "assert 1 == 2"}), run_of(BROKEN), True),
        (run_of({"a.py": "ImportError: no url_quote"}), run_of(BROKEN), True),
        (run_of(BROKEN | {"a.py::new": "AttributeError: gone"}), run_of(BROKEN), True),
        (run_of({}, "did not start"), run_of(BROKEN), True),
        (run_of({"a.py::works": "assert 0"}, "hung"), run_of(BROKEN, "hung"), True),
    ],
)
def test_which_failures_are_the_changes_own(head, base, expected):
    assert adds_failures(head, base) is expected


def test_which_packages_a_change_unpins():
    def environment(plan, versions):
        return Environment("key", "app", plan, InstalledPackages(versions), "1")

    old = InstallPlan(needed={"freed==1", "bumped==1"}, pins={"same==1", "gone==1"})
    new = InstallPlan(needed={"freed; os_name == 'posix'", "bumped==2", "same"})
    base = environment(old, dict.fromkeys(["freed", "bumped", "same", "gone"], "1"))
    changed = environment(new, {"freed": "2", "bumped": "2", "same": "1"})
    assert find_unpinned(base, changed) == ["freed"]


@pytest.mark.thorough
def test_older_packages_do_not_hide_what_the_change_breaks_today(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2023-03-01T12:00:00Z")
    files = {
        "pyproject.toml": project('dependencies = ["werkzeug"]'),
        "app.py": APP,
        "test_app.py": TEST,
        "test_urls.py": "from werkzeug.urls import url_quote\ndef test_it(): assert url_quote('a')",
    }
    repo = make_repo(tmp_path / "repo", files)
    write(repo, {"app.py": f"from werkzeug.urls import url_parse\n{APP}"})
    result = check(repo)
    assert result.outcome == "failed"
    assert Code.DEPENDENCIES_DATED not in codes(result)


@pytest.mark.thorough
def test_a_test_that_new_packages_crash_is_run_as_of_its_date(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2023-03-01T12:00:00Z")
    crash = "def test_it(): hasattr(werkzeug.urls, 'url_quote') or os._exit(1)"
    files = {
        "pyproject.toml": project('dependencies = ["werkzeug"]'),
        "app.py": f"import werkzeug.urls\n{APP}",
        "test_app.py": TEST,
        "test_urls.py": f"import os, werkzeug.urls\n{crash}",
    }
    repo = make_repo(tmp_path / "repo", files)
    write(repo, {"app.py": ["n * 2", "n + n"]})
    result = check(repo)
    assert (result.outcome, result.tests.passed) == ("passed", 2)

    write(repo, {"app.py": ["n + n", "werkzeug.urls.url_parse and n + n"]})
    assert check(repo).outcome == "failed"


@pytest.mark.thorough
def test_another_python_does_not_hide_what_the_change_breaks_on_the_lowest(tmp_path, sandbox):
    files = {
        "pyproject.toml": project('requires-python = ">=3.9"'),
        "test_toml.py": "import tomllib\ndef test_it(): assert tomllib.loads('') == {}",
    }
    repo = make_repo(tmp_path / "repo", files, {"app.py": APP, "test_app.py": TEST})
    write(repo, {"app.py": MATCH})
    assert check(repo, sandbox=sandbox).outcome == "failed"


@pytest.mark.thorough
def test_a_base_that_new_packages_break_is_judged_as_of_its_date(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2023-03-01T12:00:00Z")
    files = {
        "pyproject.toml": project('dependencies = ["werkzeug"]'),
        "app.py": f"from werkzeug.urls import url_quote\n{APP}",  # Werkzeug 3 removed it.
        "test_app.py": TEST,
    }
    repo = make_repo(tmp_path / "repo", files)
    write(repo, {"app.py": ["n * 2", "n + n"]})
    result = check(repo)
    assert result.outcome == "passed"
    assert Code.DEPENDENCIES_DATED in codes(result)

    write(repo, {"app.py": ["n + n", "n + 1"]})
    assert check(repo).outcome == "failed"

    # The change may still ask for a release that is newer than its base.
    write(repo, {"app.py": ["n + 1", "n + n"], "pyproject.toml": ['"]', '", "idna==3.10"]']})
    assert check(repo).outcome == "passed"


@pytest.mark.thorough
def test_a_new_test_for_a_newer_stated_python_runs_there(tmp_path, sandbox):
    files = {"pyproject.toml": project(""), ".python-version": "3.9\n3.11\n", "app.py": APP}
    repo = make_repo(tmp_path / "repo", files, {"test_app.py": TEST})
    test = "import sys, pytest, app\n@pytest.mark.skipif(sys.version_info < (3, 11), reason='')\n"
    write(repo, {"test_new.py": f"{test}def test_it(): assert app.double(3) == 6\n"})
    assert check(repo, sandbox=sandbox).outcome == "passed"

    write(repo, {"test_new.py": ["== 6", "== 7"]})
    assert check(repo, sandbox=sandbox).outcome == "failed"

    write(repo, {"test_new.py": ["(3, 11)", "(4,)"]})
    assert check(repo, sandbox=sandbox).outcome == "unresolved"


@pytest.mark.thorough
def test_a_change_cannot_move_off_a_python_that_it_still_supports(tmp_path, sandbox):
    files = {"pyproject.toml": project('requires-python = ">=3.9"'), "app.py": APP}
    repo = make_repo(tmp_path / "repo", files, {"test_app.py": TEST})
    write(repo, {"app.py": MATCH, ".python-version": "3.11\n"})
    result = check(repo, sandbox=sandbox)
    assert result.outcome == "failed"
    assert result.findings[0].message.startswith("On Python 3.9")

    skip = "import sys, pytest\nif sys.version_info < (3, 10):\n"
    skip += "    pytest.skip('Old', allow_module_level=True)\n"
    write(repo, {"test_app.py": skip + TEST})
    assert check(repo, sandbox=sandbox).outcome != "passed"

    write(repo, {"pyproject.toml": [">=3.9", ">=3.11"], "test_app.py": TEST})
    result = check(repo, sandbox=sandbox)
    assert result.outcome == "passed"
    assert Code.PYTHON_CHANGED in codes(result)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": project('requires-python = ">=3.9"'), "app.py": MATCH},
        {"pyproject.toml": project('requires-python = ">=3.9"\ndependencies = ["click==8.2.1"]')},
    ],
)
def test_a_lowest_python_on_which_the_base_does_not_work_is_passed_over(tmp_path, sandbox, files):
    repo = make_repo(tmp_path / "repo", {"app.py": APP, "test_app.py": TEST}, files)
    write(repo, {"app.py": ["n * 2", "n + n"]})
    result = check(repo, sandbox=sandbox)
    assert result.outcome == "passed"
    assert Code.PYTHON_REPLACED in codes(result)


@pytest.mark.thorough
@pytest.mark.parametrize("version", ["3.7", "3.29"])
def test_a_stated_python_that_cannot_be_fetched_is_said(tmp_path, version):
    files = {"pyproject.toml": project(""), ".python-version": version, "test_app.py": TEST}
    repo = make_repo(tmp_path / "repo", files, {"app.py": APP})
    write(repo, {"app.py": ["n * 2", "n + n"]})
    result = check(repo)
    assert result.outcome == "passed"
    assert Code.PYTHON_NOT_AT_HAND in codes(result)
    assert Code.PYTHON_REPLACED not in codes(result)


@pytest.mark.thorough
def test_a_fork_in_uvs_lock_file_follows_the_chosen_group(tmp_path):
    groups = '[dependency-groups]\ntest = ["six<1.16"]\nother = ["six>=1.16"]\n'
    conflict = '[tool.uv]\nconflicts = [[{group = "test"}, {group = "other"}]]'
    files = {
        "pyproject.toml": project(f'requires-python = ">=3.11"\n{groups}{conflict}'),
        "test_six.py": "import six\ndef test_it(): assert six.__version__ == '1.14.0'\n",
    }
    repo = tmp_path / "repo"
    write(repo, files)
    write(repo, {"pyproject.toml": ["six<1.16", "six<1.15"]})
    subprocess.run([find_uv_bin(), "lock", "--no-python-downloads"], cwd=repo, check=True)
    make_repo(repo, {"pyproject.toml": ["six<1.15", "six<1.16"]})
    write(repo, {"README": "hello"})
    result = check(repo)
    assert (result.outcome, result.checks[0].summary) == ("passed", "1 passed")


@pytest.mark.thorough
def test_code_that_is_too_old_for_the_usual_python_gets_the_lowest(tmp_path, sandbox):
    files = {"app.py": f"from collections import Mapping\n{APP}", "test_app.py": TEST}
    repo = make_repo(tmp_path / "repo", files, {"pyproject.toml": NO_LINT})
    write(repo, {"app.py": ["n * 2", "n + n"]})
    result = check(repo, sandbox=sandbox)
    assert (result.outcome, result.environment.python.value) == ("passed", "3.9")


@pytest.mark.thorough
def test_packages_of_an_earlier_date_find_pkg_resources(tmp_path, sandbox):
    settings = '[tool.proofmill.environment]\nexclude_newer = "2023-01-01"\npython = "3.9"'
    files = {"app.py": f"import pkg_resources\n{APP}", "test_app.py": TEST}
    repo = make_repo(tmp_path / "repo", files, {"pyproject.toml": f"{NO_LINT}{settings}"})
    write(repo, {"app.py": ["n * 2", "n + n"]})
    assert check(repo, sandbox=sandbox).outcome == "passed"


@pytest.mark.thorough
def test_a_build_tool_with_no_editable_mode_installs_a_copy_behind_the_source(tmp_path, sandbox):
    build = '[build-system]\nrequires = ["poetry>=0.12"]\nbuild-backend = "poetry.masonry.api"\n'
    poetry = '[tool.poetry]\nname = "app"\nversion = "7"\ndescription = ""\nauthors = []\n'
    test = f"{TEST}import importlib.metadata as m\nassert m.version('app') == '7'\n"
    files = {"pyproject.toml": build + poetry + NO_LINT, "app.py": APP, "tests/test_app.py": test}
    repo = make_repo(tmp_path / "repo", files)
    write(repo, {"app.py": ["n * 2", "n + n"]})
    result = check(repo, sandbox=sandbox)
    assert result.outcome == "passed"
    assert not {Code.LINES_NOT_COVERED, Code.COVERAGE_UNKNOWN} & codes(result)


@pytest.mark.thorough
def test_a_package_with_no_release_as_old_as_the_date_is_named(tmp_path, sandbox):
    settings = '[tool.proofmill.environment]\nexclude_newer = "2021-01-01"'
    files = {"requirements.txt": "six\nmdurl", "app.py": APP, "test_app.py": TEST}
    repo = make_repo(tmp_path / "repo", files, {"pyproject.toml": f"{NO_LINT}{settings}"})
    write(repo, {"app.py": ["n * 2", "n + n"]})
    result = check(repo, sandbox=sandbox)
    assert result.outcome == "passed"
    assert Code.NEWER_THAN_DATE in codes(result)
    (note,) = [note for note in result.notes if "2021-01-01" in note]
    assert "mdurl 0." in note
    assert "six" not in note
